"""Complete flights of one drone through the graph, on real rclpy and DDS."""

import os
import re
import signal
import time

import pytest
from flight_checks import (
    abort_flight_by_signal,
    assert_landed_without_contact,
    assert_motors_stop,
    find_node_process,
    list_last_phases,
    list_shared_memory_users,
    read_complete_log,
    wait_for_climb,
)
from pursuit_msgs.msg import Engagement
from pursuit_nodes.node import LATCHED
from std_msgs.msg import String

from helpers import wait_until
from pursuit_deploy.flight.result import load_result
from pursuit_deploy.logs.actions import compare_actions
from pursuit_deploy.logs.recording import Recording
from pursuit_deploy.policy import Policy
from pursuit_hardware.emulator.client import EmulatorClient, emulator_process
from pursuit_sim import load_scenario
from support.flight_testing import TURNED_ROOM

pytestmark = pytest.mark.realtime


@pytest.fixture
def emulator(flight_policy):
    with emulator_process(flight_policy.scenario, lighthouse=False) as client:
        yield client


def test_default_policy_captures_on_a_turned_y_up_tracker_and_its_log_replays(
    launch_graph, tmp_path
):
    paths = {"log": "flight.mcap", "result": "result.json"}
    graph = launch_graph("", room=TURNED_ROOM, faults="y-up", up_axis="y", trials=2, **paths)
    assert graph.wait_for_exit(120) == 0, graph.errors
    assert "simulated episodes in this room" in graph.errors
    summary, episodes, _ = load_result(tmp_path / "result.json")
    assert len(episodes) == 2
    assert summary["capture_rate"] >= 0.5
    log = read_complete_log(tmp_path / "flight.mcap")
    assert {"/drone/state", "/tracker/pose", "/evader/pose", "/timing", "/trial"} <= log.keys()
    recording = Recording(tmp_path / "flight.mcap")
    assert recording.room == load_scenario(TURNED_ROOM).room
    replayed = compare_actions(recording, Policy("flight-random"))
    assert len(replayed.time) == len(log["/action"]) > 10
    assert replayed.difference.max() < 1e-6


def test_identify_service_starts_a_flight_and_repeated_sigint_lands(launch_graph, probe, tmp_path):
    uris, phases = (
        probe.collect_messages(String, topic, LATCHED) for topic in ("sim/uri", "phase")
    )
    graph = launch_graph(autostart=False, record=True)
    graph.wait_until(lambda: probe.call_service("identify")[0])
    emulator = EmulatorClient(wait_until(lambda: uris)[0].data)
    graph.wait_until(lambda: phases[-1].data == "identifying")
    assert not probe.call_service("pursue")[0]

    for _ in range(3):  # repeated Ctrl-C at a terminal
        os.killpg(graph.pid, signal.SIGINT)
        time.sleep(0.2)
    wait_until(lambda: phases[-1].data == "stopping")
    wait_until(lambda: emulator.truth()["grounded"])  # the emulator exits once the drone disarms
    truth = emulator.truth()
    assert (truth["contact"], truth["hardest_landing"] < 0.6) == (None, True)
    assert graph.wait_for_exit() == 0, graph.errors
    log = read_complete_log(*tmp_path.glob("flights/test_*.mcap"))
    assert list_last_phases(log) == ["landing", "stopping", "done"]
    assert log["/tracker/pose"][-1]["time"] > log["/phase"][-2]["time"]


@pytest.mark.parametrize(
    ("node_name", "in_episode", "reason"),
    [
        # The repeated last action can make the guard end the episode before the frame timeout.
        ("camera", True, "no fresh frame arrives|has gone silent"),
        ("policy", False, "has gone silent"),
    ],
)
def test_drone_lands_when_a_node_is_frozen(
    launch_graph, probe, emulator, tmp_path, node_name, in_episode, reason
):
    episodes = probe.collect_messages(Engagement, "engagement", LATCHED)
    graph = launch_graph(uri=emulator.uri, log="flight.mcap")
    wait_for_climb(graph, emulator)
    if in_episode:
        graph.wait_until(lambda: episodes and episodes[-1].active)
        time.sleep(0.1)
    assert re.search(reason, abort_flight_by_signal(graph, node_name, signal.SIGSTOP))
    assert_landed_without_contact(emulator)
    log = read_complete_log(tmp_path / "flight.mcap")
    assert list_last_phases(log) == ["landing", "stopping", "done"]


def test_motors_stop_and_sim_bridge_reports_contact_without_the_crazyflie_node(
    launch_graph, emulator
):
    graph = launch_graph(uri=emulator.uri)
    wait_for_climb(graph, emulator)
    find_node_process(graph, "crazyflie").kill()
    assert_motors_stop(emulator)
    contact = wait_until(lambda: emulator.truth()["contact"])
    assert graph.wait_for_exit() == 1
    assert f"Contact: the emulated drone touched {contact}" in graph.errors
    assert "Error: crazyflie, sim_bridge failed" in graph.errors


def test_nodes_with_network_bind_every_interface_and_land_when_the_launcher_is_killed(
    launch_graph, emulator, monkeypatch
):
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SUBNET")  # the default of ROS
    graph = launch_graph(uri=emulator.uri, network=True)
    wait_for_climb(graph, emulator)
    nodes = {"camera", "crazyflie", "policy", "sim_bridge"}
    addresses = graph.list_bound_addresses()
    assert {name for name in nodes if "0.0.0.0" in addresses[name]} == nodes
    assert list_shared_memory_users(graph) == nodes - {"crazyflie"}
    graph.kill()
    graph.wait_for_exit(30)
    assert "Error" not in graph.errors
    assert_landed_without_contact(emulator)
