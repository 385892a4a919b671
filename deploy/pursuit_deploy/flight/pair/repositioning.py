"""Routes that take two hovering drones to their starts, one at a time. Positions are in m."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pursuit_deploy.flight.safety.route_planner import (
    MIN_SEPARATION,
    find_clear_position,
    is_path_separated,
    plan_route,
)
from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.scenario import Scenario

_SAMPLE_SPACING = 0.1  # m along a route

Route = list[Float64Array]


def plan_repositioning(
    scenario: Scenario, positions: Sequence[Float64Array], goals: Sequence[Float64Array]
) -> list[tuple[int, Route]] | None:
    """Return each drone's index and route in the order of flight, or None if no order is safe.

    No route passes above or below the other drone.
    """
    for first, second in ((0, 1), (1, 0)):
        first_route = _plan_separated_route(
            scenario, positions[first], goals[first], positions[second]
        )
        second_route = first_route and _plan_separated_route(
            scenario, positions[second], goals[second], goals[first]
        )
        if first_route and second_route:
            return [(first, first_route), (second, second_route)]
    return None


def _plan_separated_route(
    scenario: Scenario, start: Float64Array, goal: Float64Array, other: Float64Array
) -> Route | None:
    if math.dist(goal[:2], other[:2]) < MIN_SEPARATION:
        return None
    route = plan_route(scenario, start, goal, other)
    if route and _is_route_separated([start, *route], other):
        return route
    # An episode may end with the drones close together or stacked. Then first move sideways.
    if (clear_position := find_clear_position(scenario, start, other)) is None:
        return None
    route = plan_route(scenario, clear_position, goal, other)
    if route and _is_route_separated([clear_position, *route], other):
        return [clear_position, *route]
    return None


def _is_route_separated(waypoints: Route, other: Float64Array) -> bool:
    legs = [
        np.linspace(start, end, 2 + int(math.dist(start, end) / _SAMPLE_SPACING))
        for start, end in itertools.pairwise(waypoints)
    ]
    return bool(is_path_separated(np.vstack(legs), other, MIN_SEPARATION))
