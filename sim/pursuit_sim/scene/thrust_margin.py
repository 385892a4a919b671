"""Whether a Crazyflie's thrust suits its weight, and the heights at which it can then fly.

The firmware's position hold starts from a fixed thrust, whatever the mass. A heavy drone therefore
sinks when the hold takes over, a light one climbs, and the guard keeps that distance free.
"""

import functools

import numpy as np

from pursuit_sim.config.platforms import POSITION_GAINS
from pursuit_sim.config.scenario import START_BUFFER, Scenario
from pursuit_sim.constants import GRAVITY, Mode
from pursuit_sim.kernels.control.forecast import (
    begin_forecast,
    get_available_lift,
    get_forecast_steps,
    predict_commands,
    predict_hold,
)
from pursuit_sim.kernels.dynamics.command_delay import fill_with_hover, push_action
from pursuit_sim.scene.packing import pack_env_states, pack_params
from pursuit_sim.utils.errors import InputError

# Of the weakest drone: it holds its height at a tilt of 18 degrees. With less, the guard's forecast
# ends before the drone stops sinking. The strongest must be able to descend by the same ratio.
MIN_THRUST_TO_WEIGHT = 1.05
_START_MARGIN = 0.08  # m beyond the forecast, for pose noise and a lost frame
_HOVER_HEIGHT = 1.0  # m, for the test pulses, unless the drone needs more
# In m above the lowest start. A test pulse begins up to 0.1 m low, and a weak drone sinks in it.
_PULSE_MARGIN, _MIN_PULSE_MARGIN = 0.5, 0.35  # the second is for a low room
_MAX_HOVER_OFFSET = 0.2  # m above the middle of the start region, for a strong drone's climb


def _create_forecast(scenario: Scenario, action: tuple[float, ...]) -> tuple[np.record, np.record]:
    """The guard's forecast for `action` from a hover, before its first step, and the params."""
    params = pack_params(scenario, False).view(np.recarray)[0]
    env_state = pack_env_states(scenario, 1).view(np.recarray)[0]
    env_state.pursuer.quaternion[0] = 1.0
    fill_with_hover(env_state.pursuer, Mode.RATE, scenario.airframe.mass)
    push_action(env_state.pursuer, params, action)
    begin_forecast(env_state.forecast, env_state.pursuer, env_state, params)
    return env_state.forecast, params


def _predict_height_range(scenario: Scenario, thrust_action: float) -> tuple[float, float]:
    """The guard's lowest and highest height in m, from a hover at 0, after one full-rate action."""
    forecast, params = _create_forecast(scenario, (1.0, 1.0, 1.0, thrust_action))
    handover_step, step_count = get_forecast_steps(params)
    lowest = highest = 0.0
    for step in range(step_count):
        if step < handover_step:
            predict_commands(forecast, params, step)
        else:
            predict_hold(forecast, params)
        lowest, highest = min(lowest, forecast.low.height), max(highest, forecast.high.height)
    return float(lowest), float(highest)


@functools.lru_cache(maxsize=64)
def _get_required_offsets(scenario: Scenario) -> tuple[float, float]:
    """The m that a start needs below and above it, beyond `spawn_clearance`."""
    if not scenario.airframe.platform:
        return 0.0, 0.0
    drop, rise = -_predict_height_range(scenario, -1)[0], _predict_height_range(scenario, 1)[1]
    covered = START_BUFFER - _START_MARGIN
    return max(0.0, drop - covered), max(0.0, rise - covered)


@functools.lru_cache(maxsize=64)
def get_start_offsets(scenario: Scenario) -> tuple[float, float]:
    """The offsets for `Scenario.get_start_region` with which the guard accepts any first action.

    They are 0 if the room cannot provide them. `require_thrust_margin` refuses such a scenario,
    but a stored one must still be simulated.
    """
    scenario = scenario.to_smallest_room()
    offsets = _get_required_offsets(scenario)
    return (0.0, 0.0) if any(offsets) and scenario.find_spawn_error(offsets) else offsets


def _get_min_start_height(scenario: Scenario) -> float:
    return scenario.spawn_clearance + _get_required_offsets(scenario)[0]


def get_hover_height(scenario: Scenario) -> float:
    """The height in m to take off to, at which the guard accepts the test pulses."""
    low, high = scenario.get_start_region(get_start_offsets(scenario))
    preferred = max(_HOVER_HEIGHT, low[2], _get_min_start_height(scenario) + _PULSE_MARGIN)
    return float(min(preferred, (low[2] + high[2]) / 2 + _MAX_HOVER_OFFSET))


def require_thrust_margin(scenario: Scenario) -> None:
    """Refuse to train or fly a Crazyflie that cannot hold its height in `scenario`'s room."""
    scenario = scenario.to_smallest_room()
    airframe, ranges = scenario.airframe, scenario.randomisation
    if not (platform := airframe.platform):
        return
    weight, (weakest, strongest) = airframe.mass * GRAVITY, ranges.lift_range
    drone = f"a {airframe.firmware} of {1000 * airframe.mass:.1f} g (weight {weight:.3f} N)"
    narrow = (
        f"`randomisation.mass` ({ranges.mass:g}) and `randomisation.thrust` ({ranges.thrust:g})"
    )

    forecast, _ = _create_forecast(scenario, (0.0, 0.0, 0.0, 0.0))
    battery_thrust = weight * get_available_lift(forecast, (0.0, 0.0, 0.0))
    thrust = min(scenario.available_thrust, battery_thrust)
    if (ratio := weakest * thrust / weight) < MIN_THRUST_TO_WEIGHT:
        max_grams = np.floor(1e4 * airframe.mass * ratio / MIN_THRUST_TO_WEIGHT) / 10
        remedy = f"Lower `airframe.mass` to {max_grams:g} g or less, or narrow {narrow}"
        if thrust == battery_thrust:
            remedy += f", or raise `randomisation.battery_volts` from {ranges.battery_volts[0]:g} V"
        elif thrust == airframe.max_thrust:
            remedy += ", or check `airframe.thrust_coefficient` and `airframe.max_rotor_speed`"
        raise InputError(
            f"{scenario.name}: {drone} has too little thrust to fly: {thrust:.3f} N is "
            f"{thrust / weight:.2f} of its weight, and {ratio:.3f} for the weakest drone of the "
            f"randomisation, which needs {MIN_THRUST_TO_WEIGHT}. {remedy}"
        )

    min_thrust = platform.get_thrust(POSITION_GAINS["posCtlPid.thrustMin"])
    if (ratio := strongest * min_thrust / weight) * MIN_THRUST_TO_WEIGHT > 1:
        min_grams = np.ceil(1e4 * airframe.mass * ratio * MIN_THRUST_TO_WEIGHT) / 10
        raise InputError(
            f"{scenario.name}: {drone} has too much thrust to land: position control commands at "
            f"least {min_thrust:.3f} N, which is {ratio:.2f} of the weight for the strongest drone "
            f"of the randomisation. Raise `airframe.mass` to {min_grams:g} g or more, or narrow "
            f"{narrow}"
        )

    offsets = _get_required_offsets(scenario)
    error = scenario.find_spawn_error(offsets) if any(offsets) else None
    min_height = _get_min_start_height(scenario) + _MIN_PULSE_MARGIN
    if offsets[0] and not error and get_hover_height(scenario) < min_height:
        error = f"the test pulses need a hover at {min_height:.2f} m, and the room is too low"
    if error:
        raise InputError(
            f"{scenario.name}: {drone} with a thrust of {thrust:.3f} N, {thrust / weight:.2f} of "
            f"its weight, needs another {sum(offsets):.2f} m of free height to brake: {error}. "
            f"Use a higher room, change `airframe.mass`, or narrow {narrow}"
        )
