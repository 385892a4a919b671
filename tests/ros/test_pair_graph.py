"""Complete flights of a pair through the graph, on real rclpy and DDS."""

import math
import os
import signal
import sys
from functools import partial, reduce
from importlib import import_module

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from flight_checks import (
    abort_flight_by_signal,
    assert_landed_without_contact,
    assert_motors_stop,
    list_last_phases,
    list_shared_memory_users,
    read_complete_log,
    wait_for_climb,
)
from geometry_msgs.msg import PoseStamped
from motion_capture_tracking_interfaces.msg import NamedPose, NamedPoseArray
from nav_msgs.msg import Odometry
from pursuit_msgs.msg import Command, Status
from pursuit_nodes.geometry import read_odometry
from pursuit_nodes.node import BEST_EFFORT, LATCHED, RELIABLE
from sensor_msgs.msg import BatteryState, CameraInfo
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from helpers import ROOT, wait_until
from pursuit_deploy.flight.result import load_result
from pursuit_deploy.logs.actions import compare_actions
from pursuit_deploy.logs.recording import Recording
from pursuit_deploy.policy import Policy
from pursuit_hardware.battery import MAX_HEALTHY_SAG
from pursuit_hardware.emulator.client import EmulatorClient, emulator_process
from pursuit_sim import load_scenario
from pursuit_sim.constants import Evader
from support.foxglove_layout import ROS_TAB, list_message_paths

pytestmark = pytest.mark.realtime

NODES = {"camera", "crazyflie", "policy", "sim_bridge", "view"}


@pytest.fixture
def emulators():
    """The clients of an emulated pair, pursuer first."""
    with emulator_process(load_scenario("pair-open"), lighthouse=False) as client:
        yield client, EmulatorClient(client.evader_uri)


def test_services_fly_and_land_a_pair_on_a_new_emulator(
    launch_graph, start_process, probe, tmp_path
):
    uris, evader_uris, phases, evader_phases = (
        probe.collect_messages(String, topic, LATCHED)
        for topic in ("sim/uri", "sim/evader_uri", "phase", "evader/phase")
    )
    paths = {"log": "flight.mcap", "result": "result.json"}
    graph = launch_graph("pair-random", evader="hover", autostart=False, markers=True, **paths)
    commands = probe.collect_messages(Command, "command")
    graph.wait_until(lambda: len(commands) > 10 and phases)
    emulators = [EmulatorClient(messages[0].data) for messages in (uris, evader_uris)]
    assert_loopback_serves_an_unconfigured_client(graph, start_process, probe)
    assert_foxglove_layout_matches_the_graph(probe)
    assert not probe.call_service("identify")[0]
    emulators[1].inject("battery=3.5")
    success, message = probe.call_service("take_off")
    assert (success, "evader battery: 3.50 V" in message) == (False, True), message
    emulators[1].inject("battery=4.15")
    graph.wait_until(lambda: probe.call_service("check") == (True, "ready to fly"))
    assert [emulator.truth()["stage"] for emulator in emulators] == ["checks_passed"] * 2
    assert_ros_conventions(probe, emulators)  # the preflight has reset the estimates

    statuses = probe.collect_messages(Status, "status", RELIABLE)
    graph.wait_until(lambda: probe.call_service("take_off")[0])
    assert not probe.call_service("check")[0]
    graph.wait_until(lambda: phases[-1].data == evader_phases[-1].data == "holding")
    assert probe.call_service("pursue")[0]
    graph.wait_until(lambda: "Episode 1:" in graph.errors)
    truths = [emulator.truth() for emulator in emulators]
    assert probe.call_service("land")[0]
    assert graph.wait_for_exit(40) == 0, graph.errors
    assert not any(truth["grounded"] for truth in truths)

    summary, (episode,), _ = load_result(tmp_path / "result.json")
    assert (summary["contacts"], episode.evader) == (0, Evader.HOVER)
    assert {status.engagement for status in statuses} == {Status.IDLE, episode.episode}
    assert statuses[-1].min_separation == pytest.approx(episode.min_separation)
    assert statuses[-1].intervention_count == episode.intervention_count
    assert math.isnan(statuses[-1].follow_fraction)
    log = read_complete_log(tmp_path / "flight.mcap")
    for topic in ("/phase", "/evader/phase"):
        assert list_last_phases(log, topic) == ["landing", "stopping", "done"]
    assert {"/tracker/pose", "/evader/tracker/pose"} <= log.keys()
    replayed = compare_actions(Recording(tmp_path / "flight.mcap"), Policy("pair-random"))
    assert len(replayed.time) == len(log["/action"]) > 10
    assert replayed.difference.max() < 1e-6


def assert_loopback_serves_an_unconfigured_client(graph, start_process, probe):
    environment = {name: value for name, value in os.environ.items() if "DISCOVERY" not in name}
    script = ROOT / "tests/ros/user_node.py"
    client = start_process(sys.executable, script, "call", probe.get_namespace(), env=environment)
    graph.wait_until(lambda: client.poll() is not None)
    assert client.wait_for_exit() == 0
    addresses = graph.list_bound_addresses()
    assert addresses.keys() >= NODES
    assert set().union(*addresses.values()) == {"127.0.0.1"}
    assert list_shared_memory_users(graph) == NODES - {"crazyflie"}


def assert_ros_conventions(probe, emulators):
    """Check the diagnostics, frames and topics while both drones are on the ground."""
    namespace = probe.get_namespace()
    nodes = {f"{namespace}/{name}" for name in NODES}
    with probe.limit_subscriptions():
        odometries, batteries = (
            [probe.collect_messages(message_type, prefix + topic) for prefix in ("", "evader/")]
            for message_type, topic in ((Odometry, "odom"), (BatteryState, "battery"))
        )
        statuses = probe.collect_messages(Status, "status")
        infos = probe.collect_messages(CameraInfo, "camera/camera_info")
        diagnostics = probe.collect_messages(DiagnosticArray, "/diagnostics", RELIABLE)
        transforms = probe.collect_messages(TFMessage, "/tf")
        latched = type(LATCHED)(depth=10, durability=LATCHED.durability)
        static_transforms = probe.collect_messages(TFMessage, "/tf_static", latched)

        def list_healthy_nodes():
            entries = [message.status[0] for message in diagnostics]
            return {entry.name for entry in entries if entry.level == entry.OK}

        wait_until(lambda: list_healthy_nodes() >= nodes and len(static_transforms) >= 2)
        wait_until(lambda: all((*odometries, *batteries, statuses, infos, len(transforms) > 10)))

    prefix = f"{namespace[1:]}/"
    parents = {
        transform.child_frame_id.removeprefix(prefix): transform.header.frame_id
        for message in (*transforms, *static_transforms)
        for transform in message.transforms
    }
    assert parents == {
        "camera_optical_frame": f"{prefix}camera_link",
        "camera_link": f"{prefix}base_link",
        "base_link": f"{prefix}odom",
        "evader/base_link": f"{prefix}odom",
        "odom": "map",
        "tracker": "map",
    }
    assert infos[0].header.frame_id == f"{prefix}camera_optical_frame"
    body_frames = ("base_link", "evader/base_link")
    for emulator, odometry, battery, body_frame in zip(
        emulators, odometries, batteries, body_frames, strict=True
    ):
        assert odometry[-1].header.frame_id == f"{prefix}odom"
        assert odometry[-1].child_frame_id == battery[-1].header.frame_id == prefix + body_frame
        position = read_odometry(0, odometry[-1])[0].position
        np.testing.assert_allclose(position, emulator.truth()["position"], atol=0.05)
        assert 4.15 - MAX_HEALTHY_SAG <= battery[-1].voltage <= 4.151
    assert statuses[-1].separation == pytest.approx(emulators[0].truth()["separation"], abs=0.05)
    global_topics = {"/tf", "/tf_static", "/diagnostics", "/rosout", "/parameter_events"}
    for name in NODES:
        for list_topics in (
            probe.get_publisher_names_and_types_by_node,
            probe.get_subscriber_names_and_types_by_node,
        ):
            topics = {topic for topic, _ in list_topics(name, namespace)}
            assert {topic for topic in topics if not topic.startswith(namespace)} <= global_topics


def assert_foxglove_layout_matches_the_graph(probe):
    for topic, fields in list_message_paths(ROS_TAB):
        name = probe.get_namespace() + topic
        (publisher,) = wait_until(partial(probe.get_publishers_info_by_topic, name))
        package, _, type_name = publisher.topic_type.split("/")
        message = getattr(import_module(f"{package}.msg"), type_name)()
        assert reduce(getattr, fields, message) is not None


def test_follow_task_runs_on_named_poses_and_stop_service_stops_both_drones(
    launch_graph, probe, emulators, tmp_path
):
    named_pose_publisher = probe.create_publisher(NamedPoseArray, "poses", BEST_EFFORT)
    pursuer_poses = probe.collect_messages(PoseStamped, "mocap/pose")

    def relay_named_poses(message):
        poses = [NamedPose(name="other"), NamedPose(name="cf2", pose=message.pose)]
        poses += [NamedPose(name="cf1", pose=latest.pose) for latest in pursuer_poses[-1:]]
        named_pose_publisher.publish(NamedPoseArray(header=message.header, poses=poses))

    probe.create_subscription(PoseStamped, "mocap/evader_pose", relay_named_poses, BEST_EFFORT)
    (tmp_path / "follow.yaml").write_text(
        "extends: pair-open\nepisode: {task: follow, seconds: 30}"
    )
    statuses = probe.collect_messages(Status, "status")
    graph = launch_graph(
        "follow-random",
        scenario="follow.yaml",
        uri=emulators[0].uri,
        evader_uri=emulators[1].uri,
        poses_topic="poses",
        body="cf1",
        evader_body="cf2",
    )
    graph.wait_until(lambda: statuses and 0 <= statuses[-1].follow_fraction <= 1)
    assert probe.call_service("stop")[0]
    for emulator in emulators:
        assert_motors_stop(emulator)


def test_both_drones_descend_when_the_pose_publisher_is_killed(launch_graph, emulators, tmp_path):
    uris = {"uri": emulators[0].uri, "evader_uri": emulators[1].uri}
    graph = launch_graph("", scenario="pair-open", log="flight.mcap", **uris)
    for emulator in emulators:
        wait_for_climb(graph, emulator)
    errors = abort_flight_by_signal(graph, "sim_bridge", signal.SIGKILL)
    assert "no pose arrives" in errors
    assert "sim_bridge failed" in errors
    log = read_complete_log(tmp_path / "flight.mcap")
    for emulator, topic in zip(emulators, ("/phase", "/evader/phase"), strict=True):
        assert_landed_without_contact(emulator, 1.5)
        assert list_last_phases(log, topic) == ["descending blind", "stopping", "done"]
