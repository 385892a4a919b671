"""`pursuit room measure` and `pursuit room show`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from pursuit_cli.commands.flight import Body, Mocap, UpAxis, Uri
from pursuit_cli.options import SCENARIO_HELP, Json

app = typer.Typer(no_args_is_help=True, help="Measure a room with the drone, and draw it.")

_REGION_LABELS = {"guard_limit": "guard's limit"}


def _read_answer(prompt: str) -> str:
    from pursuit_cli.output import log_message

    log_message(prompt)
    if not (line := sys.stdin.buffer.readline()):
        raise EOFError
    return line.decode(errors="replace")


def _format_summary(summary: dict[str, Any]) -> list[Any]:
    from pursuit_cli.output import create_table

    rows = []
    for name, region in summary["regions"].items():
        low, high = region["low"], region["high"]
        area = f"{high[0] - low[0]:.2f} x {high[1] - low[1]:.2f} m"
        label = _REGION_LABELS.get(name, name.replace("_", " "))
        rows.append((label, area, f"{low[2]:.2f} to {high[2]:.2f} m"))
    origin = ", ".join(f"{value:.2f}" for value in summary["tracker_origin"])
    return [
        create_table(rows, "region", "length x width", "height"),
        f"Obstacles: {len(summary['obstacles'])}, which leave "
        f"{summary['free_start_fraction']:.0%} of the start region free.",
        f"Tracker: origin at ({origin}) m, heading {summary['tracker_heading_deg']:.1f} degrees.",
    ]


@app.command("measure")
def measure_room_file(
    uri: Uri,
    out: Annotated[Path, typer.Option(help="The .yaml file to create.")],
    mocap: Mocap = None,
    body: Body = None,
    up_axis: UpAxis = "z",
    as_json: Json = False,
) -> None:
    """Write a room file while you carry the drone, motors off, to the corners and obstacles."""
    from pursuit_cli.output import log_message, print_result
    from pursuit_deploy.room.measure import measure_room
    from pursuit_deploy.room.pose_source import PoseSource
    from pursuit_deploy.room.regions import summarise_room

    path = out.expanduser()
    scenario = measure_room(PoseSource(uri, mocap, body, up_axis), path, _read_answer, log_message)
    summary = summarise_room(scenario) | {"file": str(path)}
    next_command = f"Next: pursuit room show {shlex.quote(str(path))}"
    print_result(summary, as_json, *_format_summary(summary), f"Room: {path}", next_command)


@app.command("show")
def show_room(
    source: Annotated[str, typer.Argument(metavar="FILE", help=SCENARIO_HELP)],
    out: Annotated[
        Path | None, typer.Option(help="A .png or .svg file.", show_default="beside the room file")
    ] = None,
    as_json: Json = False,
) -> None:
    """Draw a room from above and from the side, with the space that the margins leave."""
    from pursuit_cli.output import print_result
    from pursuit_deploy.room.drawing import draw_room, resolve_drawing_path
    from pursuit_deploy.room.regions import load_flight_room, summarise_room

    scenario = load_flight_room(source)
    path = resolve_drawing_path(source, out)
    draw_room(scenario, path)
    summary = summarise_room(scenario) | {"drawing": str(path)}
    print_result(summary, as_json, *_format_summary(summary), f"Drawing: {path}")
