"""A study's output files: an HTML report, and a CSV table with a row for each run."""

import csv
from pathlib import Path
from typing import Any

from pursuit_deploy.reporting.html import (
    format_figure,
    format_heading,
    format_list,
    format_table,
    write_page,
)
from pursuit_deploy.reporting.spreadsheet import escape_formula
from pursuit_sim.utils.files import write_atomically
from pursuit_training.study.cluster import MAX_ATTEMPTS
from pursuit_training.study.grid import Study
from pursuit_training.study.plots import plot_runs
from pursuit_training.study.scores import (
    METRIC_HEADERS,
    CriticSummary,
    RunResult,
    RunsByCritic,
    format_critic_name,
    group_runs,
    summarise_critic,
)

_LABEL_KEYS = ("task", "variant", "critic", "seed")
_METHOD_DESCRIPTION = (
    "Each value is the interquartile mean over seeds, with its 95% bootstrap interval. Training "
    "values are from the last 5% of a run, with sampled actions, and their capture rate is a "
    "fraction of all episodes. Evaluation uses the most likely action on unseen episodes, and "
    "its capture rate excludes episodes that end in an evader crash. Interventions are the "
    "fraction of episodes with at least one."
)


def write_report(study: Study, results: list[RunResult], output_directory: Path) -> dict[str, Any]:
    """Write report.html and results.csv. Return the failures, the scores and the two paths."""
    failures = [
        {key: result[key] for key in (*_LABEL_KEYS, "error")}
        for result in results
        if "error" in result
    ]
    parts = [
        f"{len(results) - len(failures)} of {len(results)} runs finished, "
        f"with the recipe {study.recipe}"
        + "".join(f", {key} = {value}" for key, value in study.set.items())
        + f". {_METHOD_DESCRIPTION}"
    ]
    if failures:
        parts += _format_failures(failures)
    all_summaries = []
    for (task, variant), runs_by_critic in group_runs(results).items():
        summaries = [
            {"task": task, "variant": variant, **summarise_critic(critic, runs_by_critic)}
            for critic in runs_by_critic
        ]
        all_summaries += summaries
        parts.append(format_heading(f"{task} {variant}"))
        parts += _format_section(runs_by_critic, summaries, len(study.seeds))
    report_path, csv_path = output_directory / "report.html", output_directory / "results.csv"
    write_page(report_path, f"Study: {study.name}", *parts)
    _write_csv(csv_path, results)
    return {
        "failed": failures,
        "scores": all_summaries,
        "report": str(report_path),
        "csv": str(csv_path),
    }


def build_score_table(
    summaries: list[CriticSummary], seed_count: int
) -> tuple[list[list[str]], list[str]]:
    """Return the rows and headers of the score table of one task and variant."""
    metrics = [
        metric
        for metric in METRIC_HEADERS
        if any(metric in summary["iqm"] for summary in summaries)
    ]
    rows = [
        [
            format_critic_name(summary["critic"]),
            f"{summary['runs']} of {seed_count}",
            *(_format_estimate(summary["iqm"].get(metric), metric) for metric in metrics),
        ]
        for summary in summaries
    ]
    return rows, ["critic", "runs", *(METRIC_HEADERS[metric] for metric in metrics)]


def _format_estimate(estimate: list[Any] | None, metric: str = "") -> str:
    """Format a value and its interval in the unit of the metric's header."""
    if estimate is None:
        return "-"
    is_percentage = METRIC_HEADERS.get(metric, "").endswith("%")
    scale, digits = (100, 1) if is_percentage else (1, 0 if metric == "seconds" else 2)
    value, low, high = (n is not None and f"{scale * n:.{digits}f}" for n in estimate)
    return f"{value} [{low}, {high}]" if low else str(value)


def _format_failures(failures: list[RunResult]) -> list[str]:
    lines = (
        ", ".join(str(value) for value in failure.values() if value != "") for failure in failures
    )
    warning = (
        f"These runs failed {MAX_ATTEMPTS} times. The results below exclude them, "
        "and may therefore be biased upwards."
    )
    return [format_heading("Failed runs"), warning, format_list(lines)]


def _format_section(
    runs_by_critic: RunsByCritic, summaries: list[CriticSummary], seed_count: int
) -> list[str]:
    rows, headers = build_score_table(summaries, seed_count)
    parts: list[str] = [format_table(rows, *headers)]
    if any(runs_by_critic.values()):
        description = "Learning curves against steps and time, and outcomes"
        parts.append(format_figure(plot_runs(runs_by_critic), description))
    if any(summary["improves_on"] for summary in summaries):
        probability_rows = [
            [
                format_critic_name(summary["critic"]),
                *(_format_estimate(summary["improves_on"].get(name)) for name in runs_by_critic),
            ]
            for summary in summaries
        ]
        metric_name = headers[2].removesuffix(", %")
        parts += [
            "The probability that a run of the row's critic scores above a run of the column's, "
            f"by {metric_name}:",
            format_table(probability_rows, "", *map(format_critic_name, runs_by_critic)),
        ]
    return parts


def _write_csv(path: Path, results: list[RunResult]) -> None:
    rows = [
        {
            **{key: result[key] for key in _LABEL_KEYS},
            "error": result.get("error", ""),
            **result.get("scores", {}),
            "folder": result["run_directory"],
        }
        for result in results
    ]
    column_names = list(dict.fromkeys(key for row in rows for key in row))
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.DictWriter(file, column_names)
        writer.writeheader()
        for row in rows:
            writer.writerow({key: escape_formula(value) for key, value in row.items()})
