"""Fits airframe parameters to a segment by least squares, and estimates their uncertainty."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from pursuit_deploy.evaluation.response_error import MAX_RESPONSE_ERROR, compute_response_errors
from pursuit_deploy.identification.model import (
    ReplayModel,
    Response,
    extract_response_axes,
    smooth_imu,
)
from pursuit_deploy.identification.segments import MAX_IDENTIFIABLE_DELAY, TELEMETRY_DT
from pursuit_deploy.logs.recording import Float64Array
from pursuit_sim.config.sections import Airframe


@dataclass(frozen=True)
class Parameter:
    """A fitted variable. For the airframe, it is the logarithm of value over nominal value."""

    tolerance: float  # the largest half-width of the 95% interval that counts as determined
    axes: tuple[str, ...] = ()  # the model must explain the response on one of these
    bounds: tuple[float, float] = (-1.5, 1.5)
    difference_step: float = 0.01  # coarse, because the firmware computes in integers


ROTATION_AXES = ("roll", "pitch", "yaw")
_NUISANCE_PARAMETER = Parameter(np.inf, bounds=(-0.3, 0.3), difference_step=0.001)
PARAMETERS = {
    "mass": Parameter(0.05, ("thrust",), (-0.7, 0.7)),
    "motor_lag": Parameter(0.25, (*ROTATION_AXES, "thrust")),
    "delay": Parameter(0.015, ROTATION_AXES, (0.0, MAX_IDENTIFIABLE_DELAY), 0.002),  # s
    **{f"inertia_{axis}": Parameter(0.25, (axis,)) for axis in ROTATION_AXES},
    "drag_xy": Parameter(0.4, ("thrust",)),
    "drag_z": Parameter(0.4, ("thrust",)),
    **{f"trim_{axis}": _NUISANCE_PARAMETER for axis in ROTATION_AXES},  # fraction of rotor thrust
    **{f"bias_{axis}": _NUISANCE_PARAMETER for axis in "xy"},  # of the accelerometer, in g
}
_BOUNDS = np.transpose([parameter.bounds for parameter in PARAMETERS.values()])
_DIFFERENCE_STEPS = np.array([parameter.difference_step for parameter in PARAMETERS.values()])
_TRIM_SIGNS = np.array([(-1, -1, 1, 1), (-1, 1, 1, -1), (1, -1, 1, -1)])  # (axis, rotor)
_IMU_CHANNEL_COUNT = 6
_BLOCK_SIZE = round(1.0 / TELEMETRY_DT)  # samples; errors in different blocks count as independent
_HOLDOUT_PERIOD = 4  # one block in this many is held out
_DECIMATION = 3  # adjacent samples are redundant after smoothing
_CORRELATION_LENGTH = 4.0  # decimated samples for each independent error
_REWEIGHTING_ITERATIONS = 3
_MIN_NOISE = np.repeat([0.02, 0.005], 3)  # rad/s and g; no real sensor is better
# The error of sampling at 100 Hz, as a fraction of each tolerance. More data does not reduce it.
_SYSTEMATIC_ERROR = 0.1


@dataclass
class FitResult:
    values: dict[str, float]  # keyed as PARAMETERS; an undetermined one has its nominal value
    half_widths: dict[str, float]  # of the 95% intervals, for determined parameters only
    airframe: Airframe
    rotor_strengths: Float64Array
    response: Response
    nominal_response: Response
    is_held_out: NDArray[np.bool_]
    errors: dict[str, float]  # on held-out samples, as fractions of each axis's motion
    nominal_errors: dict[str, float]


def _build_airframe(nominal: Airframe, values: dict[str, float]) -> Airframe:
    factors = {name: float(np.exp(value)) for name, value in values.items()}
    inertia = np.multiply(nominal.inertia, [factors[f"inertia_{axis}"] for axis in ROTATION_AXES])
    drag = np.multiply(nominal.drag, [factors["drag_xy"], factors["drag_xy"], factors["drag_z"]])
    return nominal.model_copy(
        update={
            "mass": nominal.mass * factors["mass"],
            "motor_lag": nominal.motor_lag * factors["motor_lag"],
            "inertia": tuple(inertia.tolist()),
            "drag": tuple(drag.tolist()),
        }
    )


def _compute_rotor_strengths(values: dict[str, float]) -> Float64Array:
    return 1 + np.array([values[f"trim_{axis}"] for axis in ROTATION_AXES]) @ _TRIM_SIGNS


def _to_vector(values: dict[str, float]) -> Float64Array:
    return np.array([values[name] for name in PARAMETERS])


def _to_dict(vector: Float64Array) -> dict[str, float]:
    return dict(zip(PARAMETERS, vector.tolist(), strict=True))


class _LeastSquaresProblem:
    """Iteratively reweighted least squares on the IMU error. `values` is the current estimate."""

    def __init__(self, model: ReplayModel, nominal_values: dict[str, float]) -> None:
        self.values = dict(nominal_values)
        self._model, self._nominal_vector = model, _to_vector(nominal_values)
        blocks = np.arange(len(model.segment.time)) // _BLOCK_SIZE
        is_settled = model.segment.is_settled
        self.is_held_out = is_settled & (blocks % _HOLDOUT_PERIOD == _HOLDOUT_PERIOD - 2)
        self._fitted_rows = np.flatnonzero(is_settled & ~self.is_held_out)[::_DECIMATION]
        self._weights = np.ones((len(self._fitted_rows), _IMU_CHANNEL_COUNT))

    def simulate_response(self, values: dict[str, float]) -> Response:
        response = self._model.simulate_response(
            _build_airframe(self._model.nominal_airframe, values),
            values["delay"],
            _compute_rotor_strengths(values),
        )
        response.imu[:, 3:5] += values["bias_x"], values["bias_y"]
        return response

    def compute_held_out_errors(self, response: Response) -> dict[str, float]:
        """Use rows in rate mode if there are any. Elsewhere the model predicts only thrust."""
        rate_mode_rows = self.is_held_out & response.in_rate_mode
        rows = rate_mode_rows if rate_mode_rows.any() else self.is_held_out
        if not rows.any():
            return {}
        errors = compute_response_errors(
            extract_response_axes(self._model.segment.imu)[rows],
            extract_response_axes(response.imu)[rows],
        )
        return errors if rate_mode_rows.any() else {"thrust": errors["thrust"]}

    def update_weights(self) -> None:
        """Weight each IMU channel by its inverse error, separately in and outside rate mode."""
        response = self.simulate_response(self.values)
        errors = self._compute_imu_errors(response)
        in_rate_mode = response.in_rate_mode[self._fitted_rows]
        for rows in (in_rate_mode, ~in_rate_mode):
            if rows.any():
                noise_std = 1.25 * np.abs(errors[rows]).mean(axis=0)
                self._weights[rows] = 1 / np.maximum(noise_std, _MIN_NOISE)

    def update_values(self) -> None:
        """Minimise the weighted error, starting from the current estimate."""
        inner_bounds = _BOUNDS + np.outer((0.01, -0.01), _DIFFERENCE_STEPS)
        start = _to_vector(self.values).clip(*inner_bounds)
        # Solve for an offset: SciPy scales its first step by the start's norm, unless that is 0.
        solution = least_squares(
            lambda offset: self._compute_residuals(start + offset),
            np.zeros(len(start)),
            lambda offset: self._compute_jacobian(start + offset),
            _BOUNDS - start,
            x_scale=20 * _DIFFERENCE_STEPS,
            loss="soft_l1",  # robust to a gust or a lost packet
            f_scale=2.0,
            ftol=1e-3,
            max_nfev=25,
        )
        self.values = _to_dict(start + solution.x)

    def estimate_half_widths(self) -> dict[str, float]:
        """Return 95% half-widths, from the larger of the noise and between-block variance."""
        vector = _to_vector(self.values)
        residuals, jacobian = self._compute_residuals(vector), self._compute_jacobian(vector)
        covariance = np.linalg.inv(jacobian.T @ jacobian)
        blocks = np.repeat(self._fitted_rows // _BLOCK_SIZE, _IMU_CHANNEL_COUNT)
        block_gradients = np.zeros((blocks[-1] + 1, len(vector)))
        np.add.at(block_gradients, blocks, (jacobian * residuals[:, None])[: len(blocks)])
        noise_variance = _CORRELATION_LENGTH * np.diag(covariance)
        block_variance = ((block_gradients @ covariance) ** 2).sum(axis=0)
        return _to_dict(2 * np.sqrt(np.maximum(noise_variance, block_variance)))

    def _compute_imu_errors(self, response: Response) -> Float64Array:
        return smooth_imu(response.imu - self._model.segment.imu)[self._fitted_rows]

    def _compute_residuals(self, vector: Float64Array) -> Float64Array:
        errors = self._compute_imu_errors(self.simulate_response(_to_dict(vector)))
        # A weak prior keeps unobservable parameters near their nominal values.
        prior_residuals = (vector - self._nominal_vector) / np.ptp(_BOUNDS, axis=0)
        return np.append(errors * self._weights, prior_residuals)

    def _compute_jacobian(self, vector: Float64Array) -> Float64Array:
        residuals = self._compute_residuals(vector)
        differences = [
            self._compute_residuals(vector + step) - residuals
            for step in np.diag(_DIFFERENCE_STEPS)
        ]
        return np.column_stack(differences) / _DIFFERENCE_STEPS


def _is_determined(
    parameter: Parameter, value: float, half_width: float, errors: dict[str, float]
) -> bool:
    is_explained = not parameter.axes or any(
        errors.get(axis, np.inf) <= MAX_RESPONSE_ERROR for axis in parameter.axes
    )
    # A delay at its bound of 0 is a valid result.
    bound_distance = min(abs(value - bound) for bound in parameter.bounds if bound)
    is_at_bound = bound_distance < parameter.difference_step
    return half_width <= parameter.tolerance and is_explained and not is_at_bound


def fit_airframe(model: ReplayModel, nominal_delay: float) -> FitResult:
    """Fit PARAMETERS to the model's segment. `nominal_delay` is in s."""
    nominal_values = dict.fromkeys(PARAMETERS, 0.0) | {"delay": nominal_delay}
    problem = _LeastSquaresProblem(model, nominal_values)
    # Periodic commands give local minima in the delay, so start from a grid search.
    problem.values["delay"] = model.estimate_delay() or 0.0
    for _ in range(_REWEIGHTING_ITERATIONS):
        problem.update_weights()
        problem.update_values()
    errors = problem.compute_held_out_errors(problem.simulate_response(problem.values))
    half_widths = {
        name: half_width + _SYSTEMATIC_ERROR * PARAMETERS[name].tolerance
        for name, half_width in problem.estimate_half_widths().items()
        if _is_determined(PARAMETERS[name], problem.values[name], half_width, errors)
    }
    values = nominal_values | {name: problem.values[name] for name in half_widths}
    response = problem.simulate_response(values)
    nominal_response = problem.simulate_response(nominal_values)
    return FitResult(
        values=values,
        half_widths=half_widths,
        airframe=_build_airframe(model.nominal_airframe, values),
        rotor_strengths=_compute_rotor_strengths(values),
        response=response,
        nominal_response=nominal_response,
        is_held_out=problem.is_held_out,
        errors=problem.compute_held_out_errors(response),
        nominal_errors=problem.compute_held_out_errors(nominal_response),
    )
