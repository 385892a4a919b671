"""Reads an MCAP file front to back, so that a truncated file needs no index."""

import dataclasses
import io
import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import lz4.frame
import zstandard
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import (
    Attachment,
    Channel,
    Chunk,
    DataEnd,
    McapRecord,
    Message,
    Metadata,
    Statistics,
)
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC

from pursuit_sim.utils.errors import InputError

MAX_FILE_BYTES = 2**30  # over two hours of flight
_MAX_CHUNK_BYTES = 64 * 2**20
_MAX_LOADED_BYTES = 512 * 2**20
_MAX_COMPRESSION_RATIO = 200  # a flight's chunks expand about tenfold
_RECORD_OVERHEAD_BYTES = 100  # so that empty records count too
_ZEROED_RECORD_PREFIX = bytes(9)
# The library's own decompression has no size limit, so chunks are decompressed as streams.
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    "": lambda stream: stream,
    "lz4": lz4.frame.open,
    "zstd": zstandard.open,
}
# lz4 reports a corrupt frame as a RuntimeError.
_CORRUPTION_ERRORS = (
    *(McapError, zstandard.ZstdError, struct.error),
    *(EOFError, KeyError, OverflowError, RuntimeError, ValueError),
)


class _UnsupportedError(Exception):
    """The file is intact, but exceeds a limit or uses an unknown encoding."""


class _StrictStream(io.BytesIO):
    """Raises EOFError where the library would continue: at a short read, or at zeroed bytes.

    A power cut can leave zeros at the end of a file.
    """

    def read(self, size: Any = -1, /) -> bytes:
        data = io.BytesIO.read(self, size)
        if len(data) != size or data == _ZEROED_RECORD_PREFIX:
            raise EOFError
        return data


class _UnindexedReader(StreamReader):
    """Skips message indexes, which a sequential read does not need and which take half its time."""

    def _read_record(self, opcode: int, length: int) -> McapRecord | None:
        return None if opcode == Opcode.MESSAGE_INDEX else super()._read_record(opcode, length)


def _unpack_chunk(record: McapRecord) -> list[McapRecord]:
    """Return the records inside a chunk, or else `record` itself."""
    if not isinstance(record, Chunk):
        return [record]
    if record.compression.isalnum() and record.compression not in _DECOMPRESSORS:
        raise _UnsupportedError(f"uses {record.compression:.20} compression, not zstd or lz4")
    with _DECOMPRESSORS[record.compression](io.BytesIO(record.data)) as stream:
        data = stream.read(min(record.uncompressed_size, _MAX_CHUNK_BYTES) + 1)
    if len(data) > _MAX_CHUNK_BYTES:
        raise _UnsupportedError(f"has a chunk over the limit of {_MAX_CHUNK_BYTES >> 20} MB")
    if len(data) != record.uncompressed_size:
        raise ValueError("the chunk's size differs from its header")
    return breakup_chunk(dataclasses.replace(record, compression="", data=data), validate_crc=True)


class McapFile:
    """The content of an MCAP file, up to its first corrupt record.

    `messages` holds the topics for which `should_load` is true. Other topics stay compressed
    until `iter_messages` reads them.
    """

    def __init__(self, path: Path, should_load: Callable[[str], bool]) -> None:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        content = path.read_bytes()
        if not content.startswith(MCAP0_MAGIC):
            raise InputError(f"{path} is {'not an MCAP file' if content else 'empty'}")
        self.path, self.complete = path, False
        self.metadata: dict[str, dict[str, str]] = {}
        self.attachments: dict[str, bytes] = {}
        self.messages: dict[str, list[tuple[int, bytes]]] = defaultdict(list)  # (ns, JSON)
        self._should_load = should_load
        self._topic_by_channel: dict[int, str] = {}
        # Chunks and messages of topics that are not loaded, with their first and last stamp.
        self._deferred_records: list[tuple[McapRecord, int, int]] = []
        self._json_channels: set[int] = set()
        self._message_count = 0
        self._remaining_loaded_bytes = _MAX_LOADED_BYTES
        self._remaining_unpacked_bytes = _MAX_CHUNK_BYTES + _MAX_COMPRESSION_RATIO * len(content)
        try:
            with suppress(*_CORRUPTION_ERRORS):  # every earlier record is valid
                self._read_records(content)
        except _UnsupportedError as error:
            raise InputError(f"{path} {error}") from None

    def iter_messages(
        self, topics: Collection[str], stamps: list[int]
    ) -> Iterator[tuple[str, int, bytes]]:
        """Yield (topic, stamp, data) in file order. `stamps` are ascending nanoseconds."""
        requested_stamps = set(stamps)
        for deferred_record, first_stamp, last_stamp in self._deferred_records:
            if bisect_left(stamps, first_stamp) == bisect_right(stamps, last_stamp):
                continue
            for record in _unpack_chunk(deferred_record):
                if (
                    isinstance(record, Message)
                    and record.log_time in requested_stamps
                    and (topic := self._topic_by_channel[record.channel_id]) in topics
                ):
                    yield topic, record.log_time, record.data

    def _read_records(self, content: bytes) -> None:
        for record in _UnindexedReader(_StrictStream(content), emit_chunks=True).records:
            match record:
                case Chunk() | Channel() | Message():
                    self._add_record(record)
                case Metadata():
                    self.metadata[record.name] = record.metadata
                case Attachment():
                    self.attachments[record.name] = record.data
                case DataEnd():
                    self.complete = True
                case Statistics():  # a record with a corrupt opcode is skipped as unknown
                    self.complete &= record.message_count <= self._message_count

    def _add_record(self, outer: McapRecord) -> None:
        # Outside a chunk no CRC covers a message, but JSON text never holds a zero byte.
        if (
            isinstance(outer, Message)
            and outer.channel_id in self._json_channels
            and 0 in outer.data
        ):
            raise ValueError("the message is partly zeroed")
        deferred_stamps, records = [], _unpack_chunk(outer)
        if isinstance(outer, Chunk):
            self._remaining_unpacked_bytes -= outer.uncompressed_size
        self._remaining_unpacked_bytes -= _RECORD_OVERHEAD_BYTES * len(records)
        for record in records:
            if isinstance(record, Message):
                self._message_count += 1
                if self._should_load(topic := self._topic_by_channel[record.channel_id]):
                    self.messages[topic].append((record.log_time, record.data))
                    self._remaining_loaded_bytes -= len(record.data) + _RECORD_OVERHEAD_BYTES
                else:
                    deferred_stamps.append(record.log_time)
            elif isinstance(record, Channel):
                self._topic_by_channel[record.id] = record.topic
                if record.message_encoding == "json":
                    self._json_channels.add(record.id)
        if deferred_stamps:
            self._deferred_records.append((outer, min(deferred_stamps), max(deferred_stamps)))
        if min(self._remaining_loaded_bytes, self._remaining_unpacked_bytes) < 0:
            raise _UnsupportedError(
                f"decompresses to more than the limit for a flight log: {_MAX_COMPRESSION_RATIO} "
                f"times the file size, or {_MAX_LOADED_BYTES >> 20} MB of telemetry"
            )
