"""Obstacles as the kernels read them, and the waypoints of routes round them."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pursuit_sim.config.room import DEFAULT_CLEARANCE, Box, Obstacle
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.kernels.backends.cpu.launch import get_route_linker
from pursuit_sim.kernels.core.dtypes import OBSTACLE

_PARTITION_THICKNESS = 0.1  # m
_MAX_HEIGHT = 1e6  # m
MIN_STANDOFF = 0.01  # m; a waypoint on the box itself would be hidden by it
_SPACINGS = (0.4, 0.6, 0.9, 1.5)  # m between waypoints along an edge
_WAYPOINT_BUDGET = 400


class SceneLayout(NamedTuple):
    obstacles: NDArray[np.void]
    waypoints: NDArray[np.float64]  # (count, 3)
    planar: bool


def _count_overlaps(boxes: list[Box]) -> NDArray[np.intp]:
    """For each box, the number of `boxes` that it touches, itself included."""
    low, high = np.reshape(boxes, (-1, 2, 3)).transpose(1, 0, 2)
    return ((low[:, None] <= high) & (low <= high[:, None])).all(axis=2).sum(axis=1)


def extend_to_full_height(box: Box, solid: Box, bounds: Box) -> Box:
    """An obstacle that reaches the lowest or highest flying height cannot be passed that way."""
    low, high = box[0].copy(), box[1].copy()
    low[..., 2] = np.where(solid[0][..., 2] <= bounds[0][..., 2], -_MAX_HEIGHT, low[..., 2])
    high[..., 2] = np.where(solid[1][..., 2] >= bounds[1][..., 2], _MAX_HEIGHT, high[..., 2])
    return low, high


def _get_blocker_and_outline(obstacle: Obstacle, stands_alone: bool) -> tuple[Box, Box]:
    """Return the box that blocks a line of sight, and the box whose edges carry the waypoints."""
    low, high = obstacle.solid
    thin = np.array(obstacle.size) <= _PARTITION_THICKNESS
    if stands_alone and thin.sum() == 1:
        # As published for the wall: a partition is its middle plane, rounded as widely as its zone.
        low, high = np.where(thin, obstacle.center, low), np.where(thin, obstacle.center, high)
        standoff = ~thin * (max(obstacle.clearance) + min(obstacle.size) / 2)
    else:
        standoff = np.array(obstacle.clearance) + MIN_STANDOFF
    return (low, high), (low - standoff, high + standoff)


def _sample_edges(outline: Box, bounds: Box, spacing: float) -> list[NDArray[np.float64]]:
    points = []
    for along in range(3):
        start = max(outline[0][along], bounds[0][along])
        end = min(outline[1][along], bounds[1][along])
        if start > end:
            continue
        pieces = max(1, int(np.ceil((end - start) / spacing)))
        choices = [{outline[0][axis], outline[1][axis]} for axis in range(3)]
        choices[along] = set(np.linspace(start, end, pieces + 1))
        points.append(np.array(list(itertools.product(*choices))))
    return points


def _sample_waypoints(
    outlines: list[Box], zones: list[Box], bounds: Box, spacing: float
) -> NDArray[np.float64]:
    edges = [edge for outline in outlines for edge in _sample_edges(outline, bounds, spacing)]
    points = np.unique(np.concatenate([np.empty((0, 3)), *edges]), axis=0)
    usable = ((points >= bounds[0]) & (points <= bounds[1])).all(axis=1)
    for low, high in zones:
        usable &= ~((points > low) & (points < high)).all(axis=1)
    return points[usable]


def build_layout(scenario: Scenario, margin: float = 0.0) -> SceneLayout:
    """With a `margin` in m, waypoints keep it and a clearance from obstacles, floor and ceiling."""
    bounds = scenario.room.bounds
    plain_zones = [obstacle.zone for obstacle in scenario.obstacles]
    solids, zones, blockers, outlines = [], [], [], []
    overlap_counts = _count_overlaps(plain_zones)
    for obstacle, zone, count in zip(scenario.obstacles, plain_zones, overlap_counts, strict=True):
        blocker, outline = _get_blocker_and_outline(obstacle, stands_alone=count == 1)
        solid = obstacle.solid
        solids.append(solid)
        zones.append(extend_to_full_height(zone, solid, bounds))
        blockers.append(extend_to_full_height(blocker, solid, bounds))
        outline = outline[0] - margin, outline[1] + margin
        outlines.append(extend_to_full_height(outline, solid, bounds))
    obstacles = np.array(list(zip(solids, zones, blockers, strict=True)), dtype=OBSTACLE)

    zones = [(low - margin, high + margin) for low, high in zones]
    if margin:
        clearance, height = margin + DEFAULT_CLEARANCE, scenario.room.size[2]
        bounds[0][2], bounds[1][2] = (
            max(bounds[0][2], clearance),
            min(bounds[1][2], height - clearance),
        )
    planar = all(high[2] - low[2] == 2 * _MAX_HEIGHT for low, high in blockers)
    corners = _sample_waypoints(outlines, zones, bounds, np.inf)
    if planar:
        return SceneLayout(obstacles, corners[corners[:, 2] == bounds[0][2]], planar)
    if len(corners) <= _WAYPOINT_BUDGET:  # every spacing includes the corners
        for spacing in _SPACINGS:
            waypoints = _sample_waypoints(outlines, zones, bounds, spacing)
            if len(waypoints) <= _WAYPOINT_BUDGET:
                return SceneLayout(obstacles, waypoints, planar)
    return SceneLayout(obstacles, corners, planar)


def compute_route_lengths(
    obstacles: NDArray[np.void], points: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Lengths between all pairs of points, by straight legs from point to point.

    The time is cubic in the number of points, and the simulators of one flight have one room, so
    they share the result. Do not modify it.
    """
    return _link_points(obstacles.tobytes(), points.tobytes())


@functools.lru_cache(maxsize=2)
def _link_points(obstacle_bytes: bytes, point_bytes: bytes) -> NDArray[np.float64]:
    obstacles = np.frombuffer(obstacle_bytes, OBSTACLE).copy()
    points = np.frombuffer(point_bytes).reshape(-1, 3).copy()
    routes = np.zeros((len(points), len(points)))
    if len(points):
        get_route_linker()(obstacles, points, routes)
    return routes
