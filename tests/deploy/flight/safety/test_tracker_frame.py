"""Conversion and verification of the tracker's frame."""

import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pursuit_deploy.flight.safety.tracker_frame import FrameCheck, get_wobble_angles, to_z_up
from pursuit_hardware.telemetry import Pose
from support.flight_testing import make_state

AXIS_CONVENTIONS = [
    np.eye(3)[list(order)] * np.array(signs)[:, None]
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def transform_pose(pose, axes):
    matrix = axes @ Rotation.from_quat(pose.quaternion, scalar_first=True).as_matrix() @ axes.T
    return Pose(
        pose.stamp, axes @ pose.position, Rotation.from_matrix(matrix).as_quat(scalar_first=True)
    )


@pytest.mark.parametrize("yaw", [0.0, 2.0])
def test_frame_check_passes_only_identity_of_48_axis_conventions(yaw):
    states, heading = [], Rotation.from_euler("z", yaw)
    for stamp in np.arange(0, 1.2, 0.01):
        roll, pitch = get_wobble_angles(stamp) / 2
        position = heading.apply([-0.09 * pitch, 0.09 * roll, 0.3 * stamp])
        attitude = heading * Rotation.from_euler("xy", [roll, pitch])
        states.append(make_state(stamp, position, attitude.as_quat(scalar_first=True)))
    checks = [
        FrameCheck([transform_pose(state, axes) for state in states], states)
        for axes in AXIS_CONVENTIONS
    ]
    passed = [
        not (check.find_climb_mismatch() or check.find_wobble_mismatch(0)) for check in checks
    ]
    assert passed == [True] + [False] * 47


def test_y_up_pose_is_converted_to_z_up():
    quaternion = Rotation.from_euler("xyz", [0.1, 0.2, 0.9]).as_quat(scalar_first=True)
    expected = Pose(0, np.array([1.0, 2, 3]), quaternion)
    y_up = transform_pose(expected, Rotation.from_euler("x", -90, degrees=True).as_matrix())
    actual = to_z_up(y_up, "y")
    np.testing.assert_allclose(y_up.position, [1, 3, -2])
    np.testing.assert_allclose([*actual.position, *actual.quaternion], [1, 2, 3, *quaternion])
