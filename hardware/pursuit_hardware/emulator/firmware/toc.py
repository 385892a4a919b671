"""The table of contents (TOC) and the value encoding, common to log variables and parameters."""

import math
import struct
import zlib
from collections.abc import Mapping, Sequence

TOC_CHANNEL = 0
_GET_ITEM, _GET_INFO = 2, 3


def pack_value(value_format: str, value: float) -> bytes:
    """Encode `value` in a `struct` format as a C cast does: integers truncate and wrap."""
    if value_format in "fe":
        if abs(value) > (65504 if value_format == "e" else 3e38):
            value = math.copysign(math.inf, value)
        return struct.pack(f"<{value_format}", value)
    size = struct.calcsize(value_format)
    return ((int(value) if math.isfinite(value) else 0) % 256**size).to_bytes(size, "little")


def pack_values(value_formats: str, values: Sequence[float]) -> bytes:
    """Encode each value as `pack_value` does, in one call unless a value is out of range."""
    try:
        numbers = [
            value if value_format in "fe" else int(value)
            for value_format, value in zip(value_formats, values, strict=True)
        ]
        return struct.pack(f"<{value_formats}", *numbers)
    except (struct.error, OverflowError, ValueError):
        return b"".join(map(pack_value, value_formats, values))


def handle_toc_request(
    request: bytes, type_codes: Mapping[str, int], limits: bytes = b""
) -> bytes | None:
    """Return the reply, if there is one. `type_codes` maps each `group.name` to its type."""
    entries = [
        bytes([code]) + name.replace(".", "\0").encode() + b"\0"
        for name, code in type_codes.items()
    ]
    if request[0] == _GET_INFO:
        return struct.pack("<BHI", _GET_INFO, len(entries), zlib.crc32(b"".join(entries))) + limits
    if request[0] == _GET_ITEM:
        (index,) = struct.unpack_from("<H", request, 1)
        return request[:3] + entries[index] if index < len(entries) else request[:1]
    return None
