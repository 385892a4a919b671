"""The CUDA back end: the same functions as on the CPU, launched as kernels.

No launch waits for the GPU, and none copies to or from the host.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import cuda
from numba.cuda.core import config

from pursuit_sim.constants import IMAGE_SIZE
from pursuit_sim.kernels.backends.cpu.launch import Launch
from pursuit_sim.kernels.core.geometry import get_scene
from pursuit_sim.kernels.core.jit import Array, get_source_digest, set_cache_name
from pursuit_sim.kernels.sensors.depth_camera import render_column
from pursuit_sim.kernels.task.episodes import step_env

_BLOCK_SIZE = 32  # small blocks spread a few thousand environments over every multiprocessor
_SCENE_ARRAY_COUNT = 4

config.CUDA_LOW_OCCUPANCY_WARNINGS = False
to_device = cuda.to_device
_current_handle: Callable[[], int] = int  # 0, the default stream's


def refill_array(target: Array, values: Array) -> Array:
    """Copy `values` into `target`, whose address a recorded CUDA graph may hold."""
    target.copy_to_device(values)
    cuda.synchronize()
    return target


def set_stream_provider(current_handle: Callable[[], int]) -> None:
    """Launch on whichever stream the library that shares the memory is using."""
    global _current_handle
    _current_handle = current_handle


@functools.cache
def _get_stream(handle: int) -> Any:
    return handle and cuda.external_stream(handle)


@functools.cache
def get_env_kernel(function: Callable[..., None]) -> Any:
    version = get_source_digest()

    @cuda.jit(cache=True)
    @set_cache_name(function, "cuda")
    def run_envs(
        env_states: Array,
        params: Array,
        obstacles: Array,
        waypoints: Array,
        routes: Array,
        trajectory: Array,
        rest: Any,
    ) -> None:
        _ = version
        i = cuda.grid(1)
        if i < len(env_states):
            scene_params = params[env_states[i].scene_index]
            scene = get_scene(scene_params, (obstacles, waypoints, routes, trajectory))
            function(i, env_states[i], scene_params, scene, *rest)

    return run_envs


@functools.cache
def get_render_kernel() -> Any:
    """A block for each frame and a thread for each column, so that a row is one memory access."""
    version = get_source_digest()

    @cuda.jit(cache=True)
    @set_cache_name(render_column, "cuda")
    def render_frames(
        env_states: Array,
        params: Array,
        obstacles: Array,
        env_ids: Array,
        depth: Array,
        mask: Array,
    ) -> None:
        _ = version
        i, column = cuda.blockIdx.x, cuda.threadIdx.x
        if env_ids[i] >= 0:
            env_state = env_states[env_ids[i]]
            scene_params = params[env_state.scene_index]
            span = scene_params.obstacle_range
            boxes = obstacles[span[0] : span[1]]
            render_column(env_state, scene_params, boxes, depth[i], mask[i], column)

    return render_frames


def get_env_launcher(function: Callable[..., None], threaded: bool) -> Launch:
    def launch_kernel(env_states: Array, params: Array, *rest: Any) -> None:
        blocks = -(-len(env_states) // _BLOCK_SIZE)
        kernel = get_env_kernel(function)[blocks, _BLOCK_SIZE, _get_stream(_current_handle())]
        kernel(env_states, params, *rest[:_SCENE_ARRAY_COUNT], rest[_SCENE_ARRAY_COUNT:])

    return launch_kernel


def get_step_launcher(threaded: bool) -> Launch:
    return get_env_launcher(step_env, threaded)


def get_render_launcher(threaded: bool) -> Launch:
    def launch_kernel(
        env_states: Array, params: Array, obstacles: Array, env_ids: Array, *images: Any
    ) -> None:
        kernel = get_render_kernel()[len(env_ids), IMAGE_SIZE, _get_stream(_current_handle())]
        kernel(env_states, params, obstacles, env_ids, *images)

    return launch_kernel
