"""The space that a room's margins leave to the centre of a Crazyflie. Room frame, in m."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pursuit_sim.config.room import Box, get_box_distance, stack_solids
from pursuit_sim.config.scenario import Scenario, load_scenario
from pursuit_sim.scene.thrust_margin import get_start_offsets


def load_flight_room(source: str | Path) -> Scenario:
    """Load a scenario as one fixed room. Without a Crazyflie of its own, it gets the default."""
    scenario = load_scenario(source)
    if scenario.airframe.platform:
        return scenario.with_room(scenario)
    overrides = {"name": scenario.name, "guard.margin": scenario.guard.margin}
    return load_scenario("flight-open", overrides).with_room(scenario)


def compute_regions(scenario: Scenario) -> dict[str, Box]:
    """Return each region by its name, without regard to obstacles."""
    walls, bounds, margin = scenario.room.walls, scenario.room.bounds, scenario.guard.margin
    guard_limit = walls[0] + margin, walls[1] - margin
    return {
        "room": walls,
        "bounds": bounds,
        "guard_limit": guard_limit,
        "flying_space": (
            np.maximum(bounds[0], guard_limit[0]),
            np.minimum(bounds[1], guard_limit[1]),
        ),
        "start_region": scenario.get_start_region(get_start_offsets(scenario)),
    }


def compute_start_mask(
    scenario: Scenario, shape: tuple[int, int, int]
) -> tuple[list[NDArray[np.float64]], NDArray[np.bool_]]:
    """Return the x, y and z of a grid over the start region, and where a Crazyflie can start.

    The mask applies to the pursuer and, in a pair, to the evader.
    """
    below, above = offsets = get_start_offsets(scenario)
    low, high = scenario.get_start_region(offsets)
    axes = [np.linspace(*limits) for limits in zip(low, high, shape, strict=True)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    mask = np.ones(shape, bool)
    if scenario.obstacles:
        solids = stack_solids(scenario.obstacles)
        for offset in {0.0, -below, above}:
            mask &= (
                get_box_distance(solids, np.add(points, (0, 0, offset))) >= scenario.spawn_clearance
            )
    for obstacle in scenario.obstacles:
        ranges = zip(axes, *obstacle.zone, strict=True)
        mask[np.ix_(*((start <= axis) & (axis <= end) for axis, start, end in ranges))] = False
    return axes, mask


def summarise_room(scenario: Scenario) -> dict[str, Any]:
    """Return the room's geometry and regions, for JSON."""
    room = scenario.room
    return {
        "size": room.size,
        "ceiling": room.ceiling,
        "tracker_origin": room.tracker_origin,
        "tracker_heading_deg": room.tracker_heading_deg,
        "obstacles": [obstacle.model_dump(mode="json") for obstacle in scenario.obstacles],
        "guard_margin": scenario.guard.margin,
        "regions": {
            name: {"low": low.round(3).tolist(), "high": high.round(3).tolist()}
            for name, (low, high) in compute_regions(scenario).items()
        },
        "free_start_fraction": float(compute_start_mask(scenario, (50, 50, 16))[1].mean()),
    }
