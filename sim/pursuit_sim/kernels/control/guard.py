"""The guard, in training and in flight. `forecast` predicts each drone.

With one drone to command, a violation ends an episode in training, and starts braking in flight.
In a pair it starts an intervention: both drones hold their pose, until both are at rest and the
guard accepts their pilots' commands again.
"""

import math

from pursuit_sim import constants
from pursuit_sim.constants import CONTROL_HZ, GRAVITY, WAKE_HEIGHT, GuardViolation, Mode
from pursuit_sim.kernels.control.forecast import (
    begin_forecast,
    check_evader_clearance,
    check_obstacle_clearance,
    check_room_clearance,
    get_forecast_steps,
    get_height_bounds,
    predict_commands,
    predict_hold,
    predict_velocity_commands,
    record_violation,
)
from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import (
    fmax,
    get_yaw,
    load_vector,
    norm,
    store_vector,
    to_rotation_matrix,
)
from pursuit_sim.kernels.dynamics.command_delay import set_hover_command
from pursuit_sim.kernels.dynamics.downwash import MOTOR_SPAN, get_wake_loss
from pursuit_sim.kernels.sensors.noise import get_sensed_pose

is_fault = inline_kernel(constants.is_fault)

_MIN_BRAKING_STEPS = round(0.4 * CONTROL_HZ)
_MAX_REST_SPEED = 0.25  # m/s
_MIN_REST_COS_TILT = math.cos(math.radians(8))


@inline_kernel
def check_pair_clearance(pursuer: Record, evader: Record, params: Record) -> None:
    """Compare two forecasts at one instant, and give each the loss in the other's wake."""
    pursuer_bottom, pursuer_top = get_height_bounds(pursuer)
    evader_bottom, evader_top = get_height_bounds(evader)
    x, y = pursuer_top[0] - evader_top[0], pursuer_top[1] - evader_top[1]
    sideways = math.sqrt(x * x + y * y) - pursuer.uncertainty_margin - evader.uncertainty_margin
    pursuer_depth = evader_bottom[2] - pursuer_top[2]
    evader_depth = pursuer_bottom[2] - evader_top[2]
    is_near = (sideways < params.guard.evader_margin) & (
        fmax(pursuer_depth, evader_depth) < WAKE_HEIGHT
    )
    record_violation(pursuer, is_near, GuardViolation.EVADER.value)

    radius, weight = fmax(sideways, MOTOR_SPAN / 2), params.guard.airframe.mass * GRAVITY
    loss = get_wake_loss(fmax(pursuer_depth, evader_depth), radius * radius, weight)
    pursuer.wake_loss = loss if pursuer_depth > 0.0 else 0.0
    evader.wake_loss = loss if evader_depth > 0.0 else 0.0


@inline_kernel
def merge_violations(pursuer: int, evader: int) -> int:
    return evader if pursuer == GuardViolation.NONE.value or is_fault(evader) else pursuer


@kernel
def _is_at_rest(vehicle: Record) -> bool:
    is_level = to_rotation_matrix(vehicle.quaternion)[2][2] > _MIN_REST_COS_TILT
    return is_level and norm(load_vector(vehicle.velocity_w)) < _MAX_REST_SPEED


@kernel
def _command_hold(vehicle: Record, params: Record, is_first: bool) -> None:
    """Replace the newest command."""
    if is_first:
        store_vector(vehicle.hold, get_sensed_pose(vehicle)[0])
        vehicle.hold[3] = get_yaw(vehicle.quaternion)
    set_hover_command(vehicle, 0, vehicle.command_modes[0], params.guard.airframe.mass)
    vehicle.command_modes[0] = Mode.POSITION.value


@kernel
def update_intervention(env_state: Record, params: Record) -> None:
    """Act on a pair's `violation`, which stays set only for a new intervention or a fault."""
    violation = env_state.violation
    is_accepted = violation == GuardViolation.NONE.value
    if env_state.braking_steps == 0:
        env_state.braking_steps = int(not is_accepted)
        env_state.intervention_count += int(not (is_accepted or is_fault(violation)))
    elif (
        is_accepted
        and env_state.braking_steps >= _MIN_BRAKING_STEPS
        and _is_at_rest(env_state.pursuer)
        and _is_at_rest(env_state.evader)
    ):
        env_state.braking_steps = 0
    else:
        env_state.braking_steps += 1
        env_state.violation = violation if is_fault(violation) else GuardViolation.NONE.value
    if env_state.braking_steps:
        _command_hold(env_state.pursuer, params, env_state.braking_steps == 1)
        _command_hold(env_state.evader, params, env_state.braking_steps == 1)


@kernel
def run_guard(env_state: Record, params: Record, obstacles: Array) -> None:
    """Set `env_state.violation` to what forbids the newest commands, or to NONE."""
    pursuer, evader = env_state.forecast, env_state.evader_forecast
    handover_step, steps = get_forecast_steps(params)
    begin_forecast(pursuer, env_state.pursuer, env_state, params)
    if params.is_pair:
        begin_forecast(evader, env_state.evader, env_state, params)
    for step in range(steps):
        if pursuer.violation != GuardViolation.NONE.value:
            break
        if step < handover_step:
            predict_commands(pursuer, params, step)
        else:
            predict_hold(pursuer, params)
        check_room_clearance(pursuer, params)
        check_obstacle_clearance(pursuer, params, obstacles)
        if params.is_pair:
            if step < handover_step:
                predict_velocity_commands(evader, params, step)
            else:
                predict_hold(evader, params)
            check_room_clearance(evader, params)
            check_obstacle_clearance(evader, params, obstacles)
            check_pair_clearance(pursuer, evader, params)
        elif params.tracked:
            check_evader_clearance(pursuer, params)
    env_state.violation = pursuer.violation
    if params.is_pair:
        env_state.violation = merge_violations(pursuer.violation, evader.violation)
        update_intervention(env_state, params)
