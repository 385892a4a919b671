"""The examples and commands of docs/extending.md, in order and with a smaller step budget."""

import csv
import multiprocessing
import os
import re
import runpy
import shlex
import sys

import pytest

from helpers import ROOT
from pursuit_deploy.evaluation import evaluate
from pursuit_deploy.policy import Policy
from support.doc_examples import find_code_blocks, write_example_files

pytestmark = pytest.mark.slow

PAGE = ROOT / "docs/extending.md"
OUTPUT_NAME = "output.txt"
STEP_BUDGET = 4096  # one update of the `fast` recipe


def execute_command(arguments, directory, environment):
    """Run `pursuit ...` or `python SCRIPT` in this process, with its output in OUTPUT_NAME."""
    os.chdir(directory)
    os.environ.update(environment)
    sys.path[:0] = environment.get("PYTHONPATH", "").split()
    sys.stdout = sys.stderr = (directory / OUTPUT_NAME).open("w", buffering=1)
    if arguments[0] == "pursuit":
        sys.argv = arguments
        runpy.run_module("pursuit_cli", run_name="__main__")
    else:
        runpy.run_path(arguments[1], run_name="__main__")


def run_command(arguments, directory, environment):
    """Return the output of a command that runs in a new process.

    The fork server imports torch once, which would otherwise take most of each command's time.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pursuit_training.run", "torch._dynamo", "torch.onnx"])
    process = context.Process(target=execute_command, args=(arguments, directory, environment))
    process.start()
    process.join()
    output = (directory / OUTPUT_NAME).read_text()
    assert process.exitcode == 0, f"{shlex.join(arguments)}\n{output}"
    return output


def run_page(directory):
    """Run the scripts and the shell commands of the page, and return the last one's output."""
    environment = {}
    for language, text in find_code_blocks(PAGE):
        text = re.sub(r"(--steps |steps=)[\d_]+", rf"\g<1>{STEP_BUDGET}", text)
        if language == "python":
            (directory / "example.py").write_text(text)
            text = "python example.py"
        for arguments in map(shlex.split, text.splitlines()):
            if arguments[0] == "export":
                environment.update([arguments[1].split("=")])
                continue
            if arguments[:2] == ["pursuit", "train"]:
                arguments += ["--workers", "1"]  # a second worker would import torch again
            output = run_command(arguments, directory, environment)
    return output


def read_csv_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def read_recipe(policy_path):
    return Policy(policy_path).metadata["training"]["recipe"]


def test_extending_examples_run_in_order(tmp_path):
    write_example_files(PAGE, tmp_path)
    last_output = run_page(tmp_path)

    assert read_recipe(tmp_path / "runs/critic")["critic"] == "my_critic.HalfTheMemory"
    assert read_recipe(tmp_path / "encoder.onnx")["network"]["encoder"].startswith("my_encoder.")
    assert read_recipe(tmp_path / "runs/gentle")["reward_terms"] == {"my_rewards.ExcessSpeed": -0.1}
    metrics = read_csv_rows(tmp_path / "metrics.csv")
    assert {int(row["steps"]) for row in metrics} == {STEP_BUDGET}
    assert "Episode / Capture rate" in {row["tag"] for row in metrics}
    assert len(read_csv_rows(tmp_path / "episodes.csv")) == 200
    assert "McNemar" in last_output

    # Policies need neither the encoder's module nor the evader's CSV file.
    for name in ("my_encoder.py", "patrol.csv"):
        (tmp_path / name).unlink()
    assert evaluate(Policy(tmp_path / "encoder.onnx"), episodes=4)["episodes"] == 4
    result = evaluate(Policy(tmp_path / "runs/patrol"), episodes=4)
    assert list(result["by_evader"]) == ["trajectory"]
