"""Draws the start of an episode."""

import math

import numpy as np

from pursuit_sim.constants import GRAVITY, Evader, GuardViolation, Mode, Outcome
from pursuit_sim.kernels.control.firmware_attitude import boot_firmware
from pursuit_sim.kernels.control.firmware_position import settle_position_loop
from pursuit_sim.kernels.control.velocity_controller import reset_autopilot
from pursuit_sim.kernels.core.dtypes import Placement
from pursuit_sim.kernels.core.geometry import SceneArrays, has_start_clearance, is_in_collision_zone
from pursuit_sim.kernels.core.jit import Record, kernel
from pursuit_sim.kernels.core.random import draw_point, draw_uniform, seed_stream
from pursuit_sim.kernels.core.vector_math import (
    get_distance,
    get_yaw,
    load_vector,
    store_vector,
    subtract,
)
from pursuit_sim.kernels.dynamics.command_delay import fill_with_hover, schedule_commands
from pursuit_sim.kernels.dynamics.randomisation import randomise_drone
from pursuit_sim.kernels.dynamics.rigid_body import reset_drone, set_hover_speeds
from pursuit_sim.kernels.sensors.camera_errors import randomise_camera
from pursuit_sim.kernels.sensors.noise import draw_frame_noise
from pursuit_sim.kernels.task.evader_paths import draw_path, get_path_position, sample_path
from pursuit_sim.kernels.task.rules import update_relative_geometry

# A scenario is refused unless 1 pair of positions in 200 is usable, so these attempts suffice.
_PURSUER_ATTEMPTS = 100
_EPISODE_ATTEMPTS = 10_000


@kernel
def _draw_start_poses(env_state: Record, params: Record, scene: SceneArrays) -> bool:
    obstacles = scene[0]
    draw_path(env_state, params, scene)
    evader = get_path_position(env_state.path, 0.0)
    is_drawn = env_state.path.kind != Evader.TRAJECTORY
    if params.is_pair and is_drawn and not has_start_clearance(params, obstacles, evader):
        return False
    for _ in range(_PURSUER_ATTEMPTS):
        pursuer = draw_point(env_state, params.start)
        # A pair's distance is horizontal, so that neither drone starts in the other's wake.
        beside = (pursuer[0], pursuer[1], evader[2]) if params.is_pair else pursuer
        if get_distance(beside, evader) <= params.spawn_distance or is_in_collision_zone(
            obstacles, pursuer, 0.0
        ):
            continue
        if not has_start_clearance(params, obstacles, pursuer):
            continue
        while is_in_collision_zone(obstacles, evader, 0.0):
            if params.placement == Placement.FITTED:
                return False
            # As published: the evader moves, its curve stays, and the gap is not tested again.
            evader = draw_point(env_state, params.bounds)
        offset = subtract(evader, pursuer)
        reset_drone(env_state.pursuer, pursuer, math.atan2(offset[1], offset[0]))
        reset_drone(env_state.evader, evader, 0.0)
        return True
    return False


@kernel
def _prepare_drone(env_state: Record, drone: Record, params: Record, mode: int) -> None:
    """Randomise `drone`, and give it a history of hover commands of `mode`."""
    randomise_drone(env_state, drone, params)
    if params.has_firmware:
        set_hover_speeds(drone)
        boot_firmware(drone.firmware, get_yaw(drone.quaternion))
    if mode == Mode.VELOCITY.value:
        strength = drone.airframe.rotor_strength
        mean_strength = (strength[0] + strength[1] + strength[2] + strength[3]) / 4
        settle_position_loop(drone, drone.airframe.mass * GRAVITY / mean_strength)
    fill_with_hover(drone, mode, params.airframe.mass)
    schedule_commands(drone)


@kernel
def reset_episode(env_state: Record, params: Record, scene: SceneArrays, seed: np.uint64) -> None:
    """Begin episode `env_state.episode` of `seed`."""
    seed_stream(env_state, seed)
    path, quantile = env_state.path, draw_uniform(env_state, 0.0, 1.0)
    path.kind = Evader.HOVER
    while quantile >= params.mix[path.kind]:
        path.kind += 1
    for _ in range(_EPISODE_ATTEMPTS):
        if _draw_start_poses(env_state, params, scene) and update_relative_geometry(
            env_state, params, scene
        ):
            break
    if path.kind == Evader.POTENTIAL_FIELD:
        store_vector(path.position, (0.0, 0.0, 0.0))
        store_vector(path.velocity_w, (0.0, 0.0, 0.0))
    else:
        # The published state shows the last sample until the first is commanded.
        sample_path(path, params.episode_steps - 1, params.episode_steps)
    reset_autopilot(env_state.autopilot)
    path.clock, path.speed_factor = 0.0, 1.0
    _prepare_drone(env_state, env_state.pursuer, params, Mode.RATE.value)
    if params.has_camera_errors:
        randomise_camera(env_state, params)
    if params.is_pair:
        _prepare_drone(env_state, env_state.evader, params, Mode.VELOCITY.value)
    elif params.has_firmware:
        set_hover_speeds(env_state.evader)
    draw_frame_noise(env_state, params)
    env_state.step, env_state.reward, env_state.violation = 0, 0.0, GuardViolation.NONE
    env_state.lost_frames = env_state.follow_steps = 0
    env_state.braking_steps = env_state.intervention_count = 0
    pursuer, evader = env_state.pursuer.position, env_state.evader.position
    env_state.min_separation = get_distance(load_vector(pursuer), load_vector(evader))
    env_state.outcome, env_state.terminated = Outcome.RUNNING, False
