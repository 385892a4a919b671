"""Single shortest routes on the CPU: A* over a layout's waypoints, without the interpreter lock."""

import functools
import itertools
from collections.abc import Callable

import numpy as np
from numba import njit
from numpy.typing import NDArray

from pursuit_sim.config.room import Box
from pursuit_sim.kernels.core.dtypes import OBSTACLE
from pursuit_sim.kernels.core.geometry import is_blocked
from pursuit_sim.kernels.core.jit import JIT_OPTIONS, Array, get_source_digest, kernel
from pursuit_sim.kernels.core.vector_math import get_distance, load_vector
from pursuit_sim.scene.layout import MIN_STANDOFF, SceneLayout

Points = NDArray[np.float64]

_UNKNOWN, _FREE, _BLOCKED = range(3)  # the states of an edge between two waypoints
_TOLERANCE = 1e-9  # m; a collinear waypoint does not shorten a route
_COLUMN_LEVELS = 5  # heights of the waypoints round a column


@kernel
def _is_edge_blocked(obstacles: Array, edges: Array, points: Array, i: int, j: int) -> bool:
    """The first `len(edges)` points are the waypoints, and `edges` caches the result for them."""
    if max(i, j) >= len(edges):
        return is_blocked(obstacles, load_vector(points[i]), load_vector(points[j]))
    if edges[i, j] == _UNKNOWN:
        result = is_blocked(
            obstacles, load_vector(points[min(i, j)]), load_vector(points[max(i, j)])
        )
        edges[i, j] = edges[j, i] = _BLOCKED if result else _FREE
    return bool(edges[i, j] == _BLOCKED)


@functools.cache
def _compile_kernels() -> tuple[Callable[..., None], Callable[..., NDArray[np.int64]]]:
    version = get_source_digest()

    @njit(cache=True, nogil=True, **JIT_OPTIONS)
    def fill_edges(obstacles: Array, edges: Array, waypoints: Array) -> None:
        _ = version
        for i in range(len(edges)):
            for j in range(i):
                _is_edge_blocked(obstacles, edges, waypoints, i, j)

    @njit(cache=True, nogil=True, **JIT_OPTIONS)
    def search_route(obstacles: Array, columns: Array, edges: Array, points: Array) -> Array:
        """Each point's predecessor, or -1, on the way from the last point but one to the last."""
        _ = version
        count = len(points)
        current, goal = count - 2, count - 1
        parents, is_closed = np.full(count, -1), np.zeros(count, np.bool_)
        costs, heuristics = np.full(count, np.inf), np.empty(count)
        for i in range(count):
            heuristics[i] = get_distance(load_vector(points[i]), load_vector(points[goal]))
        costs[current] = 0.0
        while current not in (-1, goal):
            is_closed[current] = True
            origin, best, best_total = load_vector(points[current]), -1, np.inf
            for i in range(count - 1, -1, -1):  # the goal first: its cost bounds the others
                if is_closed[i]:
                    continue
                if max(current, i) >= len(edges) or edges[current, i] != _BLOCKED:
                    cost = costs[current] + get_distance(origin, load_vector(points[i]))
                    if (
                        cost < min(costs[i], costs[goal] - heuristics[i]) - _TOLERANCE
                        and not is_blocked(columns, origin, load_vector(points[i]))
                        and not _is_edge_blocked(obstacles, edges, points, current, i)
                    ):
                        costs[i], parents[i] = cost, current
                if costs[i] + heuristics[i] < best_total:
                    best, best_total = i, costs[i] + heuristics[i]
            current = best
        return parents

    return fill_edges, search_route


class VisibilityGraph:
    """The waypoints of one layout inside `bounds`. World frame, in m. Any thread may search it."""

    def __init__(self, layout: SceneLayout, bounds: Box) -> None:
        self._layout, self.bounds = layout, bounds
        self.solids: Box = layout.obstacles["solid"]["low"], layout.obstacles["solid"]["high"]
        self._edges = np.full((len(layout.waypoints),) * 2, _UNKNOWN, np.int8)

    def precompute_edges(self) -> None:
        """Compile the search and test every edge, which a search otherwise does on demand."""
        fill_edges, _ = _compile_kernels()
        fill_edges(self._layout.obstacles, self._edges, self._layout.waypoints)
        self.find_route(self.bounds[0], self.bounds[0])

    def find_route(self, start: Points, goal: Points, column: Box | None = None) -> Points | None:
        """The points (count, 3) of the shortest route from `start` to `goal`, or None.

        `column` is one more box to avoid, which spans the height of `bounds`.
        """
        obstacles, waypoints, planar = self._layout
        height = (start[2] + goal[2]) / 2
        columns, corners = np.zeros(0, OBSTACLE), np.empty((0, 3))
        if column is not None:
            columns = np.array([(column,) * 3], OBSTACLE)
            corners = self._get_corners(column, height)
        points = np.vstack((waypoints, corners, start, goal))
        if planar:
            points[:-2, 2] = height
        _, search = _compile_kernels()
        parents = search(obstacles, columns, self._edges, points)
        if parents[-1] < 0:
            return None
        indices = [len(points) - 1]
        while parents[indices[-1]] >= 0:
            indices.append(parents[indices[-1]])
        return points[indices[::-1]]

    def _get_corners(self, column: Box, height: float) -> Points:
        """Waypoints on the vertical edges of `column`, at `height` among others."""
        low, high = self.bounds
        heights = [height, *np.linspace(low[2], high[2], _COLUMN_LEVELS)]
        xs, ys, _ = zip(column[0] - MIN_STANDOFF, column[1] + MIN_STANDOFF, strict=True)
        corners = np.array(list(itertools.product(xs, ys, heights)))
        return corners[((low <= corners) & (corners <= high)).all(axis=1)]
