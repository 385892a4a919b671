"""The policy node: converts synchronised frames to body-rate and thrust commands at 25 Hz."""

import time
from array import array
from functools import partial

from geometry_msgs.msg import Vector3
from pursuit_msgs.msg import Command, Engagement, Observation
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from pursuit_deploy.flight.messages import Frame
from pursuit_deploy.flight.perception.camera_info import CameraModel
from pursuit_deploy.flight.perception.synchroniser import ApproximateTimeSynchroniser
from pursuit_deploy.flight.policy_runner import PolicyRunner, compute_policy_digest
from pursuit_nodes.geometry import to_fields
from pursuit_nodes.node import BEST_EFFORT, LATCHED, OK, RELIABLE, WARN, Diagnostics, PursuitNode
from pursuit_sim.constants import CONTROL_DT, CONTROL_HZ
from pursuit_sim.utils.errors import InputError

_MIN_FRAME_HZ = 0.8 * CONTROL_HZ


class PolicyNode(PursuitNode):
    """Also publishes commands between episodes, so that the preflight can test the pipeline."""

    single_publisher_topics = ("camera/depth", "camera/mask")

    def set_up(self) -> None:
        policy = self.load_policy()
        rectified = self.read_parameter(
            "rectified", False, "The images are rectified, so CameraInfo's P applies and not its K"
        )
        tolerance = self.read_parameter(
            "sync_tolerance", 0.005, "Seconds by which a mask's stamp may differ from its depth's"
        )
        if not 0 <= tolerance <= CONTROL_DT / 2:
            raise InputError(f"sync_tolerance must be 0 to {CONTROL_DT / 2} s, not {tolerance}")
        self._policy_runner = PolicyRunner(policy)
        self._policy_digest = compute_policy_digest(policy)
        self._action_scale = policy.scenario.action_scale
        self._synchroniser = ApproximateTimeSynchroniser[Image](tolerance)
        self._camera_model = CameraModel(policy.scenario.camera, rectified, tolerance)
        self._episode = Engagement()
        self._received_streams: set[str] = set()
        self._frame_ages: list[float] = []

        self._command_publisher = self.create_publisher(Command, "command", RELIABLE)
        self._observation_publisher = self.create_publisher(Observation, "observation", RELIABLE)
        # The executor runs callbacks in creation order, so an episode precedes its first frame.
        self.create_subscription(Engagement, "engagement", self._on_episode, LATCHED)
        self.create_subscription(CameraInfo, "camera/camera_info", self._on_info, BEST_EFFORT)
        self._image_subscriptions: dict[str, Subscription] = {}
        self._match_publisher_qos()
        self.create_timer(1.0, self._match_publisher_qos)

    def _match_publisher_qos(self) -> None:
        """Subscribe reliably if the publisher offers it: best effort loses many large images."""
        for stream in ("depth", "mask"):
            topic, subscription = f"camera/{stream}", self._image_subscriptions.get(stream)
            publishers = self.get_publishers_info_by_topic(self.resolve_topic_name(topic))
            offered = {publisher.qos_profile.reliability for publisher in publishers}
            qos = QoSProfile(depth=1) if offered == {ReliabilityPolicy.RELIABLE} else BEST_EFFORT
            if not subscription or subscription.qos_profile.reliability != qos.reliability:
                if subscription:
                    self.destroy_subscription(subscription)
                self._image_subscriptions[stream] = self.create_subscription(
                    Image, topic, partial(self._on_image, stream), qos
                )

    def collect_diagnostics(self) -> Diagnostics:
        frame_ages, self._frame_ages = self._frame_ages, []
        received_streams, self._received_streams = self._received_streams, set()
        if frame_ages:
            values = {"hertz": len(frame_ages), "oldest_frame_ms": round(1000 * max(frame_ages), 1)}
            if len(frame_ages) < _MIN_FRAME_HZ:
                return WARN, f"the frame rate is below {_MIN_FRAME_HZ:.0f} Hz", values
            return OK, "publishing commands", values
        if self._camera_model.has_info:
            received_streams.add("camera_info")
        if missing_streams := sorted({"depth", "mask", "camera_info"} - received_streams):
            topics = (self.resolve_topic_name(f"camera/{stream}") for stream in missing_streams)
            return WARN, f"no messages on {', '.join(topics)}", {}
        return WARN, "no mask stamp is within sync_tolerance of a depth stamp", {}

    def _on_episode(self, message: Engagement) -> None:
        self._episode = message
        if message.active:
            self._synchroniser.restart()

    def _on_info(self, info: CameraInfo) -> None:
        self._camera_model.add_info(self.read_stamp(info.header), info)

    def _on_image(self, stream: str, image: Image) -> None:
        self._received_streams.add(stream)
        if not (pair := self._synchroniser.add(stream, self.read_stamp(image.header), image)):
            return
        (depth, mask), episode = pair, self._episode
        stamp = self.read_stamp(depth.header)
        if resampler := self._camera_model.get_resampler(stamp, (depth.width, depth.height)):
            in_episode = episode.active and stamp >= self.read_stamp(episode.header)
            episode_index = episode.number if in_episode else Command.IDLE
            images = resampler.resample_depth(depth), resampler.resample_mask(mask)
            self._publish_command(depth.header, Frame(stamp, episode_index, *images))

    def _publish_command(self, header: Header, frame: Frame) -> None:
        action = self._policy_runner.compute_command(frame).action
        setpoint = self._action_scale.to_command(action)
        command = Command(
            header=Header(stamp=header.stamp, frame_id=self.get_frame_id("base_link")),
            engagement=frame.episode_index,
            body_rates=Vector3(**to_fields(setpoint[:3])),
            thrust=float(setpoint[3]),
            action=action,
            policy=self._policy_digest,
        )
        self._command_publisher.publish(command)
        self._frame_ages.append(time.monotonic() - frame.stamp)
        if frame.episode_index != Command.IDLE:
            depth, mask = array("f", frame.depth.tobytes()), array("B", frame.mask.tobytes())
            self._observation_publisher.publish(
                Observation(header=header, engagement=frame.episode_index, depth=depth, mask=mask)
            )
