"""The tracker, with the real `motioncapture` library."""

import socket

import numpy as np
import pytest

from pursuit_hardware.mocap.tracker import Tracker
from pursuit_sim.utils.errors import RunError


def test_tracker_reads_poses_from_motioncapture_library():
    poses = []
    source = "mock://?rigid_bodies=cf(1,2,3,0.8,0,0,0.6)"  # the library's built-in test source
    Tracker(source, "", {"cf": poses.append}).close()
    np.testing.assert_allclose(
        [*poses[0].position, *poses[0].quaternion], [1, 2, 3, 0.8, 0, 0, 0.6], atol=1e-6
    )
    with pytest.raises(RunError, match="gives no pose of cf: Unknown motion capture type"):
        Tracker("nonsense://", "", {"cf": poses.append})


def test_tracker_times_out_on_unresponsive_system(monkeypatch):
    monkeypatch.setattr("pursuit_hardware.mocap.tracker._CONNECT_TIMEOUT_SECONDS", 1.0)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(RunError, match="no pose"),
    ):
        Tracker(f"vicon://127.0.0.1:{listener.getsockname()[1]}", "", {"cf": print})
