"""Rays, and where they meet the room and boxes.

Hits are in inverse depth, where 0 or less is a miss and the nearest surface is the largest. A
plane's inverse depth is linear across the image, so a pixel needs no division to find its surface.
Per-pixel arithmetic is float32: one bare Python literal would turn it into float64. A function of
`Pixels` takes one of them, or a whole row: see `simd_rows`.
"""

from typing import Any

import numpy as np

from pursuit_sim.constants import IMAGE_SIZE
from pursuit_sim.kernels.core.jit import Record, inline_kernel
from pursuit_sim.kernels.core.vector_math import (
    Mat3,
    Vec3,
    add,
    clip,
    cross,
    dot,
    fmax,
    fmin,
    load_vector,
    scale,
    subtract,
    to_body,
    to_rotation_matrix,
    to_world,
)

# The ray through the image centre, and its change per pixel to the right and per pixel down.
# Every ray is 1 long along the optical axis.
RayBasis = tuple[Vec3, Vec3, Vec3]
RelativeBox = tuple[
    RayBasis, Vec3, Vec3
]  # a ray basis and a box's corners, in its axes, from the camera
InverseDepthPlane = (
    Any  # float32: a value at the image centre, and its change to the right and down
)
AxisPlanes = tuple[InverseDepthPlane, InverseDepthPlane, InverseDepthPlane]  # one for each axis
BoxPlanes = tuple[
    AxisPlanes, AxisPlanes, AxisPlanes
]  # the faces that a ray enters by, and twice those it may leave by
SidePlanes = tuple[
    InverseDepthPlane, InverseDepthPlane, InverseDepthPlane, InverseDepthPlane, InverseDepthPlane
]  # four walls, and the ceiling
Pixels = Any

_float32: Any = np.float32
ZERO: Any = np.float32(0.0)
IMAGE_CENTRE: Any = np.float32((IMAGE_SIZE - 1) / 2)
UNLIMITED: Any = np.float32(1e30)
_MIN_DISTANCE, _MAX_DISTANCE = 1e-6, 1e6  # m


@inline_kernel
def to_float32(v: Vec3) -> Any:
    return np.float32(v[0]), np.float32(v[1]), np.float32(v[2])


@inline_kernel
def where(condition: Pixels, a: Pixels, b: Pixels) -> Pixels:
    return a if condition else b


@inline_kernel
def limit_range(distance: Pixels, far: Any) -> Pixels:
    """Return `far` for a depth beyond it, or behind the camera."""
    return distance if ZERO < distance < far else far


@inline_kernel
def get_centre_offset(index: Any) -> Any:
    """Return a row's or a column's offset from the image centre, in pixels."""
    return _float32(np.int32(index)) - IMAGE_CENTRE


@inline_kernel
def _make_plane(ray_basis: RayBasis, axis: int, factor: float) -> InverseDepthPlane:
    return to_float32(
        (ray_basis[0][axis] * factor, ray_basis[1][axis] * factor, ray_basis[2][axis] * factor)
    )


@inline_kernel
def get_plane_terms(
    plane: InverseDepthPlane, down: Pixels, across: Pixels
) -> tuple[Pixels, Pixels]:
    """Return the row's and the column's term of the plane, for offsets from the image centre."""
    return plane[0] + plane[2] * down, plane[1] * across


@inline_kernel
def evaluate_plane(plane: InverseDepthPlane, row: int, column: int) -> Any:
    of_row, of_column = get_plane_terms(plane, get_centre_offset(row), get_centre_offset(column))
    return of_row + of_column


@inline_kernel
def get_ray_basis(camera: Record, r: Mat3) -> RayBasis:
    forward = to_world(r, load_vector(camera.forward_b))
    up = to_world(r, load_vector(camera.up_b))
    right = scale(cross(forward, up), 1.0 / camera.focal_length[0])
    return forward, right, scale(up, -1.0 / camera.focal_length[1])


@inline_kernel
def get_room_planes(
    params: Record, ray_basis: RayBasis, camera_position_w: Vec3
) -> tuple[SidePlanes, InverseDepthPlane, Any]:
    """Return the sides, the floor, and the floor-to-side ratio for a ray over a wall's top edge."""
    low, high = (
        subtract(camera_position_w, load_vector(params.walls.low)),
        subtract(load_vector(params.walls.high), camera_position_w),
    )
    per_height = -1.0 / fmax(low[2], _MIN_DISTANCE)
    sides = (
        _make_plane(ray_basis, 0, -1.0 / fmax(low[0], _MIN_DISTANCE)),
        _make_plane(ray_basis, 0, 1.0 / fmax(high[0], _MIN_DISTANCE)),
        _make_plane(ray_basis, 1, -1.0 / fmax(low[1], _MIN_DISTANCE)),
        _make_plane(ray_basis, 1, 1.0 / fmax(high[1], _MIN_DISTANCE)),
        _make_plane(ray_basis, 2, params.ceiling / fmax(high[2], _MIN_DISTANCE)),
    )
    headroom = _MAX_DISTANCE if params.ceiling else high[2]
    return sides, _make_plane(ray_basis, 2, per_height), np.float32(headroom * per_height)


@inline_kernel
def get_room_hit(side: Pixels, floor: Pixels, grazing: Any) -> Pixels:
    """Combine the inverse depths of the nearest side and of the floor."""
    return where(grazing * side <= floor, max(side, floor), floor)


@inline_kernel
def to_depth(hit: Pixels, far: Any) -> Pixels:
    return limit_range(_float32(1.0) / hit, far)


@inline_kernel
def locate_obstacle(ray_basis: RayBasis, camera_position_w: Vec3, box: Record) -> RelativeBox:
    return (
        ray_basis,
        subtract(load_vector(box.low), camera_position_w),
        subtract(load_vector(box.high), camera_position_w),
    )


@inline_kernel
def locate_evader(
    ray_basis: RayBasis, camera_position_w: Vec3, params: Record, evader: Record
) -> RelativeBox:
    r, half = to_rotation_matrix(evader.quaternion), load_vector(params.evader_half_size)
    center = to_body(r, subtract(load_vector(evader.position), camera_position_w))
    turned = (to_body(r, ray_basis[0]), to_body(r, ray_basis[1]), to_body(r, ray_basis[2]))
    return turned, subtract(center, half), add(center, half)


@inline_kernel
def _get_slab_planes(
    target: RelativeBox, axis: int
) -> tuple[InverseDepthPlane, InverseDepthPlane, InverseDepthPlane]:
    """Return the entry and exit planes. A camera between the two faces has already entered."""
    ray_basis, low, high = target[0], target[1][axis], target[2][axis]
    if low > _MIN_DISTANCE or high < -_MIN_DISTANCE:
        front, back = (low, high) if low > 0.0 else (high, low)
        leave = _make_plane(ray_basis, axis, 1.0 / back)
        return _make_plane(ray_basis, axis, 1.0 / front), leave, leave
    behind, ahead = fmin(low, -_MIN_DISTANCE), fmax(high, _MIN_DISTANCE)
    return (
        (UNLIMITED, ZERO, ZERO),
        _make_plane(ray_basis, axis, 1.0 / behind),
        _make_plane(ray_basis, axis, 1.0 / ahead),
    )


@inline_kernel
def get_box_planes(target: RelativeBox) -> BoxPlanes:
    x, y, z = _get_slab_planes(target, 0), _get_slab_planes(target, 1), _get_slab_planes(target, 2)
    return (x[0], y[0], z[0]), (x[1], y[1], z[1]), (x[2], y[2], z[2])


@inline_kernel
def _evaluate_planes(planes: AxisPlanes, row: int, column: int) -> Vec3:
    return (
        evaluate_plane(planes[0], row, column),
        evaluate_plane(planes[1], row, column),
        evaluate_plane(planes[2], row, column),
    )


@inline_kernel
def get_box_hit(box: BoxPlanes, row: int, column: int) -> tuple[Any, bool]:
    """Return the inverse depth at which the ray is in all three slabs, and whether it ever is."""
    x, y, z = _evaluate_planes(box[0], row, column)
    (a, b, c), (d, e, f) = (
        _evaluate_planes(box[1], row, column),
        _evaluate_planes(box[2], row, column),
    )
    hit = fmin(fmin(x, y), z)
    return hit, hit > fmax(fmax(fmax(a, b), fmax(c, d)), fmax(fmax(e, f), ZERO))


@inline_kernel
def get_pixel_index(row: int, column: int) -> np.uint64:
    """Unsigned: an index that might be negative would stop the loop from vectorising."""
    return np.uint64(row * IMAGE_SIZE + column)


@inline_kernel
def hash_pixel(key: Any, pixel: Any) -> Any:
    """Return 32 random bits, from operations that vectorise."""
    x = np.uint32(np.uint32(key + np.uint32(pixel)) * np.uint32(0x9E3779B1))
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(15))) * np.uint32(0x85EBCA6B))
    return np.uint32(np.uint32(x ^ (x >> np.uint32(13))) * np.uint32(0xC2B2AE35))


@inline_kernel
def add_depth_noise(distance: Any, near: Any, far: Any, noise_std: Any, bits: Any) -> Any:
    """Add triangular noise from the 32 random `bits`. A miss stays at `far`."""
    difference = np.int32(np.int32(bits >> np.uint32(16)) - np.int32(bits & np.uint32(0xFFFF)))
    error = _float32(difference) * (noise_std * np.float32(6**0.5 / 65536))
    return clip(distance + distance * error, near, far) if distance < far else far


@inline_kernel
def _project_box(direction: Vec3, center: Vec3, half: Vec3) -> tuple[float, float]:
    """Return the minimum and maximum of a box along `direction`."""
    middle = dot(direction, center)
    extent = dot((abs(direction[0]), abs(direction[1]), abs(direction[2])), half)
    return middle - extent, middle + extent


@inline_kernel
def get_row_range(camera: Record, target: RelativeBox) -> tuple[int, int]:
    """Return a range of image rows outside which the box cannot appear."""
    (forward, right, down), low, high = target
    center, half = scale(add(low, high), 0.5), scale(subtract(high, low), 0.5)
    across = scale(right, camera.focal_length[0] ** 2)  # in pixels times depth
    down = scale(down, camera.focal_length[1] ** 2)
    edge, (nearest, farthest) = scale(forward, IMAGE_SIZE / 2), _project_box(forward, center, half)
    inside = fmin(
        fmin(
            _project_box(add(edge, across), center, half)[1],
            _project_box(add(edge, down), center, half)[1],
        ),
        fmin(
            _project_box(subtract(edge, across), center, half)[1],
            _project_box(subtract(edge, down), center, half)[1],
        ),
    )
    if not (inside > 0.0 and farthest > 0.0):
        return 0, 0
    nearest, (top, bottom) = fmax(nearest, _MIN_DISTANCE), _project_box(down, center, half)
    top = top / (nearest if top < 0.0 else farthest) + IMAGE_CENTRE
    bottom = bottom / (nearest if bottom > 0.0 else farthest) + IMAGE_CENTRE
    return int(clip(top + 0.999, 0.0, IMAGE_SIZE)), int(clip(bottom + 1.001, 0.0, IMAGE_SIZE))
