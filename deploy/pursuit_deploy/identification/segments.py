"""Resamples the airborne segments of a log at the simulator's physics steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from pursuit_deploy.logs import schema
from pursuit_deploy.logs.recording import Float64Array, Recording, Series, sample_nearest
from pursuit_deploy.logs.timing import align_to_drone_clock, drop_non_finite_rows
from pursuit_sim.constants import GRAVITY, PHYSICS_DT
from pursuit_sim.kernels.adapters.log_replay import SAMPLE
from pursuit_sim.kernels.core.vector_math import to_rotation_matrix
from pursuit_sim.utils.memory import require_memory

TELEMETRY_STRIDE = 5  # physics steps from one telemetry sample to the next
TELEMETRY_DT = TELEMETRY_STRIDE * PHYSICS_DT
MAX_IDENTIFIABLE_DELAY = 0.3  # s; also the settling time at the start of a segment
_BYTES_PER_STEP = 4 * SAMPLE.itemsize  # including copies and simulated responses
_GROUND_EFFECT_HEIGHT = 0.2  # m
_WAKE_RADIUS = 0.3  # m from the vertical through another drone
_MAX_GAP_SECONDS = 0.15
_MIN_SEGMENT_SECONDS = 1.0
_MIN_CALIBRATION_SECONDS = 5.0
_MAX_ACCELEROMETER_SCALE_ERROR = 0.1


@dataclass
class Segment:
    """A continuous part of a flight, or several concatenated.

    `steps` has one row for each physics step. All other arrays have one for each telemetry sample.
    """

    steps: NDArray[np.void]
    time: Float64Array  # s
    imu: Float64Array  # (sample_count, 6): gyro in rad/s, then accelerometer in g

    @property
    def is_settled(self) -> NDArray[np.bool_]:
        return (
            self.steps["segment_index"][::TELEMETRY_STRIDE] * PHYSICS_DT >= MAX_IDENTIFIABLE_DELAY
        )

    @property
    def has_rate_setpoint(self) -> NDArray[np.bool_]:
        return self.steps["has_rate_command"][::TELEMETRY_STRIDE]

    @property
    def rate_setpoint_fraction(self) -> float:
        return float(self.steps["has_rate_command"].mean())

    @property
    def position(self) -> Float64Array:
        return self.steps["position"][::TELEMETRY_STRIDE]

    @property
    def seconds(self) -> float:
        return len(self.time) * TELEMETRY_DT


def concatenate_segments(segments: list[Segment]) -> Segment:
    return Segment(
        np.concatenate([segment.steps for segment in segments]),
        np.concatenate([segment.time for segment in segments]),
        np.concatenate([segment.imu for segment in segments]),
    )


def find_true_ranges(mask: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Return the start and exclusive end index of each run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def extract_airborne_segments(recording: Recording, max_seconds: float = np.inf) -> list[Segment]:
    """Return the pursuer's parts with continuous telemetry, split at `max_seconds`.

    They exclude ground effect and the evader's downwash, which the replay does not model.
    """
    state = align_to_drone_clock(recording.get_series(schema.STATE_TOPIC))
    actuation = align_to_drone_clock(recording.get_series(schema.ACTUATION_TOPIC))
    health = drop_non_finite_rows(recording.get_series(schema.HEALTH_TOPIC))
    time = state["time"]
    if not (len(time) and len(actuation["time"]) and len(health["time"])):
        return []
    _remove_sign_flips(state["quaternion"])
    if recording.shares_radio:
        _interpolate_held_thrust(actuation)
    gaps = np.maximum(_get_gap_lengths(time, time), _get_gap_lengths(time, actuation["time"]))
    is_usable = (
        (state["position"][:, 2] > _GROUND_EFFECT_HEIGHT)
        & (np.linalg.norm(state["quaternion"], axis=1) > 0.5)
        & (gaps < _MAX_GAP_SECONDS)
        & (_interpolate_field(time, actuation, "motors").max(axis=1) > 0)
        & ~_is_below_evader(recording, state)
    )
    airborne_seconds = np.diff(time)[is_usable[1:]].sum()
    require_memory(
        _BYTES_PER_STEP * airborne_seconds / PHYSICS_DT,
        f"{airborne_seconds / 60:,.0f} minutes of flight",
        "use a shorter log",
    )
    segments = []
    for start, end in find_true_ranges(is_usable):
        sample_count = int((time[end - 1] - time[start]) / TELEMETRY_DT)
        if sample_count * TELEMETRY_DT < _MIN_SEGMENT_SECONDS:
            continue
        segment_count = max(1, int(np.ceil(sample_count * TELEMETRY_DT / max_seconds)))
        for indices in np.array_split(np.arange(sample_count), segment_count):
            start_time = time[start] + indices[0] * TELEMETRY_DT
            times = start_time + PHYSICS_DT * np.arange(len(indices) * TELEMETRY_STRIDE)
            segments.append(_resample_segment(recording, times, state, actuation, health))
    return segments


def _interpolate_held_thrust(actuation: Series) -> None:
    """Remove, in place, the lag of the thrust that a shared radio repeats between its reports."""
    time, thrust_g = actuation["time"], actuation["acceleration_g"][:, 2]
    is_new = np.diff(thrust_g, prepend=np.nan) != 0
    thrust_g[:] = np.interp(time, time[is_new], thrust_g[is_new])


def _is_below_evader(recording: Recording, state: Series) -> NDArray[np.bool_]:
    if not recording.is_pair:
        return np.zeros(len(state["time"]), bool)
    evader_positions = sample_nearest(recording.get_poses("evader"), "position", state["time"])
    offsets = evader_positions - state["position"]
    return (offsets[:, 2] > 0) & (np.linalg.norm(offsets[:, :2], axis=1) < _WAKE_RADIUS)


def _remove_sign_flips(quaternions: Float64Array) -> None:
    """Negate quaternions in place, so that consecutive ones can be interpolated."""
    is_flipped = np.einsum("ij,ij->i", quaternions[1:], quaternions[:-1]) < 0
    quaternions[1:] *= np.where(np.cumsum(is_flipped) % 2, -1.0, 1.0)[:, None]


def _interpolate_field(times: Float64Array, series: Series, name: str) -> Float64Array:
    columns = series[name].reshape(len(series["time"]), -1).T
    return np.column_stack([np.interp(times, series["time"], column) for column in columns])


def _get_gap_lengths(times: Float64Array, sample_times: Float64Array) -> Float64Array:
    """Return the seconds between the two samples that enclose each time."""
    padded_times = np.concatenate(([-np.inf], sample_times, [np.inf]))
    return np.diff(padded_times)[np.searchsorted(sample_times, times)]


def _resample_segment(
    recording: Recording, times: Float64Array, state: Series, actuation: Series, health: Series
) -> Segment:
    steps: Any = np.zeros(len(times), SAMPLE)
    quaternion = _interpolate_field(times, state, "quaternion")
    velocity_w = _interpolate_field(times, state, "velocity_w")
    steps["quaternion"] = quaternion / np.linalg.norm(quaternion, axis=1, keepdims=True)
    body_to_world = np.array(to_rotation_matrix(steps["quaternion"].T))  # (3, 3, step_count)
    steps["velocity_b"] = np.einsum("ijn,ni->nj", body_to_world, velocity_w)
    for name, series in (("position", state), ("rates_b", state), ("motors", actuation)):
        steps[name] = _interpolate_field(times, series, name)
    steps["volts"] = _interpolate_field(times, health, "battery_volts")[:, 0]
    steps["segment_index"] = np.arange(len(times))

    commands = recording.get_commands(times)
    has_rate_setpoint = np.isfinite(commands).all(axis=1)
    # The firmware's controller state is known only after a change of mode.
    steps["has_rate_command"] = has_rate_setpoint & np.logical_or.accumulate(~has_rate_setpoint)
    steps["command"] = np.nan_to_num(commands)

    estimated_yaw = np.arctan2(body_to_world[1, 0], body_to_world[0, 0])
    steps["heading_slip"] = _compute_yaw_corrections(
        estimated_yaw, body_to_world[2], steps["rates_b"]
    )
    setpoints = drop_non_finite_rows(recording.get_series(schema.POSITION_SETPOINT_TOPIC))
    sent_counts = np.searchsorted(setpoints["time"], times, "right")
    yaw_setpoints = np.append(0.0, setpoints["yaw"])[sent_counts]
    steps["heading"] = np.where(sent_counts > 0, yaw_setpoints, estimated_yaw)

    acceleration_g = _interpolate_field(times, actuation, "acceleration_g")
    acceleration_g *= _estimate_accelerometer_correction(
        times, acceleration_g, body_to_world[2], velocity_w
    )
    imu = np.column_stack((steps["rates_b"], acceleration_g))
    return Segment(steps, times[::TELEMETRY_STRIDE], imu[::TELEMETRY_STRIDE])


def _compute_yaw_corrections(
    estimated_yaw: Float64Array, up_b: Float64Array, rates_b: Float64Array
) -> Float64Array:
    """Return the change of estimated yaw in each step that the gyro does not explain, in rad.

    Forwarded poses are delayed, and so is the yaw that the estimator takes from them.
    """
    _, up_y, up_z = up_b
    _, rate_y, rate_z = rates_b.T
    yaw_rate = (rate_y * up_y + rate_z * up_z) / np.maximum(up_y**2 + up_z**2, 0.1)
    corrections = np.gradient(np.unwrap(estimated_yaw)) - yaw_rate * PHYSICS_DT
    return uniform_filter1d(corrections, 4 * TELEMETRY_STRIDE)


def _estimate_accelerometer_correction(
    times: Float64Array, acceleration_g: Float64Array, up_b: Float64Array, velocity_w: Float64Array
) -> float:
    """Return the factor that removes the accelerometer's scale error, or 1 if it is unknown.

    The mean vertical specific force must equal gravity plus the mean vertical acceleration.
    """
    seconds = times[-1] - times[0]
    measured_g = np.einsum("jn,nj->n", up_b, acceleration_g).mean()
    expected_g = 1 + (velocity_w[-1, 2] - velocity_w[0, 2]) / seconds / GRAVITY
    is_plausible = abs(measured_g - expected_g) < _MAX_ACCELEROMETER_SCALE_ERROR * expected_g
    if seconds > _MIN_CALIBRATION_SECONDS and is_plausible:
        return float(expected_g / measured_g)
    return 1.0
