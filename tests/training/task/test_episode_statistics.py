import numpy as np
import pytest

from pursuit_deploy.evaluation.metrics import compute_outcome_fractions
from pursuit_sim import load_scenario
from pursuit_sim.env import PursuitVectorEnv
from pursuit_training.task.episode_statistics import (
    CAPTURE_RATE,
    FOLLOW_FRACTION,
    INTERVENTION_RATE,
    RETURN,
    EpisodeStatistics,
)


@pytest.mark.parametrize(("num_envs", "rollout_steps"), [(3, 4), (64, 7), (400, 40)])
def test_metrics_cover_the_last_500_episodes(num_envs, rollout_steps):
    scenario = load_scenario("wall", {"episode.seconds": 0.8})
    env = EpisodeStatistics(PursuitVectorEnv(num_envs, scenario), rollout_steps)
    env.reset(seed=0)
    assert env.get_metrics() == {}
    generator, totals, episodes = np.random.default_rng(0), np.zeros((num_envs, 2)), []
    for _ in range(280):
        _, rewards, terminated, truncated, info = env.step(generator.uniform(-1, 1, (num_envs, 4)))
        totals += np.stack((rewards, np.ones(num_envs)), axis=1)
        for i in np.flatnonzero(terminated | truncated):
            episodes.append((*totals[i], info["final_info"]["outcome"][i]))
            totals[i] = 0
    returns, lengths, outcomes = np.array(episodes[-500:]).T
    expected = {RETURN: returns.mean(), "Episode / Steps": lengths.mean()}
    expected |= {
        f"Outcome / {k}": v for k, v in compute_outcome_fractions(outcomes.astype(int)).items()
    }
    assert {tag: env.get_metrics()[tag] for tag in expected} == pytest.approx(expected)
    assert len(set(lengths)) > 1
    assert not {FOLLOW_FRACTION, INTERVENTION_RATE} & env.get_metrics().keys()


def test_follow_scenario_reports_following_and_interventions_instead_of_capture():
    overrides = {"episode.task": "follow", "episode.seconds": 4, "episode.follow_range": [0.6, 9]}
    env = EpisodeStatistics(PursuitVectorEnv(16, "pair-open", overrides), 10)
    env.reset(seed=0)
    actions, episodes = np.tile([0, 0, 0, env.unwrapped.scenario.action.hover], (16, 1)), []
    for _ in range(100):
        *_, terminated, truncated, info = env.step(actions)
        for i in np.flatnonzero(terminated | truncated):
            final_info = info["final_info"]
            episodes.append((final_info["follow_fraction"][i], final_info["interventions"][i] > 0))
    metrics, expected = env.get_metrics(), np.mean(episodes, axis=0)
    assert (metrics[FOLLOW_FRACTION], metrics[INTERVENTION_RATE]) == pytest.approx(expected)
    assert expected.all()
    assert CAPTURE_RATE not in metrics
