"""Planning at the stated scenario limits must not stall the 50 Hz control loop."""

import time

import numpy as np
import pytest

from helpers import DATA, LAB
from pursuit_deploy.flight.episodes.episode_monitor import EpisodeMonitor
from pursuit_deploy.flight.episodes.evader_setpoint import compute_evader_setpoint
from pursuit_deploy.flight.safety.route_planner import (
    find_landing_position,
    plan_route,
    prepare_routes,
)
from pursuit_sim import load_scenario
from pursuit_sim.config.scenario import get_scenario_clearance
from pursuit_sim.kernels.backends.cpu.launch import get_route_linker
from pursuit_sim.scene import route_search
from support.flight_testing import FAR_PURSUER, make_crowded_room, sample_free_points

CONTROL_PERIOD = 0.02  # s


def measure_cpu_seconds(function, *arguments):
    """Return the minimum thread CPU time of three calls, which excludes other load."""
    durations = []
    for _ in range(3):
        start = time.thread_time()
        function(*arguments)
        durations.append(time.thread_time() - start)
    return min(durations)


@pytest.fixture(scope="module", params=["128 obstacles", 28, 100])
def crowded_room(request):
    if request.param == "128 obstacles":
        scenario = load_scenario(DATA / "room-128-obstacles.yaml")
    else:
        scenario = make_crowded_room(request.param)
    prepare_routes(scenario)
    return scenario


def test_routes_in_crowded_room_avoid_obstacles_and_evader(crowded_room):
    points = sample_free_points(crowded_room, 20)
    for start, goal in zip(points[:10], points[10:], strict=True):
        evader = (start + goal) / 2
        route = np.array(plan_route(crowded_room, start, goal, evader))
        np.testing.assert_array_equal(route[[0, -1]], [start, goal])
        samples = np.linspace(route[:-1], route[1:], 500)
        assert get_scenario_clearance(crowded_room, samples).min() > 0.399
        assert np.abs(samples - evader)[..., :2].max(axis=-1).min() > 0.699


def test_planning_in_crowded_room_does_not_stall_control_loop(crowded_room):
    points = sample_free_points(crowded_room, 10)
    for index, (start, goal) in enumerate(zip(points[:5], points[5:], strict=True)):
        above_obstacle = np.array([*crowded_room.obstacles[index].center[:2], 2.4])
        for function, *arguments in [
            (plan_route, start, goal, (start + goal) / 2),
            (find_landing_position, above_obstacle, goal),
            (compute_evader_setpoint, start, goal, 1.0, FAR_PURSUER),
            (get_scenario_clearance, start),
        ]:
            seconds = measure_cpu_seconds(function, crowded_room, *arguments)
            # About 3 ms is typical; the factor of 2 allows for slow CPUs.
            assert seconds < 2 * CONTROL_PERIOD, function.__name__


def test_unreachable_goal_is_rejected_without_stall():
    partition = {"center": [0, 0, 1.5], "size": [0.2, 60, 3]}
    scenario = make_crowded_room(60, extra_obstacles=[partition])
    prepare_routes(scenario)
    points = sample_free_points(scenario, 20)
    start, goal = points[points[:, 0].argmin()], points[points[:, 0].argmax()]
    assert plan_route(scenario, start, goal) is None
    assert measure_cpu_seconds(plan_route, scenario, start, goal) < 5 * CONTROL_PERIOD


def test_route_kernels_release_gil_and_compile_before_flight():
    prepare_routes(load_scenario("flight-open"))
    kernels = route_search._compile_kernels()
    assert all(kernel.targetoptions["nogil"] for kernel in (*kernels, get_route_linker()))
    assert [len(kernel.signatures) for kernel in kernels] == [1, 1]
    for name in ("flight-open", "flight-wall", LAB):
        start, goal = np.array([[-2.0, 0, 1.5], [2, 0, 1.5]])
        assert plan_route(load_scenario(name), start, goal, np.array([0, 1.8, 1]))
    assert [len(kernel.signatures) for kernel in kernels] == [1, 1]


def test_episode_reset_in_divided_room_does_not_stall():
    """Half of the sampled starts have no route, which the reset must prove before resampling."""
    partition = {"center": [0, 0, 1.5], "size": [0.2, 40, 3]}
    monitor = EpisodeMonitor(make_crowded_room(40, count=128, extra_obstacles=[partition]))
    durations = [measure_cpu_seconds(monitor.reset_episode, 0, index) for index in range(20)]
    assert max(durations) < 4 * CONTROL_PERIOD
