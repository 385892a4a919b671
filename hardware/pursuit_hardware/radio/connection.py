"""A cflib connection to a Crazyflie: handshake, pings, log blocks and requests with timeouts."""

import functools
import logging
import struct
import threading
import time
from collections.abc import Callable

import cflib.crtp
from cflib.crazyflie import Crazyflie
from cflib.crazyflie.log import LogConfig
from cflib.crtp import radiodriver
from cflib.crtp.crtpstack import CRTPPacket, CRTPPort

from pursuit_hardware.radio.link_timing import PING_HZ, LinkTiming
from pursuit_hardware.radio.log_blocks import OPTIONAL_VARIABLES, LogBlock, LogValues
from pursuit_hardware.radio.send_queue import SendQueue
from pursuit_hardware.radio.uri import validate_uri
from pursuit_sim.utils.errors import RunError

_RESPONSE_TIMEOUT_SECONDS = 2.0
_CONNECT_TIMEOUT_SECONDS = 60.0  # downloading the tables of contents by radio takes many seconds
_VERSION_CHANNEL, _GET_RELEASE, _GET_DEVICE_NAME = 1, 1, 2
_ECHO_CHANNEL = 0
_PING_LAYOUT = struct.Struct("<Bd")  # marker, time at which the ping was queued
_PING_MARKER = 1  # cflib's pings have 0
# By default cflib closes a radio link permanently after 100 failed retries, which take about 0.3 s.
# The drone's watchdog timeout is 1 s, so disable that limit and apply timeouts above cflib.
_MAX_RADIO_RETRIES = 10**9

# cflib logs a traceback for a lost link. `Connection` reports the cause instead.
logging.getLogger("cflib").addHandler(logging.NullHandler())


@functools.cache
def _init_drivers() -> None:
    cflib.crtp.init_drivers()
    radiodriver.set_retries_before_disconnect(_MAX_RADIO_RETRIES)


def _describe_failure(uri: str, reason: str) -> str:
    """Distinguish a missing or inaccessible USB device from an unreachable drone.

    cflib reports a failure only as text, without an error code or an exception type.
    """
    if "Access denied" in reason:
        return f"no permission to open the USB device of {uri}: install Bitcraze's udev rule"
    if "Cannot find" in reason:
        return f"the Crazyradio of {uri} is not plugged in: {reason}"
    return f"no Crazyflie at {uri}: {reason}"


class Connection:
    """Owns the cflib `Crazyflie` and its send queue. Every blocking method has a timeout."""

    def __init__(self, uri: str) -> None:
        validate_uri(uri)
        _init_drivers()
        self.uri = uri
        self.timing = LinkTiming()
        self.crazyflie = Crazyflie()
        self.send_queue = SendQueue()
        self._failure_reason: str | None = None
        self._version_replies: dict[int, str] = {}
        self._last_packet_time = time.monotonic()

    def open(self) -> None:
        """Complete cflib's handshake, and start pinging."""
        crazyflie, connected = self.crazyflie, threading.Event()
        crazyflie.fully_connected.add_callback(lambda uri: connected.set())
        crazyflie.packet_received.add_callback(self._on_packet)
        crazyflie.connection_failed.add_callback(self._on_failure)
        crazyflie.connection_lost.add_callback(self._on_failure)
        # Threads that cflib starts from a daemon thread are daemons, so none can block the exit.
        self.send_queue.put_packet("open", lambda: crazyflie.open_link(self.uri))
        self.wait_until(connected.is_set, "the handshake", _CONNECT_TIMEOUT_SECONDS)
        # cflib pings at 10 Hz, uses the wall clock, and reports only a percentile over 10 s.
        crazyflie.link_statistics.stop()
        self.send_queue.put_periodically("ping", self._send_ping, 1 / PING_HZ)

    def close(self) -> None:
        self.send_queue.close()
        thread = threading.Thread(target=self.crazyflie.close_link, name="link-close", daemon=True)
        thread.start()
        thread.join(0.3)  # enough to send everything; after that cflib only waits for its threads

    def wait_until(
        self,
        condition: Callable[[], bool],
        operation: str,
        timeout_seconds: float = _RESPONSE_TIMEOUT_SECONDS,
    ) -> None:
        """Block until `condition` holds. Raise RunError if the link fails or a timeout expires."""
        deadline = time.monotonic() + timeout_seconds
        while not condition():
            if failure := self._failure_reason or self.send_queue.error:
                raise RunError(_describe_failure(self.uri, str(failure)))
            now = time.monotonic()
            if now > min(deadline, self._last_packet_time + _RESPONSE_TIMEOUT_SECONDS):
                limit = timeout_seconds if now > deadline else _RESPONSE_TIMEOUT_SECONDS
                raise RunError(
                    f"timeout while waiting for {operation}: the Crazyflie at {self.uri} did not "
                    f"respond within {limit:g} s. Check that it is on, and that the URI matches "
                    "its settings"
                )
            time.sleep(0.005)

    def request_release(self) -> str:
        return self._request_version(_GET_RELEASE)

    def request_device_name(self) -> str:
        return self._request_version(_GET_DEVICE_NAME)

    def start_log_block(self, block: LogBlock, on_data: Callable[[int, LogValues], None]) -> None:
        """Stream `block`. `on_data` receives the drone's time in ms, and the values by name."""
        config = LogConfig(block.name, period_in_ms=1000 // block.rate_hz)
        for name, type_name in block.variables.items():
            if self.crazyflie.log.toc.get_element(*name.split(".")):
                config.add_variable(name, type_name)
            elif name not in OPTIONAL_VARIABLES:
                raise RunError(
                    f"the firmware at {self.uri} has no log variable {name}: flash a stock release"
                )
        config.data_received_cb.add_callback(lambda drone_ms, values, _: on_data(drone_ms, values))
        self.crazyflie.log.add_config(config)
        self.send_queue.put_packet(f"{block.name} block", config.start)

    def _request_version(self, command: int) -> str:
        packet = CRTPPacket()
        packet.set_header(CRTPPort.PLATFORM, _VERSION_CHANNEL)
        packet.data = (command,)
        self.send_queue.put_packet("version", lambda: self.crazyflie.send_packet(packet))
        self.wait_until(lambda: command in self._version_replies, "the firmware version")
        return self._version_replies[command]

    def _send_ping(self, queued_at: float) -> None:
        packet = CRTPPacket()
        packet.set_header(CRTPPort.LINKCTRL, _ECHO_CHANNEL)
        packet.data = _PING_LAYOUT.pack(_PING_MARKER, queued_at)
        self.crazyflie.send_packet(packet)

    def _on_packet(self, packet: CRTPPacket) -> None:
        self._last_packet_time = time.monotonic()
        header, data = (packet.port, packet.channel), packet.data
        if header == (CRTPPort.PLATFORM, _VERSION_CHANNEL) and data:
            self._version_replies[data[0]] = data[1:].rstrip(b"\0").decode(errors="replace")
        elif header == (CRTPPort.LINKCTRL, _ECHO_CHANNEL) and len(data) == _PING_LAYOUT.size:
            marker, queued_at = _PING_LAYOUT.unpack(data)
            if marker == _PING_MARKER:
                self.timing.record_ping(queued_at, self._last_packet_time)

    def _on_failure(self, uri: str, message: str) -> None:
        self._failure_reason = " ".join(message.split("\n\n")[0].split())  # drop cflib's traceback
