"""A recipe key that training would ignore is refused."""

import json
import re

import pytest

from pursuit_sim import InputError, load_scenario
from pursuit_training.plan import plan_run
from pursuit_training.pomdp import Agent
from pursuit_training.recipe import RECIPES, load_recipe
from pursuit_training.study.grid import list_cells, load_study

POPGYM = "popgym:popgym-RepeatPreviousEasy-v0"


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def expect_ignored(key):
    return pytest.raises(InputError, match=re.escape(f"`{key}` has no effect"))


@pytest.mark.parametrize(
    ("parent", "key", "value"),
    [
        ("off-policy", "ppo.learning_rate", 0.1),
        ("off-policy", "ppo.learning_rate", 0.008),  # the value that it inherits
        ("off-policy", "off_policy.teacher_steps", 9000),
        ("off-policy", "off_policy.teacher_weight", 1),
        ("paper", "ppo.teacher_steps", 9000),
        ("paper", "ppo.full_rate_steps", 9000),
    ],
)
def test_ignored_key_is_rejected_in_file_child_and_override(tmp_path, parent, key, value):
    section, name = key.split(".")
    (tmp_path / "custom.yaml").write_text(f"extends: {parent}\n{section}: {{{name}: {value}}}")
    (tmp_path / "child.yaml").write_text("extends: custom.yaml")
    for recipe, overrides in (("custom.yaml", {}), ("child.yaml", {}), (parent, {key: value})):
        with expect_ignored(key):
            plan_run("wall", recipe, overrides=overrides)


def test_run_specific_ignored_key_is_rejected_only_as_override(tmp_path, tiny_run):
    (tmp_path / "custom.yaml").write_text(
        "steps: 9\nroute_reward: 1\nnetwork: {initial_log_std: 0}"
    )
    options = {"scenario": "open", "steps": 5, "start_from": tiny_run}
    assert plan_run(recipe="custom.yaml", **options)[0].budget.steps == 5
    for key in ("steps", "route_reward", "network.initial_log_std"):
        with expect_ignored(key):
            plan_run(overrides={key: 1}, **options)


def test_override_may_disable_a_key_of_the_file(tmp_path):
    (tmp_path / "custom.yaml").write_text("ppo: {teacher_steps: 9000}")
    settings, _ = plan_run("wall", "custom.yaml", overrides={"ppo.teacher_weight": 0})
    assert settings.recipe.ppo.teacher_weight == 0


@pytest.mark.parametrize("name", RECIPES.list_names())
def test_copy_of_a_resolved_recipe_is_accepted(tmp_path, name):
    expected = load_recipe(name, load_scenario("open"))
    (tmp_path / "custom.yaml").write_text(f"extends: {name}\n{expected.to_yaml()}")
    assert plan_run("open", "custom.yaml")[0].recipe == expected


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("network.encoder", "paper"),
        ("network.encoder", "my_module.MyEncoder"),
        ("route_reward", 1),
        ("reward_terms", {"my_module.MyTerm": 1}),
        ("ppo.auxiliary_weight", 1),
        ("ppo.teacher_weight", 1),
        ("ppo.final_noise", 0.1),
    ],
)
def test_agent_refuses_keys_that_its_environment_ignores(key, value):
    with expect_ignored(key):
        Agent(POPGYM, overrides={key: value})


def test_study_refuses_a_key_only_if_every_run_ignores_it(tmp_path):
    def load_cells(**keys):
        path = tmp_path / "study.yaml"
        path.write_text(json.dumps({"critics": ["state"], "seeds": [1], **keys}))
        return list_cells(load_study(path))

    variants = {"high": {"route_reward": 9}}
    assert len(load_cells(scenarios=["open", "wall"], variants=variants)) == 2
    with expect_ignored("route_reward"):
        load_cells(scenarios=["open"], variants=variants)
    with expect_ignored("ppo.epochs"):
        load_cells(environments=[POPGYM], recipe="off-policy", set={"ppo": {"epochs": 2}})
