"""Routes and landing positions."""

import numpy as np
import pytest

from helpers import LAB
from pursuit_deploy.flight.safety.route_planner import find_landing_position, plan_route
from pursuit_sim import load_scenario
from pursuit_sim.config.room import get_distance_to_box
from pursuit_sim.config.scenario import get_scenario_clearance
from pursuit_sim.scene.layout import build_layout, compute_route_lengths
from pursuit_sim.scene.route_search import VisibilityGraph
from support.flight_testing import make_crowded_room, sample_free_points


@pytest.mark.parametrize(
    "room", [{}, {"obstacles": load_scenario(LAB).obstacles, "room.size": [7, 5.5, 2.6]}]
)
def test_routes_keep_clearance_from_all_surfaces(room):
    scenario = load_scenario("flight-wall", room)
    points = np.random.default_rng(0).uniform(*scenario.room.walls, (300, 3))
    starts, goals = (
        points[get_scenario_clearance(scenario, points) > min_clearance][:25]
        for min_clearance in (0.25, 0.5)
    )
    for start, goal in zip(starts, goals[::-1], strict=True):
        route = np.array([start, *plan_route(scenario, start, goal)])
        assert (route[-1] == goal).all()
        assert (
            get_scenario_clearance(scenario, np.linspace(route[1:-1], route[2:], 50)).min() > 0.39
        )
        assert get_scenario_clearance(scenario, np.linspace(route[0], route[1], 50)).min() > 0.24


def test_planner_rejects_blocked_route_and_landing_on_table():
    divided_scenario = load_scenario("flight-wall", {"obstacles.0.size.1": 4.2})
    assert plan_route(divided_scenario, np.array([-1.0, 0, 1]), np.array([1.0, 0, 1])) is None
    lab, above_table = load_scenario(LAB), np.array([-1.4, -1.0, 1.4])
    landing_position = find_landing_position(lab, above_table)
    assert (
        get_scenario_clearance(lab, landing_position * (1, 1, 0.1), floor_and_ceiling=False) > 0.25
    )
    assert np.linalg.norm(landing_position - above_table) < 1


def test_route_search_matches_all_pairs_lengths():
    scenario = make_crowded_room(8, count=30)
    layout, points = build_layout(scenario), sample_free_points(scenario, 12) * (1, 1, 0.3)
    graph = VisibilityGraph(layout, scenario.room.bounds)
    for start, goal in zip(points[:6], points[6:], strict=True):
        expected = compute_route_lengths(
            layout.obstacles, np.vstack((start, goal, layout.waypoints))
        )
        legs = np.diff(graph.find_route(start, goal), axis=0)
        assert np.linalg.norm(legs, axis=1).sum() == pytest.approx(expected[0, 1])


def test_clearance_is_distance_to_nearest_surface():
    scenario = make_crowded_room(28)
    points = np.random.default_rng(0).uniform((-12, -12, 1.5), (12, 12, 2), (5, 100, 3))
    to_obstacles = np.min(
        [get_distance_to_box(box.solid, points) for box in scenario.obstacles], axis=0
    )
    expected = np.minimum(to_obstacles, 3 - points[..., 2])
    np.testing.assert_allclose(get_scenario_clearance(scenario, points), expected)
    assert get_scenario_clearance(scenario, points[0, 0]) == pytest.approx(expected[0, 0])


def test_landing_position_avoids_thin_shelf_far_below():
    shelf = {"center": [0, 0, 4.5], "size": [1, 1, 0.02]}
    scenario = load_scenario("flight-open", {"room.size": [6, 6, 10], "obstacles": [shelf]})
    landing_position = find_landing_position(scenario, np.array([0, 0, 9.0]))
    assert (np.abs(landing_position[:2]).max(), landing_position[2]) == (1.0, 9.0)
