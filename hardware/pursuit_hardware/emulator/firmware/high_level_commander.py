"""The high-level commander (CRTP port 8): take off, land, go to and stop."""

import errno
import math
import struct

import numpy as np
from numpy.polynomial import Polynomial

from pursuit_hardware.emulator.firmware.setpoints import STOP, Setpoint
from pursuit_hardware.telemetry import Float64Array, SupervisorFlags
from pursuit_sim.constants import Mode, Vertical

_STOP, _TAKE_OFF, _LAND, _GO_TO = 3, 7, 8, 12
_STATUS_REJECTED = 1
# Seventh-order basis polynomials on [0, 1]. Velocity, acceleration and jerk are 0 at both ends,
# except that the second has an initial velocity of 1. The first rises by 1, and the second by 0.
_DISPLACEMENT_BASIS = Polynomial([0, 0, 0, 0, 35, -84, 70, -20])
_VELOCITY_BASIS = Polynomial([0, 1, 0, 0, -20, 45, -36, 10])


class HighLevelCommander:
    """Generates position setpoints along a trajectory. A point is x, y, z (m) and yaw (rad)."""

    def __init__(self) -> None:
        self.active = self._landing = False
        self._start_point, self._start_velocity, self._goal = np.zeros((3, 4))
        self._start_time, self._duration = -math.inf, 1.0

    def get_flags(self, now: float) -> int:
        finished = not self.active or now >= self._start_time + self._duration
        return (
            SupervisorFlags.PLANNER_ACTIVE * self.active
            | SupervisorFlags.TRAJECTORY_FINISHED * finished
        )

    def update_setpoint(self, now: float) -> Setpoint:
        if self._landing and now >= self._start_time + self._duration:
            self.active = self._landing = False
        if not self.active:
            return STOP
        x, y, z, yaw = self._evaluate_trajectory(now)
        return Setpoint(Mode.POSITION, Vertical.HEIGHT, (x, y, z), math.degrees(yaw))

    def handle_command(
        self, request: bytes, now: float, estimate: Float64Array, can_fly: bool
    ) -> int:
        """Start or stop a trajectory, and return the status code of the reply."""
        command = request[0]
        if command == _STOP:
            self.active = False
            return 0
        if command not in (_TAKE_OFF, _LAND, _GO_TO):
            return errno.ENOEXEC
        if not can_fly:
            return errno.EBUSY
        start_point = self._evaluate_trajectory(now) if self.active else estimate
        if command == _GO_TO:
            relative, _, *point, duration = struct.unpack_from("<BBfffff", request, 2)
            velocity = (self._evaluate_trajectory(now + 1e-3) - start_point) / 1e-3 * self.active
            goal = np.array(point) + start_point * bool(relative)
        else:
            if self.active and (command == _TAKE_OFF or self._landing):
                return _STATUS_REJECTED
            height, yaw, keep_yaw, duration = struct.unpack_from("<ff?f", request, 2)
            velocity = np.zeros(4)
            goal = np.array([*start_point[:2], height, start_point[3] if keep_yaw else yaw])
        if not np.isfinite([*goal, duration]).all():
            return errno.EINVAL
        goal[3] = start_point[3] + math.remainder(goal[3] - start_point[3], math.tau)
        self._start_point, self._start_velocity, self._goal = start_point, velocity, goal
        self._start_time, self._duration = now, max(duration, 1e-3)
        self.active, self._landing = True, command == _LAND
        return 0

    def _evaluate_trajectory(self, now: float) -> Float64Array:
        progress = min((now - self._start_time) / self._duration, 1.0)
        displacement = (self._goal - self._start_point) * _DISPLACEMENT_BASIS(progress)
        velocity_term = self._start_velocity * self._duration * _VELOCITY_BASIS(progress)
        return self._start_point + displacement + velocity_term
