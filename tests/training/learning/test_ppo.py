"""Recurrent PPO, including each behaviour of skrl 2.1.1's PPO_RNN that it replaces."""

import copy
import os
import subprocess
import sys

import gymnasium
import pytest
import torch
from skrl.agents.torch.ppo import PPO_RNN

from helpers import TINY
from pursuit_sim import InputError, load_scenario
from pursuit_sim.env import PursuitEnv, PursuitVectorEnv
from pursuit_training.learning.algorithms.base import NonFiniteError
from pursuit_training.learning.critics import CRITICS
from pursuit_training.learning.envs.skrl_wrapper import BatchedEnvironment, get_final_step
from pursuit_training.learning.rollout import estimate_advantages
from pursuit_training.recipe import load_recipe
from pursuit_training.task.agent_factory import build_agent

# Episodes of at most 13 steps: every sequence holds a reset, and most are timeouts.
SCENARIO = load_scenario("wall", {"episode.seconds": 0.52})


def create_agent_and_env(recipe="fast", **overrides):
    torch.manual_seed(0)
    changes = {key.replace("__", "."): value for key, value in overrides.items()}
    recipe = load_recipe(recipe, SCENARIO, TINY | {"ppo.precision": "float32"} | changes)
    env = BatchedEnvironment(PursuitVectorEnv(recipe.ppo.environments, SCENARIO), seed=0)
    return build_agent(SCENARIO, recipe), env


def collect_second_rollout(recipe="fast", on_step=None, **overrides):
    """Return an agent that has collected its second rollout, before the update."""
    agent, env = create_agent_and_env(recipe, **overrides)
    agent.attach_environment(env)
    observations, _ = env.reset()
    for rollout in range(2):
        if rollout:
            agent.post_interaction()
        with torch.no_grad():
            for step in range(agent.rollout.steps):
                actions, _ = agent.act(observations, env.state())
                observations, rewards, terminated, truncated, infos = env.step(actions)
                agent.record_transition(
                    actions=actions, rewards=rewards, next_observations=observations,
                    next_states=env.state(), terminated=terminated, truncated=truncated,
                    infos=infos,
                )  # fmt: skip
                if rollout and on_step:
                    on_step(step, observations, truncated, infos)
    return agent


def sample_window(agent):
    return next(agent.rollout.sample_minibatches(16, 1))


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize("critic", CRITICS)
def test_value_loss_changes_no_actor_weight(critic):
    agent = collect_second_rollout(critic=critic)
    agent.optimizer = torch.optim.SGD([*agent.policy.parameters(), *agent.value.parameters()], 0.1)
    actor, critic = copy.deepcopy((agent.policy.state_dict(), agent.value.state_dict()))
    losses, _ = agent.compute_losses(sample_window(agent), agent.compute_targets())
    agent.apply_losses({"Value": losses["Value"]})
    assert all(torch.equal(old, agent.policy.state_dict()[name]) for name, old in actor.items())
    assert not any(torch.equal(old, agent.value.state_dict()[name]) for name, old in critic.items())


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_value_loss_magnitude_does_not_rescale_actor_step(recipe):
    def train_one_update(value_weight):
        agent, env = create_agent_and_env(recipe, ppo__value_weight=value_weight, ppo__epochs=2)
        agent.learn(env, lambda: not agent.steps)
        return agent.policy.state_dict()

    torch.testing.assert_close(train_one_update(0), train_one_update(1e4), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("recipe", "precision", "tolerance"),
    [("fast", "float32", 1e-4), ("paper", "float32", 1e-4), ("fast", "bfloat16", 0.05)],
)
def test_evaluated_sequences_reproduce_the_rollout_across_resets(recipe, precision, tolerance):
    agent = collect_second_rollout(recipe, ppo__precision=precision, ppo__epochs=1)
    window = sample_window(agent)
    sequences = agent.rollout.get_sequences(window)
    assert sequences.starts[1:].any(0).all()
    assert sequences.actor_start.any()
    log_ratio, outputs = agent.evaluate_actions(window, sequences)
    assert log_ratio.abs().max() < tolerance  # the ratio is 1 before the first gradient step
    torch.testing.assert_close(outputs["memory"], sequences.actor_memories, rtol=0, atol=tolerance)


@pytest.mark.parametrize("critic", CRITICS)
def test_recomputed_values_match_the_rollout(critic, monkeypatch):
    monkeypatch.setattr("pursuit_training.learning.algorithms.ppo._VALUE_CHUNK", 40)
    agent = collect_second_rollout(critic=critic)
    targets, window = agent.compute_targets(), sample_window(agent)
    replayed, _ = agent._compute_values(agent.rollout.get_sequences(window))
    # The scaler has moved in between, so they agree up to scale and offset.
    standardised = [(v - v.mean()) / v.std() for v in (replayed, window(targets.values))]
    torch.testing.assert_close(*standardised, rtol=0, atol=1e-3)


def test_memory_and_previous_action_are_cleared_at_a_reset():
    agent = collect_second_rollout("paper", ppo__epochs=1)
    rollout = agent.rollout
    first = {name: values[rollout.starts] for name, values in rollout.observations.items()}
    assert not first["previous_action"].any()
    zero_memory = torch.zeros(int(rollout.starts.sum()), 256)
    memory = agent.policy.compute({"observations": first, "memory": zero_memory})[1]["memory"]
    torch.testing.assert_close(rollout.actor_memories[1:][rollout.starts], memory)


def test_last_value_reads_memory_after_next_observation():
    last_observation = {}
    agent = collect_second_rollout(
        on_step=lambda step, observations, *_: last_observation.update(observations)
    )
    rollout = agent.rollout
    before = rollout.actor_memories[32] * ~rollout.starts[32].unsqueeze(1)
    inputs = {
        "observations": agent.policy.encoder.prepare_inputs(last_observation),
        "memory": before,
    }
    features = agent.value.features(rollout.slice_steps(32, 33))[0]
    torch.testing.assert_close(features, agent.policy.compute(inputs)[1]["memory"])


def test_advantages_stop_at_the_end_of_an_episode():
    rewards, values = (
        torch.tensor([[1.0], [2.0], [3.0]]),
        torch.tensor([[4.0], [5.0], [6.0], [7.0]]),
    )
    ended = torch.tensor([[False], [True], [False]])
    # The errors are 1 + 0.9 * 5 - 4, then 2 - 5, then 3 + 0.9 * 7 - 6.
    advantages = estimate_advantages(rewards, values, ended, discount=0.9, gae_lambda=0.5)
    assert advantages.flatten().tolist() == pytest.approx([1.5 + 0.45 * -3, -3, 3.3])


@pytest.mark.parametrize("bootstrap", [False, True])
def test_timeout_bootstraps_from_its_final_value_only(bootstrap):
    timeouts = []

    def record_timeouts(step, observations, truncated, infos):
        if truncated.any():
            env_ids = truncated.nonzero().squeeze(1)
            timeouts.append((step, env_ids, *get_final_step(infos, truncated)[1:]))

    agent = collect_second_rollout(on_step=record_timeouts, ppo__bootstrap_timeouts=bootstrap)
    scaler, rollout = copy.deepcopy(agent._value_preprocessor), agent.rollout
    returns = agent._value_preprocessor(agent.compute_targets().returns, inverse=True)
    assert timeouts
    for step, env_ids, observations, states in timeouts:
        memory = rollout.actor_memories[step + 1, env_ids]
        inputs = {
            "observations": agent.policy.encoder.prepare_inputs(observations),
            "memory": memory,
        }
        features = (agent._state_preprocessor(states), agent.policy.compute(inputs)[1]["memory"])
        value = scaler(agent.value.head(torch.cat(features, 1)).squeeze(1), inverse=True)
        expected = rollout.rewards[step, env_ids] + bootstrap * agent.settings.discount * value
        torch.testing.assert_close(returns[step, env_ids], expected, rtol=0, atol=1e-5)


def test_sequences_are_shuffled_and_each_step_is_used_once():
    rollout = collect_second_rollout().rollout
    first, second = ([w.rows for w in rollout.sample_minibatches(16, 3)] for _ in range(2))
    assert torch.cat(first, 1).flatten().sort().values.tolist() == list(range(32 * 8))
    assert all((rows.diff(dim=0) == 8).all() for rows in first)
    assert set(first[0][0].tolist()) != set(second[0][0].tolist())


@pytest.mark.parametrize(("recipe", "limit"), [("fast", 1200), ("paper", 16_500)])
def test_stored_frame_is_far_below_32_kb(recipe, limit):
    agent, env = create_agent_and_env(recipe)
    agent.attach_environment(env)
    assert sum(values[0, 0].nbytes for values in agent.rollout.observations.values()) < limit


def test_paper_entropy_weight_applies_to_mean_over_actions():
    agent = collect_second_rollout("paper", ppo__epochs=1)
    losses, _ = agent.compute_losses(sample_window(agent), agent.compute_targets())
    mean_entropy = agent.policy.distribution().entropy().mean()
    assert losses["Entropy"].item() == pytest.approx(-0.01 * mean_entropy.item())
    assert "Auxiliary" not in losses


def test_paper_recipe_has_published_networks_and_discounts():
    critics = {"state": 57_857, "memory-state": 123_393, "history-state": 628_265}
    for critic, parameters in critics.items():
        agent, _ = create_agent_and_env("paper", critic=critic)
        assert isinstance(agent, PPO_RNN)
        assert (count_parameters(agent.policy), count_parameters(agent.value)) == (
            505_904,
            parameters,
        )
    discounts = [
        load_recipe("paper", load_scenario(name)).ppo.discount for name in ("open", "wall")
    ]
    assert discounts == [0.99, 0.999]


def test_kl_schedule_raises_learning_rate_at_low_divergence():
    agent, env = create_agent_and_env("paper", ppo__learning_rate=1e-5, ppo__epochs=2)
    agent.learn(env, lambda: not agent.steps)
    assert agent.optimizer.param_groups[0]["lr"] == pytest.approx(1e-5 * 1.5**2)


def test_non_finite_gradient_never_reaches_the_weights():
    agent = collect_second_rollout()
    agent.rollout.rewards[3, 3] = torch.nan
    with pytest.raises(NonFiniteError):
        agent.update()
    assert all(p.isfinite().all() for p in (*agent.policy.parameters(), *agent.value.parameters()))


def test_single_environment_trains_and_prints_nothing(capfd):
    agent, env = create_agent_and_env(ppo__environments=1)
    agent.learn(env, lambda: agent.steps < 64)
    assert env.simulator.env_states["episode"][0] in range(4, 8)  # no episode was skipped
    assert capfd.readouterr().out == ""


def test_next_step_autoreset_is_rejected():
    with pytest.raises(InputError, match="SAME_STEP"):
        BatchedEnvironment(gymnasium.vector.SyncVectorEnv([PursuitEnv]), seed=0)


def test_state_error_propagates():
    class Broken(PursuitVectorEnv):
        def state(self):
            raise KeyError("no state")

    with pytest.raises(KeyError, match="no state"):
        create_agent_and_env()[0].learn(BatchedEnvironment(Broken(8), seed=0), lambda: True)


def test_launcher_world_size_does_not_make_skrl_require_a_gpu():
    script = (
        "import os, pursuit_training, skrl\n"
        "print(skrl.config.torch.world_size, os.getenv('WORLD_SIZE'))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"WORLD_SIZE": "2"}
    )
    assert output.split() == [b"1", b"2"]


def test_ablations_remove_state_or_stop_gradient():
    memory_only, _ = create_agent_and_env(critic="pursuit_training.ablations.MemoryOnly")
    assert memory_only.value.head.hidden[0].in_features == memory_only.policy.gru.size
    agent = collect_second_rollout(critic="pursuit_training.ablations.NoStopGradient")
    losses, _ = agent.compute_losses(sample_window(agent), agent.compute_targets())
    assert torch.autograd.grad(losses["Value"], agent.policy.gru.from_input.weight)[0].any()


def test_teacher_weight_decays_to_zero():
    agent = collect_second_rollout(ppo__teacher_weight=4, ppo__teacher_steps=512)
    assert agent.teacher_weight == 2
    assert "Teacher" in agent.compute_losses(sample_window(agent), agent.compute_targets())[0]
    agent = collect_second_rollout(ppo__teacher_weight=4, ppo__teacher_steps=256)
    assert "Teacher" not in agent.compute_losses(sample_window(agent), agent.compute_targets())[0]


@pytest.mark.parametrize(
    ("final_noise", "progress", "expected_std"),
    [(0.25, 0.4, 1), (0.25, 0.75, 0.5), (0.25, 1, 0.25), (2, 1, 1), (None, 1, 1)],
)
def test_action_noise_decays_between_rollouts_and_is_not_checkpointed(
    final_noise, progress, expected_std
):
    changes = {
        "ppo__final_noise": final_noise,
        "ppo__learning_rate": 1e-9,
        "network__initial_log_std": 0,
    }
    agent, resumed = collect_second_rollout(**changes), collect_second_rollout(**changes)
    agent.progress = progress
    agent.update()
    assert max(agent.tracking_data["Policy / KL divergence"]) < 1e-6  # constant within a rollout
    resumed.load_state_dict(agent.state_dict())
    for learner, expected in ((agent, expected_std), (resumed, 1)):
        learner.compute_losses(sample_window(learner), learner.compute_targets())
        assert learner.policy.distribution().scale[0, 0].tolist() == pytest.approx([expected] * 4)
