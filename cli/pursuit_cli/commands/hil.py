"""`pursuit hil`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from pursuit_cli.commands.flight import get_timestamped_path
from pursuit_cli.options import (
    EpisodeSeed,
    EvaderOption,
    Faults,
    Json,
    Overrides,
    PolicySource,
    RoomSource,
)


def run_hil_test(
    source: PolicySource,
    scenario_source: Annotated[
        str | None,
        typer.Option(
            "--scenario",
            help="The scenario that defines the room, the evader, and the emulated drones.",
            show_default="the policy's",
        ),
    ] = None,
    room_path: RoomSource = None,
    evader: EvaderOption = None,
    episodes: Annotated[
        int,
        typer.Option(help="The number of episodes: about 10 s each, or 40 s in the follow task."),
    ] = 10,
    seed: EpisodeSeed = 0,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The directory for the report and the log.", show_default="flights/hil-TIME"
        ),
    ] = None,
    ros: Annotated[
        bool, typer.Option("--ros", help="Fly through the launched ROS 2 graph.")
    ] = False,
    min_score: Annotated[
        float,
        typer.Option(
            "--min-capture",
            "--min-follow",
            help="The minimum capture rate that passes or, in the follow task, follow fraction.",
        ),
    ] = 0.6,
    faults: Faults = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Fly one or two emulated drones through cflib, and compare with the same episodes offline."""
    from pursuit_cli.flight_console import show_flight_status
    from pursuit_cli.output import create_table, print_result
    from pursuit_deploy.flight.scenarios import apply_room
    from pursuit_deploy.hil.run import run_hil, validate_overrides
    from pursuit_deploy.policy import Policy, get_evader_overrides
    from pursuit_sim.config.loader import parse_overrides
    from pursuit_sim.config.scenario import load_scenario

    policy = Policy(source)
    parsed_overrides = parse_overrides(overrides or ())
    base_scenario = scenario_source or policy.scenario
    room_scenario = None if room_path is None else load_scenario(room_path)
    if room_scenario:
        base_scenario = apply_room(load_scenario(base_scenario), room_scenario)
    emulator_scenario = load_scenario(
        base_scenario, {"random_rooms": None} | get_evader_overrides(evader) | parsed_overrides
    )
    validate_overrides(parsed_overrides)
    output_directory = out.expanduser() if out else get_timestamped_path("hil-{time}")
    with nullcontext() if ros else show_flight_status(episodes) as update_status:
        result = run_hil(
            policy,
            output_directory,
            emulator_scenario,
            episodes,
            seed,
            min_score,
            faults or (),
            update_status,
            ros,
            room_scenario.guard if room_scenario else None,
        )
    from pursuit_deploy.hil.report import METRIC_HEADERS, format_metric_rows  # loads matplotlib

    lines = [
        f"Episodes: {result['episodes']}",
        f"Frame to packet {result['latency_p99_ms'] or 0:.1f} ms at p99, "
        f"{result['deadlines_missed']} deadlines missed",
        f"Report: {result['report']}",
        "PASSED" if result["passed"] else "FAILED: " + "; ".join(result["failures"]),
    ]
    print_result(result, as_json, create_table(format_metric_rows(result), *METRIC_HEADERS), *lines)
    raise typer.Exit(0 if result["passed"] else 1)
