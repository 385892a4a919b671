"""Studies of the scenarios with a real evader, with their cells run in this process."""

from contextlib import nullcontext

import pytest

from helpers import TINY
from pursuit_sim import InputError
from pursuit_training.study import run
from pursuit_training.study.grid import load_study
from pursuit_training.study.report import build_score_table
from pursuit_training.study.worker import run_cell


@pytest.fixture(autouse=True)
def replace_ray(monkeypatch):
    def run_cells(ray, cells, runs_directory):
        return ((cell, run_cell(cell, runs_directory)) for cell in cells)

    monkeypatch.setattr(run, "connect_ray", nullcontext)
    monkeypatch.setattr(run, "run_cells", run_cells)


def test_follow_study_is_scored_by_follow_fraction(tmp_path, write_study):
    overrides = TINY | {"ppo.epochs": 1, "episode.task": "follow", "episode.seconds": 3.2}
    path = write_study(
        scenarios=["pair-open"], critics=["state"], seeds=[1], steps=768, set=overrides
    )
    result = run.run_study(load_study(path), tmp_path / "out")
    assert build_score_table(result["scores"], 1)[1][2:5] == [
        "following in training, %",
        "following in evaluation, %",
        "interventions in evaluation, %",
    ]
    assert "data:image/png" in (tmp_path / "out/report.html").read_text()
    assert not any("capture" in metric for metric in result["scores"][0]["iqm"])


def test_study_with_unreachable_capture_is_refused(tmp_path, write_study):
    path = write_study(scenarios=["pair-open"], set=TINY | {"episode.capture_distance": 0.4})
    with pytest.raises(InputError, match="unreachable"):
        run.run_study(load_study(path), tmp_path / "out")
