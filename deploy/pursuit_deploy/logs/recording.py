"""Reads a flight log into arrays."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pydantic_core
from numpy.typing import NDArray

from pursuit_deploy.logs import schema
from pursuit_deploy.logs.mcap_reader import McapFile
from pursuit_sim.config.room import Obstacle, Room
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.config.schema import check_format, validate_settings
from pursuit_sim.config.sections import EpisodeConfig
from pursuit_sim.constants import IMAGE_SIZE
from pursuit_sim.utils.errors import InputError

if TYPE_CHECKING:  # importing the simulator would load Numba
    from pursuit_sim.simulator import Role

Float64Array = NDArray[np.float64]
Series = dict[str, NDArray[Any]]  # "time" in s, "stamp" in ns, and one array for each field

_SETPOINT_TIMEOUT_SECONDS = 0.5  # after this, the firmware levels the drone
_MAX_SAMPLE_OFFSET = 0.1  # s from a requested time to the nearest sample
_POSE_FIELDS = (("position", "position", "xyz"), ("quaternion", "orientation", "wxyz"))
# The evader's other topics are for Foxglove and other MCAP tools.
_LOADED_EVADER_TOPICS = [
    schema.get_drone_topic(topic, "evader")
    for topic in (
        schema.DRONE_POSE_TOPIC,
        schema.HEALTH_TOPIC,
        schema.PHASE_TOPIC,
        schema.EVENT_TOPIC,
    )
]


def _is_setpoint(topic: str) -> bool:
    return topic.startswith(schema.SETPOINT_PREFIX)


def _should_load(topic: str) -> bool:
    return (
        topic in schema.NUMERIC_FIELDS
        or topic in schema.TEXT_FIELDS
        or topic in _LOADED_EVADER_TOPICS
        or _is_setpoint(topic)
    )


def _stack_values(values: list[Any], shape: tuple[int, ...]) -> Float64Array:
    return np.array(values, float).reshape(len(values), *shape)


def sample_nearest(series: Series, name: str, times: Float64Array) -> Float64Array:
    """Return the row of `series[name]` nearest to each of `times`, or NaN inside a gap."""
    sample_times, values = series["time"], series[name]
    result = np.full((len(times), *values.shape[1:]), np.nan)
    if len(sample_times):
        rows = np.searchsorted((sample_times[:-1] + sample_times[1:]) / 2, times)
        is_near = np.abs(sample_times[rows] - times) <= _MAX_SAMPLE_OFFSET
        result[is_near] = values[rows[is_near]]
    return result


class Recording:
    """A flight log, opened from its path or from the output directory of `pursuit hil`.

    Times are seconds since the first message, on the host's clock. `scenario` is the one that the
    flight assumed, which may have `random_rooms`. `room`, `obstacles` and `episode_config` are the
    guard's, and all poses are in that room's frame. `roles` lists the drones that Pursuit flew.
    """

    def __init__(self, source: str | Path) -> None:
        path = Path(source).expanduser()
        self.path = path = path / schema.FILE_NAME if path.is_dir() else path
        if not path.is_file():
            raise InputError(f"no flight log {path}")
        self._file = McapFile(path, _should_load)
        self.complete = self._file.complete
        self.policy_content = self._file.attachments.get(schema.POLICY_ATTACHMENT)
        self._read_metadata()
        stamps = [stamp for messages in self._file.messages.values() for stamp, _ in messages]
        self._first_stamp = min(stamps, default=0)
        self.seconds = (max(stamps, default=0) - self._first_stamp) / 1e9
        self._series_cache: dict[str, Series] = {}

    def list_warnings(self) -> list[str]:
        """Return a warning if the log is incomplete."""
        if self.complete:
            return []
        return [f"{self.path} is truncated or corrupt; its first {self.seconds:.1f} s are valid."]

    def get_series(self, topic: str, role: "Role" = "pursuer") -> Series:
        """Return the topic's required numeric fields in time order. A stored null becomes NaN.

        The arrays are cached, so do not modify them.
        """
        stored_topic = schema.get_drone_topic(topic, role)
        if stored_topic not in self._series_cache:
            fields = schema.NUMERIC_FIELDS.get(topic, ())
            self._series_cache[stored_topic] = self._read_series(stored_topic, fields)
        return self._series_cache[stored_topic]

    def get_poses(self, role: "Role") -> Series:
        """Return a drone's `position` and `quaternion`. The evader may be virtual or tracked."""
        return self.get_series(
            schema.STATE_TOPIC if role == "pursuer" else schema.EVADER_POSE_TOPIC
        )

    def read_optional_values(self, topic: str, name: str) -> Float64Array:
        """Return one numeric field of each message, with NaN where it is absent or null."""
        with self._translate_errors(topic):
            _, messages = self._decode_messages(topic)
            return _stack_values([dict(message).get(name) for message in messages], ())

    def read_text_rows(self, topic: str, role: "Role" = "pursuer") -> list[tuple[Any, ...]]:
        """Return (time, *fields as text) for each message of a topic in `schema.TEXT_FIELDS`."""
        stored_topic = schema.get_drone_topic(topic, role)
        with self._translate_errors(stored_topic):
            stamps, messages = self._decode_messages(stored_topic)
            return [
                (time, *(str(message[name]) for name in schema.TEXT_FIELDS[topic]))
                for time, message in zip(self._to_seconds(stamps).tolist(), messages, strict=True)
            ]

    def split_episodes(self) -> list[NDArray[np.intp]]:
        """Return the row indices of the action series for each episode."""
        episode_indices = self.get_series(schema.ACTION_TOPIC)[schema.EPISODE_INDEX_FIELD]
        with self._translate_errors(schema.ACTION_TOPIC):
            first_rows = np.flatnonzero(np.diff(np.asarray_chkfinite(episode_indices))) + 1
        row_count = len(episode_indices)
        return np.split(np.arange(row_count), first_rows) if row_count else []

    def get_commands(self, times: Float64Array) -> Float64Array:
        """Return the rate setpoint that is active at each time, as (len(times), 4) in rad/s and N.

        A row is NaN if the last setpoint has timed out or is of another type.
        """
        rates = self.get_series(schema.RATE_SETPOINT_TOPIC)
        other_times = [
            self.get_series(topic)["time"]
            for topic in self._file.messages
            if _is_setpoint(topic) and topic != schema.RATE_SETPOINT_TOPIC
        ]
        send_times = np.concatenate(([-np.inf], rates["time"], *other_times))
        commands = np.full((len(send_times), 4), np.nan)
        commands[1 : 1 + len(rates["time"])] = np.column_stack(
            (rates["rates_b"], rates["thrust_n"])
        )
        order = np.argsort(send_times, kind="stable")
        latest = order[np.searchsorted(send_times[order], times, "right") - 1]
        is_active = times - send_times[latest] < _SETPOINT_TIMEOUT_SECONDS
        return np.where(is_active[:, None], commands[latest], np.nan)

    def iter_frames(
        self, stamps: Iterable[int]
    ) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
        """Yield (stamp, depth, boolean mask) for each of `stamps` that has both images."""
        pending_images: dict[int, dict[str, NDArray[Any]]] = {}
        messages = self._file.iter_messages(schema.IMAGE_ENCODINGS, sorted(map(int, stamps)))
        with self._translate_errors("camera data"):
            for topic, stamp, data in messages:
                pixels = base64.b64decode(pydantic_core.from_json(data)["data"])
                image = np.frombuffer(pixels, schema.IMAGE_ENCODINGS[topic].dtype)
                images = pending_images.setdefault(stamp, {})
                images[topic] = image.reshape(IMAGE_SIZE, IMAGE_SIZE)
                if len(images) == len(schema.IMAGE_ENCODINGS):
                    del pending_images[stamp]
                    yield stamp, images[schema.DEPTH_TOPIC], images[schema.MASK_TOPIC] > 0

    def _read_metadata(self) -> None:
        record = self._file.metadata.get(schema.METADATA_RECORD, {})
        if schema.FORMAT_KEY not in record:
            cause = "is not a Pursuit flight log" if self.complete else "is truncated at its start"
            raise InputError(f"{self.path} {cause}: it has no `{schema.METADATA_RECORD}` metadata")
        if record[schema.FORMAT_KEY] not in map(str, schema.OLDER_FORMATS):
            check_format(record[schema.FORMAT_KEY], schema.FORMAT, str(self.path))
        with self._translate_errors("metadata"):
            self.metadata = {key: pydantic_core.from_json(text) for key, text in record.items()}
            guard_settings, context = self.metadata[schema.ROOM_KEY], f"{self.path}: room"
            self.room = validate_settings(Room, guard_settings["room"], context)
            self.obstacles = [
                validate_settings(Obstacle, obstacle, context)
                for obstacle in guard_settings["obstacles"]
            ]
            self.episode_config = validate_settings(
                EpisodeConfig, guard_settings["episode"], context
            )
            self.is_pair = bool(self.metadata.get(schema.EVADER_URI_KEY))
            self.roles = schema.ROLES if self.is_pair else schema.ROLES[:1]
            self.shares_radio = bool(self.metadata.get(schema.SHARED_RADIO_KEY))
            self.preflight_checks = [
                (str(check["name"]), bool(check["passed"]), str(check["detail"]))
                for check in self.metadata.get(schema.PREFLIGHT_KEY) or ()
            ]
            policy_metadata = self.metadata.get(schema.POLICY_KEY)
            settings = policy_metadata["scenario"] if policy_metadata else guard_settings
        self.scenario = validate_settings(Scenario, settings, f"{self.path}: scenario")

    def _read_series(self, topic: str, fields: Iterable[schema.Field]) -> Series:
        with self._translate_errors(topic):
            stamps, messages = self._decode_messages(topic)
            series: Series = {"stamp": stamps, "time": self._to_seconds(stamps)}
            if topic in schema.POSE_TOPICS:
                for name, key, axes in _POSE_FIELDS:
                    rows = [[message["pose"][key][axis] for axis in axes] for message in messages]
                    series[name] = _stack_values(rows, (len(axes),))
            for name, shape, required in fields:
                if required:
                    series[name] = _stack_values([message[name] for message in messages], shape)
            return series

    def _decode_messages(self, topic: str) -> tuple[NDArray[np.int64], list[Any]]:
        encoded = sorted(self._file.messages.get(topic, ()), key=lambda message: message[0])
        messages = pydantic_core.from_json(b"[%b]" % b",".join(data for _, data in encoded))
        if len(messages) != len(encoded):
            raise ValueError("a message is not one JSON value")
        return np.array([stamp for stamp, _ in encoded], np.int64), messages

    def _to_seconds(self, stamps: NDArray[np.int64]) -> Float64Array:
        return (stamps - self._first_stamp) / 1e9

    @contextmanager
    def _translate_errors(self, section: str) -> Iterator[None]:
        """Raise an error from decoding `section` as an InputError."""
        try:
            yield
        except InputError:
            raise
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else f"{error!s:.100}"
            raise InputError(f"{self.path}: its {section} is corrupt ({cause})") from None
