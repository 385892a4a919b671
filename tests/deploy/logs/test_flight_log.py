"""The log that a flight writes, including on a slow or full disk."""

import errno
import io
import json
import os
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader

from pursuit_deploy.flight.perception.virtual_camera import VirtualCamera
from pursuit_deploy.logs.writer import FlightLog
from pursuit_hardware.telemetry import Pose
from pursuit_sim import InputError
from support.flight_testing import IDENTITY_QUATERNION


def test_log_is_valid_mcap_with_foxglove_schemas(tmp_path, flight_policy):
    log, camera = FlightLog(), VirtualCamera(flight_policy.scenario)
    log.open(tmp_path / "a.mcap", {"seed": 3}, b"policy")
    pose = Pose(1.0, camera.reset_episode(0, 0)[0], IDENTITY_QUATERNION)
    log.add_frame(camera.render_frame(1.0, pose))
    log.add_pose("/drone/pose", pose)
    log.add_message("/action", action=np.float32([np.nan, 1, 0, 0]))
    log.close()
    with (tmp_path / "a.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert next(reader.iter_metadata()).metadata == {"format": "2", "seed": "3"}
        assert next(reader.iter_attachments()).data == b"policy"
        messages = {c.topic: (s.name, json.loads(m.data)) for s, c, m in reader.iter_messages()}
    assert messages["/drone/pose"][0] == "foxglove.PoseInFrame"
    assert messages["/action"][1] == {"action": [None, 1, 0, 0]}
    schema, make_image = messages["/camera/depth"]
    assert (schema, make_image["encoding"], make_image["step"]) == (
        "foxglove.RawImage",
        "32FC1",
        256,
    )
    with pytest.raises(InputError, match="never overwritten"):
        FlightLog().open(tmp_path / "a.mcap", {}, b"")


def test_log_drops_messages_without_blocking_on_stalled_disk(tmp_path, monkeypatch):
    resume = threading.Event()

    class StalledFile(io.BytesIO):
        def write(self, data):
            resume.wait()
            return super().write(data)

    log = FlightLog()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda *_: StalledFile())
        log.open(tmp_path / "stalled.mcap", {}, b"")
    for _ in range(50_000):
        log.add_message("/phase", phase="x")
    assert "too slow" in log.error
    resume.set()
    log.close()


def test_log_reports_full_disk_without_raising(tmp_path):
    (tmp_path / "full.mcap").symlink_to("/dev/full")
    log = FlightLog()
    log.open(tmp_path / "full.mcap", {}, bytes(2**20))
    log.add_message("/phase", time.monotonic(), phase="x")
    log.close()
    assert os.strerror(errno.ENOSPC) in log.error
