"""Run directories, checkpoints and export, through the Python interface."""

import shutil
from importlib.metadata import version

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from helpers import DATA, TINY
from pursuit_deploy.evaluation import evaluate
from pursuit_deploy.policy import Policy
from pursuit_sim import InputError, load_scenario
from pursuit_sim.utils.errors import RunError
from pursuit_training.artifacts import checkpoints, export
from pursuit_training.artifacts.run_directory import RunDirectory, lock_directory
from pursuit_training.benchmark.skrl_baseline import measure_baseline_speed
from pursuit_training.learning.algorithms.ppo import RecurrentPPO
from pursuit_training.learning.critics import CRITICS
from pursuit_training.plan import plan_run
from pursuit_training.recipe import load_recipe
from pursuit_training.run import export_run, train
from pursuit_training.task.agent_factory import build_actor
from support.training_runs import (
    get_newest_checkpoint,
    read_files,
    read_newest_checkpoint,
    resume_run,
)


@pytest.fixture
def run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


def test_run_directory_holds_settings_versions_curves_checkpoints_and_policy(tiny_run):
    settings = RunDirectory(tiny_run).read_settings()
    assert (settings.scenario, settings.recipe.ppo.environments) == (load_scenario("wall"), 8)
    assert settings.versions["torch"] == version("torch")
    curves = EventAccumulator(str(tiny_run / "tensorboard")).Reload()
    for tag in ("Episode / Capture rate", "Episode / Return", "Loss / Value loss"):
        assert curves.Scalars(tag)[-1].step == 1024
    assert (
        read_newest_checkpoint(tiny_run)["agent"]["steps"]
        == Policy(tiny_run).metadata["training"]["steps"]
        == 1024
    )


def test_same_seed_and_steps_give_identical_weights(tiny_run, tmp_path):
    train(*plan_run("wall", steps=1024, out=tmp_path, overrides=TINY))
    weights = (
        read_newest_checkpoint(directory)["agent"]["policy"] for directory in (tmp_path, tiny_run)
    )
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("recipe", "critic"),
    [*(("fast", name) for name in CRITICS), ("paper", "memory-state"), ("paper", "history-state")],
)
def test_each_recipe_and_critic_trains_resumes_and_exports(recipe, critic, tmp_path):
    overrides = TINY | {"critic": critic, "ppo.epochs": 1, "episode.seconds": 0.6}
    train(*plan_run("open", recipe, steps=256, out=tmp_path, overrides=overrides))
    assert resume_run(tmp_path, steps=512)["steps"] == 512
    assert Policy(tmp_path).metadata["training"]["recipe"]["critic"] == critic


def test_resume_continues_step_count_optimiser_and_schedule(run):
    before = read_newest_checkpoint(run)
    result = resume_run(run, steps=1280)
    after = read_newest_checkpoint(run)
    assert (result["steps"], after["seconds"] > before["seconds"]) == (1280, True)
    optimizer = after["agent"]["optimizer"]
    assert max(state["step"] for state in optimizer["state"].values()) == 5 * 2 * 2
    full_rate = RunDirectory(run).read_settings().recipe.ppo.learning_rate
    assert optimizer["param_groups"][0]["lr"] == pytest.approx(full_rate * (2 - 2 * 1024 / 1280))
    assert after["agent"]["state_preprocessor"]["current_count"] == 1 + 1280


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenario": "open"}, "another `scenario.name`"),
        ({"scenario": "wall", "seed": 3}, r"another `seed` \(0, not 3\)"),
        ({"overrides": {"critic": "state"}}, "another `recipe.critic`"),
    ],
)
def test_resume_rejects_changed_settings(run, options, message):
    with pytest.raises(InputError, match=message):
        resume_run(run, **options)


def test_existing_run_is_never_overwritten(run, tmp_path, monkeypatch):
    before = read_files(run)
    for occupied_directory, message in [(run, "already holds a run"), (tmp_path, "not empty")]:
        with pytest.raises(InputError, match=message):
            plan_run("wall", out=occupied_directory)
    with lock_directory(run), pytest.raises(InputError, match="another process"):
        resume_run(run, steps=2048)
    assert read_files(run) == before
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run, "runs/wall")
    assert str(plan_run("wall")[1]) == "runs/wall-2"
    assert str(plan_run("wall", resume=True)[1]) == "runs/wall"


def test_non_finite_run_stops_and_keeps_last_good_checkpoint(run, monkeypatch):
    update, before = RecurrentPPO.update, read_newest_checkpoint(run)["agent"]["policy"]

    def update_with_infinite_reward(agent):
        agent.rollout.rewards[0, 0] = torch.inf if agent.steps > 1024 else 0
        update(agent)

    monkeypatch.setattr(RecurrentPPO, "update", update_with_infinite_reward)
    with pytest.raises(RunError, match=r"non-finite after 1,280 steps.*step-000000001024\.pt"):
        resume_run(run, steps=4096)
    torch.testing.assert_close(read_newest_checkpoint(run)["agent"]["policy"], before)
    assert export_run(run)["steps"] == 1024


def test_failed_save_leaves_previous_checkpoint_intact(run, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    before = read_files(run)
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        checkpoints.save_checkpoint(RunDirectory(run), {"steps": 1024}, 0.0)
    assert read_files(run) == before


def test_checkpoint_cannot_run_code(run, tmp_path):
    class CodeOnUnpickle:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"format": 1, "agent": CodeOnUnpickle()}, get_newest_checkpoint(run))
    with pytest.raises(InputError, match="not a Pursuit checkpoint"):
        export_run(run)
    assert not (tmp_path / "ran").exists()


def test_truncated_checkpoint_is_named_in_the_error(run):
    path = get_newest_checkpoint(run)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=f"{path.name} is truncated"):
        resume_run(run)


def test_export_that_differs_from_the_actor_is_discarded(tmp_path, monkeypatch):
    scenario = load_scenario("open")
    actor, other = (build_actor(scenario, load_recipe("fast", scenario)) for _ in range(2))
    assert export.export_policy(actor, scenario, {}, tmp_path / "good.onnx") < 1e-5
    trace_actor = export._trace_actor
    monkeypatch.setattr(export, "_trace_actor", lambda _: trace_actor(other))
    with pytest.raises(RunError, match="differ from the actor's"):
        export.export_policy(actor, scenario, {}, tmp_path / "bad.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["good.onnx"]


def pop_separations(result):
    return [part.pop("min_separation_m") for part in (result, *result["by_evader"].values())]


def test_format_1_run_evaluates_exports_and_resumes(tmp_path):
    run = shutil.copytree(DATA / "run-format-1", tmp_path / "run")
    stored = evaluate(Policy(run), episodes=20)
    export_run(run)
    exported = evaluate(Policy(run), episodes=20)
    # The stored file was exported by another release, so distances differ by rounding.
    assert pop_separations(exported) == pytest.approx(pop_separations(stored), abs=1e-6)
    assert exported == stored
    assert resume_run(run, steps=768)["steps"] == 768


@pytest.mark.parametrize("use_optimised_encoder", [False, True])
def test_skrl_baseline_runs(use_optimised_encoder):
    assert (
        measure_baseline_speed(
            load_scenario("open"), TINY | {"ppo.epochs": 1}, use_optimised_encoder
        )
        > 0
    )


def test_fine_tuning_inherits_weights_and_leaves_parent_run_unchanged(run, tmp_path):
    before, child_run = read_files(run), tmp_path / "new"
    overrides = {"ppo.learning_rate": 1e-9}
    train(*plan_run("open", steps=256, out=child_run, start_from=run, overrides=overrides))
    parent_state, child_state = (
        read_newest_checkpoint(run)["agent"],
        read_newest_checkpoint(child_run)["agent"],
    )
    torch.testing.assert_close(child_state["policy"], parent_state["policy"])
    assert (child_state["steps"], child_state["inherited_steps"]) == (256, 1024)
    assert Policy(child_run).scenario.name == "open"
    assert read_files(run) == before
    with pytest.raises(InputError, match=r"another `network\.memory`"):
        plan_run("open", start_from=run, overrides={"network.memory": 8})
    shutil.rmtree(run)
    assert resume_run(child_run, steps=512)["steps"] == 512
