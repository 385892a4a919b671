"""The flight log's stored names, shared by the writer and the readers. See docs/flight.md."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pursuit_hardware.telemetry import ActuationSample, Health, State
from pursuit_sim.constants import ACTION_SIZE

if TYPE_CHECKING:  # importing the simulator would load Numba
    from pursuit_sim.simulator import Role

FORMAT = 2
OLDER_FORMATS = (1,)  # a subset: one drone, and of each episode only its outcome
FILE_NAME = "flight.mcap"  # inside the output directory of `pursuit hil`
POLICY_ATTACHMENT = "policy.onnx"
ROLES: tuple["Role", ...] = ("pursuer", "evader")

# The metadata record and its keys. Each value is JSON text.
METADATA_RECORD = "pursuit"
FORMAT_KEY = "format"
VERSION_KEY = "pursuit"  # of the package that wrote the log
URI_KEY = "uri"
DRONE_KEY = "drone"  # `device` and firmware `release`
EVADER_URI_KEY = "evader_uri"  # only in the log of a pair
EVADER_DRONE_KEY = "evader_drone"  # as `DRONE_KEY`
SHARED_RADIO_KEY = "shared_radio"  # whether a pair shared a radio, which reduces the telemetry
SEED_KEY = "seed"
POLICY_KEY = "policy"  # the policy's metadata, or null in an identification flight
ROOM_KEY = "room"  # the guard's whole scenario
PREFLIGHT_KEY = "preflight"  # `name`, `passed` and `detail` of each check

# Topics of the whole flight.
DEPTH_TOPIC = "/camera/depth"
MASK_TOPIC = "/camera/mask"
ACTION_TOPIC = "/action"
EPISODE_TOPIC = "/trial"
INTERVENTION_TOPIC = "/intervention"  # one message at the start, and one at the end
SEPARATION_TOPIC = "/separation"  # at each frame
EVADER_POSE_TOPIC = "/evader/pose"  # from telemetry in a pair, and otherwise at each frame
TIMING_TOPIC = "/timing"

# Topics of each drone. These are the pursuer's names; see `get_drone_topic`.
DRONE_POSE_TOPIC = "/drone/pose"
STATE_TOPIC = "/drone/state"
ACTUATION_TOPIC = "/drone/effort"
HEALTH_TOPIC = "/drone/health"
TRACKER_POSE_TOPIC = "/tracker/pose"
REJECTED_POSE_TOPIC = "/tracker/refused"
SETPOINT_PREFIX = "/setpoint/"
RATE_SETPOINT_TOPIC = "/setpoint/rates"
POSITION_SETPOINT_TOPIC = "/setpoint/position"
VELOCITY_SETPOINT_TOPIC = "/setpoint/velocity"
TILT_SETPOINT_TOPIC = "/setpoint/tilt"
LEVEL_SETPOINT_TOPIC = "/setpoint/level"
PHASE_TOPIC = "/phase"
EVENT_TOPIC = "/event"

EPISODE_INDEX_FIELD = "engagement"  # of an action
BRAKING_FIELD = "braking"  # of an intervention: true at its start, and false at its end
MIN_SEPARATION_FIELD = "min_separation_m"  # of an episode; may be null
INTERVENTION_COUNT_FIELD = "interventions"  # of an episode
FOLLOW_FRACTION_FIELD = "follow_fraction"  # of an episode; null in the capture task

# Values in an event. Any other `kind` is the name of a failsafe level.
GUARD_EVENT = "guard"
CONTACT_EVENT = "contact"
REQUESTED_REASON = "asked for"  # the operator requested the event
# Release 0.3.0 stores a violation in a test pulse only as a landing whose reason starts so.
PULSE_VIOLATION_REASON = "the guard stopped a test pulse"


def get_drone_topic(topic: str, role: "Role") -> str:
    """Return the name under which the drone with `role` stores the pursuer's `topic`."""
    return topic if role == "pursuer" else "/evader" + topic.removeprefix("/drone")


class Field(NamedTuple):
    """A message field. The reader loads only those that are `required`."""

    name: str
    shape: tuple[int, ...] = ()
    required: bool = True


class ImageEncoding(NamedTuple):
    name: str
    dtype: type[np.generic]


# Topics that the reader loads as arrays of numbers.
NUMERIC_FIELDS: dict[str, tuple[Field, ...]] = {
    ACTION_TOPIC: (Field(EPISODE_INDEX_FIELD), Field("action", (ACTION_SIZE,))),
    STATE_TOPIC: (
        Field("position", (3,)),
        Field("quaternion", (4,)),
        Field("velocity_w", (3,)),
        Field("rates_b", (3,)),
        Field("supervisor", required=False),
        Field("drone_ms"),
    ),
    ACTUATION_TOPIC: (Field("acceleration_g", (3,)), Field("motors", (4,)), Field("drone_ms")),
    HEALTH_TOPIC: (
        Field("battery_volts"),
        Field("battery_low", required=False),
        Field("position_variance", required=False),
        Field("lighthouse_in_use", required=False),
        Field("min_position_variance", required=False),
    ),
    RATE_SETPOINT_TOPIC: (Field("rates_b", (3,)), Field("thrust_n")),
    POSITION_SETPOINT_TOPIC: (Field("position", (3,), required=False), Field("yaw")),
    VELOCITY_SETPOINT_TOPIC: (Field("velocity_w", (3,)),),
    TILT_SETPOINT_TOPIC: (
        Field("roll_pitch", (2,), required=False),
        Field("height", required=False),
    ),
    LEVEL_SETPOINT_TOPIC: (Field("thrust_field", required=False),),
    TIMING_TOPIC: (Field("frame_to_packet_ms"),),
}
# Topics that the reader loads as text.
TEXT_FIELDS: dict[str, tuple[str, ...]] = {
    PHASE_TOPIC: ("phase",),
    EVENT_TOPIC: ("kind", "reason"),
    EPISODE_TOPIC: ("episode", "outcome"),
    INTERVENTION_TOPIC: ("episode", "reason"),
}
# Topics of type foxglove.PoseInFrame.
POSE_TOPICS = tuple(
    get_drone_topic(topic, role)
    for topic in (DRONE_POSE_TOPIC, TRACKER_POSE_TOPIC, REJECTED_POSE_TOPIC)
    for role in ROLES
)
# Topics of type foxglove.RawImage.
IMAGE_ENCODINGS = {
    DEPTH_TOPIC: ImageEncoding("32FC1", np.float32),
    MASK_TOPIC: ImageEncoding("mono8", np.uint8),
}
# The fields of these topics are attributes of the telemetry class.
TELEMETRY_TOPICS: dict[type, str] = {
    State: STATE_TOPIC,
    ActuationSample: ACTUATION_TOPIC,
    Health: HEALTH_TOPIC,
}
