"""Episode starts and termination in flight."""

import numpy as np

from helpers import make_simulator
from pursuit_deploy.flight.episodes.episode_monitor import EpisodeMonitor
from pursuit_hardware.telemetry import Pose
from pursuit_sim import load_scenario
from pursuit_sim.constants import Outcome
from pursuit_sim.utils.seeds import get_evaluation_seed
from support.flight_testing import HEAVY_PLUS, IDENTITY_QUATERNION


def test_episode_times_out_without_evader_pose(flight_policy):
    monitor = EpisodeMonitor(flight_policy.scenario)
    pursuer = Pose(0, monitor.reset_episode(0, 5)[0], IDENTITY_QUATERNION)
    outcomes = [monitor.check_termination(pursuer, None) for _ in range(250)]
    assert outcomes == [Outcome.RUNNING] * 249 + [Outcome.TIMEOUT]
    monitor.reset_episode(0, 5)
    assert (
        monitor.check_termination(pursuer, Pose(0, pursuer.position + 0.1, IDENTITY_QUATERNION))
        == Outcome.CAPTURE
    )


def test_episode_starts_match_evaluation():
    simulator = make_simulator(HEAVY_PLUS, 20, get_evaluation_seed(3))
    expected = simulator.get_drone_state("pursuer").position
    monitor = EpisodeMonitor(load_scenario(HEAVY_PLUS))
    np.testing.assert_array_equal(
        [monitor.reset_episode(3, index)[0] for index in range(20)], expected
    )
    assert expected[:, 2].min() > 0.8


def test_termination_check_skips_route_search():
    monitor = EpisodeMonitor(load_scenario("flight-wall", {"evader.mix": {"hover": 1}}))
    monitor.reset_episode(0, 9_999)
    monitor.check_termination(
        Pose(0, np.array([-1.0, 0, 1]), IDENTITY_QUATERNION),
        Pose(0, np.array([1.0, 0, 1]), IDENTITY_QUATERNION),
    )
    env_state = monitor.simulator.env_states[0]
    assert (env_state["visible"], env_state["route"]) == (False, 2.0)
