"""The kernels that begin an episode and advance it by one frame."""

import numpy as np

from pursuit_sim.constants import SUBSTEPS
from pursuit_sim.kernels.core.geometry import SceneArrays
from pursuit_sim.kernels.core.jit import Array, Record, kernel
from pursuit_sim.kernels.dynamics.rigid_body import step_body
from pursuit_sim.kernels.task.privileged_state import write_state
from pursuit_sim.kernels.task.reset import reset_episode
from pursuit_sim.kernels.task.room_features import write_room_features
from pursuit_sim.kernels.task.rules import get_follow_fraction
from pursuit_sim.kernels.task.step import actuate_drones, end_control_step, issue_action

REPORT_ROWS = (
    "reward",
    "terminated",
    "outcome",
    "evader",
    "route",
    "step",
    "min_separation",
    "interventions",
    "follow_fraction",
    "is_braking",
)


@kernel
def write_outputs(
    i: int, env_state: Record, params: Record, scene: SceneArrays, states: Array, report: Array
) -> None:
    """Write the state, and REPORT_ROWS into a plain array that any library can read."""
    write_state(env_state, params, states[i])
    if params.has_room_features:
        write_room_features(env_state, params, scene[0], states[i])
    report[0, i], report[1, i], report[2, i] = (
        env_state.reward,
        env_state.terminated,
        env_state.outcome,
    )
    report[3, i], report[4, i] = env_state.path.kind, env_state.route
    report[5, i], report[6, i] = env_state.step, env_state.min_separation
    report[7, i] = env_state.intervention_count
    report[8, i] = get_follow_fraction(env_state.follow_steps, params.episode_steps)
    report[9, i] = env_state.braking_steps > 0


@kernel
def _get_next_episode(i: int, env_state: Record, is_first: bool, num_envs: int) -> np.uint64:
    return np.uint64(i) if is_first else env_state.episode + np.uint64(num_envs)


@kernel
def select_scene(
    i: int,
    env_state: Record,
    params: Record,
    scene: SceneArrays,
    env_mask: Array,
    is_first: bool,
    scene_count: int,
) -> None:
    """Select the scene of the episode that `begin_episode` is about to start."""
    if env_mask[i]:
        episode = _get_next_episode(i, env_state, is_first, len(env_mask))
        env_state.scene_index = np.int64(episode % np.uint64(scene_count))


@kernel
def begin_episode(
    i: int,
    env_state: Record,
    params: Record,
    scene: SceneArrays,
    env_mask: Array,
    is_first: bool,
    seed: np.uint64,
    states: Array,
    report: Array,
) -> None:
    if env_mask[i]:
        env_state.episode = _get_next_episode(i, env_state, is_first, len(states))
        reset_episode(env_state, params, scene, seed)
        write_outputs(i, env_state, params, scene, states, report)


@kernel
def step_env(
    i: int,
    env_state: Record,
    params: Record,
    scene: SceneArrays,
    actions: Array,
    states: Array,
    report: Array,
) -> None:
    """Run until the next frame is delivered. The CPU runs the same stages in `simd_step`."""
    delivered = False
    while not delivered:
        issue_action(env_state, params, scene, actions[i])
        for substep in range(SUBSTEPS):
            actuate_drones(env_state, params, substep)
            step_body(env_state.evader)
            step_body(env_state.pursuer)
        delivered = end_control_step(env_state, params, scene)
    write_outputs(i, env_state, params, scene, states, report)
