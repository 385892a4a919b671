"""Pursuit works when it is installed outside the checkout, in a separate virtual environment."""

import json
import subprocess
import sys

import pytest

from helpers import ROOT, TINY_FLAGS

pytestmark = pytest.mark.install


def run_command(*command, cwd, check=True):
    process = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert not check or process.returncode == 0, process.stdout + process.stderr
    return process


def create_virtual_env(directory):
    """Create a virtual environment, and return its `pip install` command."""
    run_command(sys.executable, "-m", "venv", "env", cwd=directory)
    return directory / "env/bin/pip", "install", "--no-compile", "-c", ROOT / "constraints.txt"


def test_git_install_has_command_and_shipped_files(tmp_path):
    url = "git+" + ROOT.resolve().as_uri().replace("//", "//localhost", 1)  # pip requires a host
    run_command(*create_virtual_env(tmp_path), f"pursuit @ {url}", cwd=tmp_path)
    eval_command = (tmp_path / "env/bin/pursuit", "eval", "wall", "--scenario=open", "--episodes=0")
    assert (
        "episodes must be between" in run_command(*eval_command, cwd=tmp_path, check=False).stderr
    )


def test_wheel_evaluates_and_train_extra_trains(tiny_run, tmp_path):
    run_command(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, cwd=ROOT)
    url, install_command = next(tmp_path.glob("*.whl")).as_uri(), create_virtual_env(tmp_path)
    pursuit = tmp_path / "env/bin/pursuit"
    train_command = (pursuit, "train", "wall", "--steps", 512, "--json", *TINY_FLAGS)

    run_command(*install_command, f"pursuit @ {url}", cwd=tmp_path)
    assert (
        "Capture rate"
        in run_command(pursuit, "eval", tiny_run, "--episodes", 8, cwd=tmp_path).stdout
    )
    run_command(pursuit, "render", tiny_run, "--episodes", 1, "--out", "video.mp4", cwd=tmp_path)
    refused = run_command(*train_command, cwd=tmp_path, check=False)
    assert (refused.returncode, "needs the `train` extra" in refused.stderr) == (1, True)

    # uv has PyTorch's several GB in its cache, where pip would unpack them again.
    uv = (sys.executable, "-m", "uv", "pip", "install", "--python", tmp_path / "env")
    run_command(*uv, "-c", ROOT / "constraints.txt", f"pursuit[train] @ {url}", cwd=tmp_path)
    assert (
        tmp_path / json.loads(run_command(*train_command, cwd=tmp_path).stdout)["policy"]
    ).is_file()
