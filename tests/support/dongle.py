"""A fake Crazyradio that relays packets to the emulator, for testing with cflib's RadioDriver."""

import socket
import time
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlparse

from cflib.drivers.crazyradio import Crazyradio

SAFELINK_REQUEST = bytes([0xFF, 0x05, 0x01])
RADIO_URIS = ("radio://0/80/2M/E7E7E7E7E7", "radio://0/80/2M/E7E7E7E7E8")  # by drone index
_FIRST_ADDRESS = 0xE7E7E7E7E7


class EmulatedDongle(Crazyradio):
    """Serves the drones at `emulator_uris`, at the addresses of RADIO_URIS.

    No packet is acknowledged until `outage_end`, a `time.monotonic` value.
    """

    version = 2.0

    def __init__(self, *emulator_uris):
        self._sockets = [socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in emulator_uris]
        for udp_socket, address in zip(self._sockets, map(urlparse, emulator_uris), strict=True):
            udp_socket.connect((address.hostname, address.port))
            udp_socket.setblocking(False)
        self.outage_end, self.failed_count, self.is_closed = 0.0, 0, False
        self._drone_outage_ends = [0.0] * len(emulator_uris)
        self._drone_index = 0

    def start_outage(self, seconds, drone_index=0):
        """Acknowledge no packet of one drone for `seconds`."""
        self._drone_outage_ends[drone_index] = time.monotonic() + seconds

    def set_address(self, address):
        self._drone_index = int.from_bytes(address) - _FIRST_ADDRESS

    def send_packet(self, data):
        data, index = bytes(data), self._drone_index
        if index not in range(len(self._sockets)) or time.monotonic() < max(
            self.outage_end, self._drone_outage_ends[index]
        ):
            self.failed_count += 1
            time.sleep(0.003)  # the dongle's hardware retries
            return SimpleNamespace(ack=False, retry=3, powerDet=False, data=())
        time.sleep(0.001)  # USB and radio latency
        reply = data
        if data != SAFELINK_REQUEST:
            reply = b""
            if data[0] & 0xF3 != 0xF3:  # not an empty poll
                self._sockets[index].send(data)
            with suppress(BlockingIOError):
                packet = self._sockets[index].recv(64)
                # Safelink: the reply repeats the request's downlink counter, in bit 2.
                reply = bytes([packet[0] & 0xF3 | data[0] & 0x04]) + packet[1:]
        return SimpleNamespace(ack=True, retry=0, powerDet=False, data=tuple(reply))

    def close(self):
        self.is_closed = True
        for udp_socket in self._sockets:
            udp_socket.close()

    def _ignore_setting(self, value):
        pass

    set_channel = set_data_rate = set_arc = _ignore_setting


def install_dongle(monkeypatch, *factories):
    """Make cflib call `factories[index]()` where it would open the USB device of that index."""

    class CrazyradioFactory(Crazyradio):
        def __new__(cls, devid):
            return factories[devid]()

    monkeypatch.setattr("cflib.crtp.radiodriver.Crazyradio", CrazyradioFactory)
    monkeypatch.setattr("cflib.crtp.radiodriver.RadioManager._radios", [])
