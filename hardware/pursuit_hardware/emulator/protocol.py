"""Dispatch of CRTP packets to the subsystems of the emulated Crazyflie."""

import struct

from pursuit_hardware.emulator.crazyflie import EmulatedCrazyflie
from pursuit_hardware.emulator.firmware.crtp import (
    MAX_PAYLOAD_BYTES,
    Port,
    decode_header,
    encode_header,
)
from pursuit_hardware.emulator.firmware.setpoints import STOP, decode_generic, decode_legacy
from pursuit_sim.config.platforms import FIRMWARE_RELEASE

PROTOCOL_VERSION = 12
_ARM, _RECOVER, _EMERGENCY_STOP, _FEED_WATCHDOG = 1, 2, 3, 4
# The supervisor's commands by port. The platform and localisation ports have the older forms.
_SUPERVISOR_COMMANDS: dict[int, tuple[int, ...]] = {
    Port.SUPERVISOR: (_ARM, _RECOVER, _EMERGENCY_STOP, _FEED_WATCHDOG),
    Port.PLATFORM: (_ARM, _RECOVER),
    Port.LOCALISATION: (_EMERGENCY_STOP, _FEED_WATCHDOG),
}
_GET_SUPERVISOR_FLAGS = 0x0C
_RESPONSE_BIT = 0x80  # set in the command byte of a reply on the supervisor port
_EXTERNAL_POSE = 8


def handle_packet(drone: EmulatedCrazyflie, packet: bytes) -> None:
    """Process one packet (a header byte and a payload), and append any reply to `drone.outbox`."""
    if not 1 <= len(packet) <= 1 + MAX_PAYLOAD_BYTES:
        return
    drone.last_packet_time = drone.now
    port, channel = decode_header(packet)
    try:
        reply = _dispatch_payload(drone, port, channel, packet[1:])
    except (struct.error, IndexError):
        if port == Port.GENERIC_SETPOINT:
            drone.on_message(
                f"a setpoint of the wrong length ({len(packet) - 1} bytes) rebooted the drone, "
                "as it does a real one"
            )
            drone.reboot()
        return
    if reply is not None:
        drone.outbox.append(encode_header(port, channel) + reply)


def _dispatch_payload(
    drone: EmulatedCrazyflie, port: int, channel: int, payload: bytes
) -> bytes | None:
    """Return the reply's payload, if there is one."""
    match port, channel:
        case Port.LINK, 0 | 3:  # a ping or a scan
            return payload
        case Port.LINK, 1:
            return b"Bitcraze Crazyflie".ljust(MAX_PAYLOAD_BYTES, b"\0")
        case Port.PLATFORM, 1 if payload[0] < 3:
            versions = (
                struct.pack("<i", PROTOCOL_VERSION),
                FIRMWARE_RELEASE.encode(),
                drone.platform.device_name.encode(),
            )
            return payload[:1] + versions[payload[0]]
        case Port.MEMORY, 0:
            return b"\x01\x00"  # the number of memories is 0
        case Port.LOG, _:
            return drone.log_table.handle_request(channel, payload, drone.now_ms)
        case Port.PARAMETER, _:
            return drone.parameters.handle_request(channel, payload)
        case Port.SUPERVISOR, 0 if payload[0] == _GET_SUPERVISOR_FLAGS:
            return struct.pack("<BH", payload[0] | _RESPONSE_BIT, drone.supervisor_flags)
        case (Port.SUPERVISOR, 1) | (Port.PLATFORM, 0) | (Port.LOCALISATION, 1) if (
            payload[0] in _SUPERVISOR_COMMANDS[port]
        ):
            result = _handle_supervisor_command(drone, payload)
            command = payload[0] | (_RESPONSE_BIT if port == Port.SUPERVISOR else 0)
            return result and bytes([command, *result])
        case Port.HIGH_LEVEL_COMMANDER, 0:
            status = drone.handle_high_level_command(payload)
            return payload[:3].ljust(3, b"\0") + bytes([status])
        case Port.LOCALISATION, 0:
            drone.fuse_external_pose(struct.unpack("<3f", payload), None)
        case Port.LOCALISATION, 1 if payload[0] == _EXTERNAL_POSE:
            *position, x, y, z, w = struct.unpack_from("<7f", payload, 1)
            drone.fuse_external_pose(position, (w, x, y, z))
        case Port.LEGACY_SETPOINT, 0:
            drone.thrust_locked = drone.thrust_locked and any(payload[12:14])
            drone.stream_setpoint(decode_legacy(payload, drone.thrust_locked))
        case Port.GENERIC_SETPOINT, 0:
            if (setpoint := decode_generic(payload)) is None:
                drone.warn_once(f"setpoint type {payload[0]} is not emulated, and acts as a stop")
            drone.stream_setpoint(setpoint or STOP)
        case Port.GENERIC_SETPOINT, 1:
            drone.stop_streaming()
        case _:
            drone.warn_once(f"packet {port}:{channel} {payload[:1].hex()} is not emulated")
    return None


def _handle_supervisor_command(drone: EmulatedCrazyflie, payload: bytes) -> bytes | None:
    supervisor, command = drone.supervisor, payload[0]
    if command == _ARM:
        return bytes([supervisor.request_arming(bool(payload[1])), supervisor.armed])
    if command == _RECOVER:
        return bytes([supervisor.request_recovery(), not supervisor.crashed])
    if command == _EMERGENCY_STOP:
        supervisor.stop_requested = True
    else:
        supervisor.last_keep_alive_time = drone.now
    return None
