"""`pursuit check` and `pursuit fly`."""

import shlex
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from pursuit_cli.options import POLICY_HELP, EpisodeSeed, EvaderOption, Json, PolicySource

Uri = Annotated[
    str, typer.Option(help="The drone's URI, such as radio://0/80/2M or udp://127.0.0.1:19850.")
]
EvaderUri = Annotated[
    str | None,
    typer.Option(help="The URI of a second Crazyflie, which flies as a pair policy's evader."),
]
RoomPath = Annotated[
    str | None,
    typer.Option(
        "--room", help="The scenario file of your measured room. Required for a real drone."
    ),
]
Mocap = Annotated[
    str | None,
    typer.Option(
        help="TYPE://HOST (vicon, optitrack, qualisys, vrpn) or `emulator`.",
        show_default="Lighthouse",
    ),
]
Body = Annotated[str | None, typer.Option(help="The drone's rigid-body name in motion capture.")]
EvaderBody = Annotated[
    str | None,
    typer.Option(
        help="A real evader's rigid-body name in motion capture. Without --evader-uri, someone "
        "else flies that drone."
    ),
]
UpAxis = Annotated[str, typer.Option(help="The axis that points up in motion capture: z or y.")]


def get_timestamped_path(template: str) -> Path:
    return Path("flights") / time.strftime(template.format(time="%Y%m%d-%H%M%S"))


def _create_checklist(checks: list[Any]) -> Any:
    from pursuit_cli.output import create_table

    return create_table(
        ("ok" if check.passed else "FAILED", check.name, check.detail) for check in checks
    )


def _validate_evader(evader: str | None, evader_uri: str | None, evader_body: str | None) -> None:
    from pursuit_sim.utils.errors import InputError

    if evader is not None and evader_body is not None and evader_uri is None:
        raise InputError(
            "--evader has no effect on an evader that someone else flies: omit it, or give "
            "--evader-uri"
        )


def _describe_episodes(result: dict[str, Any], is_pair: bool) -> list[str]:
    from pursuit_cli.output import format_percent

    episode_count = len(result["trials"])
    if result["task"] == "follow":
        score = f"Following {format_percent(result['follow_fraction'])} of the time"
    else:
        score = f"Capture rate {format_percent(result['capture_rate'])}"
    lines = [f"{score} in {episode_count} episodes."]
    if is_pair and result["min_separation_m"] is not None:
        lines.append(
            f"Interventions {result['interventions']}, contacts {result['contacts']}, "
            f"minimum separation {result['min_separation_m']:.2f} m."
        )
    return lines


def run_preflight(
    source: PolicySource,
    uri: Uri,
    evader_uri: EvaderUri = None,
    evader: EvaderOption = None,
    room_path: RoomPath = None,
    mocap: Mocap = None,
    body: Body = None,
    evader_body: EvaderBody = None,
    up_axis: UpAxis = "z",
    as_json: Json = False,
) -> None:
    """Run the preflight checks without starting the motors."""
    from pursuit_cli.output import print_result
    from pursuit_deploy.flight.session import FlightSession
    from pursuit_deploy.policy import Policy

    _validate_evader(evader, evader_uri, evader_body)
    options: dict[str, Any] = {"up_axis": up_axis, "evader_uri": evader_uri, "evader": evader}
    with FlightSession(
        Policy(source), uri, room_path, mocap, body, evader_body, **options
    ) as session:
        passed = session.run_preflight()
    result = {"passed": passed, "checks": [vars(check) for check in session.checks]}
    print_result(
        result,
        as_json,
        _create_checklist(session.checks),
        "Ready to fly." if passed else "Not ready to fly.",
    )
    raise typer.Exit(0 if passed else 1)


def run_flight(
    uri: Uri,
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[POLICY]",
            help=f"{POLICY_HELP} Optional with --identify.",
        ),
    ] = None,
    evader_uri: EvaderUri = None,
    evader: EvaderOption = None,
    room_path: RoomPath = None,
    mocap: Mocap = None,
    body: Body = None,
    evader_body: EvaderBody = None,
    up_axis: UpAxis = "z",
    episodes: Annotated[
        int,
        typer.Option(
            "--trials",
            min=0,
            max=10_000,
            help="The number of episodes; 0 only takes off, hovers and lands.",
        ),
    ] = 1,
    identify: Annotated[
        bool,
        typer.Option(
            "--identify", help="Fly the manoeuvre for `pursuit log identify` instead of episodes."
        ),
    ] = False,
    seed: EpisodeSeed = 0,
    log: Annotated[
        Path | None, typer.Option(help="The MCAP file.", show_default="flights/TIME.mcap")
    ] = None,
    go: Annotated[
        bool, typer.Option("--go", help="Confirm the take-off of a real drone in advance.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run the preflight checks, take off, fly the episodes and land."""
    from pursuit_cli.flight_console import listen_for_keys, show_flight_status
    from pursuit_cli.output import log_message, print_result
    from pursuit_deploy.flight.session import FlightSession
    from pursuit_deploy.policy import Policy
    from pursuit_sim.utils.errors import InputError

    _validate_evader(evader, evader_uri, evader_body)
    options: dict[str, Any] = {"up_axis": up_axis, "evader_uri": evader_uri, "evader": evader}
    policy = None if source is None else Policy(source)
    session = FlightSession(
        policy, uri, room_path, mocap, body, evader_body, seed, identify, **options
    )
    needs_confirmation = session.is_real and not go
    if needs_confirmation and not sys.stdin.isatty():
        raise InputError(
            f"{uri} may be a real drone, so take-off needs confirmation: use a terminal, or --go"
        )
    with session:
        passed = session.run_preflight()
        log_message(_create_checklist(session.checks))
        if passed and needs_confirmation:
            log_message("The propellers will turn. Is everyone outside the net? Type go to fly:")
            if not (go := sys.stdin.readline().strip().lower() == "go"):
                raise InputError(
                    "take-off was not confirmed with `go`, so the drone stays on the ground"
                )
        with listen_for_keys(session), show_flight_status(episodes) as update_status:
            log_path = log.expanduser() if log else get_timestamped_path("{time}.mcap")
            result = session.run_flight(episodes, log_path, go, lambda: update_status(session))
    is_pair = session.config.is_pair
    lines = [
        f"The flight was aborted: {result['failure']}." if result["failure"] else "Landed.",
        *(
            [f"Next: pursuit log identify {shlex.quote(result['log'])}"]
            if identify
            else _describe_episodes(result, is_pair)
        ),
        f"Log: {result['log']}" + (f" ({result['log_problem']})" if result["log_problem"] else ""),
        "The drones are locked: restart them before the next flight."
        if is_pair
        else "The drone is locked: restart it before the next flight.",
    ]
    if (contact := result["contact"]) and contact not in result["failure"]:
        lines.insert(1, f"An emulated drone touched {contact}.")
    print_result(result, as_json, *lines)
    raise typer.Exit(1 if result["failure"] else 0)
