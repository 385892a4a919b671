"""Runs the flight of `pursuit hil --ros`: the ROS 2 graph, in child processes."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from pursuit_deploy.flight.episodes.episode_result import EpisodeResult
from pursuit_deploy.flight.result import load_result
from pursuit_deploy.policy import Policy
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.utils.errors import RunError
from pursuit_sim.utils.signals import capture_signals

_POLL_SECONDS = 0.1
_STDERR_FD = 2


class Launcher(NamedTuple):
    name: str
    command: tuple[str, ...]


def find_launcher() -> Launcher:
    if not importlib.util.find_spec("pursuit_bringup"):
        raise RunError(
            "--ros needs the ROS 2 workspace: build ros2_ws, and source its install/setup.bash"
        )
    if shutil.which("ros2"):
        return Launcher("ros2 launch", ("ros2", "launch", "pursuit_bringup", "pursuer.launch.py"))
    return Launcher("python -m pursuit_bringup", (sys.executable, "-m", "pursuit_bringup"))


def run_ros_flight(
    launcher: Launcher,
    policy: Policy,
    policy_scenario: Scenario,
    uri: str,
    evader_uri: str | None,
    episodes: int,
    seed: int,
    log_path: Path,
    on_poll: Callable[[psutil.Process], None],
) -> tuple[dict[str, Any], list[EpisodeResult], list[float]]:
    """Launch the graph, wait for it to exit, and return what `load_result` returns.

    During the flight, `on_poll` is called with the parent process of the nodes.
    """
    with tempfile.TemporaryDirectory() as directory, capture_signals() as received_signals:
        result_path = Path(directory) / "result.json"
        scenario_path = Path(directory) / "scenario.yaml"
        scenario_path.write_text(policy_scenario.model_dump_json(), encoding="utf-8")  # valid YAML
        arguments = {
            "scenario": scenario_path,
            "policy": policy.path.absolute(),
            "uri": uri,
            "trials": episodes,
            "seed": seed,
            "log": log_path.absolute(),
            "result": result_path,
            "namespace": f"hil_{os.getpid()}",  # separate from any other running graph
        }
        if evader_uri:
            arguments["evader_uri"] = evader_uri
        command = [*launcher.command, *(f"{name}:={value}" for name, value in arguments.items())]
        # `ros2 launch` forwards SIGINT to its nodes only if its stdin is not a terminal.
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=_STDERR_FD) as launch:
            launch_process, is_interrupted = psutil.Process(launch.pid), False
            while launch.poll() is None:
                if received_signals and not is_interrupted:
                    is_interrupted = True
                    launch.send_signal(signal.SIGINT)
                if log_path.exists() and not result_path.exists():
                    on_poll(launch_process)
                time.sleep(_POLL_SECONDS)
        if not result_path.exists():
            raise RunError(
                f"`{launcher.name}` exited with status {launch.returncode} and wrote no flight "
                "result: see its messages above"
            )
        return load_result(result_path)
