"""Collision-free routes and landing positions, in metres in the world frame."""

import functools

import numpy as np
from numpy.typing import NDArray

from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.platforms import REST_HEIGHT
from pursuit_sim.config.room import (
    Box,
    Obstacle,
    Room,
    get_box_distance,
    get_clearance,
    stack_solids,
)
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.scene.layout import build_layout
from pursuit_sim.scene.route_search import VisibilityGraph

MIN_SEPARATION, _REDUCED_SEPARATION = 0.6, 0.4  # m from another drone, horizontally
_APPROACH_TOLERANCE = 0.02  # m
_ROUTE_CLEARANCE = 0.4  # m from every surface, while repositioning
_LANDING_CLEARANCE = 0.25  # m
_EVADER_BOX_SIZE = 0.6  # m
_EVADER_COLUMN_HEIGHT = 250.0  # m: with its downwash, it spans the highest room
_STANDOFF = 0.02  # m from a padded box, for a point that was inside it
_LANDING_GRID = np.array([(x, y, 0.0) for x in range(-8, 9) for y in range(-8, 9)]) / 4
_LANDING_OFFSETS = _LANDING_GRID[np.argsort(np.linalg.norm(_LANDING_GRID, axis=1), kind="stable")]
_LANDING_BATCH_SIZE = 16


def _pad_room(room: Room) -> Room:
    """Return `room` with the margins that apply to the centre of the drone."""
    margins = dict.fromkeys(("wall_margin", "floor_margin", "ceiling_margin"), _ROUTE_CLEARANCE)
    return room.model_copy(update=margins)


@functools.lru_cache(maxsize=2)
def _get_graph(scenario: Scenario) -> VisibilityGraph:
    padding = 2 * _ROUTE_CLEARANCE
    padded_obstacles = tuple(
        Obstacle.model_construct(center=o.center, size=np.add(o.size, padding), clearance=(0, 0, 0))
        for o in scenario.obstacles
    )
    changes = {"room": _pad_room(scenario.room), "obstacles": padded_obstacles}
    padded = scenario.model_copy(update=changes)
    return VisibilityGraph(build_layout(padded), padded.room.bounds)


def prepare_routes(scenario: Scenario) -> None:
    """Compile and precompute all that `plan_route` needs in `scenario`. Call it on the ground."""
    _get_graph(scenario).precompute_edges()


def _find_nearest_free_point(boxes: Box, bounds: Box, point: Float64Array) -> Float64Array | None:
    """Return the nearest point to `point` outside the padded `boxes`, or None if it is too far."""
    point = point.clip(*bounds)
    faces = np.stack((boxes[0] - _STANDOFF, boxes[1] + _STANDOFF), axis=-1)  # box, axis, side
    projections = np.where(np.eye(3, dtype=bool)[:, None], faces[..., None], point)
    candidates = np.vstack((point, projections.reshape(-1, 3)))
    distances = np.linalg.norm(candidates - point, axis=1)
    usable = (distances < _ROUTE_CLEARANCE) & (candidates == candidates.clip(*bounds)).all(axis=1)
    candidates, distances = candidates[usable], distances[usable]
    free = get_box_distance(boxes, candidates) > 0
    return candidates[free][distances[free].argmin()] if free.any() else None


def plan_route(
    scenario: Scenario, start: Float64Array, goal: Float64Array, evader: Float64Array | None = None
) -> list[Float64Array] | None:
    """Return waypoints joined by straight lines and ending at `goal`, or None if none is safe."""
    graph, evader_column = _get_graph(scenario), None
    low, high = graph.solids
    if evader is not None:
        half_size = np.array([_EVADER_BOX_SIZE, _EVADER_BOX_SIZE, _EVADER_COLUMN_HEIGHT]) / 2
        evader_column = evader - half_size - _ROUTE_CLEARANCE, evader + half_size + _ROUTE_CLEARANCE
        low, high = np.vstack((low, evader_column[0])), np.vstack((high, evader_column[1]))
    free_start, free_goal = (
        _find_nearest_free_point((low, high), graph.bounds, point) for point in (start, goal)
    )
    if free_start is None or free_goal is None:
        return None
    route = graph.find_route(free_start, free_goal, evader_column)
    return None if route is None else [*route, goal]


def _select_nearby_solids(solids: Box, points: Float64Array) -> Box:
    """Return the `solids` within `_LANDING_CLEARANCE` of the bounding box of `points` (n, 3)."""
    low, high = points.min(axis=0) - _LANDING_CLEARANCE, points.max(axis=0) + _LANDING_CLEARANCE
    nearby = ((solids[0] <= high) & (low <= solids[1])).all(axis=1)
    return solids[0][nearby], solids[1][nearby]


def get_horizontal_distances(points: Float64Array, others: Float64Array) -> Float64Array:
    """Return the distances (..., n) from `points` (..., 3) to `others`, (3,) or (n, 3)."""
    offsets = points[..., None, :2] - others.reshape(-1, 3)[:, :2]
    return np.hypot(offsets[..., 0], offsets[..., 1])


def is_path_separated(
    paths: Float64Array, occupied: Float64Array, separation: float
) -> NDArray[np.bool_]:
    """Return whether each of `paths` (sample, ..., 3) keeps `separation` from all `occupied`.

    The distance is horizontal, because of the downwash. A path that starts nearer may not approach.
    """
    distances = get_horizontal_distances(paths, occupied)
    required = np.minimum(distances[0], separation) - _APPROACH_TOLERANCE
    return (distances >= required).all(axis=(0, -1))


def find_clear_position(
    scenario: Scenario,
    position: Float64Array,
    occupied: Float64Array | None,
    separation: float = MIN_SEPARATION,
) -> Float64Array | None:
    """Return the nearest point at this height with a free straight path and free floor below.

    The point and the path keep `separation` from the `occupied` positions, (3,) or (n, 3).
    """
    room, solids = scenario.room, stack_solids(scenario.obstacles)
    candidates = position + _LANDING_OFFSETS
    if occupied is not None:
        is_distant = get_horizontal_distances(candidates, occupied).min(axis=1) > separation
        candidates = candidates[is_distant]
    # A descent is as far from a box as its start is from the box extended up by the descent.
    extended = solids[0], solids[1] + (0, 0, max(position[2] - REST_HEIGHT, 0.0))
    extended = _select_nearby_solids(extended, position + _LANDING_OFFSETS)
    candidates = candidates[get_clearance(room, extended, candidates, False) > _LANDING_CLEARANCE]
    for index in range(0, len(candidates), _LANDING_BATCH_SIZE):
        batch = candidates[index : index + _LANDING_BATCH_SIZE]
        lines = np.linspace(np.broadcast_to(position, batch.shape), batch, 20)
        clearances = get_clearance(
            room, _select_nearby_solids(solids, lines.reshape(-1, 3)), lines, False
        )
        free = clearances.min(axis=0) >= min(clearances[0, 0], _LANDING_CLEARANCE) - 1e-9
        if occupied is not None:
            free &= is_path_separated(lines, occupied, separation)
        if free.any():
            return batch[free.argmax()]
    return None


def find_landing_position(
    scenario: Scenario, position: Float64Array, occupied: Float64Array | None = None
) -> Float64Array:
    """Return a clear position, if necessary at a reduced separation, or else `position`."""
    for separation in (MIN_SEPARATION, _REDUCED_SEPARATION):
        if (goal := find_clear_position(scenario, position, occupied, separation)) is not None:
            return goal
    return position
