"""Reading each MCAP encoding of a flight, complete, truncated and corrupt."""

import json

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer

from helpers import DATA
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.recording import Recording
from pursuit_sim.utils.errors import InputError
from support.flight_logs import STORED_LOG

ZSTD_LOG, LZ4_LOG = DATA / "flight-zstd.mcap", DATA / "flight-lz4.mcap"
ENCODINGS = {
    "zstd": {},
    "lz4": {"compression": CompressionType.LZ4},
    "uncompressed": {"compression": CompressionType.NONE},
    "unchunked": {"use_chunking": False},
}


def transcode_stored_log(path, extra_fields=None, reverse=False, **options):
    with STORED_LOG.open("rb") as source, path.open("wb") as file:
        reader, writer = make_reader(source), Writer(file, chunk_size=20_000, **options)
        writer.start()
        writer.add_metadata(schema.METADATA_RECORD, next(reader.iter_metadata()).metadata)
        channel_ids = {}
        for _, channel, message in reader.iter_messages(reverse=reverse):
            data = json.dumps(json.loads(message.data) | (extra_fields or {})).encode()
            for topic in [channel.topic] + ["/unknown"] * bool(extra_fields):
                if topic not in channel_ids:
                    channel_ids[topic] = writer.register_channel(topic, "json", 0)
                writer.add_message(channel_ids[topic], message.log_time, data, 0)
        writer.finish()
    return path


def read_flight(path):
    recording = Recording(path)
    frames = recording.iter_frames(recording.get_series(schema.ACTION_TOPIC)["stamp"])
    assert recording.complete
    assert recording.seconds > 1
    return (
        recording.seconds,
        recording.get_series(schema.STATE_TOPIC),
        recording.read_text_rows(schema.EPISODE_TOPIC),
        sorted(frames, key=lambda frame: frame[0]),
    )


def get_positions(recording):
    return recording.get_series(schema.STATE_TOPIC)["position"]


def test_lz4_log_equals_zstd_log():
    np.testing.assert_equal(read_flight(LZ4_LOG), read_flight(ZSTD_LOG))


@pytest.mark.parametrize(
    "options",
    [*ENCODINGS.values(), {"enable_crcs": False}, {"reverse": True}, {"extra_fields": {"new": 1}}],
)
def test_transcoded_log_equals_original(tmp_path, options):
    actual = read_flight(transcode_stored_log(tmp_path / "flight.mcap", **options))
    assert len(actual[-1]) == 15
    np.testing.assert_equal(actual, read_flight(STORED_LOG))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_truncated_or_zeroed_log_yields_prefix(tmp_path, encoding):
    path = transcode_stored_log(tmp_path / "flight.mcap", **ENCODINGS[encoding])
    content, expected = path.read_bytes(), get_positions(Recording(path))
    for size in np.linspace(0.2 * len(content), 0.85 * len(content), 15).astype(int):
        for suffix in (b"", bytes(4096), bytes(4096) + content[size + 4096 :]):
            path.write_bytes(content[:size] + suffix)
            recording = Recording(path)
            actual = get_positions(recording)
            assert not recording.complete
            np.testing.assert_array_equal(actual, expected[: len(actual)])
    assert len(actual) > 0.5 * len(expected)


def test_stored_log_yields_all_messages_before_corruption(tmp_path):
    content, original, path = STORED_LOG.read_bytes(), Recording(STORED_LOG), tmp_path / "f.mcap"
    expected, row_counts = get_positions(original), []
    for size in np.linspace(10_000, 0.9 * len(content), 12).astype(int):
        for suffix in (b"", bytes(5000) + content[size + 5000 :]):
            path.write_bytes(content[:size] + suffix)
            recording = Recording(path)
            actual = get_positions(recording)
            assert not recording.complete
            assert np.array_equal(actual, expected[: len(actual)])
        row_counts.append(len(actual))
    assert original.complete
    assert row_counts == sorted(row_counts)
    assert row_counts[-1] > 0.7 * len(expected)


def test_skipped_chunk_marks_log_incomplete(tmp_path):
    path = transcode_stored_log(tmp_path / "flight.mcap")
    with path.open("rb+") as file:
        file.seek(make_reader(file).get_summary().chunk_indexes[-2].chunk_start_offset)
        file.write(b"\x86")  # an unknown opcode
    assert not Recording(path).complete


def test_unknown_compression_is_rejected(tmp_path):
    (path := tmp_path / "flight.mcap").write_bytes(ZSTD_LOG.read_bytes().replace(b"zstd", b"gzip"))
    with pytest.raises(InputError, match="uses gzip compression"):
        Recording(path)


def test_excessive_decompressed_size_is_rejected(tmp_path):
    with (path := tmp_path / "zeros.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        channel_id = writer.register_channel(schema.DEPTH_TOPIC, "json", 0)
        for _ in range(10):
            writer.add_message(channel_id, 0, bytes(2**23), 0)
        writer.finish()
    with pytest.raises(InputError, match="decompresses to more than the limit"):
        Recording(path)
