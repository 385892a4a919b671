"""Start an emulator, and use its control channel: tracker frames, faults and ground truth."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlparse

from pursuit_hardware.emulator.environment.hand import WALKING_SPEED
from pursuit_hardware.emulator.faults import parse_fault
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.utils.errors import InputError, RunError


class EmulatorClient:
    """A client of the control channel of the emulated drone at `uri`. It is not thread-safe.

    `emulator_process` sets `evader_uri` to the URI of the second drone, if it starts two.
    """

    def __init__(self, uri: str, evader_uri: str | None = None) -> None:
        self.uri, self.evader_uri, address = uri, evader_uri, urlparse(uri)
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.connect((address.hostname, address.port))
        self._socket.settimeout(2.0)
        self._subscribed_at = 0.0

    def close(self) -> None:
        self._socket.close()

    __del__ = close

    def truth(self) -> dict[str, Any]:
        """Return the ground truth, in the room frame.

        The keys are the drone's `role`, `position`, `velocity_w`, `motors`, the setpoint's `mode`,
        the supervisor's `stage`, `grounded`, `touched`, `hardest_landing` (m/s), its first
        `contact`, and `carrying`, which is true until a carried drone arrives. `separation` and
        `min_separation` are the current and the lowest distance between the centres of pursuer and
        evader in m, or None without an evader.
        """
        return self._send_request(truth=True)

    def inject(self, fault: str) -> None:
        """Inject a fault, given as for `pursuit emulate --fault`, by default into this drone."""
        parse_fault(fault)
        self._send_request(fault=fault)

    def carry_to(
        self, position: Sequence[float], speed: float = WALKING_SPEED, turn_deg: float = 0.0
    ) -> None:
        """Carry the drone by hand to `position` (m, room frame), and block until it arrives.

        The motors must be off. The path is straight, and `speed` (m/s) is its mean. The drone
        turns anticlockwise by `turn_deg`. It is then held with a slight tremor, or released on the
        floor if z is 0.
        """
        self._send_request(
            carry=[float(value) for value in position], speed=speed, turn_deg=turn_deg
        )
        while self.truth()["carrying"]:
            time.sleep(0.02)

    def watch(self) -> dict[str, list[float]]:
        """Wait for the tracker's next frame: x, y, z and the quaternion of each body."""
        if time.monotonic() - self._subscribed_at > 0.5:
            self._subscribed_at = time.monotonic()
            self._socket.send(b'{"watch": true}')
        return json.loads(self._socket.recv(2048))

    def _send_request(self, **request: Any) -> dict[str, Any]:
        self._socket.send(json.dumps(request).encode())
        return _parse_reply(self._socket.recv(2048))


def _parse_reply(text: str | bytes) -> dict[str, Any]:
    """Decode a reply of the emulator. Raise InputError if it reports an error."""
    reply = json.loads(text)
    if "error" in reply:
        raise InputError(reply["error"])
    return reply


@contextmanager
def emulator_process(
    scenario: Scenario,
    lighthouse: bool = True,
    faults: Iterable[str] = (),
    drone_count: int | None = None,
    radio_count: int = 1,
) -> Iterator[EmulatorClient]:
    """Run an emulator on free ports, in a subprocess that exits with this process.

    Yield the pursuer's client. `drone_count` defaults to 2 for a pair scenario, and two drones
    share one Crazyradio unless `radio_count` is 2.
    """
    config = {
        "scenario": scenario.model_dump(),
        "faults": [vars(parse_fault(fault)) for fault in faults],
        "options": {
            "lighthouse": lighthouse,
            "drone_count": drone_count,
            "radio_count": radio_count,
        },
    }
    command = [sys.executable, "-m", "pursuit_hardware.emulator"]
    pipe = subprocess.PIPE
    # A new session does not receive Ctrl-C: the emulator must run until the drone has landed.
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, start_new_session=True
    ) as process:
        assert process.stdin
        assert process.stdout
        print(json.dumps(config), file=process.stdin, flush=True)
        if not (reply := process.stdout.readline()):
            raise RunError("the emulator process exited before it reported its URI")
        yield EmulatorClient(**_parse_reply(reply))
