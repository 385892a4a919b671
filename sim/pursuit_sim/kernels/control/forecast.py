"""The guard's forecast of one drone, and its checks against the room and a tracked evader.

Before a command is sent, the guard integrates a reduced model: the commands still in transit and
the new one, all at the maximum delay, and then the firmware's position hold. The command is allowed
only if that whole path keeps its margins. So at the first violation, the drone takes the path that
the guard accepted one step earlier.

No stage of a forecast returns early, so that `simd_step` can run it in vector lanes.
"""

import math

from pursuit_sim.config.platforms import FULL_SCALE, THRUST_FIELD_RANGE
from pursuit_sim.constants import (
    COMMAND_HISTORY,
    CONTROL_DT,
    GRAVITY,
    MAX_DELAY,
    MAX_LOST_FRAMES,
    PHYSICS_DT,
    SUBSTEPS,
    GuardViolation,
    Mode,
)
from pursuit_sim.kernels.control.firmware_attitude import DEGREES, get_steady_thrust
from pursuit_sim.kernels.control.firmware_position import (
    get_climb_setpoint,
    get_speed_setpoint,
    get_thrust_setpoint,
    get_tilt_setpoint,
)
from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    add,
    clip,
    cross,
    dot,
    fmax,
    fmin,
    load_vector,
    norm,
    scale,
    store_vector,
    subtract,
    to_world,
)
from pursuit_sim.kernels.dynamics.command_delay import get_delayed_command
from pursuit_sim.kernels.sensors.noise import get_sensed_pose

_STRIDE = 10  # physics steps in one step of the model
_DT = _STRIDE * PHYSICS_DT
_HOLD_SECONDS = 1.3  # by then the drone has turned back
MAX_FORECAST_STEPS = math.ceil((MAX_DELAY + CONTROL_DT + _HOLD_SECONDS) / _DT) + 1
_ANGLE_GAIN = 6.0
_UNCERTAINTY_PER_METRE = 0.15  # horizontal margins grow by this per m travelled, for model error
_ASSUMED_DRAG_FRACTION = 0.5  # of the nominal drag
_EVADER_LOOKAHEAD = 0.5  # s
_MAX_THRUST_FIELD = float(THRUST_FIELD_RANGE[1])  # of a rate setpoint


@inline_kernel
def _get_max_delay(params: Record) -> int:
    return int(fmin(params.guard.max_delay, MAX_DELAY) / PHYSICS_DT + 0.5)


@inline_kernel
def get_forecast_steps(params: Record) -> tuple[int, int]:
    """Return the model steps at which the position hold starts, and at which the forecast ends."""
    handover_step = (_get_max_delay(params) + SUBSTEPS + _STRIDE - 1) // _STRIDE
    return handover_step, handover_step + int(_HOLD_SECONDS / _DT)


@inline_kernel
def _load_model(forecast: Record, params: Record, firmware: Record) -> None:
    """Derive the forecast's coefficients from the guard's model, never from the true drone."""
    airframe, gains = params.guard.airframe, firmware.rate_pid.gains
    weight = airframe.mass * GRAVITY
    motor_lag = params.guard.max_motor_lag
    forecast.thrust_smoothing = _DT / (motor_lag + _DT)
    forecast.rate_smoothing = _DT / (0.4 * motor_lag + _DT)  # the rate loop hides most of the lag
    hover_speeds = 2 * math.sqrt(weight / airframe.thrust_coefficient)  # of all four rotors
    forecast.drag = _ASSUMED_DRAG_FRACTION * airframe.drag[0] * hover_speeds / airframe.mass
    max_thrust = get_steady_thrust(firmware.thrust_curve, params.guard.min_battery_volts)
    forecast.max_lift, forecast.thrust_base = 4 * max_thrust / weight, firmware.thrust_base
    forecast.lift_per_effort = 4 * firmware.max_motor_thrust / weight
    forecast.lift_per_field = forecast.lift_per_effort / FULL_SCALE
    forecast.tilting_effort = gains[0, 0] / 2 * (DEGREES / FULL_SCALE)
    forecast.turning_effort = params.max_body_rate[2] * gains[2, 0] * (DEGREES / FULL_SCALE)


@inline_kernel
def record_violation(forecast: Record, condition: bool, violation: int) -> None:
    forecast.violation = (
        violation
        if condition & (forecast.violation == GuardViolation.NONE.value)
        else forecast.violation
    )


@inline_kernel
def _get_climb_lift(forecast: Record, climb_error: float) -> float:
    """Return the thrust-to-weight ratio under a velocity command, with a settled integral."""
    hover_field = 1.0 / forecast.lift_per_field
    return get_thrust_setpoint(climb_error, 0.0, _DT, hover_field)[0] * forecast.lift_per_field


@kernel
def begin_forecast(forecast: Record, vehicle: Record, env_state: Record, params: Record) -> None:
    """Start the forecast of `vehicle`, which is one of `env_state`'s two drones."""
    _load_model(forecast, params, vehicle.firmware)
    (start, r), velocity = get_sensed_pose(vehicle), load_vector(vehicle.velocity_w)
    commands, rates = vehicle.commands, to_world(r, load_vector(vehicle.rates_b))
    for age in range(COMMAND_HISTORY):
        for part in range(4):
            forecast.commands[age, part] = commands[age, part]
    for row in range(3):
        forecast.attitude[row, 0], forecast.attitude[row, 1], forecast.attitude[row, 2] = r[row]
    level = fmax(math.sqrt(r[0][0] * r[0][0] + r[1][0] * r[1][0]), 1e-9)
    store_vector(forecast.heading, (r[0][0] / level, r[1][0] / level, 0.0))
    store_vector(forecast.start, start)
    store_vector(forecast.room_corner, load_vector(params.walls.high))
    store_vector(forecast.up, (r[0][2], r[1][2], r[2][2]))
    store_vector(forecast.rates, rates)
    store_vector(forecast.velocity, velocity)
    store_vector(forecast.displacement, (0.0, 0.0, 0.0))
    store_vector(forecast.target, (0.0, 0.0, 0.0))
    store_vector(forecast.evader, load_vector(env_state.evader.position))
    store_vector(
        forecast.evader_displacement,
        scale(load_vector(env_state.evader.velocity_w), _EVADER_LOOKAHEAD),
    )
    target, thrust = get_delayed_command(commands, _get_max_delay(params), 0)
    lift = thrust / (params.guard.airframe.mass * GRAVITY)
    if vehicle.command_modes[0] == Mode.VELOCITY.value:
        lift = _get_climb_lift(forecast, target[2] - velocity[2])
    for vertical in (forecast.low, forecast.high):
        vertical.height = vertical.height_integral = vertical.climb_integral = 0.0
        vertical.climb, vertical.lift = velocity[2], lift
    forecast.uncertainty_margin = forecast.wake_loss = 0.0
    forecast.violation = GuardViolation.NONE.value
    record_violation(
        forecast, env_state.lost_frames > MAX_LOST_FRAMES, GuardViolation.STALE_FRAME.value
    )
    newest = commands[0, 0] + commands[0, 1] + commands[0, 2] + commands[0, 3]
    total = newest + dot(start, start) + dot(velocity, velocity) + dot(rates, rates)
    record_violation(forecast, not math.isfinite(total), GuardViolation.NON_FINITE.value)


@inline_kernel
def _get_hold_lift(forecast: Record, vertical: Record) -> float:
    """Return the thrust-to-weight ratio that the position hold commands."""
    error = forecast.target[2] - vertical.height
    setpoint, vertical.height_integral = get_climb_setpoint(error, vertical.height_integral, _DT)
    field, vertical.climb_integral = get_thrust_setpoint(
        setpoint - vertical.climb, vertical.climb_integral, _DT, forecast.thrust_base
    )
    return field * forecast.lift_per_field


@inline_kernel
def get_available_lift(forecast: Record, rate_error: Vec3) -> float:
    """Return the thrust-to-weight ratio left after the mixer allocates torque for `rate_error`."""
    tilting = (abs(rate_error[0]) + abs(rate_error[1])) * forecast.tilting_effort
    effort = fmin(tilting + forecast.turning_effort, 0.6)
    return forecast.max_lift - effort * forecast.lift_per_effort


@inline_kernel
def _step_vertical(vertical: Record, command: float, smoothing: float, upward: float) -> None:
    vertical.lift += (command - vertical.lift) * smoothing
    vertical.climb += GRAVITY * (vertical.lift * upward - 1.0) * _DT
    vertical.height += vertical.climb * _DT


@inline_kernel
def _get_heading_axes(forecast: Record) -> tuple[Vec3, Vec3]:
    heading = load_vector(forecast.heading)
    return heading, (-heading[1], heading[0], 0.0)


@inline_kernel
def _get_loop_rates(forecast: Record, speed_ahead: float, speed_left: float) -> Vec3:
    """Return the world-frame rates that the position loop commands, for speeds to reach."""
    velocity, up = load_vector(forecast.velocity), load_vector(forecast.up)
    heading, leftwards = _get_heading_axes(forecast)
    # The firmware limits each axis of the heading frame alone, which bends the path.
    ahead = get_tilt_setpoint(speed_ahead - dot(velocity, heading), 0.0, _DT)[0]
    left = get_tilt_setpoint(speed_left - dot(velocity, leftwards), 0.0, _DT)[0]
    x, y, _ = add(scale(heading, math.radians(ahead)), scale(leftwards, math.radians(left)))
    return scale(cross(up, (x, y, 1.0 - 0.5 * (x * x + y * y))), _ANGLE_GAIN)


@inline_kernel
def _step_model(
    forecast: Record, params: Record, setpoint: Vec3, low_lift: float, high_lift: float
) -> None:
    """Integrate one model step, with a lift command for the weakest and the strongest drone."""
    low, high, strongest = forecast.low, forecast.high, params.guard.lift_range[1]
    error = subtract(setpoint, load_vector(forecast.rates))
    rates = add(load_vector(forecast.rates), scale(error, forecast.rate_smoothing))
    up = add(load_vector(forecast.up), scale(cross(rates, load_vector(forecast.up)), _DT))
    up = scale(up, 1.5 - 0.5 * dot(up, up))
    low_lift = fmin(low_lift, get_available_lift(forecast, error))
    weakest = params.guard.lift_range[0] * (1.0 - forecast.wake_loss)
    _step_vertical(low, low_lift, forecast.thrust_smoothing, weakest * up[2])
    _step_vertical(high, high_lift, forecast.thrust_smoothing, strongest * up[2])
    slowed = scale(load_vector(forecast.velocity), 1.0 - forecast.drag * _DT)
    velocity = add(slowed, scale(up, GRAVITY * strongest * high.lift * _DT))
    x, y, _ = add(load_vector(forecast.displacement), scale(velocity, _DT))
    store_vector(forecast.rates, rates)
    store_vector(forecast.up, up)
    store_vector(forecast.velocity, velocity)
    store_vector(forecast.displacement, (x, y, (low.height + high.height) / 2))
    forecast.uncertainty_margin = fmax(
        forecast.uncertainty_margin, _UNCERTAINTY_PER_METRE * math.sqrt(x * x + y * y)
    )
    record_violation(forecast, up[2] < params.guard.cos_max_tilt, GuardViolation.TILT.value)


@inline_kernel
def _update_hold_target(forecast: Record, step: int) -> None:
    if (step + 1) * _DT <= CONTROL_DT:  # the hold is sent for where the drone is one step from now
        store_vector(forecast.target, load_vector(forecast.displacement))


@inline_kernel
def predict_commands(forecast: Record, params: Record, step: int) -> None:
    rates_b, thrust = get_delayed_command(forecast.commands, _get_max_delay(params), step * _STRIDE)
    r, lift = forecast.attitude, thrust / (params.guard.airframe.mass * GRAVITY)
    rates_w = to_world((load_vector(r[0]), load_vector(r[1]), load_vector(r[2])), rates_b)
    sent_lift = fmin(_MAX_THRUST_FIELD * forecast.lift_per_field, lift)
    _step_model(forecast, params, rates_w, sent_lift, lift)
    _update_hold_target(forecast, step)


@inline_kernel
def predict_velocity_commands(forecast: Record, params: Record, step: int) -> None:
    target = get_delayed_command(forecast.commands, _get_max_delay(params), step * _STRIDE)[0]
    heading, leftwards = _get_heading_axes(forecast)
    rates_w = _get_loop_rates(forecast, dot(target, heading), dot(target, leftwards))
    low_lift = _get_climb_lift(forecast, target[2] - forecast.low.climb)
    high_lift = _get_climb_lift(forecast, target[2] - forecast.high.climb)
    _step_model(forecast, params, rates_w, low_lift, high_lift)
    _update_hold_target(forecast, step)


@inline_kernel
def predict_hold(forecast: Record, params: Record) -> None:
    offset = subtract(load_vector(forecast.displacement), load_vector(forecast.target))
    heading, leftwards = _get_heading_axes(forecast)
    setpoint = _get_loop_rates(
        forecast,
        get_speed_setpoint(-dot(offset, heading)),
        get_speed_setpoint(-dot(offset, leftwards)),
    )
    low_lift, high_lift = (
        _get_hold_lift(forecast, forecast.low),
        _get_hold_lift(forecast, forecast.high),
    )
    _step_model(forecast, params, setpoint, low_lift, high_lift)


@inline_kernel
def get_height_bounds(forecast: Record) -> tuple[Vec3, Vec3]:
    """Return the lowest and the highest position that the drone may have."""
    x, y, _ = add(load_vector(forecast.start), load_vector(forecast.displacement))
    z, low = forecast.start[2], forecast.low.height
    return (x, y, z + low), (x, y, z + fmax(forecast.high.height, low))


@inline_kernel
def check_room_clearance(forecast: Record, params: Record) -> None:
    (bottom, top), corner, margin = (
        get_height_bounds(forecast),
        forecast.room_corner,
        params.guard.margin,
    )
    horizontal_margin = margin + forecast.uncertainty_margin
    at_a_wall = (abs(top[0]) > corner[0] - horizontal_margin) | (
        abs(top[1]) > corner[1] - horizontal_margin
    )
    record_violation(
        forecast,
        at_a_wall | (bottom[2] < margin) | (top[2] > corner[2] - margin),
        GuardViolation.ROOM.value,
    )


@inline_kernel
def get_swept_box(forecast: Record, params: Record) -> tuple[Vec3, Vec3, float]:
    """Return the corners of where the drone may be, and the margin to keep from an obstacle."""
    bottom, top = get_height_bounds(forecast)
    return bottom, top, params.guard.margin + forecast.uncertainty_margin


@inline_kernel
def is_within_margin(solid: Record, low: Vec3, high: Vec3, margin: float) -> bool:
    """Return whether the box from `low` to `high` is nearer to `solid` than `margin`."""
    gaps = (
        fmax(0.0, fmax(solid.low[0] - high[0], low[0] - solid.high[0])),
        fmax(0.0, fmax(solid.low[1] - high[1], low[1] - solid.high[1])),
        fmax(0.0, fmax(solid.low[2] - high[2], low[2] - solid.high[2])),
    )
    return dot(gaps, gaps) < margin * margin


@inline_kernel
def check_evader_clearance(forecast: Record, params: Record) -> None:
    """The evader may stop or continue, so its whole extrapolated segment counts."""
    (bottom, top), ahead = get_height_bounds(forecast), load_vector(forecast.evader_displacement)
    offset = subtract(bottom, load_vector(forecast.evader))
    along = clip(dot(offset, ahead) / fmax(dot(ahead, ahead), 1e-9), 0.0, 1.0)
    x, y, z = subtract(offset, scale(ahead, along))
    gap = norm((x, y, clip(0.0, z, z + (top[2] - bottom[2]))))
    record_violation(
        forecast,
        gap < params.guard.evader_margin + forecast.uncertainty_margin,
        GuardViolation.EVADER.value,
    )


@kernel
def check_obstacle_clearance(forecast: Record, params: Record, obstacles: Array) -> None:
    bottom, top, margin = get_swept_box(forecast, params)
    for index in range(len(obstacles)):
        is_near = is_within_margin(obstacles[index].solid, bottom, top, margin)
        record_violation(forecast, is_near, GuardViolation.OBSTACLE.value)
