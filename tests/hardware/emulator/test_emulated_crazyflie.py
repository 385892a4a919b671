"""The emulated drone's response to setpoints, and its battery."""

import math

import numpy as np
import pytest

from pursuit_sim.kernels.core.vector_math import get_yaw
from support.emulator_harness import HOVER, NOTIFY_STOP, EmulatorHarness


@pytest.mark.parametrize(
    ("packet", "axis", "drift_signs"),
    [
        ("7c0b0000c8420000000000000000b88801", 0, (0, -1)),  # send_setpoint_manual(100, 0, 0, ...)
        ("7c0b000000000000c8c200000000b88801", 1, (1, 0)),  # (0, 100, 0, ...)
        ("7c0b00000000000000000000c842b88801", 2, (0, 0)),  # (0, 0, 100, ...)
    ],
)
def test_rate_setpoints_are_right_handed_and_log_negates_pitch(packet, axis, drift_signs):
    harness = EmulatorHarness().take_off()
    harness.advance_time(0.3, packet)
    assert harness.onboard.rates_b[axis] == pytest.approx(math.radians(100), rel=0.2)
    np.testing.assert_array_equal(np.sign(harness.onboard.velocity_w[:2].round(1)), drift_signs)
    name = ("Roll", "Pitch", "Yaw")[axis]
    gyro, rate, angle = harness.read_log(
        f"gyro.{'xyz'[axis]}", f"stateEstimateZ.rate{name}", f"stateEstimate.{name.lower()}"
    )
    sign = -1 if axis == 1 else 1
    assert (gyro, sign * rate) == pytest.approx((100, 1745), rel=0.2)
    assert sign * angle > 10


def test_drone_tracks_position_velocity_and_legacy_setpoints():
    harness = EmulatorHarness().take_off()
    harness.advance_time(6, "7c070000803f000000c00000003f0000b442")  # (1, -2, 0.5), 90 degrees
    np.testing.assert_allclose(harness.onboard.position, (1, -2, 0.5), atol=0.03)
    assert get_yaw(harness.onboard.quaternion) == pytest.approx(math.pi / 2, abs=0.05)
    harness.advance_time(4, "7c08cdcccc3dcdcc4cbe9a99993e00007041")  # (0.1, -0.2, 0.3) m/s
    np.testing.assert_allclose(harness.onboard.velocity_w, (0.1, -0.2, 0.3), atol=0.05)
    legacy = "3c000020410000a0c10000f041409c"  # send_setpoint(10, 20, 30, 40000)
    harness.advance_time(0.02, legacy)
    assert (harness.onboard.motor_commands == 7000).all()  # the thrust lock needs one packet of 0
    harness.advance_time(0.7, "3c0000000000000000000000000000", legacy)
    angles = harness.read_log("stateEstimate.roll", "stateEstimate.pitch")
    assert angles == pytest.approx((10, -20), abs=3)


def test_notify_stop_without_trajectory_cuts_thrust():
    harness = EmulatorHarness().take_off()
    harness.advance_time(0.1, HOVER)
    harness.advance_time(0.014, NOTIFY_STOP)
    assert (harness.onboard.motor_commands == 7000).all()


def test_battery_sags_in_proportion_to_thrust():
    assert EmulatorHarness().read_log("pm.vbat") == pytest.approx([4.15], abs=0.01)
    hover_load = 0.0434 * 9.81 / 0.8
    assert EmulatorHarness().take_off().read_log("pm.vbat") == pytest.approx(
        [4.15 - 0.7 * hover_load], abs=0.02
    )
