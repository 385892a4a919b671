"""Shortest routes round obstacles, by way of a scene's waypoints."""

import math

from pursuit_sim.kernels.core.geometry import SceneArrays, find_blocker
from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import Vec3, get_distance

Route = tuple[float, Vec3]  # the length, and the first waypoint


@inline_kernel
def _get_waypoint(params: Record, waypoints: Array, index: int, height: float) -> Vec3:
    return (
        waypoints[index, 0],
        waypoints[index, 1],
        height if params.planar else waypoints[index, 2],
    )


@kernel
def _find_shorter_route(
    params: Record, scene: SceneArrays, a: Vec3, b: Vec3, margins: Vec3, limit: float
) -> Route:
    """Return the shortest route, or a length of `limit` if none is shorter."""
    obstacles, waypoints, routes, _ = scene
    height, best, best_first = (a[2] + b[2]) / 2, limit, a
    last_blocker = 0  # the obstacle that hid one waypoint from b is likely to hide the next
    for i in range(len(waypoints)):
        first = _get_waypoint(params, waypoints, i, height)
        first_leg = get_distance(a, first)
        if first_leg + get_distance(first, b) >= best:
            continue
        if find_blocker(obstacles, a, first, margins, 0) >= 0:
            continue
        for j in range(len(waypoints)):
            if first_leg + routes[i, j] < best:
                last = _get_waypoint(params, waypoints, j, height)
                length = first_leg + routes[i, j] + get_distance(last, b)
                if length < best:
                    blocker = find_blocker(obstacles, last, b, margins, last_blocker)
                    if blocker < 0:
                        best, best_first = length, first
                    else:
                        last_blocker = blocker
    return best, best_first


@kernel
def find_route(params: Record, scene: SceneArrays, a: Vec3, b: Vec3, margins: Vec3) -> Route:
    """Return the shortest route whose first and last legs keep `margins` in m from the obstacles.

    Without one, the length is infinite and the waypoint is `a`.
    """
    # A tight limit rules out most waypoints without a line-of-sight test, so widen it in stages.
    for extra in (0.25, 0.75, 2.0, 6.0, math.inf):
        limit = get_distance(a, b) + extra
        route = _find_shorter_route(params, scene, a, b, margins, limit)
        if route[0] < limit:
            return route
    return math.inf, a
