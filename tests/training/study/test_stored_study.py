"""Compatibility with a study directory that release 0.3.0 wrote from tiny.yaml."""

import csv
import shutil

import pytest

from helpers import DATA
from pursuit_deploy.policy import Policy
from pursuit_training.plan import plan_run
from pursuit_training.study import run
from pursuit_training.study.grid import list_cells, load_study

RELEASE_DIRECTORY = DATA / "release-0.3.0"


@pytest.fixture
def study_directory(tmp_path):
    return shutil.copytree(RELEASE_DIRECTORY / "study", tmp_path / "study")


def read_run_files(study_directory):
    paths = (study_directory / "runs").rglob("*")
    return {path: path.read_bytes() for path in paths if path.is_file()}


@pytest.mark.parametrize("source", ["tiny.yaml", "study/study.yaml"])
def test_stored_study_reuses_all_runs_and_rebuilds_report(study_directory, monkeypatch, source):
    monkeypatch.setattr(run, "connect_ray", lambda address: pytest.fail("a run was not reused"))
    run_files = read_run_files(study_directory)
    csv_path = study_directory / "results.csv"
    expected_csv = csv_path.read_text()
    csv_path.unlink()

    result = run.run_study(load_study(RELEASE_DIRECTORY / source), study_directory)

    assert (result["runs"], result["reused"], result["failed"]) == (2, 2, [])
    assert read_run_files(study_directory) == run_files
    assert csv_path.read_text() == expected_csv
    expected_rows = csv.DictReader(expected_csv.splitlines())
    for summary, row in zip(result["scores"], expected_rows, strict=True):
        assert (summary["critic"], summary["runs"], len(summary["iqm"])) == (row["critic"], 1, 4)
        assert summary["iqm"] == {name: [float(row[name]), None, None] for name in summary["iqm"]}
    report = (study_directory / "report.html").read_text()
    for expected_text in ("2 of 2 runs finished", ">-9.85<", ">-9.81<", ">25.0<", "data:image/png"):
        assert expected_text in report


def test_stored_study_runs_keep_directory_names_settings_and_policies(study_directory):
    cells = list_cells(load_study(RELEASE_DIRECTORY / "tiny.yaml"))
    run_directories = sorted((study_directory / "runs").iterdir())
    assert [cell.key for cell in cells] == [directory.name for directory in run_directories]
    for cell, directory in zip(cells, run_directories, strict=True):
        settings, _ = plan_run(out=directory, resume=True)
        assert (settings.scenario, settings.recipe) == (cell.scenario, cell.recipe)
        assert Policy(directory).metadata["training"]["recipe"]["critic"] == cell.recipe.critic
