"""The header byte of the Crazy RealTime Protocol (CRTP): a port and a channel."""

from enum import IntEnum

MAX_PAYLOAD_BYTES = 30
LOG_DATA_CHANNEL = 2


class Port(IntEnum):
    PARAMETER = 2
    LEGACY_SETPOINT = 3
    MEMORY = 4
    LOG = 5
    LOCALISATION = 6
    GENERIC_SETPOINT = 7
    HIGH_LEVEL_COMMANDER = 8
    SUPERVISOR = 9
    PLATFORM = 13
    LINK = 15


def encode_header(port: int, channel: int) -> bytes:
    return bytes([port << 4 | 0x0C | channel])


def decode_header(packet: bytes) -> tuple[int, int]:
    """Return the port and the channel. Bits 2 and 3 are ignored."""
    return packet[0] >> 4, packet[0] & 3
