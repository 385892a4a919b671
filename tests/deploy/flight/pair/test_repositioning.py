"""Routes and landing positions that keep two drones clear of each other's downwash."""

import itertools

import numpy as np
import pytest

from pursuit_deploy.flight.pair.repositioning import plan_repositioning
from pursuit_deploy.flight.safety.guard import Guard
from pursuit_deploy.flight.vehicle.airspace import Airspace
from pursuit_sim import load_scenario
from pursuit_sim.config.scenario import get_scenario_clearance
from support.flight_testing import make_state, sample_free_points

SCENARIO = load_scenario("flight-wall")
# The evader's offset from the pursuer: at a capture, at the guard's margin, and stacked.
OFFSETS = [(0.6, 0, 0), (0.22, 0.22, 0), (0.05, 0, 0.8), (0, 0, -0.8)]


def get_horizontal_distances(start, end, point):
    return np.linalg.norm((np.linspace(start, end, 100) - point)[:, :2], axis=1)


@pytest.mark.parametrize("offset", OFFSETS)
def test_routes_reach_starts_without_approaching_other_drone(offset):
    points, planned_count = sample_free_points(SCENARIO, 60), 0
    cases = [case for case in points.reshape(-1, 3, 3) if np.hypot(*(case[1] - case[2])[:2]) > 1]
    for position, *goals in cases:
        positions = [position - np.divide(offset, 2), position + np.divide(offset, 2)]
        routes = plan_repositioning(SCENARIO, positions, goals)
        planned_count += routes is not None
        for index, route in routes or ():
            other = positions[1 - index]
            required = min(np.hypot(*(positions[index] - other)[:2]), 0.6) - 0.03
            for start, end in itertools.pairwise([positions[index], *route]):
                assert get_horizontal_distances(start, end, other).min() > required
                assert get_scenario_clearance(SCENARIO, np.linspace(start, end)).min() > 0.24
            np.testing.assert_array_equal(route[-1], goals[index])
            positions[index] = route[-1]
    assert planned_count >= 0.7 * len(cases) > 5


def test_drones_cannot_exchange_positions():
    positions = np.array([[-1.5, 0, 1], [1.5, 0, 1]])
    assert plan_repositioning(SCENARIO, positions, positions[::-1]) is None


def create_airspaces(first_position, second_position):
    first, second = (
        Airspace(SCENARIO, Guard(SCENARIO), make_state(0, position))
        for position in (first_position, second_position)
    )
    first.other, second.other = second, first
    return first, second


@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize("position", [(-1.5, 0, 1), (-2.6, -2.1, 1)], ids=["open", "corner"])
def test_landing_positions_are_separated(position, offset):
    starts = np.array([position, np.add(position, offset)])
    first, second = airspaces = create_airspaces(*starts)
    for index in (0, 1, 0):  # a cornered drone waits for the other
        airspace = airspaces[index]
        if airspace.destination is None and airspace.try_reserve_landing(starts[index]) is not None:
            airspace.update_motion(airspace.destination, np.zeros(3))
    assert np.hypot(*(first.destination - second.destination)[:2]) >= 0.6


def test_landing_waits_for_manoeuvre_and_avoids_blind_descent():
    start = np.array([-1.5, 0.0, 1])
    first, second = create_airspaces(start, [-1.5, -1.5, 1])
    second.is_manoeuvring = True
    assert first.try_reserve_landing(start) is None
    second.is_manoeuvring, second.is_uncertain = False, True
    second.reserve_blind_descent(make_state(0, [-1.6, -1.5, 1], velocity=[0, 1.2, 0]))
    goal = first.try_reserve_landing(start)
    assert get_horizontal_distances([-1.6, -1.5, 1], [-1.6, 0.9, 1], goal).min() > 0.95
