"""The server that runs an emulated world in real time, with a loopback UDP port for each drone.

Datagrams are radio packets, or JSON requests from `client.EmulatorClient`. A request starts with
`{`, which as a packet header is a channel that the firmware does not use.
"""

import json
import math
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from pursuit_hardware.emulator.crazyflie import STEP_MS
from pursuit_hardware.emulator.environment.hand import MAX_CARRY_SPEED
from pursuit_hardware.emulator.faults import ROLES, parse_fault
from pursuit_hardware.emulator.radio import Address
from pursuit_hardware.emulator.world import EmulatedWorld
from pursuit_sim.utils.errors import InputError

DRONE_BODY, EVADER_BODY = "cf", "evader"  # rigid-body names in the emulated tracker's frames
_BODY_NAMES = dict(zip(ROLES, (DRONE_BODY, EVADER_BODY), strict=True))
_TRACKER_PERIOD_MS = 10
_MAX_DATAGRAMS_PER_STEP = 64
_MAX_SUBSCRIBERS, _SUBSCRIPTION_SECONDS = 16, 2.0
_MAX_PORT, _MAX_BIND_ATTEMPTS = 65535, 100


def _bind_consecutive_ports(first_port: int, count: int) -> list[socket.socket]:
    """Return `count` non-blocking sockets. With `first_port` 0, the system selects the first."""
    port, sockets = first_port, []
    with ExitStack() as cleanup:
        for _ in range(count):
            if port > _MAX_PORT:
                raise InputError(f"cannot listen on port {port}: the last port is {_MAX_PORT}")
            udp_socket = cleanup.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            try:
                udp_socket.bind(("127.0.0.1", port))
            except OSError as error:
                raise InputError(f"cannot listen on port {port}: {error.strerror}") from None
            udp_socket.setblocking(False)
            sockets.append(udp_socket)
            port = udp_socket.getsockname()[1] + 1
        cleanup.pop_all()
    return sockets


def _open_sockets(first_port: int, count: int) -> list[socket.socket]:
    """Bind consecutive ports. If `first_port` is 0, search until the following port is free too."""
    for _ in range(0 if first_port else _MAX_BIND_ATTEMPTS):
        with suppress(InputError):
            return _bind_consecutive_ports(0, count)
    return _bind_consecutive_ports(first_port, count)


class EmulatorServer:
    """The pursuer is on `port`, where 0 selects a free one, and any evader on the next port."""

    def __init__(self, world: EmulatedWorld, port: int) -> None:
        self._world = world
        self._sockets = _open_sockets(port, len(world.drones))
        uris = [f"udp://127.0.0.1:{udp_socket.getsockname()[1]}" for udp_socket in self._sockets]
        self.uri, self.evader_uri = uris[0], uris[1] if len(uris) > 1 else None
        # The expiry time of each, by the index of the socket that it subscribed on and its address.
        self._subscribers: dict[tuple[int, Address], float] = {}

    def serve_while(self, should_continue: Callable[[], bool]) -> None:
        """Step in real time until `should_continue` returns False, then close the sockets."""
        world, start_time = self._world, time.monotonic() - self._world.now
        with ExitStack() as cleanup:
            for udp_socket in self._sockets:
                cleanup.enter_context(udp_socket)
            while should_continue():
                sleep_seconds = start_time + world.now + STEP_MS / 1000 - time.monotonic()
                # Read nothing while behind real time: no packet may arrive before it was sent.
                if sleep_seconds > 0:
                    time.sleep(sleep_seconds)
                    for index in range(len(self._sockets)):
                        self._read_datagrams(index)
                for index, (_, packet, peer) in world.step():
                    self._sockets[index].sendto(packet, peer)
                if self._subscribers and world.now_ms % _TRACKER_PERIOD_MS == 0:
                    self._send_tracker_frame()

    def _send_tracker_frame(self) -> None:
        now, poses = self._world.now, self._world.measure_tracker_frame()
        self._subscribers = {
            subscriber: expiry for subscriber, expiry in self._subscribers.items() if expiry > now
        }
        for index, address in self._subscribers:
            self._send_json(index, {_BODY_NAMES[role]: poses[role] for role in poses}, address)

    def _read_datagrams(self, index: int) -> None:
        for _ in range(_MAX_DATAGRAMS_PER_STEP):
            try:
                datagram, sender = self._sockets[index].recvfrom(512)
            except BlockingIOError:
                return
            if datagram.startswith(b"{"):
                self._handle_request(index, datagram, sender)
            elif datagram:
                self._world.send_packet(index, datagram, sender)

    def _handle_request(self, index: int, datagram: bytes, sender: Address) -> None:
        try:
            request = json.loads(datagram)
            if "fault" in request:
                self._world.schedule_fault(parse_fault(str(request["fault"])), index)
            if "carry" in request:
                self._start_carrying(
                    index, request["carry"], request.get("speed"), request.get("turn_deg")
                )
        except (ValueError, TypeError) as error:
            self._send_json(index, {"error": str(error)}, sender)
            return
        if "watch" not in request:
            self._send_json(index, self._world.get_ground_truth(index), sender)
        elif (index, sender) in self._subscribers or len(self._subscribers) < _MAX_SUBSCRIBERS:
            self._subscribers[index, sender] = self._world.now + _SUBSCRIPTION_SECONDS

    def _start_carrying(self, index: int, coordinates: Any, speed: Any, turn_deg: Any) -> None:
        position, (low, high) = np.array(coordinates, float), self._world.scenario.room.walls
        if position.shape != (3,) or not ((low <= position) & (position <= high)).all():
            raise InputError(
                f"a carry position must be x, y, z from {low.tolist()} to {high.tolist()} m, "
                f"not {coordinates}"
            )
        if not 0 < speed <= MAX_CARRY_SPEED:
            raise InputError(
                f"the carry speed must be above 0 and at most {MAX_CARRY_SPEED:g} m/s, not {speed}"
            )
        if not abs(turn_deg) <= 360:
            raise InputError(f"`turn_deg` must be from -360 to 360, not {turn_deg}")
        self._world.drones[index].body.carry_to(position, speed, math.radians(turn_deg))

    def _send_json(self, index: int, message: dict[str, Any], peer: Address) -> None:
        self._sockets[index].sendto(json.dumps(message).encode(), peer)
