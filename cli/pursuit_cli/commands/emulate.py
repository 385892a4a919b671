"""`pursuit emulate`."""

from enum import StrEnum
from typing import Annotated

import typer

from pursuit_cli.options import Faults, Json, Overrides, RoomSource


class Positioning(StrEnum):
    LIGHTHOUSE = "lighthouse"
    MOCAP = "mocap"


def run_emulator(
    scenario_source: Annotated[
        str, typer.Option("--scenario", help="The scenario that defines the airframe and the room.")
    ] = "flight-open",
    room_source: RoomSource = None,
    port: Annotated[
        int,
        typer.Option(
            min=0,
            max=65535,
            help="The loopback UDP port; 0 selects a free one. The evader is on the next port.",
        ),
    ] = 19850,
    drone_count: Annotated[
        int | None,
        typer.Option(
            "--drones",
            min=1,
            max=2,
            help="2 adds the evader, and is the default for a pair scenario.",
            show_default=False,
        ),
    ] = None,
    radio_count: Annotated[
        int,
        typer.Option(
            "--radios",
            min=1,
            max=2,
            help="With 1, two drones share the packet rate of one Crazyradio.",
        ),
    ] = 1,
    positioning: Annotated[
        Positioning,
        typer.Option(help="With mocap, the state estimate drifts unless poses are sent."),
    ] = Positioning.LIGHTHOUSE,
    faults: Faults = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Emulate one or two Crazyflies on loopback UDP, in real time, until Ctrl-C."""
    import gc
    import sys

    from pursuit_cli.output import log_message, print_result
    from pursuit_hardware.emulator.faults import ROLES, parse_fault
    from pursuit_hardware.emulator.server import EmulatorServer
    from pursuit_hardware.emulator.world import EmulatedWorld
    from pursuit_sim.config.loader import parse_overrides
    from pursuit_sim.config.scenario import load_scenario
    from pursuit_sim.utils.signals import capture_signals

    source = (
        load_scenario(scenario_source).with_room(load_scenario(room_source))
        if room_source
        else scenario_source
    )
    scenario = load_scenario(source, parse_overrides(overrides or ()))
    scheduled_faults = [parse_fault(fault) for fault in faults or ()]
    lighthouse = positioning == Positioning.LIGHTHOUSE
    world = EmulatedWorld(
        scenario, lighthouse, scheduled_faults, log_message, drone_count, radio_count
    )
    server = EmulatorServer(world, port)
    device_name = world.drones[0].platform.device_name
    lines = [f"{device_name} at {server.uri}"]
    if server.evader_uri:
        uris = (server.uri, server.evader_uri)
        lines = [f"{role}: {device_name} at {uri}" for role, uri in zip(ROLES, uris, strict=True)]
    gc.freeze()  # a full garbage collection over the libraries' objects would stall the radio
    with capture_signals() as signals:
        print_result({"uri": server.uri, "evader_uri": server.evader_uri}, as_json, *lines)
        sys.stdout.flush()
        server.serve_while(lambda: not signals)
