"""Poses from motion capture: a real system through `motioncapture`, or the emulator's."""

import importlib.util
import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping

import numpy as np

from pursuit_hardware.emulator.client import EmulatorClient
from pursuit_hardware.telemetry import Pose
from pursuit_sim.utils.errors import InputError, RunError

_CONNECT_TIMEOUT_SECONDS = 5.0

PosesByName = dict[str, list[float]]  # x, y, z, then qw, qx, qy, qz


class _LibraryClient:
    """Reads frames from the `motioncapture` library, which runs in a subprocess."""

    def __init__(self, source: str) -> None:
        if "://" not in source:
            raise InputError(f"--mocap takes TYPE://HOST, such as vicon://host, not {source!r}")
        if not importlib.util.find_spec("motioncapture"):
            raise ModuleNotFoundError("motioncapture is not installed", name="motioncapture")
        # A new session does not receive Ctrl-C: poses must continue until the drone has landed.
        self._reader = subprocess.Popen(
            [sys.executable, "-m", "pursuit_hardware.mocap.reader_process", source],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def watch(self) -> PosesByName:
        """Block until the next frame, as `EmulatorClient.watch` does."""
        assert self._reader.stdout
        frame = json.loads(self._reader.stdout.readline() or '"the reader process has exited"')
        if isinstance(frame, str):
            raise RunError(frame)
        return frame

    def close(self) -> None:
        self._reader.kill()
        self._reader.wait()


class Tracker:
    """Calls `listeners[name]` with each new pose of that rigid body, on a background thread.

    `source` is `emulator`, or `TYPE://HOST` with any further options as a query string.
    """

    def __init__(
        self, source: str, uri: str, listeners: Mapping[str, Callable[[Pose], None]]
    ) -> None:
        self._client = EmulatorClient(uri) if source == "emulator" else _LibraryClient(source)
        self._listeners = listeners
        self._received_names: set[str] = set()
        self._error: Exception | None = None
        threading.Thread(target=self._read_frames, name="tracker", daemon=True).start()
        try:
            self._wait_for_bodies(source)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._client.close()

    def _wait_for_bodies(self, source: str) -> None:
        deadline = time.monotonic() + _CONNECT_TIMEOUT_SECONDS
        while missing := ", ".join(sorted(self._listeners.keys() - self._received_names)):
            if self._error or time.monotonic() > deadline:
                received = ", ".join(sorted(self._received_names)) or "none"
                timeout = f"bodies received within {_CONNECT_TIMEOUT_SECONDS:g} s: {received}"
                raise RunError(f"{source} gives no pose of {missing}: {self._error or timeout}")
            time.sleep(0.01)

    def _read_frames(self) -> None:
        try:
            while True:
                bodies = self._client.watch()
                stamp = time.monotonic()
                for name in bodies.keys() & self._listeners.keys():
                    values = np.array(bodies[name], dtype=float)
                    self._listeners[name](Pose(stamp, values[:3], values[3:]))
                self._received_names = self._received_names | bodies.keys()
        except Exception as error:  # in flight, the pose timeout then lands the drone
            self._error = error
