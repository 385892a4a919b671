"""Telemetry from, and commands to, a real or emulated Crazyflie through unmodified cflib.

Setup methods block, always with a timeout. The methods that are called in flight never block.
The interface is in metres and radians; degrees and thrust percentages stay inside it.
It is in the room frame, whereas the drone works in the tracker frame.
"""

import functools
import math
import threading
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pursuit_hardware.frames import TrackerFrame
from pursuit_hardware.radio import log_blocks
from pursuit_hardware.radio.connection import Connection
from pursuit_hardware.radio.send_queue import RateLimiter
from pursuit_hardware.radio.uri import may_share_radio, validate_uri_pair
from pursuit_hardware.telemetry import ActuationSample, Health, Pose, State
from pursuit_sim.config.platforms import THRUST_FIELD_RANGE
from pursuit_sim.utils.errors import RunError

STATE_HZ = log_blocks.STATE_HZ
MAX_COORDINATE = 32.0  # m in the tracker frame: the telemetry has 16-bit millimetres
_MAX_POSE_HZ = 125
# On a shared radio a link has 250 exchanges a second, or about 167 while the other drone is silent.
# With setpoints at 50 Hz and the pings, these limits make 145 uplink packets a second.
_SHARED_POSE_HZ, _SHARED_KEEP_ALIVE_HZ = 50, 20
_MAX_BODY_RATE = math.radians(2000)  # the gyro's range


def _require_finite(*values: ArrayLike) -> list[float]:
    """Flatten `values` to a list of floats. Raise ValueError if one is NaN or infinite."""
    numbers = np.hstack(values).astype(float).tolist()
    if not all(map(math.isfinite, numbers)):
        # The firmware validates nothing, and an infinite yaw rate hangs its control loop.
        raise ValueError(f"cannot send a value that is not finite: {numbers}")
    return numbers


def _to_clipped_degrees(rate: float) -> float:
    """Convert an angular rate from rad/s to deg/s, within the gyro's range."""
    return math.degrees(min(max(rate, -_MAX_BODY_RATE), _MAX_BODY_RATE))


class Link:
    """A connected Crazyflie.

    `state`, `actuation` and `health` hold the latest telemetry, stamped on arrival, and `timing`
    gives its age. `on_telemetry` is called with each report, on cflib's thread.
    `tracker_frame` converts states, poses and setpoints; by default it is the identity.

    `peer_uri` is the other drone of a pair. If the two may be on one dongle, `shares_radio` is true
    and fewer packets are exchanged: see `log_blocks.SHARED_RADIO_BLOCKS`.
    """

    state: State
    actuation: ActuationSample
    health: Health

    def __init__(
        self, uri: str, tracker_frame: TrackerFrame | None = None, peer_uri: str | None = None
    ) -> None:
        if peer_uri is not None:
            validate_uri_pair(uri, peer_uri)
        self.shares_radio = peer_uri is not None and may_share_radio(uri, peer_uri)
        self.tracker_frame = tracker_frame or TrackerFrame()
        self._connection = connection = Connection(uri)
        self._crazyflie, self._send_queue = connection.crazyflie, connection.send_queue
        self.uri, self.timing = uri, connection.timing
        self.on_telemetry: Callable[[State | ActuationSample | Health], None] = lambda report: None
        self.state_count = 0
        self._pose_limiter = RateLimiter(_SHARED_POSE_HZ if self.shares_radio else _MAX_POSE_HZ)
        self._keep_alive_limiter = RateLimiter(
            _SHARED_KEEP_ALIVE_HZ if self.shares_radio else math.inf
        )
        try:
            connection.open()
            self.protocol: int = self._crazyflie.platform.get_protocol_version()
            self.release = connection.request_release()
            self.device_name = connection.request_device_name()
            self._start_telemetry()
        except BaseException:
            self.close()
            raise

    @property
    def round_trip_seconds(self) -> float:
        """The 95th percentile of the round-trip time over the last two seconds of pings."""
        return self.timing.round_trip_p95

    # Setup

    def get_parameter(self, name: str) -> float | None:
        """Return the value last read from the drone, or None if it has no such parameter."""
        group, _, short_name = name.partition(".")
        value = self._crazyflie.param.values.get(group, {}).get(short_name)
        return None if value is None else float(value)

    def set_parameter(self, name: str, value: float) -> None:
        """Write a parameter, and block until the drone has confirmed the value."""
        if self.get_parameter(name) is None:
            raise RunError(
                f"the firmware at {self.uri} has no parameter {name}: flash a stock release"
            )
        group, short_name = name.split(".")
        confirmed = threading.Event()

        def on_update(*_: str) -> None:
            confirmed.set()

        self._crazyflie.param.add_update_callback(group, short_name, on_update)
        self._crazyflie.param.set_value(name, value)
        self._connection.wait_until(confirmed.is_set, f"confirmation of {name}")
        self._crazyflie.param.remove_update_callback(group, short_name, on_update)

    def close(self) -> None:
        """Disconnect. Call it only on the ground: cflib sends zero thrust as it closes."""
        self._connection.close()

    # Telemetry

    def _start_telemetry(self) -> None:
        blocks = (
            log_blocks.SHARED_RADIO_BLOCKS
            if self.shares_radio
            else log_blocks.DEDICATED_RADIO_BLOCKS
        )
        self._decoder = log_blocks.TelemetryDecoder(blocks)
        for block in blocks:
            self._connection.start_log_block(block, functools.partial(self._on_log_data, block))
        self._connection.wait_until(self._has_telemetry, "log data")

    def _has_telemetry(self) -> bool:
        return all(hasattr(self, name) for name in ("state", "actuation", "health"))

    def _on_log_data(
        self, block: log_blocks.LogBlock, drone_ms: int, values: log_blocks.LogValues
    ) -> None:
        for report in self._decoder.decode_packet(block, time.monotonic(), drone_ms, values):
            if isinstance(report, State):
                state = self.tracker_frame.to_room_state(report)
                self.timing.record_report(state.stamp, drone_ms)
                self.state = state
                self.state_count += 1
                self.on_telemetry(state)
            elif isinstance(report, ActuationSample):
                self.actuation = report
                self.on_telemetry(report)
            else:
                if self.shares_radio:  # this packet has the motor commands that explain its voltage
                    self.actuation = self._decoder.decode_actuation(report.stamp, drone_ms)
                self.health = report
                self.on_telemetry(report)

    # Commands in flight

    def send_rates(
        self, rates_b: ArrayLike, thrust_field: float, on_sent: Callable[[], None] | None = None
    ) -> None:
        """Command the roll rate, pitch rate and heading rate (rad/s), and the thrust."""
        rates_degrees = [_to_clipped_degrees(rate) for rate in _require_finite(rates_b)]
        self._send_manual(rates_degrees, thrust_field, rate_mode=True, on_sent=on_sent)

    def send_level(self, thrust_field: float) -> None:
        """Command a level attitude at the current heading, which needs no position estimate."""
        self._send_manual([0.0, 0.0, 0.0], thrust_field, rate_mode=False)

    def _send_manual(
        self,
        roll_pitch_yaw: list[float],
        thrust_field: float,
        rate_mode: bool,
        on_sent: Callable[[], None] | None = None,
    ) -> None:
        low, high = THRUST_FIELD_RANGE
        (thrust_field,) = _require_finite(thrust_field)
        percent = min(max(100 * (thrust_field - low) / (high - low), 0.0), 100.0)

        def send_setpoint() -> None:
            self._crazyflie.commander.send_setpoint_manual(*roll_pitch_yaw, percent, rate_mode)
            if on_sent:
                on_sent()

        self._send_queue.put_packet("setpoint", send_setpoint)

    def send_position(self, position: ArrayLike, yaw: float) -> None:
        """Command a position (m, room frame) and a yaw (rad)."""
        *room_position, room_yaw = _require_finite(position, yaw)
        yaw_deg = math.degrees(self.tracker_frame.to_tracker_yaw(room_yaw))
        values = [*self.tracker_frame.to_tracker_position(room_position).tolist(), yaw_deg]
        send_setpoint = self._crazyflie.commander.send_position_setpoint
        self._send_queue.put_packet("setpoint", lambda: send_setpoint(*values))

    def send_velocity(self, velocity_w: ArrayLike, yaw_rate: float = 0.0) -> None:
        """Command a velocity (m/s, room frame) and a heading rate (rad/s, anticlockwise)."""
        *room_velocity, yaw_rate = _require_finite(velocity_w, yaw_rate)
        values = [
            *self.tracker_frame.to_tracker_vector(room_velocity).tolist(),
            _to_clipped_degrees(yaw_rate),
        ]
        send_setpoint = self._crazyflie.commander.send_velocity_world_setpoint
        self._send_queue.put_packet("setpoint", lambda: send_setpoint(*values))

    def send_tilt(self, roll_pitch: ArrayLike, height: float) -> None:
        """Command right-handed roll and pitch (rad) and an estimated z (m). Hold the heading."""
        roll, pitch, z = _require_finite(
            np.degrees(roll_pitch), height - self.tracker_frame.origin[2]
        )
        # cflib negates the pitch of a manual setpoint for the firmware, but not this one.
        send_setpoint = self._crazyflie.commander.send_zdistance_setpoint
        self._send_queue.put_packet("setpoint", lambda: send_setpoint(roll, -pitch, 0.0, z))

    def send_stop(self) -> None:
        """Command zero thrust. Armed brushless motors still idle."""
        self._send_queue.put_packet("setpoint", self._crazyflie.commander.send_stop_setpoint)

    def send_pose(self, pose: Pose) -> None:
        """Forward an external pose, at a limited rate: trackers can exceed a radio's capacity."""
        _require_finite(pose.position, pose.quaternion)
        if not self._pose_limiter.admit_event(pose.stamp):
            return
        pose = self.tracker_frame.to_tracker_pose(pose)
        values = [*pose.position.tolist(), *pose.quaternion[[1, 2, 3, 0]].tolist()]
        self._send_queue.put_packet("pose", lambda: self._crazyflie.extpos.send_extpose(*values))

    def send_arming(self, armed: bool) -> None:
        send_request = self._crazyflie.supervisor.send_arming_request
        self._send_queue.put_packet("arming", lambda: send_request(bool(armed)))

    def send_emergency_stop(self) -> None:
        """Stop the motors until a restart. The drone does not acknowledge it, so repeat it."""
        self._send_queue.put_packet("emergency", self._crazyflie.supervisor.send_emergency_stop)

    def feed_watchdog(self) -> None:
        """Send a keep-alive. After the first, a gap of 1 s stops the motors and locks the drone."""
        if not self._keep_alive_limiter.admit_event(time.monotonic()):
            return
        send_keep_alive = self._crazyflie.supervisor.send_emergency_stop_watchdog
        self._send_queue.put_packet("watchdog", send_keep_alive)
