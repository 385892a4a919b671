"""Renders a range of columns of one environment's depth and mask.

Surfaces are the outer loop and columns the inner: a CPU's vector lanes, or a GPU's threads.
"""

from typing import Any

import numpy as np

from pursuit_sim.constants import IMAGE_SIZE
from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel
from pursuit_sim.kernels.core.vector_math import Vec3, fmax
from pursuit_sim.kernels.sensors import ray_casting
from pursuit_sim.kernels.sensors.camera_errors import (
    get_dropout_threshold,
    invalidate_patches,
    is_pixel_valid,
)
from pursuit_sim.kernels.sensors.noise import get_sensed_pose
from pursuit_sim.kernels.sensors.ray_casting import RayBasis, RelativeBox, get_pixel_index

Columns = tuple[int, int]  # the first, and the one after the last


@inline_kernel
def get_depth_range(camera: Record) -> tuple[Any, Any]:
    return np.float32(camera.near), np.float32(camera.far)


@inline_kernel
def get_view(env_state: Record) -> tuple[RayBasis, Vec3]:
    camera_position_w, attitude = get_sensed_pose(env_state.pursuer)
    return ray_casting.get_ray_basis(env_state.camera, attitude), camera_position_w


@inline_kernel
def _render_box(
    camera: Record,
    target: RelativeBox,
    depth: Array,
    mask: Array,
    is_evader: bool,
    columns: Columns,
) -> None:
    top, bottom = ray_casting.get_row_range(camera, target)
    if top < bottom:
        box, near = ray_casting.get_box_planes(target), get_depth_range(camera)[0]
        for row in range(top, bottom):
            for column in range(columns[0], columns[1]):
                hit, is_hit = ray_casting.get_box_hit(box, row, column)
                distance, before = np.float32(1.0) / hit, depth[get_pixel_index(row, column)]
                is_nearest = is_hit & (distance < before)
                depth[get_pixel_index(row, column)] = fmax(distance, near) if is_nearest else before
                mask[get_pixel_index(row, column)] = is_evader & is_nearest & (distance >= near)


@inline_kernel
def finish_frame(
    env_state: Record, params: Record, view: Any, depth: Array, mask: Array, columns: Columns
) -> None:
    """Render the evader into depth and a cleared mask, and add noise. `view` is from `get_view`."""
    target = ray_casting.locate_evader(view[0], view[1], params, env_state.evader)
    _render_box(env_state.camera, target, depth, mask, not env_state.mask_dropped, columns)
    add_depth_errors(env_state, params, depth, columns)


@inline_kernel
def _perturb_pixels(
    env_state: Record, noise_std: Any, depth: Array, columns: Columns, has_dropouts: bool
) -> None:
    camera, key = env_state.camera, env_state.depth_noise_key
    near, far = get_depth_range(camera)
    max_range, threshold = np.float32(camera.max_range), get_dropout_threshold(camera)
    for row in range(IMAGE_SIZE):
        row_key = np.uint32(key + get_pixel_index(row, 0))
        for column in range(columns[0], columns[1]):
            pixel, bits = get_pixel_index(row, column), ray_casting.hash_pixel(row_key, column)
            distance = ray_casting.add_depth_noise(depth[pixel], near, far, noise_std, bits)
            is_valid = not has_dropouts or is_pixel_valid(distance, max_range, threshold, bits)
            depth[pixel] = distance if is_valid else far


@inline_kernel
def add_depth_errors(env_state: Record, params: Record, depth: Array, columns: Columns) -> None:
    """The constant flag gives each case a loop that does no more than it needs."""
    if params.has_camera_errors:
        _perturb_pixels(env_state, np.float32(params.depth_noise), depth, columns, True)
        invalidate_patches(env_state.camera, depth, columns)
    elif params.depth_noise > 0.0:
        _perturb_pixels(env_state, np.float32(params.depth_noise), depth, columns, False)


@inline_kernel
def render_column(
    env_state: Record, params: Record, obstacles: Array, depth: Array, mask: Array, column: int
) -> None:
    """Render one column, as a GPU thread does. The CPU uses `rasteriser`."""
    columns = (column, column + 1)
    ray_basis, camera_position_w = view = get_view(env_state)
    (sides, floor, grazing), (near, far) = (
        ray_casting.get_room_planes(params, ray_basis, camera_position_w),
        get_depth_range(env_state.camera),
    )
    for row in range(IMAGE_SIZE):
        side = ray_casting.ZERO
        for plane in sides:
            side = max(ray_casting.evaluate_plane(plane, row, column), side)
        hit = ray_casting.get_room_hit(
            side, ray_casting.evaluate_plane(floor, row, column), grazing
        )
        depth[get_pixel_index(row, column)], mask[get_pixel_index(row, column)] = (
            max(ray_casting.to_depth(hit, far), near),
            0,
        )
    for index in range(len(obstacles)):
        target = ray_casting.locate_obstacle(ray_basis, camera_position_w, obstacles[index].solid)
        _render_box(env_state.camera, target, depth, mask, False, columns)
    finish_frame(env_state, params, view, depth, mask, columns)
