"""`pursuit train` and `pursuit export`."""

import gc
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pursuit_cli.options import (
    RECIPE_DEFAULT,
    Backend,
    BackendOption,
    Device,
    Json,
    Overrides,
    RoomSource,
    Workers,
)

if TYPE_CHECKING:
    from pursuit_sim.config.scenario import Scenario
    from pursuit_training.training_loop import Status


def train_policy(
    scenario: Annotated[
        str | None,
        typer.Argument(
            help="pair-random, follow-random, pair-open, flight-random, flight-random-plus, "
            "flight-open, flight-open-plus, flight-wall, open, wall or a YAML file."
        ),
    ] = None,
    room: RoomSource = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            help="fast, rooms, careful, paper, off-policy or a YAML file.",
            show_default=RECIPE_DEFAULT,
        ),
    ] = None,
    critic: Annotated[
        str | None,
        typer.Option(
            help="memory-state, history-state, state, observation-state or module.Class.",
            show_default="memory-state",
        ),
    ] = None,
    steps: Annotated[
        float | None, typer.Option(help="Budget in environment steps.", show_default="the recipe's")
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="Budget in minutes instead.")] = None,
    seed: Annotated[
        int | None,
        typer.Option(help="Seed of the initial weights and the episodes.", show_default="0"),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The run directory.", show_default="runs/SCENARIO")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the run from its last checkpoint.")
    ] = False,
    start_from: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="RUN|POLICY",
            help="Fine-tune a run, an .onnx file or a shipped policy. Its scenario and recipe "
            "become the defaults.",
        ),
    ] = None,
    backend: BackendOption = Backend.BUILTIN,
    device: Device = None,
    workers: Workers = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Train a policy and export it. Ctrl-C stops early, and still saves and exports."""
    from pursuit_cli.output import format_duration, log_message, print_result, show_progress
    from pursuit_sim.config.loader import parse_overrides
    from pursuit_training.distributed.worker_process import start_worker_process
    from pursuit_training.plan import plan_run

    all_overrides = parse_overrides(overrides or ()) | (
        {"critic": critic} if critic is not None else {}
    )
    settings, run_directory = plan_run(
        scenario,
        recipe,
        steps=steps,
        minutes=minutes,
        seed=seed,
        out=out,
        resume=resume,
        overrides=all_overrides,
        start_from=start_from,
        room=room,
    )

    # The worker count is known only after importing torch. A worker needs the same import, so one
    # starts in advance.
    with start_worker_process() if workers != 1 else nullcontext() as prestarted_worker:
        from pursuit_training import run
        from pursuit_training.distributed.resources import choose_compute

        gc.freeze()  # the collections on exit then skip torch's objects, which saves a second
        compute = choose_compute(settings.recipe.learner, backend.value, device, workers)
        log_message(
            f"{'Resuming' if resume else 'Training'} {settings.scenario.name} in "
            f"{run_directory}: recipe {settings.recipe.name}, {settings.recipe.critic} critic, "
            f"seed {settings.seed}, {compute.workers} x {compute.device}"
        )
        with show_progress("starting; the first run compiles the simulator") as update:
            result = run.train(
                settings,
                run_directory,
                resume,
                lambda s: update(s.progress, _format_status(s, settings.scenario)),
                compute,
                prestarted_worker,
            )
    summary = (
        f"{'Stopped early after' if result['interrupted'] else 'Trained for'} "
        f"{result['steps']:,} steps in {format_duration(result['seconds'])} "
        f"({result['steps_per_second']:,.0f} steps/s)"
    )
    resume_hint = (
        [f"To continue: pursuit train --resume --out {run_directory}"]
        if result["interrupted"]
        else []
    )
    print_result(result, as_json, summary, f"Policy: {result['policy']}", *resume_hint)


def _format_status(status: "Status", scenario: "Scenario") -> str:
    from pursuit_cli.output import format_duration, format_percent

    remaining_time = (
        format_duration(status.seconds * (1 / status.progress - 1)) if status.progress else "?"
    )
    scores = (
        f"following {format_percent(status.follow_fraction)}"
        if scenario.is_follow
        else f"capture {format_percent(status.capture_rate)}"
    )
    if scenario.is_pair:
        scores += f"  interventions {format_percent(status.intervention_rate)}"
    return f"{status.steps_per_second:,.0f} steps/s  {scores}  {remaining_time} left"


def export_checkpoint(
    run: Annotated[Path, typer.Argument(help="A run directory.")],
    out: Annotated[
        Path | None, typer.Option(help="The .onnx file.", show_default="RUN/policy.onnx")
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE.CLASS", help="The encoder to import, if the run has a plug-in encoder."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a run's newest checkpoint as a policy file, checked against the torch actor."""
    from pursuit_cli.output import print_result
    from pursuit_training.run import export_run

    result = export_run(run, out, encoder)
    print_result(
        result,
        as_json,
        f"Policy: {result['policy']} (after {result['steps']:,} steps; over a whole episode its "
        f"actions are within {result['largest_difference']:.1e} of the torch actor's)",
    )
