"""Runs the emulated Crazyflie on literal packets, without cflib, a socket or real time.

Packets are hex strings. Requests were captured from cflib 0.1.34. Replies are laid out as in
crazyflie-firmware 2026.08.
"""

import struct

from pursuit_hardware.emulator.crazyflie import EmulatedCrazyflie
from pursuit_hardware.emulator.protocol import handle_packet
from pursuit_sim import load_scenario

ARM, DISARM, NOTIFY_STOP = "9d0101", "9d0100", "7d0000000000"
EMERGENCY_STOP, KEEP_ALIVE, PING = "9d03", "9d04", "fc000000000000000000"
TAKE_OFF, LAND = "8c07000000803f000000000100000040", "8c080000000000000000000100002040"
HOVER = "7c0b0000000000000000000000003b8801"


class EmulatorHarness:
    """An emulated Crazyflie, 0.2 s after power-on."""

    def __init__(self, scenario="flight-open", lighthouse=True):
        self.drone = EmulatedCrazyflie(load_scenario(scenario), lighthouse, lambda message: None)
        self.onboard = self.drone.onboard
        self.advance_time(0.2)

    def send_request(self, request):
        """Return the replies, concatenated."""
        self.drone.outbox.clear()
        handle_packet(self.drone, bytes.fromhex(request))
        return "".join(reply.hex() for reply in self.drone.outbox)

    def advance_time(self, seconds, *streamed_packets):
        """Step the drone, and send `streamed_packets` at 50 Hz."""
        for step in range(round(seconds / 0.002)):
            for packet in streamed_packets if step % 10 == 0 else ():
                handle_packet(self.drone, bytes.fromhex(packet))
            self.drone.step()

    def read_flags(self):
        """Return the supervisor's flags."""
        return int.from_bytes(bytes.fromhex(self.send_request("9c0c"))[2:], "little")

    def find_toc_index(self, header, name):
        """Return the encoded index of `name` in the table of contents that `header` addresses."""
        entry_count = int.from_bytes(bytes.fromhex(self.send_request(f"{header}03"))[2:4], "little")
        encoded_name = name.replace(".", "\0").encode().hex() + "00"
        indices = [struct.pack("<H", index).hex() for index in range(entry_count)]
        return next(
            index
            for index in indices
            if self.send_request(f"{header}02{index}")[10:] == encoded_name
        )

    def read_log(self, *names):
        """Return one sample of these log variables, as floats. It takes 10 ms."""
        entries = "".join("07" + self.find_toc_index("5c", name) for name in names)
        for request in ("5d05", "5d0601" + entries, "5d030101"):  # reset, create, start
            self.send_request(request)
        self.advance_time(0.01)
        return struct.unpack(f"<{len(names)}f", self.drone.outbox[-1][5:])

    def take_off(self):
        """Arm, climb to a hover at 1 m, and return the harness."""
        self.send_request(ARM)
        self.advance_time(0.5)
        assert self.send_request(TAKE_OFF) == "8c07000000"
        self.advance_time(4)
        return self
