"""Evaluation in random rooms, and in the room of `--room`."""

import csv
import json
import runpy
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from helpers import LAB, ROOT
from pursuit_cli.main import app
from pursuit_deploy.evaluation import evaluate
from pursuit_deploy.evaluation.episodes_csv import COLUMNS
from pursuit_deploy.policy import Policy
from pursuit_sim import InputError, load_scenario
from pursuit_sim.env import PursuitVectorEnv
from pursuit_sim.scene.pool import draw_rooms
from pursuit_sim.utils.seeds import get_evaluation_seed, get_training_seed


@pytest.fixture(scope="module")
def policy():
    return Policy("flight-random")


def test_room_replaces_only_the_geometry_and_overrides_apply_to_it(policy):
    expected = policy.scenario.with_room(load_scenario(LAB))
    scenario = policy.resolve_scenario(room=LAB)
    assert scenario == expected.model_copy(update={"name": "flight-random@lab"})
    assert policy.resolve_scenario(scenario, room="wall").name == "flight-random@wall"
    assert not policy.resolve_scenario(overrides={"room.ceiling": False}, room=LAB).room.ceiling
    with pytest.raises(InputError, match="one fixed room"):
        policy.resolve_scenario(overrides={"random_rooms.pool_size": 4}, room=LAB)


def test_evaluation_uses_unseen_rooms_and_csv_gives_their_indices(policy, tmp_path):
    overrides = {"random_rooms.pool_size": 3, "episode.seconds": 0.2}
    scenario, path = policy.resolve_scenario(overrides=overrides), tmp_path / "episodes.csv"
    env = PursuitVectorEnv(5, scenario)
    path.write_text(",".join(COLUMNS[:9]) + "\n")  # a file of an earlier release is replaced
    evaluate(policy, scenario, episodes=5, create_env=lambda *_: env, episodes_csv=path)
    with path.open(newline="") as file:
        assert [row["room"] for row in csv.DictReader(file)] == list("01201")
    evaluation_sizes, training_sizes = (
        draw_rooms(scenario, seed).sizes for seed in (get_evaluation_seed(0), get_training_seed(0))
    )
    for env_id in range(5):
        episode_index = env.simulator.get_episode_status(env_id).episode_index
        size = env.simulator.get_room_scenario(env_id).room.size
        assert size == tuple(evaluation_sizes[episode_index % 3])
        assert not np.all(training_sizes == size, axis=1).any()


@pytest.mark.parametrize("arguments", ["eval flight-random", "eval flight-random flight-open"])
def test_eval_command_takes_a_room(arguments):
    options = ["--room", str(LAB), "--episodes=2", "--set=episode.seconds=0.2", "--json"]
    result = json.loads(CliRunner().invoke(app, [*arguments.split(), *options]).stdout)
    assert result["scenario"] == "flight-random@lab"


def test_rooms_benchmark_saves_the_room_that_it_lists(tmp_path, monkeypatch, capsys):
    path, script = tmp_path / "hard.yaml", str(ROOT / "benchmarks/rooms.py")
    options = ["flight-random", "--rooms=3", "--episodes=2", "--worst=1", "--set=episode.seconds=1"]
    monkeypatch.setattr(sys, "argv", [script, *options, "--save-room", "worst", str(path)])
    runpy.run_path(script, run_name="__main__")
    room = load_scenario(path)
    assert room.random_rooms is None
    assert " x ".join(f"{side:.1f}" for side in room.room.size) in capsys.readouterr().out
