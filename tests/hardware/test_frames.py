"""Conversion between the tracker frame and the room frame."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pursuit_hardware.frames import TrackerFrame
from pursuit_sim import load_scenario
from support.flight_testing import make_state

OVERRIDES = {"room.tracker_origin": [1, 2, 0.5], "room.tracker_heading_deg": 90}
FRAME = TrackerFrame.from_room(load_scenario("open", OVERRIDES).room)


def test_state_is_rotated_anticlockwise_and_then_translated():
    attitude = Rotation.from_euler("xyz", [0.1, 0.2, 0.3])
    state = make_state(0, (1, 0, 0), attitude.as_quat(scalar_first=True), (0, 2, 1))
    converted = FRAME.to_room_state(state)
    np.testing.assert_allclose(converted.position, (1, 3, 0.5))
    np.testing.assert_allclose(converted.velocity_w, (-2, 0, 1), atol=1e-12)
    angles = Rotation.from_quat(converted.quaternion, scalar_first=True).as_euler("xyz")
    np.testing.assert_allclose(angles, (0.1, 0.2, 0.3 + math.pi / 2))

    restored = FRAME.to_tracker_pose(converted)
    np.testing.assert_allclose(restored.position, state.position, atol=1e-12)
    np.testing.assert_allclose(restored.quaternion, state.quaternion)


def test_yaw_is_wrapped():
    assert FRAME.to_room_yaw(math.pi) == pytest.approx(-math.pi / 2)
    assert FRAME.to_tracker_yaw(-0.75 * math.pi) == pytest.approx(0.75 * math.pi)
