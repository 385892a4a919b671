"""A reduced model of a Crazyflie that predicts many sequences of setpoints at once.

A drone's *actuation* is its tilt towards x and y in rad, and its thrust-to-weight ratio.
Positions are in m in the room frame, and times in s.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pursuit_hardware.rotations import to_matrix
from pursuit_hardware.telemetry import Float64Array, State
from pursuit_sim.config.platforms import ANGLE_GAINS, POSITION_GAINS, REST_HEIGHT
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import GRAVITY, Mode
from pursuit_sim.kernels.core.vector_math import get_yaw

_HISTORY_LENGTH = 400  # setpoints: 8 s at the rate of the control loop
_RATE_LOOP_LAG = 0.03  # s
_MAX_TILT = math.radians(POSITION_GAINS["posCtlPid.rLimit"])
_MAX_POSITION_LOOP_SPEED = 1.1 * POSITION_GAINS["posCtlPid.xVelMax"]  # m/s
_TORQUE_RESERVE = 0.1  # fraction of the maximum thrust that the mixer keeps for attitude control

# The rows of a control law, each with a value for the three axes. The velocity command is VELOCITY
# plus GAIN * (TARGET - position), and that term is limited to MAX_SPEED. The actuation command is
# proportional to the velocity error, limited to MIN_COMMAND..MAX_COMMAND. The actuation approaches
# it at BANDWIDTH (1/s), and also changes at TILT_RATE (rad/s). The first three rows are vectors in
# the room frame, and the others apply to the axes of the heading frame.
_TARGET, _VELOCITY, _TILT_RATE, _GAIN, _MAX_SPEED, _MIN_COMMAND, _MAX_COMMAND, _BANDWIDTH = range(8)


class Setpoint(NamedTuple):
    """A RATE (body rates in rad/s, thrust in N), VELOCITY (m/s) or POSITION (m, yaw in rad)."""

    mode: Mode
    target: Float64Array
    scalar: float = 0.0


class SetpointHistory:
    """The most recent setpoints sent to one drone."""

    def __init__(self) -> None:
        self._entries: deque[tuple[float, Setpoint]] = deque(maxlen=_HISTORY_LENGTH)

    def record_setpoint(self, now: float, setpoint: Setpoint) -> None:
        mode, target, scalar = setpoint
        self._entries.append((now, Setpoint(mode, np.array(target, np.float64), scalar)))

    def get_setpoints(self, start: float, end: float) -> list[tuple[float, Setpoint]]:
        """Return the last (send time, setpoint) up to `start`, and those from then to `end`."""
        entries = []
        for entry in reversed(self._entries):
            if entry[0] <= end:
                entries.append(entry)
            if entry[0] <= start:
                break
        return entries[::-1]


class DroneModel:
    """The scenario's nominal drone. A *control law* (8, 3) is its response to one setpoint."""

    def __init__(self, scenario: Scenario) -> None:
        airframe, platform = scenario.airframe, scenario.airframe.platform
        assert platform
        self._weight = weight = airframe.mass * GRAVITY
        hover_rotor_speed_sum = 2 * math.sqrt(weight / airframe.thrust_coefficient)
        self._drag = airframe.drag[0] * hover_rotor_speed_sum / airframe.mass  # 1/s
        tilt_gain = math.radians(POSITION_GAINS["velCtlPid.vxKp"])
        lift_gain = platform.get_thrust(1000 * POSITION_GAINS["velCtlPid.vzKp"]) / weight
        self._velocity_gains = np.array([tilt_gain, tilt_gain, lift_gain])
        max_thrust = 4 * platform.get_motor_thrust(scenario.randomisation.battery_volts[0])
        max_thrust = min(max_thrust * (1 - _TORQUE_RESERVE), 4 * platform.max_motor_thrust)
        min_thrust = platform.get_thrust(POSITION_GAINS["posCtlPid.thrustMin"])
        self._velocity_law = law = np.zeros((8, 3))
        law[_MIN_COMMAND] = -_MAX_TILT, -_MAX_TILT, min_thrust / weight
        law[_MAX_COMMAND] = _MAX_TILT, _MAX_TILT, max_thrust / weight
        law[_BANDWIDTH] = ANGLE_GAINS[0][0], ANGLE_GAINS[1][0], 1 / airframe.motor_lag
        # A change of mode resets the thrust to its base, and the integral takes seconds to recover.
        base_lift = platform.get_thrust(platform.thrust_base) / weight
        self._trim = np.array([0.0, 0.0, (1 + base_lift) / 2])
        self.stopped_law = np.zeros((8, 3))  # the motors are off
        self.stopped_law[_BANDWIDTH, 2] = law[_BANDWIDTH, 2]
        self._room_corners = scenario.room.walls
        self._room_corners[0][2] = REST_HEIGHT

    def build_tracking_laws(self, targets: Float64Array, gains: ArrayLike) -> Float64Array:
        """Return the laws (..., 8, 3) of a proportional position loop with `targets` (..., 3)."""
        laws = np.broadcast_to(self._velocity_law, (*targets.shape[:-1], 8, 3)).copy()
        laws[..., _TARGET, :], laws[..., _GAIN, :] = targets, gains
        laws[..., _MAX_SPEED, :] = np.inf
        return laws

    def build_law(self, setpoint: Setpoint, yaw: float) -> Float64Array:
        """Return the firmware's response to `setpoint`, for a drone whose heading is `yaw` rad."""
        law = self._velocity_law.copy()
        if setpoint.mode == Mode.POSITION:
            law[_TARGET], law[_GAIN] = setpoint.target, POSITION_GAINS["posCtlPid.xKp"]
            law[_MAX_SPEED] = _MAX_POSITION_LOOP_SPEED
        elif setpoint.mode == Mode.VELOCITY:
            law[_VELOCITY] = setpoint.target
        else:
            roll_rate, pitch_rate, _ = setpoint.target.tolist()
            rate = complex(pitch_rate, -roll_rate) * complex(math.cos(yaw), math.sin(yaw))
            law[_TILT_RATE, :2], law[_BANDWIDTH, :2] = (rate.real, rate.imag), 0.0
            law[_MIN_COMMAND, 2] = law[_MAX_COMMAND, 2] = setpoint.scalar / self._weight
        return law

    def build_level_law(self, law: Float64Array) -> Float64Array:
        """Return `law` after the supervisor levels the drone: only the vertical part stays."""
        level_law = law.copy()
        level_law[:, :2] = 0.0
        level_law[_BANDWIDTH] = self._velocity_law[_BANDWIDTH]
        return level_law

    def predict_paths(
        self,
        state: State,
        times: Float64Array,
        laws: Sequence[Float64Array] | Float64Array,
        law_indices: NDArray[np.intp],
        lift_factors: ArrayLike = 1.0,
    ) -> Float64Array:
        """Return the positions (steps, paths, 3) at `times[1:]`, from `state` at `times[0]`.

        `law_indices` (steps, paths) selects from `laws` for each step. `lift_factors` is each
        path's thrust over the nominal thrust. Paths are not limited to the room.
        """
        shape, durations = (law_indices.shape[1], 3), np.diff(times)
        yaw = get_yaw(state.quaternion)
        cos, sin = math.cos(yaw), math.sin(yaw)
        to_heading_frame = np.array([(cos, -sin, 0.0), (sin, cos, 0.0), (0.0, 0.0, 1.0)])
        table = np.transpose(laws, (1, 0, 2)).copy()
        table[:_GAIN] @= to_heading_frame
        schedule = table.take(law_indices, axis=1)
        bandwidths = schedule[_BANDWIDTH] * durations[:, None, None]
        schedule[_BANDWIDTH] = bandwidths / (1 + 0.5 * bandwidths)
        schedule[_TILT_RATE] *= durations[:, None, None]
        start = np.array([state.position, state.velocity_w, _get_tilt(state)]) @ to_heading_frame
        constants = self._velocity_gains, self._trim, (0.0, 0.0, GRAVITY)
        rows = np.array([*start, *constants])[:, None].repeat(shape[0], axis=1)
        position, velocity, actuation, gains, trim, gravity = rows
        thrust_scale = GRAVITY * np.asarray(lift_factors)
        acceleration, paths = np.empty(shape), np.empty((len(durations), *shape))
        tilt_x, tilt_y, lift = actuation.T
        for step, (dt, *law) in enumerate(zip(durations.tolist(), *schedule, strict=True)):
            command = law[_GAIN] * (law[_TARGET] - position)
            command = np.minimum(np.maximum(command, -law[_MAX_SPEED]), law[_MAX_SPEED])
            command = gains * (command + law[_VELOCITY] - velocity) + trim
            command = np.minimum(np.maximum(command, law[_MIN_COMMAND]), law[_MAX_COMMAND])
            if step == 0:  # the state does not include the thrust
                lift[:] = command[:, 2]
            # The actuation at the start of a step stands for the lag of the rate loop.
            tilt, thrust = np.hypot(tilt_x, tilt_y) + 1e-9, thrust_scale * lift
            np.multiply(actuation, (thrust * np.sin(tilt) / tilt)[:, None], out=acceleration)
            np.multiply(thrust, np.cos(tilt), out=acceleration[:, 2])
            actuation += law[_BANDWIDTH] * (command - actuation) + law[_TILT_RATE]
            change = (acceleration - gravity - self._drag * velocity) * dt
            position = paths[step] = position + (velocity + 0.5 * change) * dt
            velocity += change
        return paths @ to_heading_frame.T

    def clip_to_room(self, positions: Float64Array) -> Float64Array:
        return np.minimum(np.maximum(positions, self._room_corners[0]), self._room_corners[1])


def _get_tilt(state: State) -> Float64Array:
    """Return the tilt towards x and y, including the rotation that the rate loop cannot stop."""
    rotation = to_matrix(state.quaternion)
    roll_rate, pitch_rate, _ = state.rates_b.tolist()
    x, y, z = rotation @ (_RATE_LOOP_LAG * pitch_rate, -_RATE_LOOP_LAG * roll_rate, 1.0)
    sine = max(math.hypot(x, y), 1e-9)
    return np.array([x, y, 0.0]) * (math.atan2(sine, z) / sine)
