"""The radio between the host and the emulated drones, with the dongle's polling.

A drone never initiates a transmission. Each exchange carries one uplink packet or an empty poll,
and its acknowledgement carries at most one packet from the drone's queue (radiolink.c, crtp.c).
"""

import math
import random
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pursuit_hardware.emulator.crazyflie import EmulatedCrazyflie
from pursuit_hardware.emulator.firmware.crtp import LOG_DATA_CHANNEL, Port, decode_header
from pursuit_hardware.emulator.protocol import handle_packet

DOWNLINK_QUEUE_SIZE = 200  # packets; the firmware drops newer ones
_DRIVER_QUEUE_SIZE = 2  # packets that cflib buffers, and delivers regardless of their age
_MAX_IN_TRANSIT = 4096  # packets each way
# An unacknowledged exchange occupies the dongle for a nominal one and three hardware retries.
_FAILED_EXCHANGE_SECONDS = 0.004
_IDLE_SECONDS = 1.0  # without a packet from the host, after which its link counts as closed
_SCAN, _KEEP_ALIVE = b"\xff", b"\x9d\x04"
_STREAMED_PORTS = (Port.LEGACY_SETPOINT, Port.LOCALISATION, Port.GENERIC_SETPOINT)
_STREAMED_CHANNELS = ((Port.LOG, LOG_DATA_CHANNEL), (Port.LINK, 0))  # log data and pings

Address = tuple[str, int]


class Transmission(NamedTuple):
    arrival_time: float  # s
    packet: bytes
    peer: Address


def _is_streamed(packet: bytes) -> bool:
    """Return whether `packet` can be lost or replaced. The radio retransmits all others."""
    port, channel = decode_header(packet)
    return port in _STREAMED_PORTS or (port, channel) in _STREAMED_CHANNELS or packet == _KEEP_ALIVE


class RadioLink:
    """The queues of one drone, with its faults `delay`, `loss`, `silence` and `packet-rate`."""

    def __init__(self, drone: EmulatedCrazyflie, seed: int = 0) -> None:
        self._drone, self._rng = drone, random.Random(seed)
        self._host: Address | None = None
        self._host_queue: list[tuple[bytes, Address]] = []
        self._drone_queue: deque[tuple[bytes, Address]] = deque()
        self._uplink: deque[Transmission] = deque(maxlen=_MAX_IN_TRANSIT)
        self._downlink: deque[Transmission] = deque(maxlen=_MAX_IN_TRANSIT)
        self._last_send_time = -math.inf

    def is_open(self, now: float) -> bool:
        return now - self._last_send_time < _IDLE_SECONDS

    def send_to_drone(self, packet: bytes, sender: Address, now: float) -> None:
        """Queue a packet. If streamed, it replaces an older one that cflib has not buffered."""
        self._last_send_time, queue = now, self._host_queue
        for index in range(_DRIVER_QUEUE_SIZE, len(queue) * _is_streamed(packet)):
            if _is_streamed(queue[index][0]) and queue[index][0][0] == packet[0]:
                queue[index] = packet, sender
                return
        if len(queue) < DOWNLINK_QUEUE_SIZE:
            queue.append((packet, sender))

    def run_exchange(self, now: float) -> float:
        """Transmit at most one packet each way. Return the time for which the dongle is busy."""
        faults = self._drone.faults
        seconds = 1 / faults["packet-rate"]
        if faults["silence"]:
            return max(seconds, _FAILED_EXCHANGE_SECONDS)
        self._collect_replies(self._host)
        if self._host_queue:
            self._transmit_packet(self._uplink, now, *self._host_queue.pop(0))
        if self._drone_queue:
            self._transmit_packet(self._downlink, now, *self._drone_queue.popleft())
        return seconds

    def deliver_packets(self, now: float) -> Iterator[Transmission]:
        """Pass the packets that have arrived to the drone, and yield those that reach a host."""
        self._collect_replies(self._host)
        while self._uplink and self._uplink[0].arrival_time <= now + 1e-9:
            _, packet, sender = self._uplink.popleft()
            if packet != _SCAN:  # a scan must not redirect the log data
                self._host = sender
            handle_packet(self._drone, packet)
            self._collect_replies(sender)
        while self._downlink and self._downlink[0].arrival_time <= now + 1e-9:
            yield self._downlink.popleft()

    def _transmit_packet(
        self, direction: deque[Transmission], now: float, packet: bytes, peer: Address
    ) -> None:
        faults = self._drone.faults
        if not (_is_streamed(packet) and self._rng.random() < faults["loss"]):
            direction.append(Transmission(now + faults["delay"], packet, peer))

    def _collect_replies(self, peer: Address | None) -> None:
        if not self._drone.outbox:
            return
        if peer:
            free_slots = DOWNLINK_QUEUE_SIZE - len(self._drone_queue)
            self._drone_queue.extend((packet, peer) for packet in self._drone.outbox[:free_slots])
        self._drone.outbox.clear()


class Dongle:
    """A Crazyradio, whose open links take turns regardless of their traffic.

    In cflib each link has a thread that polls continuously, and retries without a pause. All put
    their requests in one queue and wait for the result (radiodriver.py).
    """

    def __init__(self, links: Sequence[RadioLink]) -> None:
        self._links = links
        self._exchange_count, self._busy_until = 0, 0.0

    def run_exchanges(self, now: float) -> None:
        """Run the exchanges that start before `now` (s)."""
        while self._busy_until < now - 1e-9:
            links = [link for link in self._links if link.is_open(now)] or self._links
            self._busy_until += links[self._exchange_count % len(links)].run_exchange(now)
            self._exchange_count += 1
