"""The route reward and the auxiliary targets."""

import numpy as np
import pytest
import torch

from pursuit_sim import load_scenario
from pursuit_sim.env import PursuitVectorEnv
from pursuit_training.recipe import load_recipe
from pursuit_training.task.reward_shaping import RouteReward
from pursuit_training.task.supervision import compute_auxiliary_targets

SCENARIO = load_scenario("wall", {"episode.seconds": 0.52})


def test_route_reward_is_route_decrease_and_zero_across_reset():
    reference_env, shaped_env = (
        PursuitVectorEnv(8, SCENARIO),
        RouteReward(PursuitVectorEnv(8, SCENARIO), 5),
    )
    for env in (reference_env, shaped_env):
        env.reset(seed=0)
    for _ in range(20):
        before, actions = reference_env.get_route_lengths(), [[0, 0.5, 0, 0]] * 8
        _, rewards, terminated, truncated, _ = reference_env.step(actions)
        decrease = (before - reference_env.get_route_lengths()) * ~(terminated | truncated)
        assert shaped_env.step(actions)[1] == pytest.approx(rewards + 5 * decrease)
    assert load_recipe("paper", SCENARIO).route_reward == 0


def test_route_reward_is_zero_while_the_guard_brakes():
    reference_env = PursuitVectorEnv(8, "pair-open")
    shaped_env, braking_masks = RouteReward(PursuitVectorEnv(8, "pair-open"), 5), []
    for env in (reference_env, shaped_env):
        env.reset(seed=0)
    for _ in range(30):
        actions = [[0, 1, 0, 0]] * 8
        shaping = shaped_env.step(actions)[1] - reference_env.step(actions)[1]
        braking_masks.append(reference_env.get_braking_mask())
        assert not shaping[braking_masks[-1]].any()
    assert 0 < np.mean(braking_masks) < 1


def test_auxiliary_targets_are_in_the_body_frame():
    state = torch.zeros(64)
    state[:6] = torch.tensor([0.0, -1, 1, 0, 0, 0])  # level, facing world +y
    state[6:9], state[16:19] = torch.tensor([0.1, 0.2, 0.3]), torch.tensor([1.0, 2, 2])
    assert compute_auxiliary_targets(state).tolist() == pytest.approx(
        [0, 0, 4, 0.1, 0.2, 0.3, 4 / 3.5, -2 / 3.5, 4 / 3.5]
    )
