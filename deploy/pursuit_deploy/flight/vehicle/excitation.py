"""The identification manoeuvre: small doublets on every axis, along a slow, small circle."""

import itertools
from pathlib import Path

import numpy as np

from pursuit_hardware.telemetry import Float64Array, State
from pursuit_sim.config.scenario import Scenario, load_scenario
from pursuit_sim.constants import CONTROL_DT, CONTROL_HZ, GRAVITY, MAX_DELAY
from pursuit_sim.kernels.core.vector_math import to_rotation_matrix

EXCITATION_STEPS = 12 * CONTROL_HZ
_AMPLITUDES = (0.24, 0.24, 0.33, 0.14)  # fractions of the maximum body rates, then of hover thrust
# Control steps in each quarter of a doublet. The channels differ, so a fit can separate them.
_WIDTHS = ((2, 4, 3), (3, 2, 2, 4), (6, 4, 7), (4, 2, 5, 3))
_MAX_TILT, _MAX_OFFSET = np.radians(24), 0.6  # rad, m
_SWAY_RADIUS, _SWAY_RATE = 0.15, 1.3  # m, rad/s; drag is observable only in motion
# The position loop's gains are low enough for the envelope's delay and motor lag.
_STIFFNESS, _DAMPING, _TILT_GAIN = np.array([0.9, 0.9, 1.5]), np.array([1.2, 1.2, 1.6]), 2.5


def load_identification_scenario(room_path: str | Path | None) -> Scenario:
    """Return the scenario of a flight without a policy. The default drone is flight-open's."""
    scenario = load_scenario(room_path or "flight-open")
    if scenario.airframe.platform:
        return scenario
    room_fields = scenario.model_dump(
        include={"name", "room", "obstacles", "camera", "evader", "guard"}
    )
    return load_scenario(load_scenario("flight-open"), room_fields)


def build_envelope_scenario(scenario: Scenario) -> Scenario:
    """Widen `scenario` to any plausible drone, for the guard and the preflight.

    That is 0.77 to 1.28 of the nominal thrust-to-weight ratio, twice the motor lag and any
    delay.
    """
    assert scenario.airframe.platform
    widened = {
        "randomisation": {"mass": 0.1, "thrust": 0.15, "motor_lag": 1.0, "delay": (0.0, MAX_DELAY)},
        "action": {
            "max_body_rate": scenario.airframe.platform.safe_rates,
            "min_thrust_to_weight": 0.5,
            "max_thrust_to_weight": 1.7,
        },
        "evader": {"tracked": True},
    }
    changes = {
        section: getattr(scenario, section).model_copy(update=values)
        for section, values in widened.items()
    }
    return scenario.model_copy(update=changes)


def _build_doublets(widths: tuple[int, ...]) -> Float64Array:
    """Return doublets of +, -, -, + or the inverse, which leave no net tilt or velocity."""
    signs = itertools.cycle((1, -1))
    cycle = [np.repeat([1, -1, -1, 1], width) * next(signs) for width in widths * 2]
    return np.resize(np.concatenate(cycle), EXCITATION_STEPS)


_PATTERN = np.column_stack([_build_doublets(widths) for widths in _WIDTHS]) * _AMPLITUDES


def exceeds_excitation_limits(state: State, centre: Float64Array) -> bool:
    """Check tilt and offset: in a large room the guard allows far more than the manoeuvre needs."""
    is_tilted = to_rotation_matrix(state.quaternion)[2][2] < np.cos(_MAX_TILT)
    return bool(is_tilted or np.linalg.norm(state.position - centre) > _MAX_OFFSET)


def compute_excitation_action(
    scenario: Scenario, step: int, state: State, centre: Float64Array, lift: float
) -> Float64Array:
    """Return the action at `step`. `lift` is the thrust-to-weight ratio at nominal hover thrust."""
    angle = _SWAY_RATE * step * CONTROL_DT
    goal = centre + _SWAY_RADIUS * np.array([np.sin(angle), np.cos(angle), 0.0])
    acceleration_w = np.clip(
        _STIFFNESS * (goal - state.position) - _DAMPING * state.velocity_w, -1.5, 1.5
    )
    thrust_w = acceleration_w / GRAVITY + (0.0, 0.0, 1.0)
    x, y, _ = thrust_w @ np.array(to_rotation_matrix(state.quaternion))
    rates_b = _TILT_GAIN * np.array([-y, x, 0.0])
    rates_b += _PATTERN[step, :3] * scenario.action.max_body_rate
    thrust_n = scenario.airframe.mass * GRAVITY * (thrust_w[2] + _PATTERN[step, 3]) / lift
    return scenario.action_scale.to_action([*rates_b, thrust_n])
