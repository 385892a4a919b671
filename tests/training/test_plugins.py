"""Encoders and reward terms that a recipe names as module.Class."""

import json
import re
import sys

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from helpers import TINY
from pursuit_cli.main import app
from pursuit_deploy.evaluation import evaluate
from pursuit_deploy.policy import Policy
from pursuit_sim import InputError, load_scenario
from pursuit_sim.env import PursuitVectorEnv
from pursuit_training.distributed.resources import Compute
from pursuit_training.plan import plan_run
from pursuit_training.recipe import load_recipe
from pursuit_training.run import export_run, load_actor, train
from pursuit_training.task.reward_shaping import PluginRewards
from support.training_plugins import PooledEncoder
from support.training_runs import read_newest_checkpoint, resume_run

MODULE = "support.training_plugins"
SHORT_EPISODES = {"episode.seconds": 0.4}
SMALL = TINY | SHORT_EPISODES | {"network.memory": 8}
PLUGINS = {"network.encoder": f"{MODULE}.PooledEncoder", f"reward_terms.{MODULE}.YawRate": -0.1}


def train_small_run(run_directory, overrides, compute=None, steps=256):
    planned = plan_run("wall", steps=steps, out=run_directory, overrides=SMALL | overrides)
    return train(*planned, compute=compute)


@pytest.fixture(scope="module")
def plugin_run(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("plugins")
    train_small_run(run_directory, PLUGINS)
    return run_directory


def test_plugins_train_with_history_critic_and_resume(tmp_path):
    train_small_run(tmp_path, PLUGINS | {"critic": "history-state"})
    previous_state = read_newest_checkpoint(tmp_path)["agent"]
    assert resume_run(tmp_path, steps=512)["steps"] == 512
    state = read_newest_checkpoint(tmp_path)["agent"]
    for model, prefix in (("policy", "encoder"), ("value", "features.encoder")):
        key = f"{prefix}.plugin.layers.2.weight"
        assert not torch.equal(state[model][key], previous_state[model][key])


def test_plugins_train_off_policy(tmp_path):
    overrides = PLUGINS | SHORT_EPISODES | {"critic": "observation-state"}
    sizes = {"environments": 8, "replay_steps": 512, "sequences": 4, "sequence_steps": 4}
    overrides |= {f"off_policy.{key}": value for key, value in sizes.items()}
    result = train(*plan_run("wall", "off-policy", steps=256, out=tmp_path, overrides=overrides))
    assert result["steps"] == 256


def test_plugin_run_can_be_fine_tuned_with_other_reward_terms(plugin_run, tmp_path):
    overrides = {"ppo.learning_rate": 1e-9, f"reward_terms.{MODULE}.YawRate": 0}
    settings, _ = plan_run(steps=256, out=tmp_path, start_from=plugin_run, overrides=overrides)
    assert settings.recipe.reward_terms == {}
    train(settings, tmp_path)
    weights = (read_newest_checkpoint(run)["agent"]["policy"] for run in (plugin_run, tmp_path))
    torch.testing.assert_close(*weights)


@pytest.mark.slow
def test_leader_reports_non_finite_reward_of_another_worker(tmp_path):
    overrides = {"reward_terms": {f"{MODULE}.NonFiniteOnSecondWorker": 1}}
    with pytest.raises(InputError, match="NonFiniteOnSecondWorker must return finite values"):
        train_small_run(tmp_path, overrides, Compute(workers=2))


def test_only_training_imports_the_stored_names(plugin_run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, MODULE, None)  # makes an import fail
    monkeypatch.delattr(MODULE)
    assert evaluate(Policy(plugin_run), episodes=2)["episodes"] == 2
    for function in (load_actor, export_run):
        with pytest.raises(InputError, match=f"give --encoder {MODULE}.PooledEncoder"):
            function(plugin_run)
    assert load_actor(plugin_run, PooledEncoder).memory_size == 8
    assert export_run(plugin_run, tmp_path / "copy.onnx", PooledEncoder)["steps"] == 256
    with pytest.raises(InputError, match="no encoder"):
        resume_run(plugin_run, steps=512)


def test_export_command_imports_the_encoder_option(plugin_run):
    arguments = ["export", str(plugin_run), "--encoder", f"{MODULE}.PooledEncoder", "--json"]
    assert json.loads(CliRunner().invoke(app, arguments).stdout)["steps"] == 256


def test_load_actor_rejects_wrong_encoder_argument(plugin_run, tiny_run):
    with pytest.raises(InputError, match="not a subclass"):
        load_actor(plugin_run, torch.nn.Identity)
    with pytest.raises(InputError, match="built-in encoder patches"):
        load_actor(tiny_run, PooledEncoder)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Absent", "no encoder"),
        ("YawRate", "not a subclass of pursuit_training.plugins.Encoder"),
        ("ArgumentEncoder", "cannot be constructed without arguments"),
        ("NoSizeEncoder", "must set `size`"),
        ("WrongSizeEncoder", "must return shape (3, 9) for a batch of 3, not (3, 8)"),
        ("NonFiniteEncoder", "must return finite values"),
        ("DropoutEncoder", "remove dropout"),
        ("UnexportableEncoder", "cannot be exported to ONNX"),
        ("FixedBatchEncoder", "cannot be exported to ONNX"),
    ],
)
def test_invalid_encoder_is_rejected_before_any_file_is_written(name, message, tmp_path):
    with pytest.raises(InputError, match=re.escape(message)):
        train_small_run(tmp_path / "run", {"network.encoder": f"{MODULE}.{name}"})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({f"{MODULE}.Absent": 1}, "no reward term"),
        ({f"{MODULE}.PooledEncoder": 1}, "not a subclass of pursuit_training.plugins.RewardTerm"),
        ({f"{MODULE}.ColumnReward": 1}, "must return shape (3,) for a batch of 3, not (3, 1)"),
        ({f"{MODULE}.FloatReward": 1}, "must return a torch.Tensor, not float"),
        ({f"{MODULE}.NonFiniteReward": 1}, "must return finite values, not nan"),
        ({f"{MODULE}.YawRate": "high"}, "should be a valid number"),
        ({"YawRate": 1}, "should be module.Class"),
        ([f"{MODULE}.YawRate"], "should map module.Class to a weight"),
    ],
)
def test_invalid_reward_term_is_rejected_before_any_file_is_written(terms, message, tmp_path):
    with pytest.raises(InputError, match=re.escape(message)):
        train_small_run(tmp_path / "run", {"reward_terms": terms})
    assert not (tmp_path / "run").exists()


def test_reward_terms_get_clipped_actions_and_final_states():
    scenario = load_scenario("wall", SHORT_EPISODES)
    weights = {f"{MODULE}.StateChange": 2.0, f"{MODULE}.YawRate": -0.5}
    reference_env = PursuitVectorEnv(4, scenario)
    env = PluginRewards(PursuitVectorEnv(4, scenario), scenario, weights)
    reference_env.reset(seed=0)
    env.reset(seed=0)
    actions, episode_count = np.tile([0, 0, 3.0, 0], (4, 1)), 0
    for _ in range(12):
        states = reference_env.state()
        _, rewards, _, _, info = reference_env.step(actions)
        next_states = reference_env.state()
        for env_id in np.flatnonzero(info.get("_final_info", [])):
            next_states[env_id] = info["final_info"]["state"][env_id]
            episode_count += 1
        expected = rewards + 2 * np.abs(next_states - states).sum(1) - 0.5
        assert env.step(actions)[1] == pytest.approx(expected, rel=1e-5, abs=1e-5)
    assert episode_count


def test_reward_term_changes_the_weights_but_not_the_logged_return(tmp_path):
    weights, returns = [], []
    for index, terms in enumerate(({}, {f"{MODULE}.YawRate": -10})):
        overrides = SMALL | {"reward_terms": terms}
        planned = plan_run("wall", steps=256, out=tmp_path / str(index), overrides=overrides)
        train(*planned, on_metrics=lambda _, metrics: returns.append(metrics["Episode / Return"]))
        weights.append(read_newest_checkpoint(planned[1])["agent"]["policy"]["head.output.weight"])
    assert returns[0] == returns[1]
    assert not torch.equal(*weights)


def test_empty_reward_terms_are_absent_from_the_dump():
    scenario = load_scenario("wall")
    for overrides in ({}, {"reward_terms": None}, {"reward_terms": {f"{MODULE}.YawRate": 0}}):
        assert "reward_terms" not in load_recipe("fast", scenario, overrides).to_yaml()


@pytest.mark.parametrize("weight", [0, 1])
def test_resume_rejects_changed_reward_terms(plugin_run, weight):
    with pytest.raises(InputError, match=r"another `recipe\.reward_terms"):
        resume_run(plugin_run, overrides={f"reward_terms.{MODULE}.YawRate": weight})
