"""Parts of a control step, for a flight in which the pursuer or both drones are not simulated."""

from pursuit_sim.constants import SUBSTEPS, Mode
from pursuit_sim.kernels.control.guard import run_guard
from pursuit_sim.kernels.core.geometry import SceneArrays
from pursuit_sim.kernels.core.jit import Array, Record, kernel
from pursuit_sim.kernels.core.vector_math import load_vector, store_vector
from pursuit_sim.kernels.dynamics.command_delay import fill_with_hover, push_action, push_velocity
from pursuit_sim.kernels.dynamics.rigid_body import step_body
from pursuit_sim.kernels.task.evader_policies import advance_pair_script, update_evader_setpoint
from pursuit_sim.kernels.task.rules import apply_rules
from pursuit_sim.kernels.task.step import actuate_evader, control_evader, store_last_positions


@kernel
def step_evader_only(i: int, env_state: Record, params: Record, scene: SceneArrays) -> None:
    store_last_positions(env_state)
    update_evader_setpoint(env_state, params, scene)
    for substep in range(SUBSTEPS):
        control_evader(env_state, substep)
        actuate_evader(env_state)
        step_body(env_state.evader)


@kernel
def write_evader_setpoint(
    i: int, env_state: Record, params: Record, scene: SceneArrays, velocities_w: Array
) -> None:
    store_vector(velocities_w[i], advance_pair_script(env_state, params, scene))


@kernel
def evaluate_rules(i: int, env_state: Record, params: Record, scene: SceneArrays) -> None:
    apply_rules(env_state, params, scene)


@kernel
def check_commands(
    i: int,
    env_state: Record,
    params: Record,
    scene: SceneArrays,
    actions: Array,
    evader_velocities_w: Array,
    is_first: Array,
) -> None:
    """Queue an action and a pair's velocity, and run the guard. Before the first, both hovered."""
    if is_first[i]:
        fill_with_hover(env_state.pursuer, Mode.RATE.value, params.guard.airframe.mass)
        fill_with_hover(env_state.evader, Mode.VELOCITY.value, params.guard.airframe.mass)
        env_state.braking_steps = env_state.intervention_count = 0
    push_action(env_state.pursuer, params, actions[i])
    push_velocity(env_state.evader, load_vector(evader_velocities_w[i]))
    run_guard(env_state, params, scene[0])
