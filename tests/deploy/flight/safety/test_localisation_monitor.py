"""Pose gating and localisation faults, on synthetic samples."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pursuit_deploy.flight.safety.localisation_monitor import LocalisationMonitor, PoseGate
from pursuit_hardware.telemetry import Health, Pose
from support.flight_testing import IDENTITY_QUATERNION, ZERO, make_state


@pytest.mark.parametrize(
    ("stamp", "x", "quaternion", "reason"),
    [
        (0.11, 0.33, IDENTITY_QUATERNION, None),
        (0.16, 0.33, IDENTITY_QUATERNION, None),  # delayed
        (0.20, 0.60, IDENTITY_QUATERNION, None),  # after an occlusion
        (0.11, 0.60, IDENTITY_QUATERNION, "jumped"),
        (0.11, 0.30, IDENTITY_QUATERNION, "frozen"),
        (0.11, np.nan, IDENTITY_QUATERNION, "not finite"),
        (0.11, 0.33, np.zeros(4), "not finite"),
        (0.11, 0.33, Rotation.from_euler("z", 90, True).as_quat(scalar_first=True), "attitude"),
        (0.50, 1.50, IDENTITY_QUATERNION, "no pose"),
    ],
)
def test_pose_gate_admits_only_poses_reachable_at_3_m_s(stamp, x, quaternion, reason):
    gate = PoseGate()
    for step in range(11):
        assert gate.admit_pose(
            Pose(step / 100, np.array([step * 3 / 100, 0, 1]), IDENTITY_QUATERNION), airborne=True
        )
    assert gate.admit_pose(Pose(stamp, np.array([x, 0, 1]), quaternion), airborne=True) == (
        reason is None
    )
    assert (reason or "") in gate.rejection_reason


def test_lighthouse_loss_is_detected_from_variance_before_status():
    monitor, detections = LocalisationMonitor(has_external_poses=False), []
    for variance in [3, 4, 3, 5, 4, 3, 5, 8, 13]:  # in 1e-6 m^2, at 20 Hz
        monitor.on_health(Health(0, 4.0, False, variance * 1e-6, True, variance * 1e-6), True)
        detections.append(monitor.detect_fault(0) is not None)
    assert detections == [False] * 8 + [True]


@pytest.mark.parametrize(
    ("x", "has_jumped", "expected"), [(0.2, False, True), (0.9, False, False), (0.2, True, False)]
)
def test_poses_are_readmitted_after_occlusion_only_near_estimate(x, has_jumped, expected):
    monitor = LocalisationMonitor(has_external_poses=True)
    monitor.admit_pose(Pose(0, ZERO, IDENTITY_QUATERNION), airborne=False)
    monitor.on_state(make_state(0.6, ZERO), airborne=True)
    if has_jumped:
        assert not monitor.admit_pose(
            Pose(0.01, np.array([x, 0, 0]), IDENTITY_QUATERNION), airborne=True
        )
    assert (
        monitor.admit_pose(Pose(0.6, np.array([x, 0, 0]), IDENTITY_QUATERNION), airborne=True)
        == expected
    )
