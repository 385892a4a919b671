"""The offline simulation that a hardware-in-the-loop flight is compared with."""

import numpy as np
import pytest

from pursuit_deploy.flight.episodes.episode_monitor import EpisodeMonitor
from pursuit_deploy.flight.episodes.episode_result import EpisodeResult
from pursuit_deploy.hil.offline import create_reference_env, predict_responses, simulate_episodes
from pursuit_hardware.telemetry import State, SupervisorFlags
from pursuit_sim import load_scenario
from pursuit_sim.constants import GRAVITY, Evader, Outcome
from pursuit_sim.utils.seeds import get_evaluation_seed

STEP_COUNT = 15


def predict_nominal_hover(policy_scenario, overrides, episode_index=0, rates_b=(0, 0, 0)):
    """Return the response of a changed drone to the nominal drone's hover action."""
    quaternion = np.array([np.cos(0.5), 0, 0, np.sin(0.5)])  # a yaw of 1 rad
    start = State(0.0, np.zeros(3), quaternion, np.zeros(3), np.zeros(3), SupervisorFlags(0), 0)
    command = [*rates_b, policy_scenario.airframe.mass * GRAVITY]
    trace = np.zeros((STEP_COUNT, 8))
    trace[:, :4] = policy_scenario.action_scale.to_action(command)
    result = EpisodeResult(episode_index, Evader.HOVER, start, trace=trace)
    emulator_scenario = load_scenario(policy_scenario, overrides)
    (response,) = predict_responses(policy_scenario, emulator_scenario, 0, [result])
    return response


@pytest.mark.parametrize("mass_factor", [1.0, 1.2])
def test_prediction_uses_emulated_mass_and_holds_start_heading(flight_policy, mass_factor):
    scenario = flight_policy.scenario
    response = predict_nominal_hover(
        scenario, {"airframe.mass": mass_factor * scenario.airframe.mass}
    )
    assert response.shape == (STEP_COUNT, 4)
    np.testing.assert_allclose(response[:, :3], 0, atol=0.02)
    assert response[0, 3] == pytest.approx(1)
    # Drag raises the reading again as a heavy drone descends.
    assert response[:, 3].min() == pytest.approx(1 / mass_factor, abs=0.03)


def test_prediction_is_not_randomised_between_episodes(flight_policy):
    first, second = (
        predict_nominal_hover(flight_policy.scenario, {}, episode_index, (0.5, 0, 0))
        for episode_index in (0, 3)
    )
    assert first[:, 0].max() > 0.4
    np.testing.assert_allclose(first, second, atol=1e-6)


def test_offline_outcomes_follow_requested_episode_indices(flight_policy):
    scenario = flight_policy.scenario
    assert simulate_episodes(flight_policy, scenario, scenario, 0, []).outcomes.size == 0
    outcomes = simulate_episodes(flight_policy, scenario, scenario, 0, [0, 2]).outcomes
    assert outcomes.tolist() == [Outcome.CAPTURE] * 2
    heavy_scenario = load_scenario(scenario, {"airframe.mass": 1.7 * scenario.airframe.mass})
    records = simulate_episodes(flight_policy, scenario, heavy_scenario, 0, [0])
    assert Outcome.CAPTURE not in records.outcomes


def test_pair_prediction_never_brakes_and_ends_at_first_intervention():
    scenario, step_count = load_scenario("pair-open"), 30
    quaternion = np.array([1.0, 0, 0, 0])
    start = State(0.0, np.zeros(3), quaternion, np.zeros(3), np.zeros(3), SupervisorFlags(0), 0)
    trace = np.zeros((step_count + 5, 8))
    # This roll rate violates the tilt limit, so a simulated guard would intervene.
    trace[:, :4] = scenario.action_scale.to_action([1, 0, 0, scenario.airframe.mass * GRAVITY])
    braking = np.arange(len(trace)) >= step_count
    result = EpisodeResult(0, Evader.HOVER, start, trace=trace, braking=braking)
    (response,) = predict_responses(scenario, scenario, 0, [result])
    assert len(response) == step_count
    np.testing.assert_allclose(response[15:, 0], 1, atol=0.15)


def test_reference_has_both_starts_of_the_flight():
    scenario = load_scenario("pair-open")
    reference, monitor = create_reference_env(3, scenario, scenario), EpisodeMonitor(scenario)
    reference.reset(seed=get_evaluation_seed(5))
    monitor.reset_episode(5, 2)
    for role in ("pursuer", "evader"):
        expected = monitor.simulator.get_drone_state(role, 0).position
        np.testing.assert_allclose(reference.simulator.get_drone_state(role, 2).position, expected)
