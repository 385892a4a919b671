"""Setpoints of a real evader."""

import numpy as np
import pytest

from pursuit_deploy.flight.episodes.evader_setpoint import compute_evader_setpoint
from pursuit_deploy.flight.perception.virtual_camera import VirtualCamera
from pursuit_sim import load_scenario
from pursuit_sim.config.scenario import get_scenario_clearance
from support.flight_testing import FAR_PURSUER


@pytest.mark.parametrize("episode", range(6))
def test_evader_setpoint_joins_trajectory_without_jump_or_collision(episode):
    scenario = load_scenario("flight-wall", {"evader.mix": {"hover": 1, "circle": 1}})
    path = np.array(
        [pose.position for pose in VirtualCamera(scenario).predict_evader_trajectory(0, episode)]
    )
    speeds = np.linalg.norm(np.gradient(path, axis=0), axis=1) * 25
    points = [np.array([-np.sign(path[0, 0]) * 1.5, 0.2, 1.0])]  # behind the wall
    for goal, speed in zip([*path, *[path[-1]] * 300], [*speeds, *[0] * 300], strict=True):
        points.append(
            compute_evader_setpoint(scenario, points[-1], goal, speed, np.array([9.0, 9, 1]))
        )
    assert np.linalg.norm(np.diff(points, axis=0), axis=1).max() < (speeds.max() + 0.51) / 25
    assert get_scenario_clearance(scenario, np.array(points)).min() > 0.199
    assert np.linalg.norm(points[-1] - path[-1]) < 0.01


def test_evader_setpoint_keeps_distance_from_pursuer(flight_policy):
    point, pursuer = np.array([-2.0, 0, 1]), np.array([0, 0.1, 1.8])
    for _ in range(100):
        point = compute_evader_setpoint(
            flight_policy.scenario, point, np.array([2.0, 0, 1]), 1.0, pursuer
        )
    assert -0.9 < point[0] < -0.79


def test_evader_setpoint_avoids_thin_wall_in_large_room():
    wall = {"center": [-44, 0, 1.5], "size": [0.05, 2, 3]}
    scenario = load_scenario("flight-open", {"room.size": [100, 100, 3], "obstacles": [wall]})
    setpoint, goal = np.array([-44.5, 0, 1]), np.array([45.0, 0, 1])
    for _ in range(100):
        setpoint = compute_evader_setpoint(scenario, setpoint, goal, 1.0, FAR_PURSUER)
    assert setpoint[0] > -42
