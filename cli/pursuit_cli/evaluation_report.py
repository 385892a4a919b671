"""The tables and summary lines of `pursuit eval` and `pursuit render`."""

from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from pursuit_cli.output import create_table, format_percent
from pursuit_deploy.evaluation.metrics import (
    describe_outcome,
    get_score_interval_key,
    get_score_key,
)

Result = dict[str, Any]


def format_evaluation(result: Result) -> list[RenderableType]:
    """Format the result of `evaluate`: one column for all episodes, and one for each evader."""
    groups = {"all": result, **result["by_evader"]}
    table = _create_metrics_table({name.replace("_", "\n"): groups[name] for name in groups})
    task = result["task"]
    low, high = result[get_score_interval_key(task)]
    safety_summary = (
        f"Interventions in {format_percent(result['intervention_rate'])} of the episodes, and "
        f"contacts in {result['contacts']:,} of {result['episodes']:,}"
    )
    score_summary = (
        f"{_get_score_label(task).capitalize()} in {result['scenario']}: "
        f"{format_percent(result[get_score_key(task)])} (95% interval {low:.1%} to {high:.1%})"
        + (", excluding crashes of the evader" if task == "capture" else "")
    )
    return [table, "", _format_action_mode(result), safety_summary, score_summary]


def format_comparison(result: Result) -> list[RenderableType]:
    """Format the result of `compare_policies`, with the policies numbered from 1."""
    policies = {f"policy {number}": group for number, group in enumerate(result["policies"], 1)}
    task = result["task"]
    differences = [_format_difference(comparison, task) for comparison in result["comparisons"]]
    rows = (
        (label, *cells.values())
        for label, cells in zip(list(policies)[1:], differences, strict=True)
    )
    return [
        *(f"{label}: {group['policy']}" for label, group in policies.items()),
        "",
        _create_metrics_table(policies),
        "",
        f"{_get_score_label(task).capitalize()} minus that of policy 1, on the same episodes of "
        f"{result['scenario']}:",
        create_table(rows, "", *differences[0]),
        "",
        _format_action_mode(result),
        *result["notes"],
    ]


def format_sweep(result: Result, axis_labels: dict[str, str]) -> list[RenderableType]:
    """Format the result of `run_sweep`: each axis's training range and margin."""
    rows = (
        (axis_labels[name], _format_range(axis["trained"]), _format_range(axis["margin"]))
        for name, axis in result["sweep"].items()
    )
    table = create_table(rows, "", "trained", f"{_get_score_label(result['task'])} within 5 points")
    return [table, _format_action_mode(result), f"Plot: {result['plot']}"]


def format_video(result: Result) -> str:
    """Format the result of `pursuit render`: the path, and a summary of each episode."""
    summaries = []
    for outcome, intervention_count, follow_fraction in zip(
        result["outcomes"], result["interventions"], result["follow_fractions"], strict=True
    ):
        summary = describe_outcome(outcome, result["task"])
        if follow_fraction is not None:
            summary += f" at {follow_fraction:.0%} following"
        if intervention_count > (outcome == "guard"):
            summary += f" with {intervention_count} intervention{'s' * (intervention_count > 1)}"
        summaries.append(summary)
    return f"Video: {result['video']} ({', '.join(summaries)})"


def _get_score_label(task: str) -> str:
    return get_score_key(task).replace("_", " ")


def _format_action_mode(result: Result) -> str:
    return f"Action mode: {result['action_mode']} (no exploration noise)"


def _create_metrics_table(groups: dict[str, Result]) -> Table:
    """Create a table with a column for each group of episodes."""
    table = Table("% (95% interval)", box=None, pad_edge=False, padding=(0, 0, 0, 1))
    for header in groups:
        table.add_column(header, justify="right", no_wrap=True)
    columns = list(groups.values())
    table.add_row("episodes", *(f"{group['episodes']:,}" for group in columns))
    task = columns[0]["task"]
    for name in columns[0]["outcomes"]:
        if (name, task) != ("capture", "follow"):
            cells = (
                _format_rate(group["outcomes"][name], group["outcome_intervals"][name])
                for group in columns
            )
            table.add_row(describe_outcome(name, task), *cells)
    for label, key, interval_key, style in (
        (_get_score_label(task), get_score_key(task), get_score_interval_key(task), "bold"),
        ("with intervention", "intervention_rate", "intervention_interval", None),
    ):
        cells = (_format_rate(group[key], group[interval_key]) for group in columns)
        table.add_row(label, *cells, style=style)
    capture_rows = [("median capture, s", "median_capture_seconds", ".2f")]
    for label, key, spec in (
        *(capture_rows if task == "capture" else ()),
        ("contacts, count", "contacts", ","),
        ("min separation, m", "min_separation_m", ".3f"),
    ):
        table.add_row(label, *(_format_number(group[key], spec) for group in columns))
    return table


def _format_number(value: float | None, spec: str) -> str:
    return "n/a" if value is None else format(value, spec)


def _format_rate(fraction: float | None, interval: tuple[float, float]) -> Text:
    """Format a percentage above its interval."""
    if fraction is None:
        return Text("n/a")
    low, high = (f"{100 * bound:.1f}".replace("100.0", "100") for bound in interval)
    return Text.assemble(f"{100 * fraction:.1f}\n", (f"({low}-{high})", "dim"))


def _format_difference(comparison: Result, task: str) -> dict[str, str]:
    """Return the cells of one comparison, by their headers."""
    difference, p_value = comparison[f"{task}_difference"], comparison["p_value"]
    low, high = comparison[f"{task}_difference_interval"]
    cells = {
        "points": "n/a" if difference is None else f"{100 * difference:+.1f}",
        "95% interval": f"{100 * low:+.1f} to {100 * high:+.1f}",
        "pairs": f"{comparison['paired_episodes']:,}",
    }
    p_value_text = "< 0.0001" if p_value < 1e-4 else f"{p_value:.4f}"
    if task == "follow":
        return cells | {"t-test p": p_value_text}
    return cells | {
        "only this": f"{comparison['only_policy']:,}",
        "only 1": f"{comparison['only_baseline']:,}",
        "McNemar p": p_value_text,
    }


def _format_range(bounds: tuple[float, float] | None) -> str:
    return " to ".join(dict.fromkeys(f"{bound:.3g}" for bound in bounds)) if bounds else "none"
