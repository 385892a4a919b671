"""The drone's extended Kalman filter, with the model and the default noise of kalman_core.c.

The state is position (world frame), velocity (body frame) and attitude. In flight the filter
ignores sideways acceleration and assumes the drag in `kalman.dragB_*`, which is 0 by default. A
measurement has no timestamp, so a delayed one is fused as if it were current.

Vectors are tuples, because at this size a NumPy call costs more than the arithmetic.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from pursuit_hardware.rotations import (
    get_relative_rotation,
    multiply_quaternions,
    to_quaternion,
)
from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.constants import GRAVITY
from pursuit_sim.kernels.core.vector_math import (
    Mat3,
    Vec3,
    add,
    cross,
    multiply,
    scale,
    subtract,
    to_body,
    to_rotation_matrix,
    to_world,
)

PREDICTION_DT = 0.01  # s
PARAMETER_DEFAULTS = {
    **{f"kalman.initial{name}": 0.0 for name in ("X", "Y", "Z", "Yaw")},
    **{f"kalman.dragB_{axis}": 0.0 for axis in "xyz"},
    "locSrv.extPosStdDev": 0.01,
    "locSrv.extQuatStdDev": 0.0045,
}

_ZERO = (0.0, 0.0, 0.0)
_UNIT_VECTORS = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
# The indices of the state that each kind of measurement observes.
_POSITION_INDICES, _POSE_INDICES = np.array([0, 1, 2]), np.array([0, 1, 2, 6, 7, 8])
_LIGHTHOUSE_INDICES = np.array([0, 1, 2, 8])
_INITIAL_VARIANCE = np.array([100, 100, 1, *[1e-4] * 6])
# The firmware adds (noise * 1 ms)^2 each millisecond: m/s^2 for velocity, rad/s for attitude.
_PROCESS_COVARIANCE = np.diag(10 * (1e-3 * np.array([0, 0, 0, 0.5, 0.5, 1.0, 0.1, 0.1, 0.1])) ** 2)
_MIN_VARIANCE, _MAX_VARIANCE = 1e-6, 100.0
_MAX_POSITION, _MAX_VELOCITY = 100.0, 10.0  # m and m/s, beyond which the filter resets itself
_ATTITUDE_REVERSION = 0.001  # per prediction on the ground, unless a Lighthouse deck is fitted
# Sweep angles are reduced to one position and one heading per prediction. 1 mrad at 5 m is 5 mm.
_LIGHTHOUSE_POSITION_STD, _LIGHTHOUSE_YAW_STD = 0.005, 0.01  # m, rad
# With the correct drag, the firmware's position error was 0.37 m, 1.5 s after poses stopped at
# 1.3 m/s; this model alone gives 0.05 m. Without measurements, a residual acceleration covers the
# difference. It is proportional to the speed at the last measurement, and diagonal to the body.
_RESIDUAL_PER_SPEED = scale((0.6, 0.8, 0.0), 0.33)  # 1/s
_RESIDUAL_AFTER_PREDICTIONS = 5


def _build_jacobian(
    attitude: Mat3, increment: Mat3, velocity_b: Vec3, gravity_b: Vec3, drag: Vec3
) -> Float64Array:
    """Return the prediction's Jacobian. `increment` rotates from the new body frame to the old."""
    dt, rows = PREDICTION_DT, [_ZERO * 3] * 9
    displacement_b, fall_b = scale(velocity_b, dt), scale(gravity_b, dt)
    for axis, unit in enumerate(_UNIT_VECTORS):
        to_new_body = (increment[0][axis], increment[1][axis], increment[2][axis])
        damped = subtract(to_new_body, scale(unit, drag[axis] * dt))
        rows[axis] = unit + scale(attitude[axis], dt) + cross(displacement_b, attitude[axis])
        rows[3 + axis] = _ZERO + damped + cross(unit, fall_b)
        rows[6 + axis] = _ZERO + _ZERO + to_new_body
    return np.array(rows)


class Estimator:
    """`parameters` holds the current values of PARAMETER_DEFAULTS, and is read at each use."""

    def __init__(self, parameters: Mapping[str, float], has_lighthouse: bool) -> None:
        self._parameters, self._has_lighthouse = parameters, has_lighthouse
        self.reset()

    @property
    def velocity_w(self) -> Vec3:
        return to_world(to_rotation_matrix(self.quaternion.tolist()), self._velocity_b)

    @property
    def variances(self) -> list[float]:
        """Of position (m^2), velocity (m^2/s^2) and attitude (rad^2), three each."""
        return self._covariance.diagonal().tolist()

    def reset(self) -> None:
        values = self._parameters
        initial = np.array([values[f"kalman.initial{name}"] for name in ("X", "Y", "Z", "Yaw")])
        x, y, z, yaw = np.nan_to_num(initial, posinf=0.0, neginf=0.0).tolist()
        self.position, self._velocity_b = (x, y, z), _ZERO
        self.quaternion = self._initial_quaternion = to_quaternion((0, 0, yaw))
        self._covariance = np.diag(_INITIAL_VARIANCE)
        self._unaided_predictions, self._residual_w = 0, _ZERO

    def predict_state(self, acceleration_b: Vec3, rates_b: Vec3, flying: bool) -> None:
        """Advance by PREDICTION_DT, from the mean accelerometer (m/s^2) and gyro (rad/s)."""
        dt, velocity, values, drag = PREDICTION_DT, self._velocity_b, self._parameters, _ZERO
        attitude = to_rotation_matrix(self.quaternion.tolist())
        if flying:
            drag = (values["kalman.dragB_x"], values["kalman.dragB_y"], values["kalman.dragB_z"])
            acceleration_b = subtract((0.0, 0.0, acceleration_b[2]), multiply(drag, velocity))
            self._unaided_predictions += 1
            if self._unaided_predictions == _RESIDUAL_AFTER_PREDICTIONS:
                x, y, _ = to_world(attitude, _RESIDUAL_PER_SPEED)
                self._residual_w = scale((x, y, 0.0), math.hypot(*velocity))
            acceleration_b = add(acceleration_b, to_body(attitude, self._residual_w))
        rotation = to_quaternion(scale(rates_b, dt))
        increment, gravity_b = to_rotation_matrix(rotation.tolist()), scale(attitude[2], -GRAVITY)

        jacobian = _build_jacobian(attitude, increment, velocity, gravity_b, drag)
        covariance = jacobian @ self._covariance @ jacobian.T + _PROCESS_COVARIANCE
        self._covariance = (covariance + covariance.T) / 2

        velocity_change = scale(add(acceleration_b, gravity_b), dt)
        mean_velocity_w = to_world(attitude, add(velocity, scale(velocity_change, 0.5)))
        self.position = add(self.position, scale(mean_velocity_w, dt))
        self._velocity_b = to_body(increment, add(velocity, velocity_change))
        self.quaternion = multiply_quaternions(self.quaternion, rotation)
        if not (flying or self._has_lighthouse):
            self.quaternion += _ATTITUDE_REVERSION * (self._initial_quaternion - self.quaternion)
        self._finalise_state()

    def update_external(self, position: Float64Array, quaternion: Float64Array | None) -> None:
        """Fuse a position, or a pose, received over the radio."""
        indices, innovation = _POSITION_INDICES, [*subtract(position.tolist(), self.position)]
        standard_deviations = [self._parameters["locSrv.extPosStdDev"]] * 3
        if quaternion is not None:
            indices = _POSE_INDICES
            innovation += self._get_attitude_error(quaternion).tolist()
            standard_deviations += [self._parameters["locSrv.extQuatStdDev"]] * 3
        self._fuse_measurement(indices, innovation, standard_deviations)

    def update_lighthouse(self, position: Float64Array, quaternion: Float64Array) -> None:
        """Fuse a Lighthouse measurement: position and heading, but not tilt."""
        w, _, _, z = get_relative_rotation(self.quaternion, quaternion).tolist()
        yaw_error = math.remainder(2 * math.atan2(z, w), math.tau)
        self._fuse_measurement(
            _LIGHTHOUSE_INDICES,
            [*subtract(position.tolist(), self.position), yaw_error],
            [*[_LIGHTHOUSE_POSITION_STD] * 3, _LIGHTHOUSE_YAW_STD],
        )

    def _get_attitude_error(self, quaternion: Float64Array) -> Float64Array:
        """Use the firmware's small-angle form, which diverges near 180 degrees (mm_pose.c)."""
        residual = get_relative_rotation(self.quaternion, quaternion)
        return 2 * residual[1:] / residual[0]

    def _fuse_measurement(
        self,
        indices: NDArray[np.int64],
        innovation: Sequence[float],
        standard_deviations: Sequence[float],
    ) -> None:
        self._unaided_predictions, self._residual_w = 0, _ZERO
        rows = self._covariance.take(indices, axis=0)
        innovation_covariance = rows.take(indices, axis=1)
        for index, deviation in enumerate(standard_deviations):
            innovation_covariance[index, index] += deviation * deviation + 1e-12
        gain = np.linalg.solve(innovation_covariance, rows).T
        correction = (gain @ innovation).tolist()
        self._covariance -= gain @ rows
        self.position = add(self.position, correction[:3])
        self._velocity_b = add(self._velocity_b, correction[3:6])
        if all(abs(angle) < 10 for angle in correction[6:]):  # the firmware discards larger ones
            self.quaternion = multiply_quaternions(self.quaternion, to_quaternion(correction[6:]))
        self._finalise_state()

    def _finalise_state(self) -> None:
        variances, quaternion_norm = self.variances, math.hypot(*self.quaternion.tolist())
        in_bounds = (
            math.isfinite(sum(variances) + quaternion_norm + sum(self.position + self._velocity_b))
            and max(map(abs, self.position)) <= _MAX_POSITION
            and max(map(abs, self._velocity_b)) <= _MAX_VELOCITY
        )
        if not in_bounds:
            self.reset()
            return
        self.quaternion = self.quaternion / quaternion_norm
        for index, variance in enumerate(variances):
            if not _MIN_VARIANCE <= variance <= _MAX_VARIANCE:
                self._covariance[index, index] = min(max(variance, _MIN_VARIANCE), _MAX_VARIANCE)
