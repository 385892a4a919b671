"""Renders a frame in a CPU's loop order: it tabulates the visible surfaces, then fills each row.

A plane takes two lines of the tables: its term for each row, and its term for each column.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from pursuit_sim.constants import IMAGE_SIZE
from pursuit_sim.kernels.backends.cpu.simd_rows import get_row, make_index_vector, set_row
from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import fmax, fmin, scale, subtract
from pursuit_sim.kernels.sensors import ray_casting
from pursuit_sim.kernels.sensors.depth_camera import (
    finish_frame,
    get_depth_range,
    get_view,
)
from pursuit_sim.kernels.sensors.ray_casting import (
    IMAGE_CENTRE,
    UNLIMITED,
    ZERO,
    BoxPlanes,
    InverseDepthPlane,
    Pixels,
    SidePlanes,
    get_pixel_index,
)

_FLOOR, _SIDES, _OBSTACLES = 0, 2, 12  # where each begins in the tables
_LEFT, _RIGHT, _FACES, _OBSTACLE_LINES = 0, 1, 2, 8  # within an obstacle
_CACHE_LINE = 16  # float32
_MIN_SLOPE: Any = np.float32(1e-20)  # stands for an edge's slope of 0
_LAST_COLUMN: Any = np.float32(IMAGE_SIZE - 1)


@register_jitable
def allocate_tables(obstacles: int) -> Array:
    memory = np.empty((_OBSTACLES + _OBSTACLE_LINES * obstacles + 1) * IMAGE_SIZE, np.float32)
    return memory[-np.int64(memory.ctypes.data) // 4 % _CACHE_LINE :]


@inline_kernel
def _get_item(tables: Array, line: int, row: int) -> Any:
    return tables[np.uint64(line * IMAGE_SIZE + row)]


@inline_kernel
def _tabulate_plane(tables: Array, line: int, plane: InverseDepthPlane) -> None:
    centred = make_index_vector() + -IMAGE_CENTRE
    of_row, of_column = ray_casting.get_plane_terms(plane, centred, centred)
    set_row(tables, line, of_row)
    set_row(tables, line + 1, of_column)


@inline_kernel
def _evaluate_row(tables: Array, line: int, row: int) -> Pixels:
    return _get_item(tables, line, row) + get_row(tables, line + 1)


@inline_kernel
def _get_maximum(plane: InverseDepthPlane) -> Any:
    """Return the plane's largest value in the image."""
    return plane[0] + (abs(plane[1]) + abs(plane[2])) * IMAGE_CENTRE


@inline_kernel
def _tabulate_sides(
    tables: Array, sides: SidePlanes, floor: InverseDepthPlane, grazing: Any
) -> int:
    """Tabulate the sides that can be visible, and return the line after the last."""
    end = _SIDES
    for index in range(len(sides)):
        side = sides[index]
        is_visible = (_get_maximum(side) > 0) & (_get_maximum(subtract(side, floor)) >= 0)
        is_visible &= (grazing > 0) | (_get_maximum(subtract(floor, scale(side, grazing))) >= 0)
        for other in range(len(sides)):
            is_visible &= _get_maximum(subtract(side, sides[other])) >= 0
        _tabulate_plane(tables, end, side)
        end += 2 * is_visible
    return end


@inline_kernel
def _clip_columns(left: Pixels, right: Pixels, edge: InverseDepthPlane) -> tuple[Pixels, Pixels]:
    """Narrow each row's column range to where `edge` is not negative."""
    per_slope = np.float32(-1.0) / (edge[1] if abs(edge[1]) > _MIN_SLOPE else _MIN_SLOPE)
    column = (edge[0] + edge[2] * (make_index_vector() + -IMAGE_CENTRE)) * per_slope + IMAGE_CENTRE
    return (max(column, left), right) if per_slope < 0.0 else (left, min(column, right))


@inline_kernel
def _tabulate_obstacle(tables: Array, line: int, box: BoxPlanes) -> None:
    """A ray hits if it enters each slab before it leaves either of the others."""
    faces, exits, other_exits = box
    left = make_index_vector() * ZERO
    right = left + _LAST_COLUMN
    for entered in range(3):
        for other in range(3):
            if other != entered and faces[entered][0] != UNLIMITED:
                left, right = _clip_columns(left, right, subtract(faces[entered], exits[other]))
                if faces[other][0] == UNLIMITED:
                    left, right = _clip_columns(
                        left, right, subtract(faces[entered], other_exits[other])
                    )
    set_row(tables, line + _LEFT, left)
    set_row(tables, line + _RIGHT, right)
    x, y, z = faces  # one that faces nowhere goes last
    x, y, z = (z, y, x) if x[0] == UNLIMITED else (x, z, y) if y[0] == UNLIMITED else faces
    _tabulate_plane(tables, line + _FACES, x)
    _tabulate_plane(tables, line + _FACES + 2, y)
    _tabulate_plane(tables, line + _FACES + 4, z)


@inline_kernel
def _add_obstacle(hit: Pixels, tables: Array, line: int, row: int) -> Pixels:
    left, right = _get_item(tables, line + _LEFT, row), _get_item(tables, line + _RIGHT, row)
    if not left <= right:
        return hit
    entry = min(
        _evaluate_row(tables, line + _FACES, row), _evaluate_row(tables, line + _FACES + 2, row)
    )
    if _get_item(tables, line + _FACES + 4, 0) != UNLIMITED:
        entry = min(entry, _evaluate_row(tables, line + _FACES + 4, row))
    return ray_casting.where(
        (left <= make_index_vector()) & (make_index_vector() <= right), max(entry, hit), hit
    )


@kernel
def render_frame(
    env_state: Record, params: Record, obstacles: Array, tables: Array, depth: Array, mask: Array
) -> None:
    ray_basis, camera_position_w = view = get_view(env_state)
    (sides, floor, grazing), (near, far) = (
        ray_casting.get_room_planes(params, ray_basis, camera_position_w),
        get_depth_range(env_state.camera),
    )
    _tabulate_plane(tables, _FLOOR, floor)
    sides_end, obstacles_end = _tabulate_sides(tables, sides, floor, grazing), _OBSTACLES
    nearest = _get_maximum(floor)
    for plane in sides:
        nearest = fmax(nearest, _get_maximum(plane))
    for index in range(len(obstacles)):
        target = ray_casting.locate_obstacle(ray_basis, camera_position_w, obstacles[index].solid)
        top, bottom = ray_casting.get_row_range(env_state.camera, target)
        if top < bottom:
            box = ray_casting.get_box_planes(target)
            _tabulate_obstacle(tables, obstacles_end, box)
            x, y, z = box[0]
            nearest = fmax(nearest, fmin(fmin(_get_maximum(x), _get_maximum(y)), _get_maximum(z)))
            obstacles_end += _OBSTACLE_LINES
    for row in range(IMAGE_SIZE):
        side = _evaluate_row(tables, _SIDES, row)
        for line in range(_SIDES + 2, sides_end, 2):
            side = max(side, _evaluate_row(tables, line, row))
        hit = ray_casting.get_room_hit(side, _evaluate_row(tables, _FLOOR, row), grazing)
        for line in range(_OBSTACLES, obstacles_end, _OBSTACLE_LINES):
            hit = _add_obstacle(hit, tables, line, row)
        set_row(depth, row, ray_casting.to_depth(hit, far))
        for column in range(IMAGE_SIZE):
            mask[get_pixel_index(row, column)] = 0
    if not nearest * near < 0.99:  # rare, so it is outside the pass above
        for row in range(IMAGE_SIZE):
            set_row(depth, row, max(get_row(depth, row), near))
    finish_frame(env_state, params, view, depth, mask, (0, IMAGE_SIZE))
