"""Decoding of streamed setpoints (CRTP ports 3 and 7). Angles are right-handed, in degrees."""

import struct
from dataclasses import dataclass, replace

from pursuit_sim.constants import Mode, Vertical

# The first byte of a generic setpoint.
_TYPE_STOP, _TYPE_POSITION, _TYPE_VELOCITY = 0, 7, 8
_TYPE_Z_DISTANCE, _TYPE_HOVER, _TYPE_MANUAL = 9, 10, 11


@dataclass(frozen=True)
class Setpoint:
    """The arguments of the same names of `OnboardSimulator.set_setpoint`."""

    mode: Mode = Mode.STOP
    vertical: Vertical = Vertical.THRUST
    target: tuple[float, ...] = (0.0, 0.0, 0.0)
    yaw: float = 0.0

    def to_level(self) -> "Setpoint":
        """Return a setpoint with zero tilt and yaw rate, and the same thrust or height."""
        mode = Mode.ANGLE if self.vertical == Vertical.THRUST else Mode.HEIGHT
        return replace(self, mode=mode, target=(0.0, 0.0, self.target[2]), yaw=0.0)


STOP = Setpoint()


def decode_legacy(data: bytes, thrust_locked: bool) -> Setpoint:
    roll, negated_pitch, negated_yaw_rate, thrust = struct.unpack_from("<fffH", data)
    thrust = 0 if thrust_locked or thrust < 1000 else min(thrust, 60000)
    return Setpoint(Mode.ANGLE, Vertical.THRUST, (roll, -negated_pitch, thrust), -negated_yaw_rate)


def decode_generic(data: bytes) -> Setpoint | None:
    """Return None for a type that is not emulated. Raise `struct.error` for a wrong length."""
    setpoint_type, payload = data[0], data[1:]
    if setpoint_type == _TYPE_STOP:
        struct.unpack("", payload)
        return STOP
    if setpoint_type == _TYPE_MANUAL:
        roll, negated_pitch, yaw_rate, thrust, rate_mode = struct.unpack("<fffHB", payload)
        mode = Mode.RATE if rate_mode == 1 else Mode.ANGLE
        return Setpoint(mode, Vertical.THRUST, (roll, -negated_pitch, thrust), yaw_rate)
    if setpoint_type not in (_TYPE_POSITION, _TYPE_VELOCITY, _TYPE_Z_DISTANCE, _TYPE_HOVER):
        return None
    a, b, c, d = struct.unpack("<ffff", payload)
    return {
        _TYPE_POSITION: Setpoint(Mode.POSITION, Vertical.HEIGHT, (a, b, c), d),
        _TYPE_VELOCITY: Setpoint(Mode.VELOCITY, Vertical.CLIMB, (a, b, c), d),
        _TYPE_Z_DISTANCE: Setpoint(Mode.HEIGHT, Vertical.HEIGHT, (a, -b, d), c),
        _TYPE_HOVER: Setpoint(Mode.HOVER, Vertical.HEIGHT, (a, b, d), c),
    }[setpoint_type]
