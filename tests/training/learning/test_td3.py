"""Recurrent TD3 with memory-state Q critics."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from skrl.agents.torch.td3 import TD3_RNN

from pursuit_deploy.policy import Policy
from pursuit_sim import InputError
from pursuit_training.learning.algorithms.td3 import compute_bellman_targets
from pursuit_training.learning.rollout import Rollout
from pursuit_training.plan import plan_run
from pursuit_training.pomdp import Agent
from pursuit_training.run import train

SMALL = {"environments": 8, "replay_steps": 4096, "sequences": 16, "sequence_steps": 4}
SMALL = {f"off_policy.{key}": value for key, value in SMALL.items()}
NETWORK = {"network.memory": 32, "network.actor_head": [32], "network.critic_head": [32, 32]}


class Walk(gymnasium.Env):
    """From 0, by at most 1 a step, to position 10. Each step costs 1."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,))

    def __init__(self, goal=10.0, limit=100):
        self.goal, self.limit = goal, limit

    def reset(self, *, seed=None, options=None):
        self.position, self.time = 0.0, 0
        return self.state(), {}

    def step(self, action):
        self.position, self.time = max(0.0, self.position + action[0]), self.time + 1
        return self.state(), -1.0, self.position >= self.goal, self.time == self.limit, {}

    def state(self):
        return np.float32([self.position / 10])


def create_filled_learner(**changes):
    """Return a learner whose buffer holds terminations and timeouts, and a window of it."""
    overrides = SMALL | NETWORK | {f"off_policy.{key}": value for key, value in changes.items()}
    agent = Agent(lambda: Walk(goal=0.7, limit=5), recipe="off-policy", overrides=overrides)
    agent.learn(256)
    learner = agent.learner
    return learner, learner.rollout.sample_replay_window(learner.settings.window_steps, 64, 32, 32)


def test_bellman_target_uses_minimum_value_and_none_at_termination():
    values = torch.tensor([8.0, 9, 8]), torch.tensor([9.0, 8, 9])
    targets = compute_bellman_targets(
        -torch.ones(3), torch.tensor([False, False, True]), 0.9, values
    )
    assert targets.tolist() == pytest.approx([6.2, 6.2, -1])


def test_targets_distinguish_timeout_from_termination():
    learner, window = create_filled_learner(discount=0.9, trace_decay=0)
    for critic, value in ((learner.target_critic_1, 9), (learner.target_critic_2, 8)):
        critic.head.output.weight.zero_()
        critic.head.output.bias.fill_(value)
    burn_in, rollout = learner.settings.burn_in_steps, learner.rollout
    timed_out, restarted = (
        window(rollout.timed_out)[burn_in:-1],
        window(rollout.starts)[burn_in + 1 :],
    )
    targets = learner.compute_targets(window)
    assert isinstance(learner, TD3_RNN)
    assert targets[timed_out].unique().tolist() == pytest.approx([6.2])
    assert targets[~restarted].unique().tolist() == pytest.approx([6.2])
    assert targets[restarted & ~timed_out].unique().tolist() == [-1]

    # Only a timeout's target depends on the final state.
    learner.target_critic_2.head.output.weight.fill_(0.01)
    before = torch.manual_seed(0) and learner.compute_targets(window)
    rollout.final_states += 1
    after = torch.manual_seed(0) and learner.compute_targets(window)
    assert torch.equal(before != after, timed_out)


def test_trace_propagates_rewards_only_within_an_episode():
    learner, window = create_filled_learner(discount=0.9, trace_decay=0.5)
    for critic in (learner.target_critic_1, learner.target_critic_2):
        critic.head.output.weight.zero_()
        critic.head.output.bias.fill_(8)
    restarted = window(learner.rollout.starts)[learner.settings.burn_in_steps + 1 :]
    targets = learner.compute_targets(window)
    expected = -1 + 0.9 * (0.5 * 8 + 0.5 * targets[1:])
    torch.testing.assert_close(targets[:-1][~restarted[:-1]], expected[~restarted[:-1]])
    assert targets[restarted].unique().tolist() == pytest.approx([-1, 6.2])


def test_critic_step_keeps_actor_unchanged_and_targets_use_polyak_averaging():
    learner, window = create_filled_learner(polyak=0.25)
    before = copy.deepcopy({name: model.state_dict() for name, model in learner.models.items()})
    learner._run_gradient_step(window, update_actor=False)
    torch.testing.assert_close(learner.policy.state_dict(), before["policy"], rtol=0, atol=0)
    learner._run_gradient_step(window, update_actor=True)
    for name in ("policy", "critic_1", "critic_2"):
        old, new = before[f"target_{name}"], learner.models[name].state_dict()
        assert not torch.equal(new["head.output.weight"], before[name]["head.output.weight"])
        expected = {key: 0.75 * old[key] + 0.25 * new[key] for key in old}
        torch.testing.assert_close(learner.models[f"target_{name}"].state_dict(), expected)


@pytest.mark.parametrize(("cursor", "stored"), [(12, 12), (4, 20), (10, 20), (20, 20)])
def test_replay_windows_are_all_that_do_not_cross_the_cursor(cursor, stored):
    replay_buffer = Rollout(20, {}, torch.zeros(2, 1), 1, (1, 0))
    steps = replay_buffer.sample_replay_window(5, 2000, cursor, stored).rows // 2
    # The initial memory of the step after the cursor has been overwritten.
    expected_starts = [*range(cursor - 3), *range(cursor + 2, stored - 3)]
    assert steps[0].unique().tolist() == expected_starts


@pytest.mark.slow
def test_td3_learns_walk_and_action_penalty_suppresses_motion():
    low_penalty = SMALL | NETWORK | {"off_policy.least_action_weight": 0.001}
    agent = Agent(Walk, recipe="off-policy", overrides=low_penalty)
    assert agent.evaluate(1) < -25
    agent.learn(5000)
    assert agent.evaluate(1) >= -12  # the best is -10
    high_penalty = SMALL | NETWORK | {"off_policy.least_action_weight": 1000}
    agent = Agent(Walk, recipe="off-policy", overrides=high_penalty)
    agent.learn(1500)
    assert abs(agent.act(np.float32([0]))[0]) < 0.05


def test_off_policy_recipe_trains_resumes_and_exports(tmp_path):
    train(*plan_run("wall", "off-policy", steps=256, out=tmp_path, overrides=SMALL))
    assert train(*plan_run(out=tmp_path, resume=True, steps=512), resume=True)["steps"] == 512
    assert Policy(tmp_path).metadata["training"]["recipe"]["off_policy"]["environments"] == 8
    for overrides, message in [
        ({"ppo.epochs": 3}, "no key of `ppo`"),
        ({"off_policy.replay_steps": 10}, "to hold whole sequences"),
        ({"off_policy.poliak": 0.1}, "did you mean `polyak`"),
    ]:
        with pytest.raises(InputError, match=message):
            plan_run("wall", "off-policy", overrides=overrides)


def test_policy_delay_counts_critic_steps_across_updates():
    overrides = SMALL | NETWORK | {"off_policy.gradient_steps": 1, "off_policy.policy_delay": 3}
    agent = Agent(Walk, recipe="off-policy", overrides=overrides)
    settings = agent.learner.settings
    agent.learn(settings.min_steps + 5 * settings.batch_steps)
    step_counts = [
        max(state["step"] for state in optimizer.state.values())
        for optimizer in (agent.learner.critic_optimizer, agent.learner.policy_optimizer)
    ]
    assert step_counts == [6, 2]
