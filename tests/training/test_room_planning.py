"""The settings of a run in random rooms, or in the room of `--room`."""

import pytest

from helpers import LAB
from pursuit_sim import InputError, load_scenario
from pursuit_training.artifacts.run_directory import RunDirectory
from pursuit_training.plan import plan_run


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("scenario", "options", "expected"),
    [
        ("flight-open", {}, "fast"),
        ("flight-open", {"overrides": {"camera_errors.mounting_deg": 2}}, "rooms"),
        ("flight-random", {"overrides": {"camera_errors": None}}, "rooms"),
        ("flight-random", {"room": LAB}, "rooms"),
        ("flight-random", {"recipe": "careful"}, "careful"),
    ],
)
def test_default_recipe_depends_on_the_scenario(scenario, options, expected):
    assert plan_run(scenario, **options)[0].recipe.name == expected


def test_run_in_a_room_is_named_after_it_and_resumes_only_there():
    settings, path = plan_run("flight-random", room=LAB)
    assert (settings.scenario.name, str(path)) == ("flight-random@lab", "runs/flight-random-lab")
    assert settings.scenario.obstacles == load_scenario(LAB).obstacles
    RunDirectory(path).write_settings(settings)
    for options in ({"out": path}, {"out": path, "room": LAB}):
        assert plan_run(resume=True, **options) == (settings, path)
    assert plan_run("flight-random", room=LAB, resume=True) == (settings, path)
    with pytest.raises(InputError, match="cannot resume"):
        plan_run(out=path, room="wall", resume=True)


def test_unknown_key_hint_covers_the_optional_sections():
    with pytest.raises(InputError, match=r"did you mean `random_rooms\.pool_size`"):
        plan_run("flight-random", overrides={"random_room.pool_size": 8})
