"""Small rate pulses through the policy's command path, to verify axes, heading and thrust."""

import cmath
import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pursuit_hardware.telemetry import ActuationSample, Float64Array, State
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import GRAVITY
from pursuit_sim.kernels.core.vector_math import to_rotation_matrix

AXES = ("roll", "pitch", "yaw")
_PULSE_RATES = (1.0, 1.0, 0.8)  # rad/s: a tilt of about 9 degrees
# One sign per control step. The drone ends level and at rest, even if its response is inverted.
_TILT_PATTERN, _YAW_PATTERN = [1] * 4 + [-1] * 8 + [1] * 4, [1] * 8 + [-1] * 8
_RESPONSE_LAGS = (0.055, 0.055, 0.175)  # s from command to telemetry, beyond the link's round trip
POLICY_GAIN_RANGE, IDENTIFICATION_GAIN_RANGE = (0.5, 1.7), (0.3, 2.5)
MAX_HEADING_ERROR = math.radians(25)
_LIFT_TOLERANCE = 0.04


def build_pulse_actions(
    scenario: Scenario, axis: int, thrust_to_weight: float = 1.0
) -> Float64Array:
    """Return the actions (step_count, 4) of a test pulse about `axis`."""
    pattern = _YAW_PATTERN if axis == 2 else _TILT_PATTERN
    rates_b = np.outer(pattern, _PULSE_RATES[axis] * np.eye(3)[axis])
    thrusts_n = np.full(len(pattern), thrust_to_weight * scenario.airframe.mass * GRAVITY)
    return scenario.action_scale.to_action(np.column_stack((rates_b, thrusts_n)))


def find_lift_mismatch(scenario: Scenario, lift: float) -> str | None:
    """Describe a `lift` (thrust-to-weight ratio at nominal hover thrust) that is out of range."""
    low, high = scenario.randomisation.lift_range
    if low - _LIFT_TOLERANCE <= lift <= high + _LIFT_TOLERANCE:
        return None
    return (
        f"hover thrust gives {lift:.2f} of the drone's weight, and this flight allows "
        f"{low:.2f} to {high:.2f}: check `airframe.mass` and the propellers"
    )


def _integrate_samples(times: Float64Array, values: NDArray[np.inexact]) -> NDArray[np.inexact]:
    return np.cumsum(values * np.diff(times, prepend=times[0]))


def _fit_gain(
    times: Float64Array, expected: NDArray[np.inexact], actual: NDArray[np.inexact], degree: int
) -> complex:
    """Fit `actual` = gain * `expected` + a polynomial drift of `degree`, and return the gain."""
    columns = np.column_stack((expected, np.vander(times - times[0], degree + 1)))
    return complex(np.linalg.lstsq(columns, actual)[0][0])


@dataclass
class PulseRecord:
    """The commands and telemetry of one test pulse."""

    axis: int
    round_trip_seconds: float
    gain_range: tuple[float, float]  # accepted measured rotation divided by commanded rotation
    commands: list[tuple[float, float]] = field(default_factory=list)  # time and rate
    states: list[State] = field(default_factory=list)
    actuation_samples: list[ActuationSample] = field(default_factory=list)

    def find_mismatch(self, scenario: Scenario) -> str | None:
        axis_name, times = AXES[self.axis], np.array([state.stamp for state in self.states])
        sent_at, rates = np.transpose([(-math.inf, 0.0), *self.commands])
        delay = self.round_trip_seconds + _RESPONSE_LAGS[self.axis]
        commanded = rates[np.searchsorted(sent_at, times - delay) - 1]
        measured = np.array([state.rates_b[self.axis] for state in self.states])
        gain = _fit_gain(
            times, _integrate_samples(times, commanded), _integrate_samples(times, measured), 1
        ).real
        if not self.gain_range[0] < gain < self.gain_range[1]:
            response = "is inverted" if gain < -self.gain_range[0] else "is out of range"
            return (
                f"the {axis_name} response to a test pulse {response}: its gain is {gain:.2f}, "
                f"and must be between {self.gain_range[0]} and {self.gain_range[1]}"
            )

        thrusts_g = [
            sample.acceleration_g[2]
            for sample in self.actuation_samples
            if sent_at[5] < sample.stamp < sent_at[-1]
        ]
        if mismatch := find_lift_mismatch(scenario, float(np.mean(thrusts_g))):
            return mismatch
        if self.axis == 2:
            return None
        # The drone must accelerate in the direction of its estimated tilt. Vectors are x + iy.
        attitudes = [to_rotation_matrix(state.quaternion) for state in self.states]
        acceleration_w = GRAVITY * np.array([complex(r[0][2], r[1][2]) for r in attitudes])
        positions = np.array([complex(*state.position[:2]) for state in self.states])
        expected = _integrate_samples(times, _integrate_samples(times, acceleration_w))
        error = -cmath.phase(_fit_gain(times, expected, positions, 2))
        if abs(error) > MAX_HEADING_ERROR:
            return (
                f"the estimated heading is off by about {math.degrees(error):.0f} degrees: "
                "check the tracker's frame, and define the body with the drone facing along x"
            )
        return None
