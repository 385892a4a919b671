"""Run with `make test-ros`, which builds the workspace and isolates DDS in a private network."""

import fcntl
import gc
import os
import sys

import pytest
import rclpy
from ament_index_python import get_package_prefix
from probe import Probe
from processes import Process
from rclpy.signals import SignalHandlerOptions

from pursuit_deploy.evaluation.episodes import evaluate
from pursuit_deploy.flight.perception.virtual_camera import VirtualCamera
from pursuit_deploy.flight.session import FlightSession
from pursuit_deploy.policy import Policy
from pursuit_hardware.emulator.client import emulator_process
from pursuit_sim import load_scenario


@pytest.fixture(scope="session", autouse=True)
def _set_up_ros(tmp_path_factory, flight_policy):
    os.environ.update(
        PYTHONFAULTHANDLER="1",
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
        ROS_HOME=str(tmp_path_factory.mktemp("ros")),
        ROS_PYTHON_CHECK_FIELDS="1",
    )
    # Fill the kernel cache once, so that nodes and workers do not compile concurrently.
    with (tmp_path_factory.getbasetemp().parent / "compiling").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        VirtualCamera(flight_policy.scenario)
        evaluate(flight_policy, episodes=2)  # the offline check's threaded kernels
        policy, scenario = Policy("pair-random"), load_scenario("pair-open")
        with (
            emulator_process(scenario) as emulator,
            FlightSession(policy, emulator.uri, scenario=scenario, evader_uri=emulator.evader_uri),
        ):
            pass
    gc.freeze()  # the probe relays poses, and must not pause


@pytest.fixture
def probe(request, monkeypatch):
    """A node in a separate DDS domain per test, free of the stale state of killed nodes."""
    monkeypatch.setenv("ROS_DOMAIN_ID", str(1 + request.session.items.index(request.node)))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    with Probe() as node:
        yield node
    rclpy.shutdown()


@pytest.fixture
def start_process(tmp_path):
    """Start a command, and kill its process group at teardown. Any crash fails the test."""
    processes = []

    def start_process(*command, **options):
        processes.append(Process(command, cwd=tmp_path, **options))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill_group()
    for process in processes:
        with process:
            process.wait_for_exit()
        print(process.errors, file=sys.stderr)
    for process in processes:
        process.assert_no_crash()


@pytest.fixture
def start_node(start_process, probe):
    """Start one node without the launcher, in the probe's namespace."""

    def start_node(name, *ros_arguments, **options):
        path = f"{get_package_prefix('pursuit_nodes')}/lib/pursuit_nodes/{name}"
        namespace = f"__ns:={probe.get_namespace()}"
        return start_process(path, "--ros-args", "-r", namespace, *ros_arguments, **options)

    return start_node


@pytest.fixture
def launch_graph(start_process, probe):
    """Start the graph in the probe's namespace. An empty `policy` selects the launch's default."""

    def launch_graph(policy="flight-open", **arguments):
        arguments |= {"policy": policy, "namespace": probe.get_namespace()}
        assignments = (f"{name}:={value}" for name, value in arguments.items())
        return start_process(sys.executable, "-m", "pursuit_bringup", *assignments)

    return launch_graph
