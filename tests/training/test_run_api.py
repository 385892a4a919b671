"""`load_actor`, the metrics callback, and the files that release 0.3.0 stored."""

import shutil

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from helpers import DATA, TINY
from pursuit_deploy.evaluation import evaluate
from pursuit_deploy.pilot import Pilot
from pursuit_deploy.policy import Policy
from pursuit_sim.env import PursuitVectorEnv
from pursuit_training.artifacts.run_directory import RunDirectory
from pursuit_training.plan import plan_run
from pursuit_training.pomdp import Agent
from pursuit_training.run import export_run, load_actor, train
from support.training_runs import read_newest_checkpoint, resume_run

RELEASE_DIRECTORY = DATA / "release-0.3.0"


def test_loaded_actor_repeats_the_stored_policy():
    policy, random_state = Policy(RELEASE_DIRECTORY / "run"), torch.get_rng_state()
    actor = load_actor(RELEASE_DIRECTORY / "run")
    assert torch.equal(torch.get_rng_state(), random_state)
    env, pilot = PursuitVectorEnv(2, policy.scenario), Pilot(policy, 2)
    observation, memory, single_memory = env.reset(seed=0)[0], None, None
    for _ in range(5):
        expected = pilot.act(observation["depth"], observation["mask"])
        actions, memory = actor.step(observation, memory)
        single_observation = {name: values[0] for name, values in observation.items()}
        single_action, single_memory = actor.step(single_observation, single_memory)
        np.testing.assert_allclose(actions.numpy(), expected, atol=1e-4)
        np.testing.assert_allclose(single_action.numpy(), expected[0], atol=1e-4)
        observation = env.step(expected)[0]


def test_loaded_actor_is_differentiable(tiny_run):
    actor, depth = load_actor(tiny_run), torch.full((1, 64, 64), 2.0, requires_grad=True)
    memory = torch.zeros(1, actor.memory_size)
    actions, _ = actor(depth, torch.zeros(1, 64, 64), torch.zeros(1, 4), memory)
    actions.sum().backward()
    assert depth.grad.any()
    assert actor.network.head.output.weight.grad.any()


def test_metrics_callback_gets_the_tensorboard_scalars_and_changes_no_weight(tiny_run, tmp_path):
    metrics_by_step = {}
    planned = plan_run("wall", steps=1024, out=tmp_path, overrides=TINY)
    train(*planned, on_metrics=metrics_by_step.__setitem__)
    assert list(metrics_by_step) == [256, 512, 768, 1024]
    curves, metrics = (
        EventAccumulator(str(tmp_path / "tensorboard")).Reload(),
        metrics_by_step[1024],
    )
    expected = {tag: curves.Scalars(tag)[-1].value for tag in curves.Tags()["scalars"]}
    assert metrics == pytest.approx(expected)
    assert {type(value) for value in metrics.values()} == {float}
    weights = (read_newest_checkpoint(run)["agent"]["policy"] for run in (tmp_path, tiny_run))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_metrics_callback_error_propagates_after_saving_and_exporting(tmp_path):
    step_counts = []

    def fail_at_third_update(steps, metrics):
        step_counts.append(steps)
        if steps == 768:
            raise ConnectionError("tracker is offline")

    planned = plan_run("wall", steps=10**6, out=tmp_path, overrides=TINY)
    with pytest.raises(ConnectionError, match="tracker is offline"):
        train(*planned, on_metrics=fail_at_third_update)
    assert step_counts == [256, 512, 768]
    assert read_newest_checkpoint(tmp_path)["agent"]["steps"] == 768
    assert Policy(tmp_path).metadata["training"]["steps"] == 768
    assert resume_run(tmp_path, steps=1024)["steps"] == 1024


def test_stored_run_evaluates_exports_and_resumes(tmp_path):
    run = shutil.copytree(RELEASE_DIRECTORY / "run", tmp_path / "run")
    stored_policy = Policy(run)
    recipe = RunDirectory(run).read_settings().recipe
    assert recipe.model_dump(mode="json") == stored_policy.metadata["training"]["recipe"]
    expected = evaluate(stored_policy, episodes=10)["outcomes"]
    assert export_run(run)["steps"] == 512
    assert evaluate(Policy(run), episodes=10)["outcomes"] == expected
    assert resume_run(run, steps=768)["steps"] == 768


def test_stored_agent_repeats_its_mean_return():
    overrides = {"network.memory": 16, "network.actor_head": [], "network.critic_head": []}
    agent = Agent("popgym:popgym-RepeatPreviousEasy-v0", overrides=overrides)
    agent.load(RELEASE_DIRECTORY / "agent.pt")
    assert agent.evaluate(episodes=20) == pytest.approx(-0.0041666666666666675, abs=1e-12)
