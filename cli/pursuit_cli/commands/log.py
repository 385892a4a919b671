"""`pursuit log show`, `pursuit log replay` and `pursuit log identify`."""

from pathlib import Path
from typing import Annotated

import typer

from pursuit_cli.options import POLICY_HELP, SCENARIO_HELP, Json

app = typer.Typer(
    no_args_is_help=True, help="Inspect and replay flight logs, and identify the drone."
)

_FLIGHT_HELP = "An .mcap log, or the output directory of a `pursuit hil` run."
LogPath = Annotated[Path, typer.Argument(metavar="FLIGHT", help=_FLIGHT_HELP)]
PagePath = Annotated[
    Path | None, typer.Option(help="An .html file.", show_default="beside the log")
]
AssumedScenario = Annotated[
    str | None, typer.Option("--scenario", help=SCENARIO_HELP, show_default="the flight's")
]


@app.command("show")
def show_flight(
    flight: LogPath,
    out: PagePath = None,
    video_path: Annotated[
        Path | None,
        typer.Option("--video", help="Also write a .gif or .mp4 file of the first episodes."),
    ] = None,
    episode_indices: Annotated[
        list[int] | None,
        typer.Option(
            "--episode", help="The index of an episode to plot and to put in the video. Repeatable."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Plot a flight on one HTML page: both paths, separation, frames, commands and events."""
    from pursuit_cli.output import format_percent, print_result
    from pursuit_deploy.logs.summary import show_log

    result = show_log(flight, out, video_path, episode_indices or ())
    parts = [f"Episodes: {len(result['trials'])}"]
    if result["task"] == "follow":
        parts.append(f"follow fraction: {format_percent(result['follow_fraction'])}")
    else:
        parts.append(f"captures: {sum(row['outcome'] == 'capture' for row in result['trials'])}")
    if result["drones"] > 1:
        parts.append(f"interventions: {result['interventions']}")
    parts.append(f"guard violations: {result['guard_trips']}")
    if result["min_separation_m"] is not None:
        parts.append(f"minimum separation: {result['min_separation_m']:.2f} m")
    duration = f"{result['seconds']:.0f} s{'' if result['complete'] else ', truncated'}"
    lines = [f"{duration}. {', '.join(parts)}.", f"Page: {result['page']}"]
    if result["video"]:
        lines.append(f"Video: {result['video']}")
    print_result(result, as_json, *lines)


@app.command("replay")
def replay_flight(
    flight: LogPath,
    policy_source: Annotated[
        str | None,
        typer.Option(
            "--policy",
            help=POLICY_HELP,
            show_default="the one in the log",
        ),
    ] = None,
    scenario_source: AssumedScenario = None,
    out: PagePath = None,
    as_json: Json = False,
) -> None:
    """Run the frames through a policy and the commands through the simulator, and compare."""
    from pursuit_cli.output import print_result
    from pursuit_deploy.logs.replay import replay_log
    from pursuit_deploy.policy import Policy
    from pursuit_sim.config.scenario import load_scenario

    policy = None if policy_source is None else Policy(policy_source)
    scenario = None if scenario_source is None else load_scenario(scenario_source)
    result = replay_log(flight, policy, scenario, out)
    actions, page = result["actions"], f"Page: {result['page']}"
    print_result(result, as_json, actions["verdict"], result["model"]["verdict"], page)
    raise typer.Exit(1 if actions["own_policy"] and actions["match"] is False else 0)


@app.command("identify")
def identify_drone(
    flights: Annotated[list[Path], typer.Argument(metavar="FLIGHT", help=_FLIGHT_HELP)],
    scenario_source: AssumedScenario = None,
    out: Annotated[
        Path | None, typer.Option(help="A .yaml file.", show_default="FLIGHT-identified.yaml")
    ] = None,
    as_json: Json = False,
) -> None:
    """Fit the drone's parameters to flight logs, and write a scenario for fine-tuning."""
    from pursuit_cli.output import create_table, print_result
    from pursuit_deploy.identification.identify import (
        PARAMETER_HEADERS,
        format_parameter_rows,
        identify_airframe,
    )
    from pursuit_sim.config.scenario import load_scenario

    scenario = None if scenario_source is None else load_scenario(scenario_source)
    result = identify_airframe(flights, scenario, out)
    errors = ", ".join(
        f"{name} {result['held_out_error_before'][name]:.0%} to {error:.0%}"
        for name, error in result["held_out_error"].items()
    )
    print_result(
        result,
        as_json,
        create_table(format_parameter_rows(result["parameters"]), *PARAMETER_HEADERS),
        f"\nError on held-out segments, before and after the fit: {errors}",
        *result["notes"],
        f"Scenario: {result['scenario']}",
        f"Report: {result['report']}",
    )
