"""Points from a hand-carried drone. The link only reads telemetry and sets up the estimator."""

import math
import time
from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

import numpy as np

from pursuit_deploy.flight.safety.estimator_setup import reset_estimator
from pursuit_deploy.flight.safety.localisation_monitor import SETTLED_VARIANCE, PoseGate
from pursuit_deploy.flight.safety.tracker_frame import to_z_up, validate_up_axis
from pursuit_deploy.room.room_file import get_parent_name
from pursuit_hardware.mocap.tracker import Tracker
from pursuit_hardware.radio.link import Link
from pursuit_hardware.radio.uri import is_emulated, validate_uri
from pursuit_hardware.telemetry import ActuationSample, Float64Array, Health, Pose, State
from pursuit_sim.config.scenario import load_scenario
from pursuit_sim.kernels.core.vector_math import get_yaw
from pursuit_sim.utils.errors import InputError, RunError

MAX_SPREAD = 0.03  # m along each axis, within the window, for a stationary drone
_WINDOW_SIZE, _POLL_SECONDS = 25, 0.02
_POINT_TIMEOUT_SECONDS, _LINK_TIMEOUT_SECONDS = 3.0, 2.0
_MAX_POSE_AGE = 0.2  # s
_MAX_RESTING_RATE = 0.05  # rad/s
_KALMAN_ESTIMATOR = 2


class MeasurementError(Exception):
    """A point or an answer is rejected, and the step can be repeated."""


@dataclass(frozen=True)
class Sample:
    """The drone's pose over half a second, in the tracker frame after the `up_axis` conversion."""

    position: Float64Array  # the mean, in the tracker's unit of length
    spread: float  # the largest range of a coordinate
    is_resting: bool  # according to the gyro
    yaw: float  # rad, from the tracker
    gyro_yaw: float  # rad, the integral of the gyro's z since the connection


class PoseSource:
    """Lighthouse, or motion capture if `mocap` is given. Connects on entry."""

    def __init__(self, uri: str, mocap: str | None, body: str | None, up_axis: str) -> None:
        validate_uri(uri)
        validate_up_axis(up_axis)
        if (mocap is None) != (body is None):
            raise InputError("--mocap goes with --body, the drone's name there")
        if up_axis != "z" and mocap is None:
            raise InputError("--up-axis describes motion capture, so it needs --mocap")
        if mocap == "emulator" and not is_emulated(uri):
            raise InputError("--mocap emulator serves only an emulated drone")
        self.uri, self.mocap, self.up_axis, self._body = uri, mocap, up_axis, body
        self._pose_gate, self._gyro_yaw = PoseGate(), 0.0
        self._last_drone_ms: int | None = None

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._link = link = Link(self.uri)
            cleanup.callback(link.close)
            self.device_name = link.device_name
            if self.mocap and self._body:
                link.on_telemetry = self._integrate_gyro
                cleanup.callback(Tracker(self.mocap, self.uri, {self._body: self._on_pose}).close)
            else:
                link.set_parameter("stabilizer.estimator", _KALMAN_ESTIMATOR)
                airframe = load_scenario(get_parent_name(link.device_name)).airframe
                reset_estimator(
                    link, airframe, link.state if link.health.lighthouse_in_use else None
                )
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def read_sample(self) -> Sample:
        """Return the first stationary window of poses, or the last window at the timeout.

        Raise MeasurementError if tracking is lost, and RunError if the link is.
        """
        poses: deque[Pose] = deque(maxlen=_WINDOW_SIZE)
        rates: deque[float] = deque(maxlen=_WINDOW_SIZE)
        deadline = time.monotonic() + _POINT_TIMEOUT_SECONDS
        while True:
            time.sleep(_POLL_SECONDS)
            is_expired = time.monotonic() > deadline
            if pose := self._get_current_pose():
                poses.append(pose)
                rates.append(float(np.linalg.norm(self._link.state.rates_b)))
            else:
                poses.clear()
            positions = np.array([pose.position for pose in poses])
            # A live tracker has noise, whereas some repeat the last pose of an occluded body.
            if len(poses) == _WINDOW_SIZE and (
                not self.mocap or len(np.unique(positions, axis=0)) > _WINDOW_SIZE // 3
            ):
                spread = float(np.ptp(positions, axis=0).max())
                if spread <= MAX_SPREAD or is_expired:
                    is_resting, yaw = max(rates) < _MAX_RESTING_RATE, get_yaw(poses[-1].quaternion)
                    return Sample(positions.mean(axis=0), spread, is_resting, yaw, self._gyro_yaw)
            elif is_expired:
                raise MeasurementError(self._describe_tracking_loss())

    def _get_current_pose(self) -> Pose | None:
        state, health, now = self._link.state, self._link.health, time.monotonic()
        if now - state.stamp > _LINK_TIMEOUT_SECONDS:
            raise RunError(
                f"no telemetry from {self.uri} for {_LINK_TIMEOUT_SECONDS:g} s: check the drone's "
                "battery and the radio's range"
            )
        has_fix = health.lighthouse_in_use and health.position_variance < SETTLED_VARIANCE
        pose = self._pose_gate.last if self.mocap else state if has_fix else None
        return pose if pose and now - min(pose.stamp, state.stamp) < _MAX_POSE_AGE else None

    def _describe_tracking_loss(self) -> str:
        if self.mocap:
            return (
                f"motion capture gives no live pose of {self._body}: uncover the markers, or use "
                "a position that the cameras see"
            )
        return (
            "the drone has no Lighthouse fix: uncover the deck, or use a position that the base "
            "stations see. For motion capture, give --mocap and --body"
        )

    def _on_pose(self, pose: Pose) -> None:
        self._pose_gate.admit_pose(to_z_up(pose, self.up_axis), airborne=False)

    def _integrate_gyro(self, report: State | ActuationSample | Health) -> None:
        if isinstance(report, State):
            if self._last_drone_ms is not None:
                seconds = math.remainder(report.drone_ms - self._last_drone_ms, 2**24) / 1000
                self._gyro_yaw += float(report.rates_b[2]) * seconds
            self._last_drone_ms = report.drone_ms
