"""`pursuit study`."""

import itertools
from pathlib import Path
from typing import Annotated, Any

import typer

from pursuit_cli.options import Json, Overrides


def run_study_grid(
    source: Annotated[
        str,
        typer.Argument(
            metavar="STUDY", help="smoke, laptop, paper, ablations, popgym or a YAML file."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            help="The directory for the runs and the report.", show_default="runs/study-NAME"
        ),
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(help="The address of a Ray cluster.", show_default="a new, local instance"),
    ] = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Run a grid of scenarios, critics, settings and seeds. Repeat the command to resume."""
    from pursuit_cli.output import create_table, log_message, print_result, show_progress
    from pursuit_sim.config.loader import parse_overrides
    from pursuit_training.artifacts.run_directory import get_default_directory
    from pursuit_training.study.grid import load_study
    from pursuit_training.study.report import build_score_table
    from pursuit_training.study.run import run_study

    study = load_study(source, parse_overrides(overrides or ()))
    output_directory = out or get_default_directory(f"study-{study.name}", resume=True)
    log_message(f"Study {study.name} in {output_directory}")
    with show_progress("waiting for the first run") as update_progress:

        def report_progress(completed_count: int, run_count: int) -> None:
            update_progress(completed_count / run_count, f"{completed_count} of {run_count} runs")

        result = run_study(study, output_directory, address, report_progress)
    parts: list[Any] = []
    for title, scores in itertools.groupby(
        result["scores"], lambda score: f"{score['task']} {score['variant']}"
    ):
        rows, headers = build_score_table(list(scores), len(study.seeds))
        parts += [f"\n{title}", create_table(rows, *headers)]
    parts += [
        f"FAILED: {row['task']} {row['variant']} {row['critic']} seed {row['seed']}: {row['error']}"
        for row in result["failed"]
    ]
    print_result(
        result, as_json, *parts, f"\nReport: {result['report']}", f"Table: {result['csv']}"
    )
    raise typer.Exit(1 if result["failed"] else 0)
