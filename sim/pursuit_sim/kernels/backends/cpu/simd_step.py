"""`episodes.step_env` in a CPU's loop order: a group's physics and guards run in vector lanes."""

from pursuit_sim.constants import SUBSTEPS
from pursuit_sim.kernels.backends.cpu.simd_guard import (
    FORECAST_BLOCK,
    PATH_BLOCK,
    get_violation,
    run_forecasts,
)
from pursuit_sim.kernels.backends.cpu.simd_records import (
    LANE_COUNT,
    allocate_on_stack,
    copy_words,
    count_words,
    get_lane,
    make_soa_type,
    prefetch_for_write,
)
from pursuit_sim.kernels.control.forecast import begin_forecast
from pursuit_sim.kernels.control.guard import merge_violations, update_intervention
from pursuit_sim.kernels.core.dtypes import AUTOPILOT, MOTION, VEHICLE
from pursuit_sim.kernels.core.geometry import SceneArrays, get_scene
from pursuit_sim.kernels.core.jit import Array, Record, kernel
from pursuit_sim.kernels.dynamics.rigid_body import step_body
from pursuit_sim.kernels.task.episodes import write_outputs
from pursuit_sim.kernels.task.step import (
    actuate_evader,
    actuate_pair_drone,
    actuate_pursuer,
    control_evader,
    dispatch_commands,
    end_control_step,
    queue_commands,
)

_MOTION_BLOCK = make_soa_type(MOTION)
_FLOATS_PER_CACHE_LINE = 16
# The leading words of a drone that the physics needs, without and with firmware, and in a pair.
_BODY_WORDS = count_words(VEHICLE, "firmware")
_FIRMWARE_WORDS = count_words(VEHICLE, "position_loop")
_PAIR_WORDS = count_words(VEHICLE, "commands")
_AUTOPILOT_WORDS = count_words(AUTOPILOT)


@kernel
def _copy_motion(source: Record, target: Record, params: Record) -> None:
    if params.is_pair:
        copy_words(source.pursuer, target.pursuer, _PAIR_WORDS)
        copy_words(source.evader, target.evader, _PAIR_WORDS)
        return
    if params.has_firmware:
        copy_words(source.pursuer, target.pursuer, _FIRMWARE_WORDS)
    else:
        copy_words(source.pursuer, target.pursuer, _BODY_WORDS)
    copy_words(source.evader, target.evader, _BODY_WORDS)
    copy_words(source.autopilot, target.autopilot, _AUTOPILOT_WORDS)


@kernel
def _actuate_pair_drones(drones: Record, lane_count: int, substep: int) -> None:
    for index in range(lane_count):
        actuate_pair_drone(get_lane(drones, index), substep)


@kernel
def _step_bodies(drones: Record, lane_count: int) -> None:
    for index in range(lane_count):
        step_body(get_lane(drones, index))


@kernel
def _step_physics(block: Record, lane_count: int, params: Record) -> None:
    """Each stage is a separate short loop, in which the processor overlaps several vectors."""
    for substep in range(SUBSTEPS):
        if params.is_pair:
            _actuate_pair_drones(block.evader, lane_count, substep)
            _actuate_pair_drones(block.pursuer, lane_count, substep)
        else:
            for index in range(lane_count):
                control_evader(get_lane(block, index), substep)
            for index in range(lane_count):
                actuate_evader(get_lane(block, index))
            # Apart, or every lane would run both controllers and keep one's result.
            if params.has_firmware:
                for index in range(lane_count):
                    actuate_pursuer(get_lane(block.pursuer, index), True, substep)
            else:
                for index in range(lane_count):
                    actuate_pursuer(get_lane(block.pursuer, index), False, substep)
        _step_bodies(block.evader, lane_count)
        _step_bodies(block.pursuer, lane_count)


@kernel
def step_group(
    first: int,
    env_states: Array,
    scene_params: Array,
    pool: SceneArrays,
    actions: Array,
    states: Array,
    report: Array,
) -> None:
    """Advance `LANE_COUNT` environments from index `first`, each to its next frame."""
    group = range(first, min(first + LANE_COUNT, len(env_states)))
    motions = allocate_on_stack(_MOTION_BLOCK)
    pursuers = allocate_on_stack(FORECAST_BLOCK), allocate_on_stack(PATH_BLOCK)
    evaders = allocate_on_stack(FORECAST_BLOCK), allocate_on_stack(PATH_BLOCK)
    shared_params, is_first_pass = scene_params[0], True
    while True:
        lane = 0
        for i in group:
            env_state = env_states[i]
            if is_first_pass or env_state.lost_frames:
                # The caller has read these, perhaps on a far core: fetch them during the physics.
                for item in range(0, states.shape[1], _FLOATS_PER_CACHE_LINE):
                    prefetch_for_write(states[i], item)
                params = scene_params[env_state.scene_index]
                queue_commands(env_state, params, get_scene(params, pool), actions[i])
                if params.has_firmware:
                    forecast = get_lane(pursuers[0], lane)
                    begin_forecast(forecast, env_state.pursuer, env_state, params)
                if params.is_pair:
                    begin_forecast(get_lane(evaders[0], lane), env_state.evader, env_state, params)
                lane += 1
        if lane == 0:
            return
        if shared_params.has_firmware:
            run_forecasts(pursuers, evaders, lane, shared_params, len(pool[0]) > 0)
        lane = 0
        for i in group:
            env_state = env_states[i]
            if is_first_pass or env_state.lost_frames:
                params = scene_params[env_state.scene_index]
                obstacles = get_scene(params, pool)[0]
                if params.has_firmware:
                    env_state.violation = get_violation(pursuers, lane, obstacles)
                if params.is_pair:
                    evader_violation = get_violation(evaders, lane, obstacles)
                    env_state.violation = merge_violations(env_state.violation, evader_violation)
                    update_intervention(env_state, params)
                dispatch_commands(env_state, params)
                _copy_motion(env_state, get_lane(motions, lane), params)
                lane += 1
        _step_physics(motions, lane, shared_params)
        lane = 0
        for i in group:
            env_state = env_states[i]
            if is_first_pass or env_state.lost_frames:
                params = scene_params[env_state.scene_index]
                scene = get_scene(params, pool)
                _copy_motion(get_lane(motions, lane), env_state, params)
                lane += 1
                if end_control_step(env_state, params, scene):
                    write_outputs(i, env_state, params, scene, states, report)
        is_first_pass = False
