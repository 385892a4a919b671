"""The HTML report of a hardware-in-the-loop run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pursuit_deploy.evaluation.metrics import get_score_key
from pursuit_deploy.evaluation.response_error import MAX_RESPONSE_ERROR, RESPONSE_AXES
from pursuit_deploy.hil.comparison import Comparison
from pursuit_deploy.reporting.html import (
    EXPECTED_COLOUR,
    MEASURED_COLOUR,
    format_figure,
    format_list,
    format_table,
    write_page,
)
from pursuit_deploy.reporting.plots import RESPONSE_LABELS, create_figure
from pursuit_sim.constants import CONTROL_DT

METRIC_HEADERS = ("", "in the loop", "offline")
# The label and the format specification of each metric of the result.
_METRIC_FORMATS = {
    "capture_rate": ("Capture rate", ".1%"),
    "follow_fraction": ("Follow fraction", ".1%"),
    "interventions": ("Interventions", "d"),
    "intervention_rate": ("Episodes with an intervention", ".1%"),
    "min_separation_m": ("Minimum separation, m", ".2f"),
    "contacts": ("Contacts", "d"),
}
_PLOTTED_STEPS = 250


def write_report(
    path: Path,
    result: dict[str, Any],
    comparison: Comparison,
    latencies: Sequence[float],
    memory_samples: NDArray[Any],
) -> None:
    """Write the page. `latencies` are in s, and each row of `memory_samples` is (s, MB)."""
    figure = create_figure(10)
    mosaic: Any = [["episodes", "latency", "memory"], *([axis] * 3 for axis in RESPONSE_AXES)]
    panels = figure.subplot_mosaic(mosaic, height_ratios=[1.8, 1, 1, 1, 1])
    if comparison.scenario.is_follow:
        _draw_follow_fractions(panels["episodes"], comparison)
    else:
        _draw_outcomes(panels["episodes"], result)
    panels["latency"].hist(1000 * np.asarray(latencies), bins=40, color=MEASURED_COLOUR)
    panels["latency"].set(xlabel="ms", ylabel="frames", title="Frame to packet")
    seconds, megabytes = memory_samples.T
    panels["memory"].plot(seconds, megabytes, color=MEASURED_COLOUR)
    panels["memory"].set(xlabel="s", ylabel="MB", title="Memory", ylim=(0, 1.2 * megabytes.max()))
    response_panels = [panels[axis] for axis in RESPONSE_AXES]
    _draw_responses(response_panels, comparison.measured, comparison.predicted)
    write_page(
        path,
        f"Hardware in the loop: {'passed' if result['passed'] else 'FAILED'}",
        format_list(result["failures"]),
        format_table(format_metric_rows(result), *METRIC_HEADERS),
        format_table(_build_summary_rows(result).items()),
        "This validates the software from frame to packet, and not any real airframe.",
        format_figure(figure, "Episodes, latency, memory and responses"),
    )


def format_metric_rows(result: dict[str, Any]) -> list[tuple[str, ...]]:
    """Format the metrics that suit the result's task and drones, as rows under METRIC_HEADERS."""
    keys = [get_score_key(result["task"])]
    if result["drones"] > 1:
        keys += ["interventions", "intervention_rate"]
    rows = []
    for key in (*keys, "min_separation_m", "contacts"):
        label, format_spec = _METRIC_FORMATS[key]
        values = (_format_value(result[name], format_spec) for name in (key, f"offline_{key}"))
        rows.append((label, *values))
    return rows


def _format_value(value: float | None, format_spec: str) -> str:
    return "n/a" if value is None else format(value, format_spec)


def _build_summary_rows(result: dict[str, Any]) -> dict[str, object]:
    errors = ", ".join(f"{axis} {error:.0%}" for axis, error in result["response_error"].items())
    return {
        "Policy": result["policy"],
        "Emulated drones": f"{result['drones']}, of {result['scenario']}",
        "Run by": result["run_by"],
        "Episodes": result["episodes"],
        f"Response error (limit {MAX_RESPONSE_ERROR:.0%})": errors or "n/a",
        "Frame to packet at p99, ms": _format_value(result["latency_p99_ms"], ".2f"),
        "Deadlines missed": result["deadlines_missed"],
    }


def _draw_follow_fractions(panel: Any, comparison: Comparison) -> None:
    for records, marker, label, colour in (
        (comparison.records, "o", "in the loop", MEASURED_COLOUR),
        (comparison.offline_records, "x", "offline", EXPECTED_COLOUR),
    ):
        percentages = 100 * records.follow_fractions
        panel.plot(comparison.episode_indices, percentages, marker, color=colour, label=label)
    panel.set(xlabel="episode", ylabel="% of the time", title="Follow fraction", ylim=(-4, 104))
    panel.locator_params(axis="x", integer=True, min_n_ticks=1)
    panel.legend()


def _draw_outcomes(panel: Any, result: dict[str, Any]) -> None:
    names = list(result["outcomes"])
    for offset, key, label, colour in (
        (-0.2, "outcomes", "in the loop", MEASURED_COLOUR),
        (0.2, "offline_outcomes", "offline", EXPECTED_COLOUR),
    ):
        percentages = [100 * result[key][name] for name in names]
        panel.barh(np.arange(len(names)) + offset, percentages, 0.4, label=label, color=colour)
    panel.set_yticks(range(len(names)), [name.replace("_", " ") for name in names])
    panel.set(xlabel="% of episodes", title="Outcomes", ylim=(len(names) - 0.4, -0.6))
    panel.legend(loc="center right")


def _draw_responses(panels: list[Any], measured: NDArray[Any], predicted: NDArray[Any]) -> None:
    measured, predicted = measured[:_PLOTTED_STEPS], predicted[:_PLOTTED_STEPS]
    times = CONTROL_DT * np.arange(len(measured))
    for column, (panel, label) in enumerate(zip(panels, RESPONSE_LABELS, strict=True)):
        panel.plot(times, measured[:, column], color=MEASURED_COLOUR, label="measured")
        panel.plot(times, predicted[:, column], "--", color=EXPECTED_COLOUR, label="simulated")
        panel.set(ylabel=label)
    panels[0].set_title("The pursuer's response to the same actions", loc="left")
    panels[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    panels[-1].set(xlabel="s, with the starts of the first episodes concatenated")
