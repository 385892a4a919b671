"""The emulated state estimator and its pose sources."""

import struct

import numpy as np
import pytest

from support.emulator_harness import EmulatorHarness


def test_estimate_follows_poses_and_drifts_without_them():
    harness = EmulatorHarness(lighthouse=False)
    pose = "6d080000803f000000c00000003f00000000000000009a99193fcdcc4c3f"  # yaw 73.7 degrees
    names = [f"stateEstimate.{name}" for name in ("x", "y", "z", "yaw")]
    harness.advance_time(1, pose)
    # The Kalman filter is not selected yet.
    assert harness.read_log(*names) == pytest.approx((0, 0, 0, 0), abs=0.1)
    harness.send_request(f"2e{harness.find_toc_index('2c', 'stabilizer.estimator')}02")
    harness.advance_time(2, pose)
    *position, yaw = harness.read_log(*names)
    assert position == pytest.approx((1, -2, 0.5), abs=0.05)
    assert yaw == pytest.approx(73.74, abs=2)  # on the ground it reverts to the initial yaw

    harness = EmulatorHarness().take_off()
    harness.drone.faults["pose-loss"] = 1
    harness.advance_time(8)
    assert np.linalg.norm(harness.read_log(*names[:3]) - harness.onboard.position) > 0.3


@pytest.mark.parametrize("drag", [0.0, 0.5])
def test_dead_reckoning_error_is_not_below_firmware_error(drag):
    """The firmware's error after 1.5 s was 0.43 to 0.53 m, and 0.37 m with the drag set."""
    harness = EmulatorHarness().take_off()
    harness.drone.parameters.values |= {"kalman.dragB_x": drag, "kalman.dragB_y": drag}
    while harness.onboard.velocity_w[0] < 1.3:
        harness.advance_time(0.02, "7c08" + struct.pack("<4f", 2, 0, 0, 0).hex())
    harness.drone.faults["pose-loss"] = 1
    harness.advance_time(1.5, "7c07" + struct.pack("<4f", *harness.onboard.position, 0).hex())
    error = np.linalg.norm(harness.onboard.position_error)
    assert (0.37 if drag else 0.43) <= error < 1.5


def test_lighthouse_status_changes_only_every_200_ms():
    harness = EmulatorHarness()  # at 200 ms
    harness.advance_time(0.02)
    harness.drone.faults["pose-loss"] = 1
    statuses = [harness.read_log("lighthouse.status")[0] for _ in range(40)]
    assert statuses == [2] * 37 + [0] * 3
