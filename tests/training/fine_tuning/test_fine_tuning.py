"""`train --from` with a policy file, or with a run whose critic does not fit."""

import json
import shutil
import sys

import onnx
import pytest
import torch

from helpers import LAB, TINY
from pursuit_deploy.policy import METADATA_KEY, Policy
from pursuit_sim import InputError, load_scenario
from pursuit_training.artifacts.export import export_policy
from pursuit_training.distributed.resources import Compute
from pursuit_training.fine_tuning.actor_recovery import recover_weights
from pursuit_training.fine_tuning.parent import read_parent
from pursuit_training.fine_tuning.thrust_rescaling import rescale_thrust
from pursuit_training.plan import plan_run
from pursuit_training.recipe import load_recipe
from pursuit_training.run import load_actor, train
from pursuit_training.task.agent_factory import build_actor
from pursuit_training.task.deterministic_actor import DeterministicActor
from support.training_runs import read_newest_checkpoint, resume_run

MODULE = "support.training_plugins"
PLUGIN_ENCODER = f"{MODULE}.PooledEncoder"
SHORT_EPISODES = {"episode.seconds": 0.4}


def get_graph_weights(actor):
    """Return the tensors of an actor's state that a policy file contains."""
    return {name: v for name, v in actor.items() if not name.startswith(("auxiliary", "log_std"))}


def read_agent(run_directory):
    return read_newest_checkpoint(run_directory)["agent"]


def export_random_actor(path, overrides):
    scenario = load_scenario("open", SHORT_EPISODES)
    recipe = load_recipe("fast", scenario, TINY | overrides)
    actor = build_actor(scenario, recipe)
    export_policy(actor, scenario, {"recipe": recipe.model_dump(mode="json")}, path)
    return actor


@pytest.mark.parametrize("name", ["open", "wall", "flight-open", "flight-wall", "flight-random"])
def test_actor_of_shipped_policy_is_recovered(name):
    parent = read_parent(name)
    parent.policy.scenario = load_scenario(parent.scenario, SHORT_EPISODES)
    actor = build_actor(parent.scenario, parent.recipe)
    recover_weights(actor, parent.policy)
    frame = torch.full((1, 64, 64), 2.0), torch.zeros(1, 64, 64), torch.zeros(1, 4)
    inputs = (*frame, torch.zeros(1, parent.policy.memory_size))
    expected = parent.policy(*(values.numpy() for values in inputs))[0]
    assert DeterministicActor(actor)(*inputs)[0].detach().numpy() == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("encoder", ["paper", PLUGIN_ENCODER])
def test_weights_of_other_encoders_are_recovered_exactly(encoder, tmp_path):
    expected = export_random_actor(tmp_path / "policy.onnx", {"network.encoder": encoder})
    parent = read_parent(tmp_path / "policy.onnx")
    actor = build_actor(parent.scenario, parent.recipe)
    recover_weights(actor, parent.policy)
    weights = (get_graph_weights(model.state_dict()) for model in (actor, expected))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_actor_is_frozen_during_warm_up_and_run_resumes_without_the_file(tiny_run, tmp_path):
    path, run = shutil.copy(tiny_run / "policy.onnx", tmp_path / "parent.onnx"), tmp_path / "run"
    overrides = SHORT_EPISODES | {"fine_tuning.warm_up_steps": 256, "fine_tuning.max_noise": 0.1}
    train(*plan_run(start_from=path, steps=256, out=run, overrides=overrides))
    parent, state = read_agent(tiny_run)["policy"], read_agent(run)
    initial = torch.load(run / "checkpoints/step-000000000000.pt", weights_only=True)["agent"]
    expected = get_graph_weights(parent)
    torch.testing.assert_close(get_graph_weights(state["policy"]), expected, rtol=0, atol=0)
    noise_ratios = (parent["log_std"] - parent["log_std"].max()).exp()
    torch.testing.assert_close(state["policy"]["log_std"].exp(), 0.1 * noise_ratios)
    for model, key in (("value", "head.output.weight"), ("policy", "auxiliary_head.output.weight")):
        assert not torch.equal(state[model][key], initial[model][key])

    path.unlink()
    metrics = {}
    settings, _ = plan_run(out=run, resume=True, steps=512)
    train(settings, run, resume=True, on_metrics=lambda _, values: metrics.update(values))
    key, max_learning_rate = "head.output.bias", settings.recipe.fine_tuning.max_learning_rate
    change = (read_agent(run)["policy"][key] - parent[key]).abs().max()
    assert 0 < change < 4 * max_learning_rate  # 4 steps of Adam
    assert metrics["Learning / Learning rate"] == pytest.approx(max_learning_rate)
    assert "Loss / Teacher loss" not in metrics
    assert Policy(run).metadata["training"]["started_from"] == "parent.onnx"


@pytest.mark.slow
def test_two_workers_fine_tune_a_shipped_policy_within_a_short_budget(tmp_path):
    options = {"room": LAB, "steps": 1024, "overrides": TINY | SHORT_EPISODES}
    train(
        *plan_run(start_from="flight-random", out=tmp_path, **options), compute=Compute(workers=2)
    )
    parent = read_parent("flight-random")
    parent_actor = build_actor(parent.scenario, parent.recipe)
    recover_weights(parent_actor, parent.policy)
    change = load_actor(tmp_path).network.head.output.weight - parent_actor.head.output.weight
    assert 0 < change.abs().max() < 0.1


def test_off_policy_learner_inherits_the_actor_and_its_target(tiny_run, tmp_path):
    sizes = {"environments": 8, "replay_steps": 512, "sequences": 4, "sequence_steps": 4}
    overrides = SHORT_EPISODES | {f"off_policy.{key}": value for key, value in sizes.items()}
    options = {"start_from": tiny_run / "policy.onnx", "steps": 256, "overrides": overrides}
    train(*plan_run(recipe="off-policy", out=tmp_path, **options))
    expected = get_graph_weights(read_agent(tiny_run)["policy"])
    for name in ("policy", "target_policy"):
        actual = get_graph_weights(read_agent(tmp_path)[name])
        torch.testing.assert_close(actual, expected, rtol=0, atol=0.01)


def test_run_with_another_state_size_supplies_only_its_actor(tiny_run, tmp_path):
    overrides = SHORT_EPISODES | {"room_features": True}
    train(*plan_run(start_from=tiny_run, steps=256, out=tmp_path, overrides=overrides))
    weights = (get_graph_weights(read_agent(run)["policy"]) for run in (tmp_path, tiny_run))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert resume_run(tmp_path, steps=512)["steps"] == 512


@pytest.mark.parametrize("encoder", ["nearest-patches", PLUGIN_ENCODER])
@torch.no_grad()
def test_rescaled_actor_commands_the_same_thrust_to_weight_and_rate_fractions(encoder):
    scenarios = load_scenario("flight-open"), load_scenario("flight-open-plus")
    recipe = load_recipe("fast", scenarios[0], {"network.encoder": encoder})
    actor = DeterministicActor(build_actor(scenarios[0], recipe))
    frame, results = (1 + torch.rand(1, 64, 64), torch.zeros(1, 64, 64)), []
    for scenario in scenarios:
        rescale_thrust(actor.network, scenarios[0].action, scenario.action)
        hover = torch.tensor([[0.1, 0.2, 0.3, scenario.action.hover]])
        action, memory = actor(*frame, hover, torch.zeros(1, actor.memory_size))
        thrust = scenario.action_scale.to_command(action.numpy())[0, 3] / scenario.airframe.mass
        results.append((action[0, :3], torch.tensor(thrust).float(), memory))
    torch.testing.assert_close(*results)


def test_plugins_of_a_policy_file_must_be_named_by_the_user(tmp_path, monkeypatch):
    plugins = {
        "network.encoder": PLUGIN_ENCODER,
        "critic": "pursuit_training.ablations.MemoryOnly",
        f"reward_terms.{MODULE}.YawRate": -0.1,
    }
    export_random_actor(tmp_path / "policy.onnx", plugins)
    monkeypatch.setitem(sys.modules, MODULE, None)  # makes an import fail
    options = {"start_from": tmp_path / "policy.onnx", "out": tmp_path / "run"}
    for omitted_key, value in plugins.items():
        overrides = {key: plugins[key] for key in plugins.keys() - {omitted_key}}
        with pytest.raises(InputError, match=f"add --set {omitted_key}={value}$"):
            plan_run(overrides=overrides, **options)
    assert plan_run(overrides=plugins, **options)[0].recipe.network.encoder == PLUGIN_ENCODER


def test_file_whose_graph_differs_from_its_recipe_is_refused(tmp_path):
    path = tmp_path / "policy.onnx"
    export_random_actor(path, {})
    model = onnx.load(path)
    metadata = json.loads(model.metadata_props[0].value)
    metadata["training"]["recipe"]["network"]["encoder"] = "nearest-patches"
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(metadata)})
    onnx.save(model, path)
    with pytest.raises(InputError, match="not the actor that its recipe describes"):
        train(*plan_run(start_from=path, steps=256, out=tmp_path / "run"))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "fast"}, r"another `network\.encoder` \(nearest-patches, not patches\)"),
        ({"overrides": {"ppo.teacher_weight": 1}}, "`fine_tuning.teacher_weight` applies"),
        ({"overrides": {"max_noise": 1}}, r"did you mean `fine_tuning\.max_noise`"),
        ({"start_from": None, "overrides": {"fine_tuning.max_noise": 1}}, "applies to --from"),
    ],
)
def test_unusable_options_are_refused(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        plan_run("flight-open", **{"start_from": "flight-random", "out": tmp_path} | options)


def test_camera_errors_are_inherited_unless_the_scenario_has_the_key(tmp_path):
    def plan_camera_errors(scenario, **options):
        settings, _ = plan_run(
            scenario, start_from="flight-random", out=tmp_path / "run", **options
        )
        return settings.scenario.camera_errors

    expected = Policy("flight-random").scenario.camera_errors
    assert expected is not None
    assert plan_camera_errors(None, room=LAB) == plan_camera_errors("flight-open-plus") == expected
    changed = plan_camera_errors("flight-open", overrides={"camera_errors.mounting_deg": 9})
    assert changed == expected.model_copy(update={"mounting_deg": 9})
    (tmp_path / "ideal.yaml").write_text("extends: flight-open\ncamera_errors: null")
    assert plan_camera_errors(tmp_path / "ideal.yaml") is None
    assert plan_camera_errors("flight-open", overrides={"camera_errors": None}) is None
