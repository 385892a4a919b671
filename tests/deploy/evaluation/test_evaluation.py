"""Episode collection, summary metrics and the episodes CSV."""

import csv
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pursuit_deploy.evaluation import evaluate
from pursuit_deploy.evaluation.episodes import run_episodes
from pursuit_deploy.evaluation.metrics import summarise_episodes
from pursuit_deploy.evaluation.records import EpisodeRecords
from pursuit_deploy.pilot import Pilot
from pursuit_sim import InputError, load_scenario
from pursuit_sim.constants import CONTROL_DT, Evader, Outcome
from pursuit_sim.env import PursuitEnv, PursuitVectorEnv
from pursuit_sim.utils.seeds import MAX_SEED, get_evaluation_seed, get_training_seed


def collect_records(policy, num_envs, episodes):
    env = PursuitVectorEnv(num_envs, policy.scenario)
    return run_episodes(Pilot(policy, num_envs), env, episodes, get_evaluation_seed(0))


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def reject_env_creation(num_envs, scenario):
    raise RuntimeError("evaluation started")


def test_episodes_do_not_depend_on_batch_size(tiny_policy):
    expected, actual = (collect_records(tiny_policy, num_envs, 40) for num_envs in (40, 7))
    assert expected.outcomes.all()
    np.testing.assert_equal(actual.outcomes, expected.outcomes)
    np.testing.assert_equal(actual.evaders, expected.evaders)
    for name in ("seconds", "min_separations", "returns"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-3)


def test_records_match_single_environment_rollouts(flight_policy):
    scenario = flight_policy.resolve_scenario(overrides={"noise.frame_loss": 0})
    vector_env = PursuitVectorEnv(1, scenario)
    records = run_episodes(Pilot(flight_policy), vector_env, 3, seed=5)
    env = PursuitEnv(scenario)
    for index in range(3):
        observation, info = env.reset(seed=None if index else 5)
        pilot, rewards = Pilot(flight_policy), []
        while not info["outcome"]:
            action = pilot.act(observation["depth"][None], observation["mask"][None])[0]
            observation, reward, *_, info = env.step(action)
            rewards.append(reward)
        assert records.outcomes[index] == info["outcome"]
        assert records.returns[index] == pytest.approx(sum(rewards))
        assert records.seconds[index] == pytest.approx(len(rewards) * CONTROL_DT)
        is_within_reach = records.min_separations[index] <= scenario.episode.capture_distance
        assert is_within_reach == (info["outcome"] == Outcome.CAPTURE)


def test_summary_excludes_evader_crashes_from_capture_rate():
    records = EpisodeRecords(
        outcomes=np.repeat([Outcome.CAPTURE, Outcome.EVADER_CRASH, Outcome.TIMEOUT], [6, 2, 2]),
        evaders=np.repeat([Evader.HOVER, Evader.CIRCLE, Evader.HOVER], [6, 2, 2]),
        seconds=np.array([1, 2, 3, 4, 5, 9, 0.5, 0.5, 10, 10]),
        min_separations=np.array([0.3, 0.3, 0.25, 0.3, 0.3, 0.3, 2, 1.5, np.nan, 1]),
        returns=np.zeros(10),
        intervention_counts=np.array([0, 3, 0, 0, 0, 0, 1, 0, 0, 1]),
        follow_fractions=np.ones(10),
    )
    result = summarise_episodes(load_scenario("pair-open"), records)
    assert (result["episodes"], result["action_mode"]) == (10, "mean")
    assert result["outcomes"] == {
        "capture": 0.6, "timeout": 0.2, "out_of_bounds": 0, "collision": 0,
        "evader_crash": 0.2, "non_finite": 0, "guard": 0,
    }  # fmt: skip
    keys = ("capture_rate", "median_capture_seconds", "min_separation_m")
    keys += ("intervention_rate", "contacts", "follow_fraction")
    groups = {"all": result, **result["by_evader"]}
    assert {name: [group[key] for key in keys] for name, group in groups.items()} == {
        "all": [0.75, 3.5, 0.25, 0.3, 2, None],
        "hover": [0.75, 3.5, 0.25, 0.25, 0, None],
        "circle": [None, None, 1.5, 0.5, 2, None],
    }


@given(st.integers(0, MAX_SEED), st.integers(0, 2**40), st.integers(0, MAX_SEED))
def test_training_and_evaluation_seeds_are_disjoint(seed, rollout_count, evaluation_seed):
    training_seed = get_training_seed(seed, rollout_count)
    assert training_seed < 2**63 <= get_evaluation_seed(evaluation_seed) < 2**64


def test_evaluation_is_deterministic_for_seed(tiny_policy):
    first, repeated, other = (evaluate(tiny_policy, episodes=100, seed=seed) for seed in (1, 1, 2))
    assert first == repeated
    assert first["by_evader"] != other["by_evader"]


def test_importing_evaluation_does_not_import_scipy_stats():
    script = "import sys, pursuit_deploy.evaluation; sys.exit('scipy.stats' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_csv_rows_reproduce_summary_and_escape_formulas(flight_policy, tmp_path):
    path = tmp_path / "new" / "episodes.csv"
    evaluate(flight_policy, episodes=1, episodes_csv=path)
    scenario = flight_policy.resolve_scenario(overrides={"name": '=1+1,"é"'})
    result = evaluate(flight_policy, scenario, episodes=9, seed=3, episodes_csv=path)
    rows = read_rows(path)
    assert [row["episode"] for row in rows] == [str(index) for index in range(9)]
    assert {(row["policy"], row["scenario"], row["seed"]) for row in rows} == {
        (str(flight_policy.path), '\'=1+1,"é"', "3")
    }
    assert {row["evader"] for row in rows} == set(result["by_evader"])
    capture_seconds = [float(row["seconds"]) for row in rows if row["outcome"] == "capture"]
    assert np.median(capture_seconds) == result["median_capture_seconds"]
    assert min(float(row["min_separation_m"]) for row in rows) == result["min_separation_m"]
    assert all(np.isfinite(float(row["return"])) for row in rows)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("policy.onnx", r"must be a \.csv file"),
        ("trajectory.csv", "is not an episodes CSV"),
        ("directory.csv", "directory.csv is a"),
        ("trajectory.csv/episodes.csv", "cannot write"),
    ],
)
def test_unusable_csv_path_is_refused_before_evaluation(flight_policy, tmp_path, name, message):
    (tmp_path / "trajectory.csv").write_text("t,x,y,z\n")
    (tmp_path / "directory.csv").mkdir()
    with pytest.raises(InputError, match=message):
        evaluate(flight_policy, create_env=reject_env_creation, episodes_csv=tmp_path / name)
    assert (tmp_path / "trajectory.csv").read_text() == "t,x,y,z\n"
    assert len(list(tmp_path.iterdir())) == 2


def test_failed_evaluation_preserves_previous_csv(flight_policy, tmp_path):
    path = tmp_path / "episodes.csv"
    evaluate(flight_policy, episodes=1, episodes_csv=path)
    with pytest.raises(RuntimeError, match="evaluation started"):
        evaluate(flight_policy, create_env=reject_env_creation, episodes_csv=path)
    assert len(read_rows(path)) == 1
    assert list(tmp_path.iterdir()) == [path]
