"""The node graph as plain data: the processes that the launch arguments select.

The nodes make all safety checks themselves, because they can also be started individually.
"""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ament_index_python import get_package_share_path
from pursuit_nodes.dds.loopback import get_loopback_environment

# Descriptions by name. Each value is a string, and is empty by default.
ARGUMENTS = {
    "policy": "An .onnx file, a run or a shipped name; by default the scenario's, or flight-random",
    "scenario": "On the emulator, a scenario that replaces the policy's: a built-in name or a file",
    "uri": "radio://0/80/2M, or the address of `pursuit emulate`; by default, a new emulator",
    "evader_uri": "The second drone of a pair policy; by default, the new emulator's",
    "evader": "The evader's behaviour by name, or its trajectory as a CSV file",
    "room": "Your measured room, as a scenario file; a real drone needs it",
    "autostart": "Whether to take off and pursue without a request; the default on the emulator",
    "trials": "Episodes per request; by default 1, and with autostart 10,000",
    "seed": "The seed of the episodes; 0 by default",
    "record": "Whether to write a flight log; a real drone always does",
    "log": "The flight log's path, which enables recording; flights/TIME.mcap by default",
    "result": "A JSON file for the outcome of each episode",
    "pose_topic": "The drone's motion capture, as PoseStamped; without any, Lighthouse",
    "evader_pose_topic": "A real evader's motion capture, as PoseStamped",
    "poses_topic": "Motion capture as Crazyswarm2's NamedPoseArray",
    "mocap": "Motion capture without ROS, as TYPE://HOST",
    "body": "The drone's name in poses_topic or mocap",
    "evader_body": "A real evader's name in poses_topic or mocap",
    "up_axis": "The motion capture's axis that points up: z, the default, or y",
    "depth_topic": "An external camera's depth image, which replaces the camera node",
    "mask_topic": "Its mask of the evader",
    "camera_info_topic": "Its CameraInfo",
    "rectified": "Whether its images are rectified, so that CameraInfo's P applies and not its K",
    "sync_tolerance": "Seconds by which its two stamps may differ; 0.005 by default",
    "faults": "Comma-separated faults for a new emulator, as in `pursuit emulate --fault`",
    "namespace": "The namespace of all nodes, topics and frames",
    "rviz": "Whether to open RViz",
    "markers": "Whether to publish markers and trails, for Foxglove; by default, only with rviz",
    "network": "Whether other machines may reach the nodes and their services; false by default",
}
_CAMERA_TOPICS = {
    "depth_topic": "camera/depth",
    "mask_topic": "camera/mask",
    "camera_info_topic": "camera/camera_info",
}
_BOOLEAN_ARGUMENTS = ("autostart", "record", "rectified", "rviz", "markers", "network")
_EMULATOR_URI = re.compile(r"udp://(localhost|127(\.\d+){3}):\d+/?")
_ROS_NAME = re.compile(r"/|/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)
_SUBSTITUTE_POLICIES = {"pair-open": "pair-random"}  # for scenarios that ship no policy
_MAX_EPISODES = 10_000
_LANDING_TIMEOUT_SECONDS = 60.0


@dataclass(frozen=True)
class Process:
    executable: str
    parameters: Mapping[str, Any] = field(default_factory=dict)  # None leaves the node's default
    remappings: Mapping[str, str] = field(default_factory=dict)
    package: str = "pursuit_nodes"
    options: tuple[str, ...] = ()
    essential: bool = True  # its exit ends the launch
    stop_timeout_seconds: float = 10.0  # from SIGINT until the process is killed
    environment: Mapping[str, str] = field(default_factory=dict)  # overrides the launcher's


@dataclass(frozen=True)
class Graph:
    processes: list[Process]
    namespace: str
    environment: dict[str, str]

    def get_environment(self, process: Process) -> dict[str, str]:
        return {**self.environment, **process.environment}

    def get_arguments(self, process: Process) -> list[str]:
        rules = {"__ns": f"/{self.namespace}"} if self.namespace else {}
        arguments = [*process.options, "--ros-args"]
        for name, value in {**rules, **process.remappings}.items():
            arguments += ["-r", f"{name}:={value}"]
        for name, value in process.parameters.items():
            if value is not None:  # JSON is YAML, and keeps a string from being parsed as a number
                arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        return arguments


def _parse_arguments(arguments: Mapping[str, str]) -> dict[str, Any]:
    if unknown := arguments.keys() - ARGUMENTS.keys():
        raise ValueError(
            f"unknown argument {min(unknown)}: the arguments are {', '.join(ARGUMENTS)}"
        )
    values: dict[str, Any] = {name: text for name, text in arguments.items() if text}
    for name, text in values.items():
        if name in _BOOLEAN_ARGUMENTS:
            if text.lower() not in ("true", "false"):
                raise ValueError(f"{name} must be true or false, not {text!r}")
            values[name] = text.lower() == "true"
        elif name in ("trials", "seed"):
            if not re.fullmatch(r"[0-9]{1,10}", text):
                raise ValueError(f"{name} must be a non-negative integer, not {text!r}")
            values[name] = int(text)
        elif name == "sync_tolerance":
            if not re.fullmatch(r"[0-9]*\.?[0-9]+", text):
                raise ValueError(f"{name} must be a number of seconds, not {text!r}")
            values[name] = float(text)
        elif name.endswith(("_topic", "namespace")) and not _ROS_NAME.fullmatch(text):
            raise ValueError(f"{name} must be letters, digits and _, separated by /, not {text!r}")
    return values


def _validate_combination(values: Mapping[str, Any]) -> None:
    if 0 < len(values.keys() & _CAMERA_TOPICS.keys()) < len(_CAMERA_TOPICS):
        raise ValueError(f"an external camera needs all of {', '.join(_CAMERA_TOPICS)}")
    if "rectified" in values and "depth_topic" not in values:
        raise ValueError("rectified applies to an external camera, so it needs depth_topic")
    if "faults" in values and "uri" in values:
        raise ValueError("faults applies to a new emulator, so it cannot be combined with uri")
    if "evader_uri" in values and "uri" not in values:
        raise ValueError(
            "evader_uri needs uri, the pursuer's URI: give both, or neither for a new emulator"
        )
    if values.get("rviz") and not values.get("markers", True):
        raise ValueError("rviz shows the markers, so it cannot be combined with markers:=false")


def build_graph(arguments: Mapping[str, str]) -> Graph:
    """Select the processes and their parameters. Raise ValueError for invalid arguments."""
    values = _parse_arguments(arguments)
    _validate_combination(values)

    def select_values(*names: str) -> dict[str, Any]:
        return {name: values.get(name) for name in names}

    is_emulated = "uri" not in values or bool(_EMULATOR_URI.fullmatch(values["uri"]))
    if re.fullmatch(r"[\w-]+", scenario := values.get("scenario", "")):
        values.setdefault("policy", _SUBSTITUTE_POLICIES.get(scenario, scenario))
    if values.setdefault("autostart", is_emulated):
        values.setdefault("trials", _MAX_EPISODES)
    if is_emulated and not values.keys() & {"pose_topic", "body"}:
        values["pose_topic"] = "mocap/pose"
    common_parameters = select_values("policy", "network")
    scenario_parameters = common_parameters | select_values("scenario", "room")
    camera_remappings = {
        topic: values[name] for name, topic in _CAMERA_TOPICS.items() if name in values
    }
    flight_parameters = select_values(
        *("uri", "evader_uri", "evader", "autostart", "trials", "seed", "record", "log", "result"),
        *("pose_topic", "evader_pose_topic", "poses_topic", "mocap", "body", "evader_body"),
        "up_axis",
    )

    processes = [
        Process(
            "crazyflie",
            scenario_parameters | flight_parameters | {"own_camera": bool(camera_remappings)},
            stop_timeout_seconds=_LANDING_TIMEOUT_SECONDS,
        ),
        Process(
            "policy",
            common_parameters | select_values("rectified", "sync_tolerance"),
            camera_remappings,
        ),
    ]
    if not camera_remappings:
        is_single_drone = "uri" in values and "evader_uri" not in values
        camera_parameters = select_values("evader") | {"single_drone": is_single_drone}
        processes.append(Process("camera", scenario_parameters | camera_parameters))
    if is_emulated:
        bridge_parameters = scenario_parameters | select_values("uri", "evader_uri", "faults")
        processes.append(
            Process("sim_bridge", bridge_parameters, stop_timeout_seconds=_LANDING_TIMEOUT_SECONDS)
        )
    if values.get("rviz") or values.get("markers"):
        processes.append(Process("view", scenario_parameters, essential=False))
    if values.get("rviz"):
        config = ("-d", str(get_package_share_path("pursuit_bringup") / "rviz/pursuer.rviz"))
        # Pursuit's nodes confine themselves to loopback; RViz needs the launcher to do it.
        variables = {} if values.get("network") else get_loopback_environment()
        processes.append(
            Process(
                "rviz2",
                {},
                camera_remappings,
                "rviz2",
                config,
                essential=False,
                environment=variables,
            )
        )
    # `ros2 launch` leaves its nodes running if it is killed, so they monitor its PID.
    environment = {"PURSUIT_LAUNCHER_PID": str(os.getpid())}
    return Graph(processes, values.get("namespace", "").strip("/"), environment)
