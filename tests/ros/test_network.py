"""The nodes' sockets, in the private network of `make test-ros`, which has a second interface."""

import os
import sys
from xml.etree import ElementTree

import psutil
import pytest
from ament_index_python import get_package_share_path
from diagnostic_msgs.msg import DiagnosticArray
from pursuit_bringup.graph import build_graph
from pursuit_msgs.msg import Command
from pursuit_nodes.dds.profiles import merge_profiles
from pursuit_nodes.node import RELIABLE

from helpers import ROOT

LOOPBACK = {"127.0.0.1"}
PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
LARGE_IMAGES = get_package_share_path("pursuit_bringup") / "config/large_images.xml"
LAN_PROFILE = ROOT / "tests/ros/lan_profile.xml"


@pytest.fixture(autouse=True)
def _require_private_network():
    interfaces = psutil.net_if_addrs()
    addresses = {entry.address for entry in interfaces.get("lan0", [])}
    assert "192.0.2.1" in addresses, "run these tests with `make test-ros`"


def wait_for_nodes(process, probe, *names):
    """Wait for diagnostics from each named node, which proves that DDS works."""
    messages = probe.collect_messages(DiagnosticArray, "/diagnostics", RELIABLE)
    expected = {f"{probe.get_namespace()}/{name}" for name in names}
    process.wait_until(lambda: {message.status[0].name for message in messages} >= expected)


@pytest.mark.parametrize(
    "variables",
    [
        {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_STATIC_PEERS": "192.0.2.1"},
        {"ROS_LOCALHOST_ONLY": "1", "FASTDDS_BUILTIN_TRANSPORTS": "LARGE_DATA"},
        {PROFILE_VARIABLE: str(LARGE_IMAGES)},
        {PROFILE_VARIABLE: str(LAN_PROFILE)},
        {PROFILE_VARIABLE: str(ROOT / "ros2_ws/src/pursuit_nodes/config/loopback.xml")},
        {"FASTDDS_DEFAULT_PROFILES_FILE": str(LAN_PROFILE)},
    ],
)
def test_node_without_launcher_binds_loopback_in_any_environment(start_node, probe, variables):
    node = start_node("view", env=os.environ | variables)
    wait_for_nodes(node, probe, "view")
    assert node.list_bound_addresses() == {"view": LOOPBACK}
    assert not node.errors


def test_profile_in_working_directory_does_not_open_the_network(start_node, probe, tmp_path):
    (tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml").write_text(LAN_PROFILE.read_text())
    node = start_node("view")
    wait_for_nodes(node, probe, "view")
    assert node.list_bound_addresses() == {"view": LOOPBACK}


@pytest.mark.parametrize(("selector", "expected"), [("/**/view", True), ("/**/policy", False)])
def test_parameter_file_sets_network_only_for_the_selected_node(
    start_node, probe, tmp_path, selector, expected
):
    (tmp_path / "settings.yaml").write_text(f"{selector}:\n  ros__parameters:\n    network: true\n")
    node = start_node("view", "--params-file", "settings.yaml")
    wait_for_nodes(node, probe, "view")
    assert (node.list_bound_addresses() != {"view": LOOPBACK}) == expected


def test_environment_of_rviz_binds_loopback(start_process, probe):
    graph = build_graph({"rviz": "true"})
    (rviz,) = (process for process in graph.processes if process.executable == "rviz2")
    environment = os.environ | {PROFILE_VARIABLE: str(LAN_PROFILE)} | graph.get_environment(rviz)
    script = ROOT / "tests/ros/user_node.py"  # the wheels have no RViz
    node = start_process(sys.executable, script, "publish", probe.get_namespace(), env=environment)
    node.wait_until(lambda: probe.count_publishers("camera/depth"))
    assert list(node.list_bound_addresses().values()) == [LOOPBACK]


def test_camera_with_large_images_profile_reaches_a_node_on_loopback(
    start_process, start_node, probe
):
    commands, policy = probe.collect_messages(Command, "command", RELIABLE), start_node("policy")
    environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
    environment[PROFILE_VARIABLE] = str(LARGE_IMAGES)
    script = ROOT / "tests/ros/user_node.py"
    start_process(sys.executable, script, "publish", probe.get_namespace(), env=environment)
    policy.wait_until(lambda: len(commands) >= 50, 30)
    assert policy.list_bound_addresses() == {"policy": LOOPBACK}


def test_merge_profiles_keeps_shared_memory_and_other_settings():
    merged = merge_profiles([LAN_PROFILE])
    (participant,) = merged.iter("participant")
    transports = [element.text for element in participant.iter("transport_id")]
    assert transports == ["user_shm", "pursuit_loopback_udp"]
    assert participant.findtext(".//leaseDuration/sec") == "7"
    assert merged.findtext(".//data_writer//kind") == "ASYNCHRONOUS"
    assert b"192.0.2.1" not in ElementTree.tostring(participant)


@pytest.mark.parametrize(
    ("profile", "variables", "message"),
    [
        (None, {PROFILE_VARIABLE: "absent.xml"}, "cannot read the Fast DDS profile"),
        ("<profiles>", {}, "cannot read the Fast DDS profile"),
        ("<CycloneDDS/>", {}, "root element is <CycloneDDS>"),
        # Fast DDS rejects the whole file for one unknown element, and reverts to its defaults.
        ("<dds><unknown/></dds>", {}, "which is not loopback: correct"),
        (None, {"ROS_DISCOVERY_SERVER": "192.0.2.1:11811"}, "discovery server 192.0.2.1:11811"),
    ],
)
def test_node_exits_if_it_cannot_stay_on_loopback(
    start_node, tmp_path, profile, variables, message
):
    if profile:
        (tmp_path / "profile.xml").write_text(profile)
        variables = {PROFILE_VARIABLE: "profile.xml"}
    node = start_node("view", env=os.environ | variables)
    assert node.wait_for_exit(60) == 2
    assert message in node.errors
