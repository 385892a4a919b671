"""The CPU launchers: compiled loops over environments, cached on disk."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import get_num_threads, njit, prange

from pursuit_sim.kernels.backends.cpu.rasteriser import allocate_tables, render_frame
from pursuit_sim.kernels.backends.cpu.simd_records import LANE_COUNT
from pursuit_sim.kernels.backends.cpu.simd_step import step_group
from pursuit_sim.kernels.backends.cpu.work_stealing import acquire_task, partition_tasks
from pursuit_sim.kernels.core.geometry import get_scene, is_blocked
from pursuit_sim.kernels.core.jit import JIT_OPTIONS, Array, get_source_digest, set_cache_name
from pursuit_sim.kernels.core.vector_math import get_distance, load_vector

Launch = Callable[..., None]

_MAX_FRAMES_PER_TASK = 4


def to_device(array: Array) -> Array:
    return array


def refill_array(target: Array, values: Array) -> Array:
    """Return the array to use in place of `target`."""
    return values


@functools.cache
def get_env_launcher(function: Callable[..., None], threaded: bool) -> Launch:
    version = get_source_digest()

    @njit(cache=True, nogil=True, parallel=threaded, **JIT_OPTIONS)
    @set_cache_name(function, threaded)
    def run_envs(
        env_states: Array,
        params: Array,
        obstacles: Array,
        waypoints: Array,
        routes: Array,
        trajectory: Array,
        *rest: Any,
    ) -> None:
        _ = version
        for i in prange(len(env_states)):
            scene_params = params[env_states[i].scene_index]
            scene = get_scene(scene_params, (obstacles, waypoints, routes, trajectory))
            function(np.int64(i), env_states[i], scene_params, scene, *rest)

    return run_envs


def _bind_thread_count(loop: Launch, threaded: bool) -> Launch:
    """Pass the thread count as an argument: compiled code that reads it cannot be cached."""
    return lambda *arguments: loop(get_num_threads() if threaded else 1, *arguments)


@functools.cache
def get_step_launcher(threaded: bool) -> Launch:
    version = get_source_digest()

    @njit(cache=True, nogil=True, parallel=threaded, **JIT_OPTIONS)
    @set_cache_name(step_group, threaded)
    def run_steps(
        thread_count: int,
        env_states: Array,
        params: Array,
        obstacles: Array,
        waypoints: Array,
        routes: Array,
        trajectory: Array,
        actions: Array,
        states: Array,
        report: Array,
    ) -> None:
        _ = version
        task_ranges = partition_tasks(-(-len(env_states) // LANE_COUNT), thread_count)
        for thread in prange(thread_count):
            group = acquire_task(task_ranges, np.int64(thread))
            while group >= 0:
                pool = (obstacles, waypoints, routes, trajectory)
                step_group(group * LANE_COUNT, env_states, params, pool, actions, states, report)
                group = acquire_task(task_ranges, np.int64(thread))

    return _bind_thread_count(run_steps, threaded)


@functools.cache
def get_render_launcher(threaded: bool) -> Launch:
    version = get_source_digest()

    @njit(cache=True, nogil=True, parallel=threaded, **JIT_OPTIONS)
    @set_cache_name(render_frame, threaded)
    def render_frames(
        thread_count: int,
        env_states: Array,
        params: Array,
        obstacles: Array,
        env_ids: Array,
        depth: Array,
        mask: Array,
    ) -> None:
        _ = version
        batch = min(1 + len(env_ids) // (8 * thread_count), _MAX_FRAMES_PER_TASK)
        task_ranges = partition_tasks(-(-len(env_ids) // batch), thread_count)
        for thread in prange(thread_count):
            tables = allocate_tables(len(obstacles) // len(params))
            task = acquire_task(task_ranges, np.int64(thread))
            while task >= 0:
                for i in range(task * batch, min((task + 1) * batch, len(env_ids))):
                    if env_ids[i] >= 0:
                        env_state = env_states[env_ids[i]]
                        scene_params = params[env_state.scene_index]
                        span = scene_params.obstacle_range
                        boxes = obstacles[span[0] : span[1]]
                        render_frame(env_state, scene_params, boxes, tables, depth[i], mask[i])
                task = acquire_task(task_ranges, np.int64(thread))

    return _bind_thread_count(render_frames, threaded)


@functools.cache
def get_route_linker() -> Launch:
    version = get_source_digest()

    @njit(cache=True, nogil=True, **JIT_OPTIONS)
    def link_waypoints(obstacles: Array, waypoints: Array, routes: Array) -> None:
        """Fill in the straight legs between waypoints."""
        _ = version
        for i in range(len(waypoints)):
            for j in range(i):
                a, b = load_vector(waypoints[i]), load_vector(waypoints[j])
                routes[i, j] = routes[j, i] = (
                    np.inf if is_blocked(obstacles, a, b) else get_distance(a, b)
                )
        for via in range(len(routes)):  # Floyd and Warshall
            for i in range(len(routes)):
                first_leg = routes[i, via]
                for j in range(len(routes)):
                    routes[i, j] = min(routes[i, j], first_leg + routes[via, j])

    return link_waypoints
