"""The `pursuit` command, run as users run it."""

import json
import signal
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from helpers import COMMAND, TINY_FLAGS, run_pursuit, run_pursuit_json
from pursuit_cli.main import app
from pursuit_deploy.policy import Policy
from pursuit_deploy.reporting import video
from pursuit_sim import InputError
from pursuit_sim.utils.files import choose_output_path


def wait_while_running(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start_training(out, command=COMMAND):
    arguments = ["train", "open", "--steps", "1e9", "--out", out, "--json", *TINY_FLAGS]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*command, *arguments], **pipes)


def get_checkpoint_steps(run):
    return max((int(path.stem[5:]) for path in run.glob("checkpoints/step-*.pt")), default=0)


@pytest.mark.slow
def test_short_training_run_outperforms_untrained_policy(tmp_path):
    run_pursuit_json("train", "open", "--steps", 1, "--out", tmp_path / "untrained", *TINY_FLAGS)
    trained = run_pursuit_json("train", "open", "--steps", 300_000, cwd=tmp_path)
    assert trained["steps_per_second"] == pytest.approx(trained["steps"] / trained["seconds"])
    before, after = (
        run_pursuit_json("eval", policy, "--episodes", 300, cwd=tmp_path)
        for policy in ("untrained", trained["policy"])
    )
    assert before["capture_rate"] < 0.05
    assert after["capture_rate"] > 0.7
    assert sum(after["outcomes"].values()) == pytest.approx(1)
    assert (
        sum(group["episodes"] for group in after["by_evader"].values()) == after["episodes"] == 300
    )


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_training_saves_and_exports_on_signal(tmp_path, signal_number):
    with start_training(tmp_path) as process:
        wait_while_running(
            lambda: any(path.stat().st_size > 500 for path in tmp_path.glob("tensorboard/*")),
            process,
        )
        process.send_signal(signal_number)
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    result = json.loads(output)
    assert result["interrupted"]
    assert (
        0
        < result["steps"]
        == get_checkpoint_steps(tmp_path)
        == Policy(tmp_path).metadata["training"]["steps"]
    )


@pytest.mark.slow
def test_training_resumes_from_checkpoint_after_sigkill(tmp_path):
    script = (
        "from pursuit_training import run; run.CHECKPOINT_SECONDS = 0.2\n"
        "import pursuit_cli.__main__"
    )
    with start_training(tmp_path, [sys.executable, "-c", script]) as process:
        wait_while_running(lambda: get_checkpoint_steps(tmp_path), process)
        process.kill()
    steps = get_checkpoint_steps(tmp_path)
    assert "pursuit export" in run_pursuit("eval", tmp_path).stderr
    resumed = run_pursuit_json(
        "train", "open", "--out", tmp_path, "--resume", "--steps", steps + 256
    )
    assert (resumed["steps"], resumed["interrupted"]) == (steps + 256, False)


def test_minutes_budget_accepts_fractions(tmp_path):
    result = run_pursuit_json("train", "wall", "--minutes", 0.02, "--out", tmp_path, *TINY_FLAGS)
    assert result["seconds"] >= 1.2
    assert not result["interrupted"]


def test_export_eval_and_render_print_readable_output(tiny_run, tmp_path):
    policy = tmp_path / "new directory" / "[red]copy.onnx"
    assert (
        f"Policy: {policy} (after 1,024 steps"
        in run_pursuit("export", tiny_run, "--out", policy).stdout
    )
    report = run_pursuit("eval", policy, "--scenario", "open", "--episodes", 40).stdout
    for text in ("lemniscate", "out of bounds", "Capture rate in open", "Action mode: mean"):
        assert text in report
    assert "median capture, s" in report
    assert "min separation, m" in report
    assert run_pursuit("render", policy, "--episodes", 1).returncode == 0
    video_path = policy.with_suffix(".mp4")
    assert video_path.stat().st_size > 1000
    assert choose_output_path(video_path, video.SIGNATURE) == video_path
    video_path.write_bytes(b"the user's own video")
    assert choose_output_path(video_path, video.SIGNATURE).name == "[red]copy-2.mp4"


def test_eval_compares_policies_and_writes_episodes_csv(tiny_run, tmp_path):
    arguments = ("eval", "open", tiny_run, "--episodes", 8, "--episodes-csv", "episodes.csv")
    result = run_pursuit_json(*arguments, cwd=tmp_path)
    assert result["comparisons"][0]["capture_difference"] < 0
    assert len((tmp_path / result["episodes_csv"]).read_text().splitlines()) == 1 + 2 * 8
    report = run_pursuit(*arguments, cwd=tmp_path).stdout
    for text in (f"policy 2: {tiny_run}", "McNemar p", result["notes"][0]):
        assert text in report


@pytest.mark.slow
def test_bench_runs_every_benchmark():
    results = run_pursuit_json("bench", "--seconds", 0.1, "--no-baseline")
    assert all(results[part]["steps_per_second"] > 0 for part in ("sim", "train", "infer"))
    assert run_pursuit_json("bench", "sim", "--seconds", 0.1)["environments"] == 512


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train wal", "give a YAML file or one of"),
        ("train", "name a scenario"),
        ("train open --set ppo.learning_rat=1", "did you mean `learning_rate`?"),
        ("train open --set learning_rate=1", "did you mean `ppo.learning_rate`?"),
        ("train open --set ppo.discount=1.5", "`ppo.discount`: should be less than or equal to 1"),
        ("train open --set ppo.rollout_steps=20", "must be a multiple of sequence_steps"),
        ("train open --set room.wall_margin=2.4", "no free position to spawn"),
        ("train open --set ppo.environments=50000000", "GB of memory"),
        ("train open --set mass", "key=value"),
        ("train open --critic memory", "'memory-state', 'history-state'"),
        ("train open --minutes 0", "minutes`: should be greater than 0"),
        ("train open --minutes nan", "minutes`: should be a finite number"),
        ("train open --minutes 1 --steps 5", "either steps or minutes"),
        ("train open --seed -1", "`seed`"),
        ("train open --resume", "not a run directory"),
        ("train open --from missing", "no policy missing"),
        ("train open --from RUN --resume", "or --from"),
        ("train open --workers 3", "do not divide"),
        ("train open --critic nowhere.Critic", "no critic nowhere.Critic"),
        ("study smok", "give a YAML file or one of"),
        ("eval RUN --out plot.png", "--sweep"),
        ("eval RUN RUN --sweep", "--sweep takes one policy, not 2"),
        ("eval RUN --sweep --episodes-csv episodes.csv", "cannot be combined with --sweep"),
        ("eval RUN missing.onnx --episodes-csv episodes.csv", "no policy missing.onnx"),
        ("export missing", "not a run directory"),
        ("eval missing.onnx", "no policy missing.onnx"),
        ("eval RUN --episodes 0", "episodes must be between 1"),
        ("eval RUN --seed -1", "seed must be between 0"),
        ("render RUN --out video.avi", ".mp4 or .gif"),
        ("bench sim --environments 0", "1 or more"),
    ],
)
def test_invalid_input_is_refused_without_writing_files(
    tiny_run, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    words = [str(tiny_run) if word == "RUN" else word for word in arguments.split()]
    result = CliRunner().invoke(app, words)
    assert isinstance(result.exception, InputError)
    assert message in str(result.exception)
    assert result.stdout == ""
    assert not any(tmp_path.iterdir())


def test_invalid_input_exits_with_status_2_and_one_line(tmp_path):
    process = run_pursuit("eval", "open", "--evader", "missing.csv", cwd=tmp_path)
    assert (process.returncode, process.stdout) == (2, "")
    (line,) = process.stderr.splitlines()
    assert line.startswith("Error: no evader 'missing.csv'")


def test_help_imports_no_large_library():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert "render" in process.stdout
    assert not any(
        f" {name}\n" in process.stderr for name in ("numpy", "scipy", "torch", "pydantic")
    )
