"""Planning and training in the scenarios with a real evader."""

import pytest

from helpers import TINY
from pursuit_deploy.policy import Policy
from pursuit_sim import InputError, load_scenario
from pursuit_training.artifacts.run_directory import RunDirectory
from pursuit_training.plan import plan_run
from pursuit_training.run import train

UNREACHABLE_MESSAGE = r"unreachable.*Use 0\.6 m or more"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_new_run_with_unreachable_capture_is_refused():
    with pytest.raises(InputError, match=UNREACHABLE_MESSAGE):
        plan_run("pair-open", overrides={"episode.capture_distance": 0.4})


def test_stored_run_with_unreachable_capture_resumes():
    overrides = {"evader.tracked": True}
    settings, path = plan_run("flight-open", overrides=overrides)
    assert settings.scenario.episode.capture_distance == 0.6
    scenario = load_scenario(settings.scenario, {"episode.capture_distance": 0.4})
    settings = settings.model_copy(update={"scenario": scenario})
    RunDirectory(path).write_settings(settings)
    assert plan_run(out=path, resume=True) == (settings, path)
    assert plan_run("flight-open", overrides=overrides, resume=True) == (settings, path)
    with pytest.raises(InputError, match=r"another `scenario\.episode\.capture_distance`"):
        plan_run(out=path, overrides={"episode.capture_distance": 0.6}, resume=True)


def test_route_reward_is_refused_in_a_follow_scenario():
    with pytest.raises(InputError, match=r"`route_reward` has no effect.*follow task"):
        plan_run("follow-random", overrides={"route_reward": 1})


@pytest.mark.parametrize(
    ("scenario", "parent", "score_key"),
    [
        ("pair-random", "flight-random", "training_capture_rate"),
        ("follow-random", "pair-random", "training_follow_fraction"),
    ],
)
def test_shipped_policy_is_fine_tuned_for_the_next_task(scenario, parent, score_key):
    overrides = TINY | {"ppo.epochs": 1, "episode.seconds": 3.2, "random_rooms.pool_size": 4}
    result = train(*plan_run(scenario, steps=768, start_from=parent, overrides=overrides))
    keys = {key for key in result if key.startswith("training_") and result[key] is not None}
    assert keys == {score_key, "training_intervention_rate"}
    policy_scenario = Policy(result["policy"]).scenario
    assert (policy_scenario.name, policy_scenario.is_pair) == (scenario, True)
