"""No command loses a trained policy or a user's file, or exports an untrained policy."""

import shutil
import subprocess
import sys

import pytest
import torch

from helpers import DATA, TINY
from pursuit_deploy.policy import SHIPPED_DIRECTORY, Policy
from pursuit_sim.utils.errors import InputError, RunError
from pursuit_training.artifacts import checkpoints
from pursuit_training.artifacts.run_directory import RunDirectory, lock_directory
from pursuit_training.plan import plan_run
from pursuit_training.run import export_run, train
from pursuit_training.study.directory import record_study, require_study_directory
from pursuit_training.study.grid import list_cells, load_study
from pursuit_training.study.run import run_study
from support.training_runs import get_newest_checkpoint, read_files, resume_run


@pytest.fixture
def run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


def zero_middle_bytes(path):
    with path.open("rb+") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(2**16))


def assert_refused(directory, message, function, *arguments, **options):
    expected = read_files(directory)
    with pytest.raises(InputError, match=message):
        function(*arguments, **options)
    assert read_files(directory) == expected


def test_resume_without_checkpoints_is_refused(run):
    shutil.rmtree(run / "checkpoints")
    assert_refused(run, "holds no checkpoint", resume_run, run)


def test_run_killed_before_its_first_checkpoint_resumes(run, tmp_path):
    (killed_run := tmp_path / "killed").mkdir()
    shutil.copy(run / "settings.yaml", killed_run)
    assert resume_run(killed_run, steps=256)["steps"] == 256


def test_zeroed_checkpoint_is_refused(run, tmp_path):
    zero_middle_bytes(get_newest_checkpoint(run))
    assert_refused(run, "damaged", export_run, run)
    assert_refused(run, "damaged", resume_run, run, steps=2048)
    assert_refused(tmp_path, "damaged", train, *plan_run(out=tmp_path / "new", start_from=run))


def test_untrained_checkpoint_is_neither_exported_nor_fine_tuned(run, tmp_path):
    get_newest_checkpoint(run).unlink()
    for path in checkpoints.list_checkpoints(RunDirectory(run))[1:]:
        path.unlink()
    assert_refused(run, "is untrained", export_run, run)
    assert_refused(run, "trained for 1,024 steps", resume_run, run)
    assert_refused(tmp_path, "untrained", train, *plan_run(out=tmp_path / "new", start_from=run))


def test_resume_keeps_the_previous_policy_and_no_older_checkpoint_replaces_the_new_one(run):
    expected = Policy(run).content
    resume_run(run, steps=1280)
    assert (run / "previous-policies/step-000000001024.onnx").read_bytes() == expected
    get_newest_checkpoint(run).unlink()
    assert_refused(run, r"1,280 steps.*only 1,024", export_run, run)


def test_export_replaces_only_its_own_policy(run, tmp_path):
    other_policy = shutil.copy(SHIPPED_DIRECTORY / "wall.onnx", tmp_path)
    assert_refused(tmp_path, "another run", export_run, run, other_policy)
    (other_model := tmp_path / "detector.onnx").write_bytes(b"another model")
    assert_refused(tmp_path, "not a Pursuit policy", export_run, run, other_model)
    assert export_run(run, shutil.copy(run / "policy.onnx", tmp_path))["steps"] == 1024


def test_zeroed_policy_is_refused_until_it_is_exported_again(run):
    zero_middle_bytes(run / "policy.onnx")
    with pytest.raises(InputError, match="checksum does not match"):
        Policy(run)
    export_run(run)
    assert Policy(run).metadata["training"]["steps"] == 1024


def test_budget_that_ends_before_the_first_update_fails_and_can_be_raised(tmp_path):
    with pytest.raises(RunError, match="before the first update"):
        train(*plan_run("wall", minutes=1e-7, out=tmp_path, overrides=TINY))
    assert not (tmp_path / "policy.onnx").exists()
    assert resume_run(tmp_path, steps=1)["steps"] == 256


def test_off_policy_budget_must_outlast_the_warm_up(tmp_path):
    options = {"out": tmp_path, "overrides": {"off_policy.environments": 8}}
    with pytest.raises(InputError, match="steps must be 257 or more"):
        plan_run("wall", "off-policy", steps=256, **options)
    assert train(*plan_run("wall", "off-policy", steps=257, **options))["steps"] == 320


def test_lock_removes_only_its_own_temporary_files(tmp_path):
    for name in (".draft-2027-notes.md", ".draft-123-policy.onnx"):
        (tmp_path / name).touch()
    with lock_directory(tmp_path):
        assert [path.name for path in tmp_path.glob(".draft-*")] == [".draft-2027-notes.md"]


def test_study_refuses_the_directory_of_its_own_source_file(tmp_path):
    (path := tmp_path / "study.yaml").write_text("extends: smoke  # the user's comment")
    (tmp_path / "results.csv").write_text("the user's results")
    (tmp_path / "runs/open").mkdir(parents=True)
    assert_refused(tmp_path, "not empty", run_study, load_study(path), tmp_path)


def test_study_reopens_its_directory_and_keeps_an_edited_record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "room.yaml").write_text("extends: wall")
    study, output_directory = load_study("smoke", {"seeds": [1]}), tmp_path / "out"
    (tmp_path / "custom.yaml").write_text("scenarios: [room.yaml]\nseeds: [1]")
    output_directory.mkdir()
    record_study(study, output_directory)
    require_study_directory(output_directory)
    record_study(load_study("custom.yaml"), output_directory)
    cell = list_cells(load_study("out/study.yaml"))[0]
    assert cell.task == "room"
    (output_directory / "runs" / cell.key).mkdir()
    (output_directory / "study.yaml").write_text(edited := "extends: smoke")
    require_study_directory(output_directory)
    record_study(study, output_directory)
    assert (output_directory / "study.yaml").read_text() == edited


def test_checkpoint_has_crcs_even_if_the_process_disables_them(tmp_path, request):
    torch.serialization.set_crc32_options(False)
    request.addfinalizer(lambda: torch.serialization.set_crc32_options(True))
    checkpoints.write_checkpoint(tmp_path / "agent.pt", {"steps": 3, "weights": torch.ones(9)}, 1.0)
    assert checkpoints.read_checkpoint(tmp_path / "agent.pt", dict, "test") == (3, 1.0)


def test_stored_run_with_an_ignored_key_resumes(tmp_path):
    run = shutil.copytree(DATA / "run-format-1", tmp_path / "run")
    text = (run / "settings.yaml").read_text()
    text = text.replace("overrides:\n", "overrides:\n  ppo.teacher_steps: 5\n")
    (run / "settings.yaml").write_text(text.replace("ppo: {", "ppo: {teacher_steps: 5, "))
    (run / "policy.onnx").unlink()
    assert resume_run(run, steps=768)["steps"] == 768


def test_training_keeps_process_settings_and_reports_no_leak(tmp_path):
    script = f"""
import sys, torch, tqdm
from pursuit_cli.main import main
sys.argv[1:] = ["train", "wall", "--steps=1", "--workers=1", "--out", {str(tmp_path)!r}]
try:
    main()
finally:
    print(torch.distributions.Distribution._validate_args, hasattr(tqdm.tqdm, "_lock"))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "True False")
    assert "leaked" not in result.stderr
