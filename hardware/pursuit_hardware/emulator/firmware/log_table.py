"""The firmware's log subsystem (CRTP port 5): blocks of variables that are sent periodically."""

import errno
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from pursuit_hardware.emulator.firmware.toc import TOC_CHANNEL, handle_toc_request, pack_values

_FORMATS = {1: "B", 2: "H", 3: "I", 4: "b", 5: "h", 6: "i", 7: "f", 8: "e"}  # by type code
_TYPE_CODES = {value_format: code for code, value_format in _FORMATS.items()}
_MAX_BLOCKS, _MAX_VARIABLES, _MAX_BLOCK_BYTES = 16, 128, 26
_CONTROL_CHANNEL = 1
_DELETE, _START, _STOP, _RESET, _CREATE, _APPEND = 2, 3, 4, 5, 6, 7


@dataclass
class _Block:
    names: list[str] = field(default_factory=list)
    value_formats: str = ""  # the requested `struct` format of each variable
    period_ms: int = 0  # 0 while stopped
    due_ms: int = 0


class LogTable:
    """`formats` maps the name of each variable to its `struct` format."""

    def __init__(self, formats: Mapping[str, str]) -> None:
        self._type_codes = {name: _TYPE_CODES[formats[name]] for name in formats}
        self._blocks: dict[int, _Block] = {}

    def clear_blocks(self) -> None:
        self._blocks.clear()

    def handle_request(self, channel: int, request: bytes, now_ms: int) -> bytes | None:
        """Return the reply's payload, if there is one."""
        if channel == TOC_CHANNEL:
            limits = bytes([_MAX_BLOCKS, _MAX_VARIABLES])
            return handle_toc_request(request, self._type_codes, limits)
        if channel == _CONTROL_CHANNEL:
            return request[:2].ljust(2, b"\0") + bytes([self._handle_command(request, now_ms)])
        return None

    def encode_due_blocks(
        self, now_ms: int, read_values: Callable[[], Mapping[str, float]]
    ) -> Iterator[bytes]:
        """Yield the payload of each block that is due. `read_values` is called at most once."""
        values: Mapping[str, float] = {}
        for block_id, block in self._blocks.items():
            if block.period_ms and now_ms >= block.due_ms:
                block.due_ms += block.period_ms
                values = values or read_values()
                data = pack_values(block.value_formats, [values[name] for name in block.names])
                yield bytes([block_id]) + (now_ms % 2**24).to_bytes(3, "little") + data

    def _handle_command(self, request: bytes, now_ms: int) -> int:
        """Return 0 or an errno value."""
        command = request[0]
        if command == _RESET:
            self.clear_blocks()
            return 0
        if command not in (_DELETE, _START, _STOP, _CREATE, _APPEND):
            return errno.ENOEXEC
        block_id = request[1]
        if command == _CREATE:
            if block_id in self._blocks:
                return errno.EEXIST
            if len(self._blocks) == _MAX_BLOCKS:
                return errno.ENOMEM
            self._blocks[block_id] = _Block()
        if (block := self._blocks.get(block_id)) is None:
            return errno.ENOENT
        if command == _DELETE:
            del self._blocks[block_id]
        elif command in (_START, _STOP):
            block.period_ms = 10 * request[2] if command == _START else 0
            block.due_ms = now_ms + block.period_ms
        else:
            return self._append_variables(block, request[2:])
        return 0

    def _append_variables(self, block: _Block, entries: bytes) -> int:
        names = list(self._type_codes)
        # cflib sends an extra byte where it splits a long list.
        for code, index in struct.iter_unpack("<BH", entries[: len(entries) // 3 * 3]):
            new_format = _FORMATS.get(code & 0x0F)
            if new_format is None or index >= len(names):
                return errno.ENOENT
            if struct.calcsize(f"<{block.value_formats}{new_format}") > _MAX_BLOCK_BYTES:
                return errno.E2BIG
            if sum(len(other.names) for other in self._blocks.values()) == _MAX_VARIABLES:
                return errno.ENOMEM
            block.names.append(names[index])
            block.value_formats += new_format
        return 0
