"""The firmware's parameter subsystem (CRTP port 2)."""

import errno
import struct
from collections.abc import Callable, Mapping

from pursuit_hardware.emulator.firmware.estimator import PARAMETER_DEFAULTS
from pursuit_hardware.emulator.firmware.toc import TOC_CHANNEL, handle_toc_request, pack_value
from pursuit_hardware.telemetry import EMULATOR_PARAMETER
from pursuit_sim.config.platforms import Platform

KALMAN_ESTIMATOR, COMPLEMENTARY_ESTIMATOR = 2, 1  # values of `stabilizer.estimator`
_TYPE_CODES = {"B": 8, "H": 9, "I": 10, "f": 6}  # by `struct` format
_READ_ONLY = 0x40
_READ_CHANNEL, _MISC_CHANNEL = 1, 3
_INTEGER_FORMATS = {
    "posCtlPid.thrustBase": "H",
    "posCtlPid.thrustMin": "H",
    "powerDist.idleThrust": "I",
}

Declarations = Mapping[str, tuple[str, float]]  # by name: `struct` format and default value


def declare_parameters(platform: Platform, has_lighthouse: bool) -> Declarations:
    """Return the emulated firmware's parameters, in the order of its table of contents."""
    stock = platform.stock_parameters | PARAMETER_DEFAULTS
    estimator = KALMAN_ESTIMATOR if has_lighthouse else COMPLEMENTARY_ESTIMATOR
    return {name: (_INTEGER_FORMATS.get(name, "f"), value) for name, value in stock.items()} | {
        "stabilizer.controller": ("B", 1),
        "stabilizer.estimator": ("B", estimator),
        "stabilizer.stop": ("B", 0),
        "kalman.resetEstimation": ("B", 0),
        "commander.enHighLevel": ("B", 0),
        "deck.bcLighthouse4": ("B", int(has_lighthouse)),
        EMULATOR_PARAMETER: ("B", 1),
    }


class ParameterTable:
    """Calls `on_write` with the name of each written parameter. The `deck` group is read-only."""

    def __init__(self, declarations: Declarations, on_write: Callable[[str], None]) -> None:
        self.defaults = {name: value for name, (_, value) in declarations.items()}
        self.values = dict(self.defaults)
        self._formats = {name: value_format for name, (value_format, _) in declarations.items()}
        self._type_codes = {
            name: _TYPE_CODES[value_format] | (_READ_ONLY if name.startswith("deck.") else 0)
            for name, value_format in self._formats.items()
        }
        self._on_write = on_write

    def handle_request(self, channel: int, request: bytes) -> bytes | None:
        """Return the reply's payload, if there is one."""
        if channel == TOC_CHANNEL:
            return handle_toc_request(request, self._type_codes)
        if channel == _MISC_CHANNEL:  # no emulated parameter is persistent or has an extended type
            return request[:3] + bytes([errno.ENOENT])
        (index,) = struct.unpack_from("<H", request)
        if index >= len(self.values):
            return request[:2] + bytes([errno.ENOENT])
        name = list(self.values)[index]
        if channel == _READ_CHANNEL:
            return request[:2] + b"\0" + pack_value(self._formats[name], self.values[name])
        if self._type_codes[name] & _READ_ONLY:
            return None
        (self.values[name],) = struct.unpack_from(f"<{self._formats[name]}", request, 2)
        self._on_write(name)
        return request
