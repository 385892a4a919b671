"""Training and evaluating with `--backend isaaclab`."""

import json

import pytest
from typer.testing import CliRunner

from helpers import TINY, run_pursuit_json
from pursuit_cli.main import app
from pursuit_deploy.evaluation import evaluate
from pursuit_deploy.policy import Policy
from pursuit_training.distributed.resources import Compute
from pursuit_training.plan import plan_run
from pursuit_training.run import train
from support.training_runs import resume_run

ISAAC_LAB_FLAGS = ("--backend", "isaaclab")


@pytest.mark.parametrize(
    ("scenario", "recipe", "critic"),
    [("pair-random", "fast", "memory-state"), ("wall", "paper", "history-state")],
)
def test_recipe_trains_and_exports(scenario, recipe, critic, tmp_path):
    overrides = TINY | {"critic": critic, "ppo.epochs": 1, "episode.seconds": 0.6}
    plan = plan_run(scenario, recipe, steps=256, out=tmp_path, overrides=overrides)
    assert train(*plan, compute=Compute("isaaclab"))["steps"] == 256
    policy = Policy(tmp_path)
    assert policy.scenario.name == scenario
    assert policy.metadata["training"]["recipe"]["critic"] == critic


def test_run_resumes_in_either_back_end(tmp_path):
    plan = plan_run("flight-wall", steps=256, out=tmp_path, overrides=TINY)
    assert train(*plan, compute=Compute("isaaclab"))["steps"] == 256
    assert resume_run(tmp_path, steps=512)["steps"] == 512
    command = ("train", "--resume", "--out", tmp_path, "--steps", 768, "--workers", 2)
    assert run_pursuit_json(*command, *ISAAC_LAB_FLAGS)["steps"] == 768


def test_capture_rate_in_random_rooms_matches_built_in_simulator(make_isaac_env):
    policy = Policy("flight-random")
    scenario = policy.resolve_scenario(None, {"episode.seconds": 3.0})
    expected = evaluate(policy, scenario, 16)
    actual = evaluate(
        policy, scenario, 16, create_env=lambda num_envs, source: make_isaac_env(source, num_envs)
    )
    assert actual["capture_rate"] > 0
    assert actual["capture_rate"] == pytest.approx(expected["capture_rate"], abs=2 / 16)


def test_capture_rate_in_isaac_lab_matches_built_in_simulator():
    expected = evaluate(Policy("open"), episodes=40)
    arguments = ["eval", "open", "--episodes=40", "--json", *ISAAC_LAB_FLAGS]
    actual = json.loads(CliRunner().invoke(app, arguments).stdout)
    assert actual["capture_rate"] >= 0.9
    assert actual["capture_rate"] == pytest.approx(expected["capture_rate"], abs=0.05)
