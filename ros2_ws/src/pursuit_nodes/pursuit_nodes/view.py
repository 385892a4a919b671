"""The view node: the room, both drones, their trails and the status, for RViz and Foxglove."""

import math
from collections import deque
from functools import partial

import numpy as np
from geometry_msgs.msg import Pose, PoseStamped, Vector3
from nav_msgs.msg import Odometry, Path
from numpy.typing import ArrayLike
from pursuit_msgs.msg import Engagement, Status
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from pursuit_nodes.geometry import make_pose, to_fields
from pursuit_nodes.node import LATCHED, MAP_FRAME, PursuitNode

_MARKER_PERIOD_SECONDS, _TRAIL_PERIOD_SECONDS, _TRAIL_SECONDS = 0.05, 0.1, 10.0
_TRAIL_TOPICS = {"pursuer": "trail", "evader": "evader/trail"}
_COLOURS = {
    "room": (0.8, 0.8, 0.8, 0.12),
    "obstacles": (0.6, 0.6, 0.65, 0.8),
    "pursuer": (0.12, 0.47, 0.71, 1.0),
    "evader": (1.0, 0.5, 0.05, 1.0),
    "status": (1.0, 1.0, 1.0, 1.0),
}
_BRAKING_COLOUR = (1.0, 0.25, 0.25, 1.0)
_DRONE_SIZE = (0.14, 0.14, 0.04)  # m
_TEXT_HEIGHT, _TEXT_OFFSET = 0.15, 0.5  # m; the offset is from the top of the room


def format_status(status: Status) -> str:
    """Return one line for each value that the flight has."""
    is_idle = status.engagement == Status.IDLE
    lines = ["idle" if is_idle else f"episode {status.engagement}"]
    for label, value, template in (
        ("separation", status.separation, "{:.2f} m"),
        ("minimum", status.min_separation, "{:.2f} m"),
        ("following", status.follow_fraction, "{:.0%}"),
    ):
        if math.isfinite(value):
            lines.append(f"{label}: {template.format(value)}")
    if status.intervention_count:
        suffix = " (braking)" if status.is_braking else ""
        lines.append(f"interventions: {status.intervention_count}{suffix}")
    return "\n".join(lines)


class ViewNode(PursuitNode):
    def set_up(self) -> None:
        scenario = self.load_scenarios().guard_scenario
        boxes = [("room", scenario.room.walls)]
        boxes += [("obstacles", obstacle.solid) for obstacle in scenario.obstacles]
        markers = [
            self._make_marker(name, index, Marker.CUBE, make_pose(np.mean(box, 0)), box[1] - box[0])
            for index, (name, box) in enumerate(boxes)
        ]
        room_publisher = self.create_publisher(MarkerArray, "markers/room", LATCHED)
        room_publisher.publish(MarkerArray(markers=markers))
        self._marker_publisher = self.create_publisher(MarkerArray, "markers/drones", 1)
        self._trail_publishers = {
            role: self.create_publisher(Path, topic, 1) for role, topic in _TRAIL_TOPICS.items()
        }
        trail_length = round(_TRAIL_SECONDS / _TRAIL_PERIOD_SECONDS)
        self._trails = {role: deque[PoseStamped](maxlen=trail_length) for role in _TRAIL_TOPICS}
        self._poses: dict[str, Pose] = {}
        self._status: Status | None = None
        self._status_pose = make_pose((0, 0, scenario.room.size[2] + _TEXT_OFFSET))
        self._evader_is_tracked, self._episode_index = False, -1
        for role, topic in (("pursuer", "odom"), ("evader", "evader/odom")):
            self.create_polled_subscription(Odometry, topic, partial(self._on_odometry, role))
        self.create_polled_subscription(PoseStamped, "evader/tracked", self._on_tracked_evader)
        self.create_subscription(Engagement, "engagement", self._on_episode, LATCHED)
        self.create_polled_subscription(Status, "status", self._on_status)
        self.create_timer(_MARKER_PERIOD_SECONDS, self._publish_markers)
        self.create_timer(_TRAIL_PERIOD_SECONDS, self._publish_trails)

    def _on_odometry(self, role: str, message: Odometry) -> None:
        if role == "pursuer" or not self._evader_is_tracked:
            self._poses[role] = message.pose.pose

    def _on_tracked_evader(self, message: PoseStamped) -> None:
        self._evader_is_tracked, self._poses["evader"] = True, message.pose

    def _on_status(self, message: Status) -> None:
        self._status = message

    def _on_episode(self, message: Engagement) -> None:
        if message.active or message.number != self._episode_index:  # a virtual evader is reset
            for trail in self._trails.values():
                trail.clear()
            self._poses.pop("evader", None)
        self._episode_index = message.number

    def _publish_trails(self) -> None:
        header = self.make_header(MAP_FRAME)
        for role, pose in self._poses.items():
            self._trails[role].append(PoseStamped(header=header, pose=pose))
            path = Path(header=header, poses=list(self._trails[role]))
            self._trail_publishers[role].publish(path)

    def _publish_markers(self) -> None:
        self.poll_subscriptions()
        markers = [
            self._make_marker(role, 0, Marker.CUBE, pose, _DRONE_SIZE)
            for role, pose in self._poses.items()
        ]
        if self._status:
            label = self._make_marker(
                "status", 0, Marker.TEXT_VIEW_FACING, self._status_pose, (0, 0, _TEXT_HEIGHT)
            )
            label.text = format_status(self._status)
            if self._status.is_braking:
                label.color = ColorRGBA(**to_fields(_BRAKING_COLOUR, "rgba"))
            markers.append(label)
        self._marker_publisher.publish(MarkerArray(markers=markers))

    def _make_marker(
        self, name: str, index: int, shape: int, pose: Pose, size: ArrayLike
    ) -> Marker:
        return Marker(
            header=self.make_header(MAP_FRAME),
            ns=name,
            id=index,
            type=shape,
            pose=pose,
            scale=Vector3(**to_fields(size)),
            color=ColorRGBA(**to_fields(_COLOURS[name], "rgba")),
        )
