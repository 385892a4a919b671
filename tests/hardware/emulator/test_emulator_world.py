"""Two emulated drones in one room: start positions, contact, downwash, faults and the tracker."""

import math
import socket
import struct

import numpy as np
import pytest

from pursuit_hardware.emulator.environment.start_positions import find_pair_start_positions
from pursuit_hardware.emulator.faults import parse_fault
from pursuit_hardware.emulator.protocol import handle_packet
from pursuit_hardware.emulator.server import EmulatorServer
from pursuit_hardware.emulator.world import EmulatedWorld
from pursuit_sim import load_scenario
from pursuit_sim.config.scenario import get_scenario_clearance
from pursuit_sim.utils.errors import InputError
from support.emulator_harness import ARM


def make_pair(*faults, on_message=lambda _: None):
    return EmulatedWorld(load_scenario("pair-random"), True, map(parse_fault, faults), on_message)


def advance_time(world, seconds, *targets):
    """Step `world`, and stream the position setpoint `targets[index]` to each drone at 50 Hz."""
    for step in range(round(seconds / 0.002)):
        for drone, target in zip(world.drones, targets if step % 10 == 0 else (), strict=False):
            handle_packet(drone, b"\x7c\x07" + struct.pack("<4f", *target, 0))
        world.step()


def arm_drones(world):
    advance_time(world, 0.2)
    for drone in world.drones:
        handle_packet(drone, bytes.fromhex(ARM))
    advance_time(world, 0.4)


@pytest.mark.parametrize(
    ("name", "overrides", "min_separation"),
    [
        ("flight-open", {}, 2.0),
        ("flight-wall", {}, 2.0),
        ("pair-random", {}, 2.0),
        ("flight-open", {"room.size": [3, 3, 2.5]}, 1.5),
    ],
)
def test_pair_starts_clear_of_each_other_and_of_surfaces(name, overrides, min_separation):
    scenario = load_scenario(name, overrides)
    positions = find_pair_start_positions(scenario)
    assert math.dist(*positions) >= min_separation
    assert get_scenario_clearance(scenario, positions, floor_and_ceiling=False).min() >= 0.8


def test_room_without_two_start_positions_is_rejected():
    scenario = load_scenario("flight-open")
    room = scenario.room.model_copy(update={"size": (1.2, 1.2, 2.5)})
    with pytest.raises(InputError, match="no two free positions"):
        find_pair_start_positions(scenario.model_copy(update={"room": room}))


def test_contact_between_drones_is_reported_by_both_and_both_fall():
    messages = []
    world = make_pair(on_message=messages.append)
    arm_drones(world)
    advance_time(world, 3.5, (0, 0, 1), (0, 0, 1))
    for index, other_role in enumerate(("evader", "pursuer")):
        truth = world.get_ground_truth(index)
        assert truth["contact"].startswith(f"the {other_role} at")
        assert f"{truth['role']}: contact with {truth['contact']}" in messages
        assert truth["min_separation"] <= min(truth["separation"], 0.172)
        assert (truth["grounded"], truth["hardest_landing"] > 2) == (True, True)


@pytest.mark.parametrize("lower_index", [0, 1])
def test_lower_drone_loses_thrust_in_downwash(lower_index):
    world = make_pair()
    lower, upper = world.drones[lower_index], world.drones[1 - lower_index]
    targets = [drone.onboard.position + np.array([0, 0, 1]) for drone in world.drones]
    arm_drones(world)
    advance_time(world, 2.5, *targets)
    thrust_g = lower.onboard.acceleration_g[2]
    position = lower.onboard.position + np.array([0, 0, 0.4])
    upper.onboard.simulator.set_drone_state("pursuer", position=position)
    advance_time(world, 0.01)
    assert lower.onboard.acceleration_g[2] / thrust_g == pytest.approx(0.8, abs=0.05)


def test_fault_acts_on_its_drone_and_tracker_fault_on_both():
    world = make_pair("battery=3.5", "evader:pose-loss@0.2", "evader:scale=2", "thrust=0.5@0")
    pursuer, evader = world.drones
    arm_drones(world)
    frame = world.measure_tracker_frame()
    assert frame["pursuer"][:3] == pytest.approx(2 * pursuer.onboard.position, abs=0.01)
    assert frame["evader"][:3] == pytest.approx(2 * evader.onboard.position, abs=0.01)
    assert (pursuer.faults["battery"], evader.faults["battery"]) == (3.5, 4.15)

    # Only the evader takes off, so the pursuer's timed fault does not start.
    advance_time(
        world, 0.8, pursuer.onboard.position - (0, 0, 1), evader.onboard.position + np.eye(3)[2]
    )
    assert list(world.measure_tracker_frame()) == ["pursuer"]
    assert pursuer.faults["thrust"] == 1


def test_server_rejects_pair_without_port_for_evader():
    world = make_pair()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as occupied:
        server = EmulatorServer(world, 0)
        server.serve_while(lambda: False)
        evader_port = int(server.evader_uri.rpartition(":")[2])
        occupied.bind(("127.0.0.1", evader_port))
        with pytest.raises(InputError, match=f"cannot listen on port {evader_port}"):
            EmulatorServer(world, evader_port - 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"faults": [parse_fault("evader:silence")]}, "`evader:silence` needs two drones"),
        ({"drone_count": 3}, "1 or 2 drones"),
        ({"radio_count": 2}, "at most one radio for each"),
    ],
)
def test_invalid_world_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        EmulatedWorld(load_scenario("flight-open"), **options)
