"""The stages of a control step: guard, delay, controller, motors, body, then rules.

A `motion` is an environment's state, or the part of it in `dtypes.MOTION`.
"""

from pursuit_sim.constants import Outcome
from pursuit_sim.kernels.control.firmware_attitude import run_rate_setpoint
from pursuit_sim.kernels.control.firmware_position import run_command
from pursuit_sim.kernels.control.guard import run_guard
from pursuit_sim.kernels.control.rate_controller import control_rates
from pursuit_sim.kernels.control.velocity_controller import (
    VELOCITY_LOOP_SUBSTEPS,
    control_attitude,
    control_velocity,
)
from pursuit_sim.kernels.core.geometry import SceneArrays
from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import fmin, load_vector, store_vector
from pursuit_sim.kernels.dynamics.command_delay import (
    get_active_command,
    push_action,
    push_velocity,
    schedule_commands,
)
from pursuit_sim.kernels.dynamics.downwash import apply_wake, get_total_thrust
from pursuit_sim.kernels.dynamics.rigid_body import step_motors
from pursuit_sim.kernels.sensors.noise import draw_frame_loss, draw_frame_noise
from pursuit_sim.kernels.task.evader_policies import advance_pair_script, update_evader_setpoint
from pursuit_sim.kernels.task.rules import apply_rules


@inline_kernel
def actuate_pursuer(pursuer: Record, has_firmware: bool, substep: int) -> None:
    """Run delay, controller and motors for one physics step, outside a pair."""
    _, rates_b, thrust = get_active_command(pursuer.schedule, substep)
    if has_firmware:
        rotor_thrusts = run_rate_setpoint(pursuer, rates_b, thrust)
    else:
        rotor_thrusts = control_rates(pursuer, rates_b, fmin(pursuer.airframe.max_thrust, thrust))
    step_motors(pursuer, rotor_thrusts)


@inline_kernel
def actuate_pair_drone(drone: Record, substep: int) -> None:
    """Run delay, firmware and motors for one physics step, for either drone of a pair."""
    mode, target, last_value = get_active_command(drone.schedule, substep)
    step_motors(drone, run_command(drone, mode, target, last_value))


@inline_kernel
def control_evader(motion: Record, substep: int) -> None:
    if substep % VELOCITY_LOOP_SUBSTEPS == 0:
        control_velocity(motion.autopilot, motion.evader)
    control_attitude(motion.autopilot, motion.evader)


@inline_kernel
def actuate_evader(motion: Record) -> None:
    """Run a virtual evader's rate controller and motors. Call it after `control_evader`."""
    rates_b, thrust = (
        load_vector(motion.autopilot.rate_setpoint_b),
        motion.autopilot.thrust_setpoint,
    )
    step_motors(motion.evader, control_rates(motion.evader, rates_b, thrust))


@kernel
def actuate_drones(motion: Record, params: Record, substep: int) -> None:
    if params.is_pair:
        for drone in (motion.evader, motion.pursuer):
            actuate_pair_drone(drone, substep)
    else:
        control_evader(motion, substep)
        actuate_evader(motion)
        actuate_pursuer(motion.pursuer, params.has_firmware, substep)


@kernel
def store_last_positions(env_state: Record) -> None:
    store_vector(env_state.pursuer.last_position, load_vector(env_state.pursuer.position))
    store_vector(env_state.evader.last_position, load_vector(env_state.evader.position))


@kernel
def queue_commands(env_state: Record, params: Record, scene: SceneArrays, action: Array) -> None:
    """Begin a control step with the commands of both drones, for the guard to check."""
    store_last_positions(env_state)
    push_action(env_state.pursuer, params, action)
    if params.is_pair:
        push_velocity(env_state.evader, advance_pair_script(env_state, params, scene))
    else:
        update_evader_setpoint(env_state, params, scene)


@kernel
def dispatch_commands(env_state: Record, params: Record) -> None:
    """Prepare the physics of a control step, after the guard."""
    pursuer, evader = env_state.pursuer, env_state.evader
    schedule_commands(pursuer)
    if params.is_pair:
        schedule_commands(evader)
        apply_wake(pursuer, load_vector(evader.position), get_total_thrust(evader))
        apply_wake(evader, load_vector(pursuer.position), get_total_thrust(pursuer))


@kernel
def issue_action(env_state: Record, params: Record, scene: SceneArrays, action: Array) -> None:
    """Run every stage that precedes a control step's physics."""
    queue_commands(env_state, params, scene, action)
    if params.has_firmware:
        run_guard(env_state, params, scene[0])
    dispatch_commands(env_state, params)


@kernel
def end_control_step(env_state: Record, params: Record, scene: SceneArrays) -> bool:
    """Apply the rules, and return False if the frame is lost. Rewards then accumulate."""
    pending_reward = env_state.reward if env_state.lost_frames else 0.0
    apply_rules(env_state, params, scene)
    env_state.reward += pending_reward
    draw_frame_noise(env_state, params)
    delivered = env_state.outcome != Outcome.RUNNING or not draw_frame_loss(env_state, params)
    env_state.lost_frames = 0 if delivered else env_state.lost_frames + 1
    return delivered
