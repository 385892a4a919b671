"""The resolved compose.yaml, and the command of each service run outside a container."""

import json
import os
import shutil
import signal
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from itertools import pairwise

import pytest

from helpers import LAB, ROOT, TINY_FLAGS, wait_until
from pursuit_hardware.emulator.client import EmulatorClient

COMPOSE = [ROOT / ".tools/bin/docker-compose", "--file", ROOT / "compose.yaml"]
TINY_OPTIONS = " ".join(TINY_FLAGS)


def load_services(*options, **variables):
    command = [*COMPOSE, "--env-file", os.devnull, *options, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env=variables))["services"]


def load_all_services(**variables):
    return load_services("--profile", "*", **variables)


@contextmanager
def start_service(name, directory, *, venv=".venv", prefix=(), extra_options=(), **variables):
    """Yield the service's process, with a `stop` method that sends its Compose stop signal."""
    service = load_all_services(**variables)[name]
    path = os.pathsep.join([str(ROOT / "docker"), str(ROOT / venv / "bin"), os.environ["PATH"]])
    with subprocess.Popen(
        [*prefix, *service["command"], *extra_options],
        cwd=directory,
        env=os.environ | service.get("environment", {}) | {"PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        process.stop = lambda: process.send_signal(
            signal.Signals[service.get("stop_signal", "SIGTERM")]
        )
        try:
            yield process
        finally:
            process.stop()


def wait_for_result(process):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return json.loads(output)


def test_default_service_is_train_and_all_services_have_minimal_privileges():
    assert list(load_services()) == ["train"]
    services = load_all_services()
    training_services = {"train", "train-gpu", "train-isaaclab"}
    assert set(services) == training_services | {"tensorboard", "hil", "emulator", "fly"}
    for name, service in services.items():
        assert not service.keys() & {"privileged", "restart"}
        assert service["cap_drop"] == ["ALL"]
        assert ("devices" in service) == (name == "fly")
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert (ROOT / service["build"]["dockerfile"]).is_file()
    ros_services = [s for s in services.values() if "ros" in s["build"]["dockerfile"]]
    assert [service["network_mode"] for service in ros_services] == ["none"]
    assert services["fly"]["build"]["args"]["EXTRAS"] == "mocap"
    assert "--go" not in services["fly"]["command"]
    for name in services.keys() - {"tensorboard"}:
        assert "flight-random" in services[name]["command"]


def test_pair_variables_become_options_only_if_set():
    def list_options(service):
        return dict(pairwise(service["command"]))

    defaults = load_all_services()
    for name in ("hil", "emulator", "fly"):
        assert not list_options(defaults[name]).keys() & {"--evader", "--evader-uri", "--drones"}
    evader_uri = "radio://0/80/2M/E7E7E7E7E8"
    services = load_all_services(EVADER="my path.csv", EVADER_URI=evader_uri, DRONES="2")
    assert list_options(services["emulator"])["--drones"] == "2"
    assert list_options(services["fly"])["--evader-uri"] == evader_uri
    for name in ("hil", "fly"):
        assert list_options(services[name])["--evader"] == "my path.csv"
    assert services["emulator"]["network_mode"] == services["fly"]["network_mode"]


def test_train_service_saves_on_stop_and_resumes_on_restart(tmp_path):
    shutil.copy(LAB, tmp_path / "my lab.yaml")
    run_directory = tmp_path / "runs/train-my lab"
    variables = {"SCENARIO": "my lab.yaml", "TRAIN_OPTIONS": f"{TINY_OPTIONS} --json"}
    with start_service("train", tmp_path, **variables) as training:
        wait_until(
            lambda: any(f.stat().st_size > 999 for f in run_directory.glob("tensorboard/*")), 300
        )
        training.stop()
        stopped = wait_for_result(training)
    assert stopped["interrupted"]
    assert (run_directory / "policy.onnx").is_file()

    target_steps = stopped["steps"] + 256
    variables["TRAIN_OPTIONS"] += f" --steps {target_steps}"
    with start_service("train", tmp_path, **variables) as training:
        resumed = wait_for_result(training)
    assert (resumed["steps"], resumed["run"]) == (target_steps, stopped["run"])
    assert resumed["seconds"] > stopped["seconds"]


def test_train_service_ignores_from_option_on_restart(tmp_path, tiny_run):
    shutil.copytree(tiny_run, tmp_path / "tuned")
    options = f"--from {tiny_run} --steps 1280 --json"
    with start_service(
        "train", tmp_path, SCENARIO="wall", RUN="tuned", TRAIN_OPTIONS=options
    ) as training:
        result = wait_for_result(training)
    assert (result["steps"], result["run"]) == (1280, "tuned")


def test_train_gpu_service_trains_or_reports_missing_gpu(tmp_path, capfd):
    import torch  # slow, and only this test needs it

    with start_service("train-gpu", tmp_path, TRAIN_OPTIONS="--steps 1 --json") as training:
        if torch.cuda.is_available():
            assert wait_for_result(training)["steps"] > 0
        else:
            assert training.wait() == 2
            assert "PyTorch finds 0" in capfd.readouterr().err
            assert not list(tmp_path.iterdir())


def test_train_isaaclab_service_exports_policy(tmp_path):
    options = f"{TINY_OPTIONS} --steps 256 --json"
    with start_service(
        "train-isaaclab", tmp_path, venv=".venv-isaaclab", SCENARIO="open", TRAIN_OPTIONS=options
    ) as training:
        assert wait_for_result(training)["policy"] == "runs/train-isaaclab-open/policy.onnx"


def test_tensorboard_service_lists_runs(tmp_path, tiny_run):
    shutil.copytree(tiny_run, tmp_path / "runs/tiny")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def fetch_runs():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/data/runs") as r:
            return json.load(r)

    # Outside a container, the server must bind to loopback itself.
    with start_service(
        "tensorboard", tmp_path, extra_options=("--host", "127.0.0.1", "--port", str(port))
    ):
        assert wait_until(fetch_runs, 60) == ["tiny/tensorboard"]


@pytest.mark.realtime
def test_hil_service_flies_a_pair_through_the_ros_graph(tmp_path):
    script = 'ip link set lo up && mount -t tmpfs tmpfs /dev/shm && . "$0" && exec "$@"'
    unshare_command = ("unshare", "--map-root-user", "--net", "--mount")
    prefix = (*unshare_command, "bash", "-c", script, ROOT / ".venv-ros/setup.bash")
    options = "--episodes 1 --min-capture 0 --json"
    variables = {"POLICY": "pair-random", "EVADER": "hover", "HIL_OPTIONS": options}
    with start_service("hil", tmp_path, prefix=prefix, **variables) as hil:
        result = wait_for_result(hil)
    assert (result["passed"], result["episodes"], result["contacts"]) == (True, 1, 0)
    assert result["min_separation_m"] > 0.25
    assert result["run_by"] != "one process"
    assert (tmp_path / result["report"]).is_file()


@pytest.mark.realtime
def test_fly_service_lands_both_drones_of_the_emulator_service_before_stopping(tmp_path):
    variables = {"DRONES": "2", "EMULATOR_OPTIONS": "--port 0 --json"}
    with start_service("emulator", tmp_path, **variables) as emulator:
        uris = json.loads(emulator.stdout.readline())
        clients = [EmulatorClient(uris[key]) for key in ("uri", "evader_uri")]
        variables = {"POLICY": "pair-random", "URI": uris["uri"], "EVADER_URI": uris["evader_uri"]}
        with start_service("fly", tmp_path, FLY_OPTIONS="--trials 99", **variables) as flight:
            wait_until(
                lambda: (
                    flight.poll() is not None
                    or all(client.truth()["position"][2] > 0.4 for client in clients)
                ),
                120,
            )
            flight.stop()
            assert flight.wait(60) == 0
        truths = [client.truth() for client in clients]
    assert emulator.returncode == 0
    for truth in truths:
        assert (truth["grounded"], truth["touched"], truth["contact"]) == (True, False, None)
        assert 0 < truth["hardest_landing"] < 1.0
    assert len(list(tmp_path.glob("flights/*.mcap"))) == 1
