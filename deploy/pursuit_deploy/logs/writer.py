"""Writes the flight log: MCAP with JSON messages, which Foxglove can open."""

import base64
import json
import math
import threading
import time
from array import array
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np
import pydantic_core
from mcap.writer import Writer
from numpy.typing import NDArray

from pursuit_deploy.logs import schema
from pursuit_hardware.telemetry import ActuationSample, Float64Array, Health, Pose, State
from pursuit_sim.constants import IMAGE_SIZE, GuardViolation, Outcome
from pursuit_sim.simulator import Role
from pursuit_sim.utils.errors import InputError

_FLUSH_SECONDS = 0.1
_CLOSE_TIMEOUT_SECONDS = 3.0
_MAX_QUEUED_MESSAGES = 16_000  # about 15 s of a pair's flight; beyond that the oldest are dropped
_BATCH_SIZE = 12  # messages, about 0.3 ms of work


class CameraFrame(Protocol):
    """The attributes of a frame that are logged."""

    @property
    def stamp(self) -> float: ...
    @property
    def depth(self) -> NDArray[Any]: ...
    @property
    def mask(self) -> NDArray[Any]: ...


def _infer_json_schema(value: Any) -> dict[str, Any]:
    match value:
        case dict():
            properties = {key: _infer_json_schema(item) for key, item in value.items()}
            return {"type": "object", "properties": properties}
        case np.ndarray():
            return {"type": "array", "items": {"type": "number"}}
        case bytes():
            return {"type": "string", "contentEncoding": "base64"}
        case str():
            return {"type": "string"}
        case bool():
            return {"type": "boolean"}
        case _:
            return {"type": "number"}


def _get_schema_name(topic: str) -> str:
    if topic in schema.IMAGE_ENCODINGS:
        return "foxglove.RawImage"
    if topic in schema.POSE_TOPICS:
        return "foxglove.PoseInFrame"
    return "pursuit" + topic.replace("/", ".")


def _encode_message(message: dict[str, Any]) -> bytes:
    if "data" in message:
        message = message | {"data": base64.b64encode(message["data"]).decode()}
    return pydantic_core.to_json(
        message, inf_nan_mode="null", fallback=lambda numpy_value: numpy_value.tolist()
    )


class _LogFile:
    """A queue of messages, and the thread that writes them. Stamps are `time.monotonic` in s."""

    def __init__(self) -> None:
        self.error: str | None = None
        self._epoch_offset = time.time() - time.monotonic()
        self._queue: deque[tuple[str, float, dict[str, Any]]] = deque(maxlen=_MAX_QUEUED_MESSAGES)
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    def open(self, path: Path, metadata: Mapping[str, Any], policy: bytes | None) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file():
            raise InputError(f"{path} exists, and a flight log is never overwritten")
        metadata = {schema.FORMAT_KEY: schema.FORMAT, **metadata}
        encoded_metadata = {key: json.dumps(value) for key, value in metadata.items()}
        self._thread = threading.Thread(
            target=self._write_file,
            args=(path.open("wb"), encoded_metadata, policy),
            name="log",
            daemon=True,
        )
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join(_CLOSE_TIMEOUT_SECONDS)
            if self._thread.is_alive():
                self.error = (
                    f"the disk is too slow: writing did not finish in {_CLOSE_TIMEOUT_SECONDS:g} "
                    "s, so the log is incomplete"
                )

    def enqueue_message(self, topic: str, stamp: float, fields: dict[str, Any]) -> None:
        if self._thread:
            if len(self._queue) == _MAX_QUEUED_MESSAGES and not self.error:
                self.error = (
                    f"the disk is too slow: the queue of {_MAX_QUEUED_MESSAGES} messages "
                    "overflowed, so the log has gaps"
                )
            self._queue.append((topic, stamp, fields))

    def build_header(self, stamp: float, frame_id: str) -> dict[str, Any]:
        seconds, nanoseconds = divmod(self._to_epoch_nanoseconds(stamp), 10**9)
        return {"timestamp": {"sec": seconds, "nsec": nanoseconds}, "frame_id": frame_id}

    def _to_epoch_nanoseconds(self, stamp: float) -> int:
        return round(self._epoch_offset * 1e9) + round(stamp * 1e9)

    def _write_file(self, file: BinaryIO, metadata: dict[str, str], policy: bytes | None) -> None:
        try:
            with file:
                writer = Writer(file)
                writer.start(library="pursuit")
                writer.add_metadata(schema.METADATA_RECORD, metadata)
                if policy:
                    now_ns = self._to_epoch_nanoseconds(time.monotonic())
                    writer.add_attachment(
                        now_ns, now_ns, schema.POLICY_ATTACHMENT, "application/octet-stream", policy
                    )
                channel_ids: dict[str, int] = {}
                while not self._closing.wait(_FLUSH_SECONDS):
                    self._drain_queue(writer, channel_ids)
                self._drain_queue(writer, channel_ids)
                writer.finish()
        except OSError as error:
            self.error = f"a write failed, so the log is truncated: {error.strerror}"

    def _drain_queue(self, writer: Writer, channel_ids: dict[str, int]) -> None:
        for index in range(len(self._queue)):
            topic, stamp, message = self._queue.popleft()
            if topic not in channel_ids:
                json_schema = json.dumps(_infer_json_schema(message)).encode()
                schema_id = writer.register_schema(
                    _get_schema_name(topic), "jsonschema", json_schema
                )
                channel_ids[topic] = writer.register_channel(topic, "json", schema_id)
            stamp_ns = self._to_epoch_nanoseconds(stamp)
            writer.add_message(channel_ids[topic], stamp_ns, _encode_message(message), stamp_ns)
            # Yield the GIL to the control loop. Each sleep is long on a busy host, so batch them.
            if index % _BATCH_SIZE == _BATCH_SIZE - 1 and not self._closing.is_set():
                time.sleep(0)
        writer.flush()


class DroneLog:
    """One drone's part of a `FlightLog`. Its methods never block or raise.

    They take the pursuer's topic names for either role, and stamps of `time.monotonic` in s.
    """

    def __init__(self, file: _LogFile, role: Role) -> None:
        self.latencies = array("d")  # s from each frame to its packet
        self._file, self._role = file, role
        self._last_positions: dict[str, Float64Array] = {}  # by pose topic

    def add_message(self, topic: str, stamp: float | None = None, **fields: Any) -> None:
        """Queue a message with the fields that `schema` lists. `stamp` defaults to the present."""
        stamp = time.monotonic() if stamp is None else stamp
        self._file.enqueue_message(schema.get_drone_topic(topic, self._role), stamp, fields)

    def add_pose(self, topic: str, pose: Pose) -> None:
        self._last_positions[topic] = pose.position
        position = dict(zip("xyz", pose.position.tolist(), strict=True))
        orientation = dict(zip("wxyz", pose.quaternion.tolist(), strict=True))
        self.add_message(
            topic,
            pose.stamp,
            **self._file.build_header(pose.stamp, "world"),
            pose={"position": position, "orientation": orientation},
        )

    def add_telemetry(self, sample: State | ActuationSample | Health) -> None:
        topic = schema.TELEMETRY_TOPICS[type(sample)]
        fields = {field.name: getattr(sample, field.name) for field in schema.NUMERIC_FIELDS[topic]}
        if isinstance(sample, State):
            self.add_pose(schema.DRONE_POSE_TOPIC, sample)
            fields["supervisor"] = int(sample.supervisor)
        self.add_message(topic, sample.stamp, **fields)

    def record_latency(self, frame_stamp: float) -> None:
        """Record that the packet for the frame of `frame_stamp` has just been sent."""
        latency = time.monotonic() - frame_stamp
        self.latencies.append(latency)
        self.add_message(schema.TIMING_TOPIC, frame_stamp, frame_to_packet_ms=1000 * latency)


class FlightLog(DroneLog):
    """The log of a flight, and the pursuer's part of it. `evader` is the second drone's part.

    A thread writes, and sets `error`. The file is flushed every 0.1 s, which bounds the loss if
    the process is killed. Messages added before `open` are discarded.
    """

    def __init__(self) -> None:
        super().__init__(_LogFile(), "pursuer")
        self.evader = DroneLog(self._file, "evader")
        self._intervention_fields: dict[str, Any] | None = None  # while both drones brake

    @property
    def error(self) -> str | None:
        return self._file.error

    def open(self, path: Path, metadata: Mapping[str, Any], policy: bytes | None) -> None:
        """Create the file and start the writer thread. `policy` is the ONNX file to attach."""
        self._file.open(path, metadata, policy)

    def close(self) -> None:
        self._file.close()

    def add_frame(self, frame: CameraFrame) -> None:
        images = {schema.DEPTH_TOPIC: frame.depth, schema.MASK_TOPIC: frame.mask * np.uint8(255)}
        for topic, image in images.items():
            self.add_message(
                topic,
                frame.stamp,
                **self._file.build_header(frame.stamp, "camera"),
                encoding=schema.IMAGE_ENCODINGS[topic].name,
                data=image.tobytes(),
                width=IMAGE_SIZE,
                height=IMAGE_SIZE,
                step=image.strides[0],
            )
        pursuer_position = self._last_positions.get(schema.DRONE_POSE_TOPIC)
        evader_position = self.evader._last_positions.get(
            schema.DRONE_POSE_TOPIC, self._last_positions.get(schema.EVADER_POSE_TOPIC)
        )
        if pursuer_position is not None and evader_position is not None:
            distance = math.dist(pursuer_position, evader_position)
            self.add_message(schema.SEPARATION_TOPIC, frame.stamp, distance_m=distance)

    def start_intervention(
        self, episode_index: int, violation: GuardViolation, stamp: float | None = None
    ) -> None:
        self.end_intervention(stamp)
        fields: dict[str, Any] = {"episode": episode_index, "reason": violation.name.lower()}
        self._intervention_fields = fields
        self.add_message(schema.INTERVENTION_TOPIC, stamp, **fields | {schema.BRAKING_FIELD: True})

    def end_intervention(self, stamp: float | None = None) -> None:
        """Record the end of the current intervention, if there is one."""
        fields, self._intervention_fields = self._intervention_fields, None
        if fields:
            self.add_message(
                schema.INTERVENTION_TOPIC, stamp, **fields | {schema.BRAKING_FIELD: False}
            )

    def add_episode(
        self,
        episode_index: int,
        outcome: Outcome,
        min_separation: float | None,
        intervention_count: int,
        follow_fraction: float | None,
        stamp: float | None = None,
    ) -> None:
        """Record the end of an episode, and of its last intervention. `min_separation` is in m."""
        self.end_intervention(stamp)
        fields: dict[str, Any] = {
            schema.MIN_SEPARATION_FIELD: min_separation,
            schema.INTERVENTION_COUNT_FIELD: intervention_count,
            schema.FOLLOW_FRACTION_FIELD: follow_fraction,
        }
        self.add_message(
            schema.EPISODE_TOPIC,
            stamp,
            episode=episode_index,
            outcome=outcome.name.lower(),
            **fields,
        )
