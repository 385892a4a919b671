"""Points and segments against boxes: bounds, collisions and lines of sight."""

from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel, kernel, view_kernel
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    clip,
    dot,
    fmax,
    fmin,
    load_vector,
    scale,
)

# Obstacles, waypoints (count, 3), the length of the shortest route between any two waypoints, and
# the position (count, 3) of the user's evader at each control step.
SceneArrays = tuple[Array, Array, Array, Array]
NO_MARGINS = (0.0, 0.0, 0.0)


@view_kernel
def get_scene(params: Record, pool: SceneArrays) -> SceneArrays:
    """Return one scene's part of each of the pool's arrays."""
    obstacles = pool[0][params.obstacle_range[0] : params.obstacle_range[1]]
    start, end = params.waypoint_range[0], params.waypoint_range[1]
    return obstacles, pool[1][start:end], pool[2][start:end], pool[3]


@inline_kernel
def is_inside(box: Record, point: Vec3, margin: float) -> bool:
    """Return whether `point` is in `box` grown by `margin`."""
    within = True
    for axis in range(3):
        within &= (box.low[axis] - margin <= point[axis]) & (point[axis] <= box.high[axis] + margin)
    return within


@inline_kernel
def get_box_offset(box: Record, point: Vec3) -> Vec3:
    """Return the vector from the nearest point of `box` to `point`; it is zero inside."""
    return (
        point[0] - clip(point[0], box.low[0], box.high[0]),
        point[1] - clip(point[1], box.low[1], box.high[1]),
        point[2] - clip(point[2], box.low[2], box.high[2]),
    )


@inline_kernel
def is_near(box: Record, point: Vec3, gap: float) -> bool:
    offset = get_box_offset(box, point)
    return dot(offset, offset) < gap * gap


@kernel
def is_near_obstacle(obstacles: Array, point: Vec3, gap: float) -> bool:
    for index in range(len(obstacles)):
        if is_near(obstacles[index].solid, point, gap):
            return True
    return False


@kernel
def has_start_clearance(params: Record, obstacles: Array, position: Vec3) -> bool:
    """Return whether the guard accepts any first command from a hover at `position`."""
    (x, y, z), offsets, walls = position, params.start_offsets, params.walls
    if not params.start.low[2] <= z <= params.start.high[2]:
        return False
    if fmin(walls.high[0] - abs(x), walls.high[1] - abs(y)) < params.start_clearance:
        return False
    for height in (z, z - offsets[0], z + offsets[1]):
        if is_near_obstacle(obstacles, (x, y, height), params.start_clearance):
            return False
    return True


@kernel
def is_in_collision_zone(obstacles: Array, point: Vec3, margin: float) -> bool:
    for index in range(len(obstacles)):
        if is_inside(obstacles[index].zone, point, margin):
            return True
    return False


@inline_kernel
def _get_relative_gap(box: Record, point: Vec3, margins: Vec3) -> float:
    x, y, z = get_box_offset(box, point)
    return fmax(abs(x) / margins[0], fmax(abs(y) / margins[1], abs(z) / margins[2]))


@inline_kernel
def _intersects_segment(box: Record, a: Vec3, b: Vec3, margins: Vec3) -> bool:
    """Whether the segment meets the box strictly between its ends. The box may be flat.

    The box grows by `margins` along each axis, or by less if it would then contain an end.
    """
    for axis in range(3):
        low, high = box.low[axis] - margins[axis], box.high[axis] + margins[axis]
        if fmin(a[axis], b[axis]) > high or fmax(a[axis], b[axis]) < low:
            return False
    if margins[0] > 0.0:
        gap = fmin(_get_relative_gap(box, a, margins), _get_relative_gap(box, b, margins))
        margins = scale(margins, fmin(1.0, 0.9 * gap))
    enter, leave = 0.0, 1.0
    for axis in range(3):
        if a[axis] != b[axis]:
            first = (box.low[axis] - margins[axis] - a[axis]) / (b[axis] - a[axis])
            second = (box.high[axis] + margins[axis] - a[axis]) / (b[axis] - a[axis])
            enter = fmax(enter, fmin(first, second))
            leave = fmin(leave, fmax(first, second))
    return enter <= leave and enter < 1.0 and leave > 0.0


@inline_kernel
def find_blocker(obstacles: Array, a: Vec3, b: Vec3, margins: Vec3, first_index: int) -> int:
    """The index of an obstacle that cuts the segment, or -1. The search starts at `first_index`."""
    for step in range(first_index, first_index + len(obstacles)):
        index = step if step < len(obstacles) else step - len(obstacles)
        if _intersects_segment(obstacles[index].blocker, a, b, margins):
            return index
    return -1


@kernel
def is_blocked(obstacles: Array, a: Vec3, b: Vec3) -> bool:
    return find_blocker(obstacles, a, b, NO_MARGINS, 0) >= 0


@kernel
def has_collided(obstacles: Array, drone: Record) -> bool:
    """Return whether the drone is in a collision zone, or crossed one in the last control step."""
    start, end = load_vector(drone.last_position), load_vector(drone.position)
    for index in range(len(obstacles)):
        zone = obstacles[index].zone
        if is_inside(zone, end, 0.0):
            return True
        for axis in range(3):
            low, high = fmin(start[axis], end[axis]), fmax(start[axis], end[axis])
            if (
                low < zone.low[axis]
                and high > zone.high[axis]
                and _intersects_segment(zone, start, end, NO_MARGINS)
            ):
                return True
    return False
