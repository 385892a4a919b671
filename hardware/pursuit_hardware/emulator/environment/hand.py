"""The motion of a drone that an operator carries by hand, in the room frame."""

import math

import numpy as np

from pursuit_hardware.rotations import get_relative_rotation, to_matrix, to_rotation_vector
from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.platforms import REST_HEIGHT
from pursuit_sim.constants import GRAVITY, PHYSICS_DT
from pursuit_sim.kernels.core.vector_math import get_yaw, set_attitude

WALKING_SPEED = 1.0  # m/s, the mean along a path
MAX_CARRY_SPEED = 3.0  # m/s
_TURN_RATE = 2.0  # rad/s, the maximum mean
_MIN_PATH_SECONDS = 0.6
# The tremor of x, y, z (m), roll and pitch (rad). It fades out towards the floor.
_TREMOR_AMPLITUDES = np.array([0.003, 0.003, 0.002, *np.radians([2.0, 2.0])])
_TREMOR_RATES = math.tau * np.array([1.1, 1.4, 1.9, 0.7, 0.9])  # rad/s
_TREMOR_FADE_HEIGHT = 0.2  # m


def _smooth_step(progress: float) -> float:
    """Return the minimum-jerk curve, which rises from 0 to 1 as `progress` does."""
    progress = min(max(progress, 0.0), 1.0)
    return progress**3 * (10 - 15 * progress + 6 * progress**2)


class Hand:
    """Holds the drone, initially level and at rest. `step` updates the arrays in place."""

    def __init__(self, position: Float64Array, quaternion: Float64Array) -> None:
        self.position, self.quaternion = position.copy(), quaternion.copy()
        self.velocity_w, self.gyro_deg = np.zeros(3), np.zeros(3)
        self.acceleration_g = np.array([0.0, 0.0, 1.0])
        self._point = self._start_point = self._goal = np.append(position, get_yaw(quaternion))
        self._now = self._start_time = self._end_time = 0.0

    @property
    def is_moving(self) -> bool:
        return self._now < self._end_time

    @property
    def is_on_floor(self) -> bool:
        return not self.is_moving and bool(self._goal[2] <= REST_HEIGHT)

    def start_path(self, position: Float64Array, speed: float, turn: float) -> None:
        """Start a straight path to `position` (m) at `speed` (m/s), and yaw by `turn` (rad)."""
        self._start_point, self._start_time = self._point, self._now
        self._goal = np.array([*position[:2], max(position[2], REST_HEIGHT), self._point[3] + turn])
        distance = math.dist(self._goal[:3], self._point[:3])
        self._end_time = self._now + max(
            distance / speed, abs(turn) / _TURN_RATE, _MIN_PATH_SECONDS
        )

    def step(self) -> None:
        """Advance by one physics step. The sensor values are differences of the poses."""
        self._now += PHYSICS_DT
        progress = (self._now - self._start_time) / (self._end_time - self._start_time)
        self._point = self._start_point + (self._goal - self._start_point) * _smooth_step(progress)
        envelope = _smooth_step((self._point[2] - REST_HEIGHT) / _TREMOR_FADE_HEIGHT)
        tremor = envelope * _TREMOR_AMPLITUDES * np.sin(_TREMOR_RATES * self._now)
        position, quaternion = self._point[:3] + tremor[:3], np.empty(4)
        set_attitude(quaternion, tremor[3], tremor[4], self._point[3])
        velocity_w = (position - self.position) / PHYSICS_DT
        specific_force_w = (velocity_w - self.velocity_w) / PHYSICS_DT + (0.0, 0.0, GRAVITY)
        rotation_b = to_rotation_vector(get_relative_rotation(self.quaternion, quaternion))
        self.acceleration_g[:] = specific_force_w @ to_matrix(quaternion) / GRAVITY
        self.gyro_deg[:] = np.degrees(rotation_b) / PHYSICS_DT
        self.position[:], self.velocity_w[:], self.quaternion[:] = position, velocity_w, quaternion
