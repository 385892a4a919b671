"""Arguments and options that several commands accept."""

from enum import StrEnum
from typing import Annotated

import typer

POLICY_HELP = "An .onnx file, a run directory, or the name of a shipped policy."
SCENARIO_HELP = "The name of a built-in scenario, or a YAML file."
RECIPE_DEFAULT = "rooms with random rooms or camera errors, else fast"


class Backend(StrEnum):
    BUILTIN = "builtin"
    ISAACLAB = "isaaclab"


BackendOption = Annotated[Backend, typer.Option("--backend", help="The simulator back end.")]
Device = Annotated[
    str | None,
    typer.Option(
        help="The compute device: cpu, cuda or cuda:N.", show_default="a GPU if there is one"
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(
        help="The number of worker processes, each with one GPU or a subset of the CPU cores.",
        show_default="automatic",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Override one setting, such as airframe.mass=0.03."
    ),
]
PolicySource = Annotated[str, typer.Argument(metavar="POLICY", help=POLICY_HELP)]
ScenarioSource = Annotated[
    str | None,
    typer.Option("--scenario", help=SCENARIO_HELP, show_default="the policy's"),
]
RoomSource = Annotated[
    str | None,
    typer.Option(
        "--room",
        metavar="FILE",
        help="Use only the room and obstacles of this scenario file, as one fixed room.",
    ),
]
EvaderOption = Annotated[
    str | None,
    typer.Option(
        "--evader",
        metavar="FILE|NAME",
        help="The only evader: a CSV trajectory, or hover, circle, lemniscate or potential_field.",
        show_default="the scenario's mix",
    ),
]
Faults = Annotated[
    list[str] | None,
    typer.Option(
        "--fault",
        metavar="[evader:]NAME[=VALUE][@SECONDS]",
        help="Inject a fault into the emulator, immediately or SECONDS after take-off: delay, "
        "loss, silence, battery, pose-loss, pose-freeze, pose-nan, pose-jump, heading, thrust, "
        "scale, flip-roll, flip-pitch, flip-yaw. With the prefix evader:, it acts on the second "
        "drone.",
    ),
]
EpisodeSeed = Annotated[
    int, typer.Option("--seed", help="Selects the episodes, none of which occurs in training.")
]
