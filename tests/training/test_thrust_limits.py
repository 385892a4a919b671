"""Training refuses a drone that cannot fly, and assumes only the thrust that a drone has."""

import pytest

from helpers import DATA, run_pursuit
from pursuit_sim import Scenario
from pursuit_training.artifacts.run_directory import RunDirectory
from pursuit_training.plan import plan_run

HEAVY_PLUS = DATA / "room-heavy-plus.yaml"


def test_train_refuses_an_overweight_drone_before_it_writes_anything(tmp_path):
    result = run_pursuit(
        "train", HEAVY_PLUS, "--set=airframe.mass=0.041", "--out", tmp_path / "run"
    )
    message = " ".join(result.stderr.split())
    assert result.returncode != 0
    assert "(weight 0.402 N) has too little thrust to fly: 0.439 N" in message
    assert "Traceback" not in message
    assert not (tmp_path / "run").exists()


def test_stored_run_resumes_with_its_thrust_scale_and_a_new_run_gets_the_limit(tmp_path):
    settings, run_directory = plan_run(HEAVY_PLUS, out=tmp_path / "run")
    assert settings.scenario.action.max_thrust_to_weight == pytest.approx(1.21)
    data = settings.scenario.model_dump()
    data["action"]["max_thrust_to_weight"] = 1.4  # as release 0.3.0 stored it
    stored = settings.model_copy(update={"scenario": Scenario.model_validate(data)})
    run_directory.mkdir()
    RunDirectory(run_directory).write_settings(stored)
    for scenario in (None, HEAVY_PLUS):
        assert plan_run(scenario, out=run_directory, resume=True)[0].scenario == stored.scenario
    assert plan_run(start_from=run_directory, out=tmp_path / "new")[0].scenario == settings.scenario
