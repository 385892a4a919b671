"""The emulator's tracker frame, and a drone that is carried by hand."""

import struct

import numpy as np
import pytest

from pursuit_hardware.emulator.crazyflie import EmulatedCrazyflie
from pursuit_sim import load_scenario
from pursuit_sim.kernels.core.vector_math import get_yaw
from pursuit_sim.utils.errors import InputError
from support.emulator_harness import EmulatorHarness

# The tracker's x is the room's y, and its origin is 0.3 m above the floor.
ROTATED_FRAME = {"room.tracker_origin": [1.0, -0.5, 0.3], "room.tracker_heading_deg": 90}
POSE_VARIABLES = [f"stateEstimate.{name}" for name in ("x", "y", "z", "yaw")]


@pytest.fixture
def harness():
    harness = EmulatorHarness(load_scenario("flight-open", ROTATED_FRAME))
    harness.advance_time(1.5)
    return harness


def test_estimate_poses_and_setpoints_are_in_tracker_frame(harness):
    assert harness.onboard.position == pytest.approx((0, 0, 0.02))
    *position, yaw = harness.read_log(*POSE_VARIABLES)
    assert position == pytest.approx((0.5, 1.0, -0.28), abs=0.01)
    assert yaw == pytest.approx(-90, abs=2)
    assert harness.drone.measure_pose() == pytest.approx(
        (0.5, 1.0, -0.28, 0.707, 0, 0, -0.707), abs=0.005
    )

    harness.take_off().advance_time(3.5, "7c07" + struct.pack("<4f", 1, 0.5, 0.8, -45).hex())
    assert harness.onboard.position == pytest.approx((0.5, 0.5, 1.1), abs=0.06)
    assert np.degrees(get_yaw(harness.onboard.quaternion)) == pytest.approx(45, abs=3)
    harness.advance_time(1.5, "7c08" + struct.pack("<4f", 0.4, 0, 0, 0).hex())
    assert harness.onboard.velocity_w == pytest.approx((0, 0.4, 0), abs=0.1)
    with pytest.raises(InputError, match="motors off"):
        harness.drone.body.carry_to(np.zeros(3), 1.0)


def test_estimator_tracks_carried_drone(harness):
    body = harness.drone.body
    body.carry_to(np.array([2.0, 1.0, 1.5]), 1.0)
    velocity_w = np.zeros(3)
    for _ in range(130):
        harness.advance_time(0.01)
        velocity_w += (body.acceleration_g - (0, 0, 1)) * 9.81 * 0.01
        assert np.linalg.norm(harness.onboard.position_error) < 0.01
    assert np.linalg.norm(harness.onboard.velocity_w) > 1.5
    assert velocity_w == pytest.approx(harness.onboard.velocity_w, abs=0.2)
    harness.advance_time(1.5)
    assert harness.read_log(*POSE_VARIABLES[:3]) == pytest.approx((1.5, -1.0, 1.2), abs=0.01)

    body.carry_to(np.array([2.0, 1.0, 0.0]), 1.0)
    harness.advance_time(1.6)
    assert body.hand is None
    assert harness.onboard.position == pytest.approx((2.0, 1.0, 0.02))
    assert harness.onboard.max_touchdown_speed < 0.1
    assert not harness.onboard.motor_commands.any()


def test_random_room_scenario_uses_its_default_room():
    scenario = load_scenario("flight-random")
    emulated_scenario = EmulatedCrazyflie(scenario).onboard.simulator.scenario
    assert emulated_scenario.random_rooms is None
    assert emulated_scenario.room == scenario.room
    assert emulated_scenario.obstacles == scenario.obstacles
