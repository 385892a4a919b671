"""Motion-capture and Lighthouse measurements of the emulated drone, with noise and faults."""

import math
from collections.abc import Mapping

import numpy as np

from pursuit_hardware.rotations import multiply_quaternions, to_quaternion
from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.kernels.core.vector_math import add, scale

LIGHTHOUSE_STATUS_MS = 200  # `lighthouse.status` describes the last complete period of this length
_POSITION_NOISE, _ATTITUDE_NOISE = 3e-4, 1e-3  # m and rad, standard deviations
_MARKER_MISALIGNMENT = to_quaternion(np.radians([0.6, 0.8, 0.0]))  # relative to the airframe
_RECEIVING, _NOT_RECEIVING = 2, 0
# For each fault: the rows give the tracker's x, y and z in the axes without the fault.
_TRACKER_AXES = {
    "y-up": np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "z-down": np.diag([1, -1, -1]),
    "left-handed": np.diag([1, -1, 1]),
}


class Positioning:
    """Poses are x, y, z, then the quaternion's w, x, y, z, in the tracker frame with z up.

    `faults` is read at each use.
    """

    def __init__(self, faults: Mapping[str, float], seed: int) -> None:
        self._faults, self._rng = faults, np.random.default_rng(seed)
        self._last_pose: Float64Array | None = None
        self.lighthouse_status, self._received_sweeps = _NOT_RECEIVING, False

    def measure_with_tracker(
        self, position: Float64Array, quaternion: Float64Array
    ) -> Float64Array | None:
        """Return the drone's pose, or None if it is not visible."""
        faults = self._faults
        if not faults["pose-freeze"]:
            heading_error = to_quaternion((0, 0, math.radians(faults["heading"])))
            self._last_pose = self._measure_pose(
                position, multiply_quaternions(heading_error, quaternion)
            )
        if faults["pose-loss"]:
            return None
        return np.full(7, math.nan) if faults["pose-nan"] else self._last_pose

    def measure_with_lighthouse(
        self, now_ms: int, position: Float64Array, quaternion: Float64Array
    ) -> Float64Array | None:
        """Return the drone's pose, or None if no sweep is received, and update the status.

        Sweeps are events, so the faults `pose-freeze` and `pose-nan` act as `pose-loss`.
        """
        visible = not any(self._faults[name] for name in ("pose-loss", "pose-freeze", "pose-nan"))
        self._received_sweeps |= visible
        if now_ms % LIGHTHOUSE_STATUS_MS == 0:
            self.lighthouse_status = _RECEIVING if self._received_sweeps else _NOT_RECEIVING
            self._received_sweeps = False
        return self._measure_pose(position, quaternion) if visible else None

    def _measure_pose(self, position: Float64Array, quaternion: Float64Array) -> Float64Array:
        pose = self.add_noise(position, quaternion)
        pose[0] += self._faults["pose-jump"]
        return pose

    def add_noise(self, position: Float64Array, quaternion: Float64Array) -> Float64Array:
        noise = self._rng.standard_normal(6).tolist()
        noisy_position = add(position.tolist(), scale(noise[:3], _POSITION_NOISE))
        rotation = to_quaternion(scale(noise[3:], _ATTITUDE_NOISE))
        return np.array([*noisy_position, *multiply_quaternions(quaternion, rotation).tolist()])

    def to_tracker_axes(self, pose: Float64Array) -> list[float]:
        """Convert a pose to the tracker's world and body axes, and to its unit of length."""
        attitude = multiply_quaternions(pose[3:], _MARKER_MISALIGNMENT)
        pose = np.concatenate((pose[:3], attitude))
        for name, axes in _TRACKER_AXES.items():
            if self._faults[name]:
                handedness = round(np.linalg.det(axes))
                pose = np.array([*axes @ pose[:3], pose[3], *handedness * axes @ pose[4:]])
        pose[:3] *= self._faults["scale"]
        return pose.tolist()
