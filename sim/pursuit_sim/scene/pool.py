"""The scenes that a simulator's environments run in. A fixed room is a pool of one scene.

Scene k is `params[k]`, which gives its ranges in the arrays that all scenes share.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pursuit_sim.config.random_rooms import RoomBatch, sample_rooms
from pursuit_sim.config.room import DEFAULT_CLEARANCE, Obstacle, get_walls
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.kernels.backends.cpu.launch import get_route_linker
from pursuit_sim.kernels.core.dtypes import OBSTACLE
from pursuit_sim.scene.layout import (
    MIN_STANDOFF,
    build_layout,
    compute_route_lengths,
    extend_to_full_height,
)
from pursuit_sim.scene.packing import pack_params
from pursuit_sim.scene.thrust_margin import get_start_offsets

_ROOM_BOXES = ("walls", "bounds", "spawn", "start")
_CORNERS = np.array([(False, False), (False, True), (True, False), (True, True)])


class ScenePool(NamedTuple):
    params: NDArray[np.void]  # (scene_count,)
    obstacles: NDArray[np.void]
    waypoints: NDArray[np.float64]  # (waypoint_count, 3)
    routes: NDArray[np.float64]  # a row for each waypoint, with a column for each of its scene


def _get_route_margin(params: NDArray[np.void]) -> float:
    """With room features, routes avoid the gaps that are too narrow for the guard's margin."""
    is_used = params["has_room_features"][0] and params["has_firmware"][0]
    return float(params["guard"]["margin"][0]) if is_used else 0.0


def _grow_blockers(obstacles: NDArray[np.void], margin: float) -> NDArray[np.void]:
    grown = obstacles.copy()
    grown["blocker"]["low"] -= margin
    grown["blocker"]["high"] += margin
    return grown


def build_template_pool(scenario: Scenario, guard_scenario: Scenario) -> ScenePool:
    """Return the pool of a fixed room or, with `random_rooms`, a template without obstacles."""
    if scenario.random_rooms:
        scenario = scenario.model_copy(update={"obstacles": ()})
    params = pack_params(scenario, False, get_start_offsets(guard_scenario), guard_scenario)
    margin = _get_route_margin(params)
    obstacles, waypoints, params["planar"] = build_layout(scenario, margin)
    params["obstacle_range"], params["waypoint_range"] = (0, len(obstacles)), (0, len(waypoints))
    routes = compute_route_lengths(_grow_blockers(obstacles, margin), waypoints)
    return ScenePool(params, obstacles, waypoints, routes)


def draw_rooms(scenario: Scenario, seed: int) -> RoomBatch:
    """Draw the rooms of `seed` from `scenario.random_rooms`. Other seeds give other rooms."""
    assert scenario.random_rooms
    offsets = get_start_offsets(scenario)
    insets = np.subtract(scenario.get_start_region(offsets), scenario.room.walls)
    return sample_rooms(
        scenario.random_rooms, seed, insets, scenario.spawn_clearance + max(offsets)
    )


def get_room_scenario(scenario: Scenario, rooms: RoomBatch, index: int) -> Scenario:
    """Return `scenario` with room `index` of `rooms` as its one fixed room."""
    count = rooms.obstacle_counts[index]
    obstacles = tuple(
        Obstacle(center=((low + high) / 2).tolist(), size=(high - low).tolist())
        for low, high in zip(rooms.lows[index, :count], rooms.highs[index, :count], strict=True)
    )
    geometry = {"size": tuple(rooms.sizes[index].tolist()), "ceiling": bool(rooms.ceilings[index])}
    room = scenario.room.model_copy(update=geometry)
    return scenario.model_copy(update={"room": room, "obstacles": obstacles, "random_rooms": None})


def build_random_pool(template: NDArray[np.void], rooms: RoomBatch) -> ScenePool:
    """Return the pool of `rooms`, with all other values from the one record of `template`.

    Its arrays have one shape for any rooms of a distribution, so they can be refilled in place.
    """
    room_count, max_count, _ = rooms.lows.shape
    params = template.repeat(room_count)
    for side, corner in zip(("low", "high"), get_walls(rooms.sizes), strict=True):
        for name in _ROOM_BOXES:  # each keeps its distance from the walls
            params[name][side] = corner + (template[name][side] - template["walls"][side])
    params["ceiling"], params["planar"] = rooms.ceilings, True
    params["path_size"] = params["spawn"]["high"][:, :2].min(axis=1)

    bounds = params["bounds"]["low"][:, None], params["bounds"]["high"][:, None]
    solids = rooms.lows, rooms.highs
    zones = rooms.lows - DEFAULT_CLEARANCE, rooms.highs + DEFAULT_CLEARANCE
    obstacles = np.zeros((room_count, max_count), OBSTACLE)
    for name, (low, high) in {
        "solid": solids,
        "zone": extend_to_full_height(zones, solids, bounds),
        "blocker": extend_to_full_height(solids, solids, bounds),
    }.items():
        obstacles[name]["low"], obstacles[name]["high"] = low, high

    # Between waypoints, a route goes round every obstacle and never over or under one. That holds
    # at any height, and needs only four waypoints for each obstacle.
    margin = _get_route_margin(template)
    columns = _grow_blockers(obstacles, margin)
    columns["blocker"]["low"][..., 2], columns["blocker"]["high"][..., 2] = -1.0, 1.0
    standoff = margin + MIN_STANDOFF
    low, high = zones[0][:, :, None, :2] - standoff, zones[1][:, :, None, :2] + standoff
    points = np.where(_CORNERS, high, low).reshape(room_count, 4 * max_count, 2)
    is_usable = ((bounds[0][..., :2] <= points) & (points <= bounds[1][..., :2])).all(axis=2)
    is_usable &= np.arange(4 * max_count) < 4 * rooms.obstacle_counts[:, None]
    waypoints = np.zeros((room_count * 4 * max_count, 3))
    waypoints[: is_usable.sum(), :2] = points[is_usable]

    starts, ends = max_count * np.arange(room_count), is_usable.sum(axis=1).cumsum()
    params["obstacle_range"] = np.column_stack((starts, starts + rooms.obstacle_counts))
    params["waypoint_range"] = np.column_stack((ends - is_usable.sum(axis=1), ends))
    routes, link_waypoints = np.zeros((len(waypoints), 4 * max_count)), get_route_linker()
    ranges = zip(rooms.obstacle_counts.tolist(), params["waypoint_range"].tolist(), strict=True)
    for index, (count, (start, end)) in enumerate(ranges):
        link_waypoints(columns[index, :count], waypoints[start:end], routes[start:end])
    return ScenePool(params, obstacles.ravel(), waypoints, routes)
