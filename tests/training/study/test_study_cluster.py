"""`pursuit study` on real Ray instances."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from helpers import COMMAND, TINY, run_pursuit, wait_until
from pursuit_training.study.cluster import LOOPBACK_VARIABLES, connect_ray

TWO_NODE_CLUSTER_SCRIPT = """
import sys
from ray.cluster_utils import Cluster
cluster, options = Cluster(), {"object_store_memory": 10**8, "include_dashboard": False}
for cpu_count in (0, 2):  # the head node has no CPU, so every run executes on the other node
    cluster.add_node(num_cpus=cpu_count, **options)
print("address", cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


def get_listening_addresses(processes):
    sockets = (s for p in processes for s in p.net_connections() if s.status == "LISTEN")
    return {s.laddr.ip.removeprefix("::ffff:") for s in sockets}


def test_connect_ray_applies_and_restores_loopback_settings(monkeypatch):
    import ray
    from ray._private import ray_constants

    monkeypatch.setattr(ray, "init", lambda address, **options: None)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", raising=False)
    expected_variables = {name: os.environ.get(name) for name in LOOPBACK_VARIABLES}
    with connect_ray(None):
        assert {name: os.environ[name] for name in LOOPBACK_VARIABLES} == LOOPBACK_VARIABLES
        assert not ray_constants.ENABLE_RAY_CLUSTER
    assert {name: os.environ.get(name) for name in LOOPBACK_VARIABLES} == expected_variables
    assert ray_constants.ENABLE_RAY_CLUSTER


@pytest.mark.cluster
def test_study_resumes_after_kill_and_retries_then_reports_failed_runs(tmp_path, write_study):
    python_path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    variables = os.environ | {"FAILURE_DIRECTORY": str(tmp_path), "PYTHONPATH": python_path}
    critics = ["state", "failing_critics.Flaky", "failing_critics.Broken"]
    path = write_study(critics=critics, seeds=[1, 2], variants={"=1+1": {}})
    output_directory = tmp_path / "out"
    arguments = ["study", path, "--out", output_directory, "--json"]
    with subprocess.Popen([*COMMAND, *arguments], env=variables) as first_process:
        try:
            result_paths = wait_until(
                lambda: list(output_directory.glob("runs/*/result.json")), 300
            )
            descendants = psutil.Process(first_process.pid).children(recursive=True)
            assert get_listening_addresses(descendants) - {"::1"} == {"127.0.0.1"}
        finally:
            first_process.kill()
    wait_until(lambda: not any(p.is_running() and p.status() != "zombie" for p in descendants), 90)
    modification_time = result_paths[0].stat().st_mtime_ns

    second_process = run_pursuit(*arguments, env=variables)
    result = json.loads(second_process.stdout)
    assert (second_process.returncode, result["runs"], result["reused"] > 0) == (1, 6, True)
    assert result_paths[0].stat().st_mtime_ns == modification_time
    assert [summary["runs"] for summary in result["scores"]] == [2, 2, 0]
    assert [(failure["critic"], failure["seed"]) for failure in result["failed"]] == [
        ("failing_critics.Broken", 1),
        ("failing_critics.Broken", 2),
    ]
    report = (output_directory / "report.html").read_text()
    for text in ("ZeroDivisionError: &lt;b&gt;never", "0 of 2", "data:image/png", "probability"):
        assert text in report
    with (output_directory / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["variant"], row["steps"]) for row in rows[:3]] == [
        ("'=1+1", steps) for steps in ("512", "512", "")
    ]


@pytest.mark.cluster
def test_study_runs_on_two_node_cluster(tmp_path, write_study):
    variables = os.environ | LOOPBACK_VARIABLES
    with psutil.Popen(
        [sys.executable, "-c", TWO_NODE_CLUSTER_SCRIPT],
        env=variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as cluster:
        address = next(line for line in cluster.stdout if line.startswith("address")).split()[1]
        task = "popgym:popgym-RepeatPreviousEasy-v0"
        path = write_study(environments=[task], critics=["state"], seeds=[1], set=TINY, steps=768)
        process = run_pursuit("study", path, "--address", address, cwd=tmp_path, env=variables)
        descendants = cluster.children(recursive=True)
        assert [descendant.name() for descendant in descendants].count("raylet") == 2
        assert get_listening_addresses(descendants) <= {"127.0.0.1", "::1"}
        cluster.communicate(timeout=60)
    assert process.returncode == 0, process.stderr
    assert len(list(tmp_path.glob("runs/study-study/runs/*/result.json"))) == 2
    assert len(list(tmp_path.glob("runs/study-study/runs/*/policy.onnx"))) == 1
