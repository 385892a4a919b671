"""Individual nodes and start-up errors. No test runs a complete flight."""

import math
import re
import socket
import time
from array import array
from contextlib import closing

import numpy as np
import pytest
from ament_index_python import get_package_prefix, get_package_share_path
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from pursuit_bringup.graph import build_graph
from pursuit_msgs.msg import Command, Engagement, Status
from pursuit_nodes import geometry
from pursuit_nodes.node import BEST_EFFORT, LATCHED, RELIABLE
from ruamel.yaml import YAML
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray

from helpers import wait_until
from pursuit_deploy.flight.perception.resampler import CameraIntrinsics
from pursuit_deploy.flight.perception.virtual_camera import VirtualCamera
from pursuit_deploy.pilot import Pilot
from pursuit_hardware.emulator.client import emulator_process
from pursuit_hardware.radio.link import Link
from pursuit_hardware.telemetry import Pose
from pursuit_sim import load_scenario

CAMERA_TOPICS = {"depth_topic": "/d", "mask_topic": "/m", "camera_info_topic": "/i"}


@pytest.fixture
def start_graph_node(start_process, probe):
    """Start one node of the graph that these launch arguments select."""

    def start_graph_node(name, **arguments):
        graph = build_graph(arguments | {"namespace": probe.get_namespace()})
        (process,) = (process for process in graph.processes if process.executable == name)
        path = f"{get_package_prefix(process.package)}/lib/{process.package}/{name}"
        return start_process(path, *graph.get_arguments(process))

    return start_graph_node


@pytest.fixture
def silent_uris():
    """Two emulator URIs, whose sockets this test owns and never answers."""
    with (
        socket.socket(type=socket.SOCK_DGRAM) as first,
        socket.socket(type=socket.SOCK_DGRAM) as second,
    ):
        for server in (first, second):
            server.bind(("127.0.0.1", 0))
        yield [f"udp://127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]


def make_header(seconds):
    return Header(stamp=Time(sec=int(seconds), nanosec=round(seconds % 1 * 1e9)))


def make_camera_info(size, focal_length, binning=0, x_offset=0):
    """Describe square images of `size` pixels, from a sensor that is `x_offset` pixels wider."""
    size, focal_length = size * (binning or 1), focal_length * (binning or 1)
    centre = (size - 1) / 2
    return CameraInfo(
        width=size + x_offset,
        height=size,
        k=[focal_length, 0.0, centre + x_offset, 0.0, focal_length, centre, 0.0, 0.0, 1.0],
        binning_x=binning,
        binning_y=binning,
        roi=RegionOfInterest(x_offset=x_offset, width=size, height=size)
        if x_offset
        else RegionOfInterest(),
    )


def make_image(seconds, pixels, encoding, padding):
    rows = np.pad(pixels.view(np.uint8), ((0, 0), (0, padding)))
    return Image(
        header=make_header(seconds),
        height=len(pixels),
        width=len(pixels),
        encoding=encoding,
        step=rows.shape[1],
        data=array("B", rows.tobytes()),
    )


def test_policy_node_gives_equal_actions_for_all_image_formats_and_resets_memory(
    start_graph_node, probe, flight_policy
):
    camera, pilot = VirtualCamera(flight_policy.scenario), Pilot(flight_policy)
    frames, expected = [], []
    pose = Pose(0, camera.reset_episode(0, 0)[0], geometry.IDENTITY_QUATERNION)
    for _ in range(4):
        frame = camera.render_frame(
            0, pose, Pose(0, pose.position + np.array([0.5, 0.1, 0]), geometry.IDENTITY_QUATERNION)
        )
        frames.append((np.rint(frame.depth * 1000.0), frame.mask))
        expected.append(pilot.act(frames[-1][0][None].astype(float) / 1000, frame.mask[None])[0])
    assert frames[0][1].any()
    assert (frames[0][0] == 20_000).any()  # the sky, for which a real camera reports no depth

    node = start_graph_node("policy", policy="flight-open", **CAMERA_TOPICS)
    commands = probe.collect_messages(Command, "command", RELIABLE)
    depth_publisher = probe.create_publisher(Image, "/d", BEST_EFFORT)
    mask_publisher = probe.create_publisher(Image, "/m", RELIABLE)

    def list_reliabilities():
        subscriptions = probe.get_subscriptions_info_by_topic("/m")
        return [subscription.qos_profile.reliability for subscription in subscriptions]

    wait_until(lambda: list_reliabilities() == [RELIABLE.reliability])
    info_publisher = probe.create_publisher(CameraInfo, "/i", BEST_EFFORT)
    episode_publisher = probe.create_publisher(Engagement, "engagement", LATCHED)
    focal_length = CameraIntrinsics.from_config(flight_policy.scenario.camera).focal_length[0]
    seconds = 100.0

    def publish_frame(
        frame, encoding, invalid_depth, mask_value, padding, scale, binning=0, x_offset=0
    ):
        nonlocal seconds
        seconds += 0.04
        depth, mask = (pixels.repeat(scale, 0).repeat(scale, 1) for pixels in frame)
        unit, dtype = (1000, np.float32) if encoding == "32FC1" else (1, np.uint16)
        depth = np.where(depth == 20_000, invalid_depth, depth.astype(float) / unit).astype(dtype)
        info_publisher.publish(
            make_camera_info(64 * scale, focal_length * scale, binning, x_offset)
        )
        time.sleep(0.02)
        depth_publisher.publish(make_image(seconds, depth, encoding, padding))
        mask_publisher.publish(make_image(seconds, mask * np.uint8(mask_value), "mono8", padding))
        return make_header(seconds).stamp

    image_formats = [("32FC1", np.nan, 255, 0, 1), ("32FC1", 0, 1, 12, 1), ("16UC1", 0, 255, 2, 1)]
    image_formats += [("16UC1", 0, 1, 0, 3), ("16UC1", 0, 1, 0, 1, 4), ("16UC1", 0, 1, 0, 2, 2, 56)]
    for episode_index, image_format in enumerate(image_formats):
        # A command between episodes shows that the node has this format's CameraInfo.
        episode_publisher.publish(Engagement(header=make_header(seconds), number=episode_index))
        commands.clear()
        wait_until(
            lambda image_format=image_format: (
                publish_frame(frames[0], *image_format)
                and any(command.engagement < 0 for command in commands)
            )
        )
        episode_publisher.publish(
            Engagement(header=make_header(seconds + 0.02), number=episode_index, active=True)
        )
        time.sleep(0.2)
        for frame, action in zip(frames, expected, strict=True):
            stamp = publish_frame(frame, *image_format)
            wait_until(lambda stamp=stamp: commands[-1].header.stamp == stamp)
            assert commands[-1].engagement == episode_index
            np.testing.assert_array_equal(commands[-1].action, action)
    assert commands[-1].body_rates.z == pytest.approx(1.5 * expected[-1][2])

    wait_until(lambda: info_publisher.publish(make_camera_info(64, 32.0)) or node.poll())
    assert node.wait_for_exit() == 2
    assert "90 x 90 degrees, does not cover the policy's 120 x 120" in node.errors


def publish_static_poses(probe, pursuer_position, evader_topic, evader_position):
    """Publish the odometry and the evader's pose at 50 Hz, as the crazyflie node does."""
    pursuer, evader = (
        Pose(0, np.array(position), geometry.IDENTITY_QUATERNION)
        for position in (pursuer_position, evader_position)
    )
    is_pair = evader_topic == "evader/odom"
    odometry_publisher = probe.create_publisher(Odometry, "odom", BEST_EFFORT)
    evader_type = Odometry if is_pair else PoseStamped
    evader_publisher = probe.create_publisher(evader_type, evader_topic, BEST_EFFORT)

    def publish_poses():
        now = Header(stamp=probe.get_clock().now().to_msg())
        odometry_publisher.publish(geometry.make_odometry(now, "base_link", pursuer, np.zeros(3)))
        evader_publisher.publish(
            geometry.make_odometry(now, "evader/base_link", evader, np.zeros(3))
            if is_pair
            else geometry.make_pose_stamped(now, evader)
        )

    probe.create_timer(0.02, publish_poses)


def test_camera_node_publishes_a_path_and_setpoints_for_an_evader_of_another_program(
    start_graph_node, probe
):
    uri = "radio://0/80/2M"  # the camera node opens no link
    node = start_graph_node("camera", scenario="pair-open", uri=uri, evader="hover")
    evader_position = [-2.0, -1.7, 0.6]
    publish_static_poses(probe, [2.0, 1.7, 1.0], "evader/tracked", evader_position)
    setpoints = probe.collect_messages(PoseStamped, "evader/setpoint", RELIABLE)
    paths = probe.collect_messages(Path, "evader/path", LATCHED)
    masks = probe.collect_messages(Image, "camera/mask")
    node.wait_until(lambda: len(masks) > 5 and probe.count_publishers("evader/setpoint"))
    assert not setpoints  # the operator controls the evader until the first episode

    probe.create_publisher(Engagement, "engagement", LATCHED).publish(Engagement(active=True))
    wait_until(lambda: paths and len(setpoints) > 10)
    positions = [geometry.read_pose(0, setpoint.pose).position for setpoint in setpoints[:10]]
    steps = np.diff([evader_position, *positions], axis=0)
    assert 0 < np.linalg.norm(steps, axis=1).max() < 0.15
    path = [geometry.read_pose(0, pose.pose).position for pose in paths[0].poses]
    assert len(path) == load_scenario("pair-open").episode.steps
    assert np.ptp(path, axis=0).max() < 0.1  # it hovers


def test_every_rviz_topic_shows_a_pair(start_graph_node, probe, tmp_path):
    (tmp_path / "room.yaml").write_text("extends: flight-wall")
    for name in ("camera", "view"):
        start_graph_node(name, policy="pair-random", room="room.yaml", rviz="true")
    positions = {"pursuer": [-2.0, -1.7, 1.0], "evader": [-1.5, -1.6, 1.2]}
    publish_static_poses(probe, positions["pursuer"], "evader/odom", positions["evader"])
    status = Status(
        engagement=3,
        separation=0.7,
        min_separation=0.55,
        intervention_count=2,
        is_braking=True,
        follow_fraction=math.nan,
    )
    status_publisher = probe.create_publisher(Status, "status", RELIABLE)
    probe.create_timer(0.1, lambda: status_publisher.publish(status))
    config = YAML().load(get_package_share_path("pursuit_bringup") / "rviz/pursuer.rviz")
    messages = {}
    for display in config["Visualization Manager"]["Displays"]:
        if topic := display.get("Topic"):
            display_type = display["Class"].split("/")[1]
            message_type = {"Image": Image, "MarkerArray": MarkerArray, "Path": Path}[display_type]
            qos = RELIABLE if topic["Reliability Policy"] == "Reliable" else BEST_EFFORT
            qos = LATCHED if topic["Durability Policy"] == "Transient Local" else qos
            messages[topic["Value"]] = probe.collect_messages(message_type, topic["Value"], qos)
    wait_until(lambda: all(messages.values()) and len(messages["markers/drones"][-1].markers) == 3)

    assert [marker.ns for marker in messages["markers/room"][0].markers] == ["room", "obstacles"]
    markers = {marker.ns: marker for marker in messages["markers/drones"][-1].markers}
    for role, topic in (("pursuer", "trail"), ("evader", "evader/trail")):
        for pose in (markers[role].pose, messages[topic][-1].poses[-1].pose):
            assert geometry.read_pose(0, pose).position.tolist() == positions[role]
    assert markers["status"].text.splitlines() == [
        "episode 3",
        "separation: 0.70 m",
        "minimum: 0.55 m",
        "interventions: 2 (braking)",
    ]
    depth, mask = (messages[f"camera/{name}"][0] for name in ("depth", "mask"))
    assert (depth.encoding, mask.encoding) == ("32FC1", "mono8")
    assert any(mask.data)  # the evader is in front of the camera
    assert not probe.count_publishers("evader/setpoint")


@pytest.mark.parametrize(
    ("base", "arguments", "uri_topic", "drone_name"),
    [
        ("flight-open", {"scenario": "high.yaml", "room": "room.yaml"}, "sim/uri", "drone"),
        (
            "pair-open",
            {"scenario": "room.yaml", "policy": "pair-random"},
            "sim/evader_uri",
            "evader",
        ),
    ],
)
def test_sim_bridge_emulates_the_named_room_and_exits_1_after_contact(
    start_graph_node, probe, tmp_path, base, arguments, uri_topic, drone_name
):
    for name, height, margin in (("room", 2.6, 0.4), ("high", 3.2, 1.0)):
        room = f"{{size: [6, 6, {height}], ceiling: true, ceiling_margin: {margin}}}"
        (tmp_path / f"{name}.yaml").write_text(f"extends: {base}\nroom: {room}")
    bridge = start_graph_node("sim_bridge", **arguments)
    uris = probe.collect_messages(String, uri_topic, LATCHED)
    bridge.wait_until(lambda: uris)
    with closing(Link(uris[0].data)) as link:
        link.send_arming(True)
        bridge.wait_until(lambda: link.send_level(60_000) or "Contact:" in bridge.errors, 30)
        link.send_emergency_stop()
        assert bridge.wait_for_exit() == 1
    pattern = rf"Error in sim_bridge: the emulated {drone_name} .* the ceiling at .*, (.*)\) m"
    contact = re.search(pattern, bridge.errors)
    assert contact, bridge.errors
    assert float(contact[1]) == pytest.approx(2.6, abs=0.1)


def test_second_command_publisher_ends_the_flight(start_graph_node, probe, flight_policy):
    for _ in range(2):
        probe.create_publisher(Command, "command", RELIABLE)
    with emulator_process(flight_policy.scenario) as emulator:
        node = start_graph_node("crazyflie", policy="flight-open", uri=emulator.uri)
        assert node.wait_for_exit(60) == 1
        assert "command has 2 publishers" in node.errors
        assert emulator.truth()["stage"] == "checks_passed"


def test_odometry_twist_is_in_the_body_frame():
    facing_y = Pose(0, np.zeros(3), np.array([1, 0, 0, 1]) / np.sqrt(2))
    message = geometry.make_odometry(Header(), "base_link", facing_y, np.array([0.0, 2, 0]))
    assert message.twist.twist.linear.x == pytest.approx(2)
    np.testing.assert_allclose(geometry.read_odometry(0, message)[1], (0, 2, 0), atol=1e-9)


def test_launch_refuses_a_real_drone_without_a_room_before_connecting(launch_graph):
    graph = launch_graph(uri="radio://0/80/2M")
    assert graph.wait_for_exit(60) == 1
    assert "may be a real drone, so it needs room:=" in graph.errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"up_axis": "x"}, "up axis must be z or y, not 'x'"),
        ({"policy": "pair-random"}, "has two drones: give evader_uri:="),
        ({"evader_uri": ""}, "evader_uri:= needs a pair scenario"),
        ({"evader_uri": "", "pose_topic": "cf1"}, "add evader_pose_topic or evader_body"),
        ({"evader": "hover", **CAMERA_TOPICS}, "evader has no effect with an external camera"),
    ],
)
def test_crazyflie_node_refuses_invalid_arguments_before_connecting(
    start_graph_node, silent_uris, arguments, message
):
    if "evader_uri" in arguments:
        arguments = arguments | {"evader_uri": silent_uris[1]}
    node = start_graph_node("crazyflie", uri=silent_uris[0], **arguments)
    assert node.wait_for_exit(60) == 2
    assert message in node.errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-p", "network:=1"), "network must be true or false"),
        (("--params-file", "absent.yaml"), "absent.yaml"),
        (("--unknown",), "--unknown"),
    ],
)
def test_node_refuses_invalid_ros_arguments(start_node, arguments, message):
    node = start_node("view", *arguments)
    assert node.wait_for_exit(60) == 2
    assert message in node.errors.partition("Error in view")[2]
