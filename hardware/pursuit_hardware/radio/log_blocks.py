"""The firmware variables that the link logs, and their conversion to telemetry in SI units."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from cflib.utils.encoding import decompress_quaternion

from pursuit_hardware.telemetry import ActuationSample, Health, State, SupervisorFlags

type LogValues = Mapping[str, Any]  # by variable name

STATE_HZ, HEALTH_HZ = 100, 20
_MOTION = [
    f"stateEstimateZ.{name}"
    for name in ("x", "y", "z", "vx", "vy", "vz", "rateRoll", "ratePitch", "rateYaw")
]
_QUATERNION, _SUPERVISOR, _LIGHTHOUSE = (
    "stateEstimateZ.quat",
    "supervisor.info",
    "lighthouse.status",
)
_BATTERY_MILLIVOLTS, _POWER_STATE = "pm.vbatMV", "pm.state"
_ACCELERATION = [f"acc.{axis}" for axis in "xyz"]
_MOTORS = [f"motor.m{motor}" for motor in "1234"]
_VARIANCES = [f"kalman.var{axis}" for axis in "XYZ"]
OPTIONAL_VARIABLES = (_LIGHTHOUSE,)  # a firmware may be built without them

_POWER_STATE_LOW, _LIGHTHOUSE_RECEIVING = 3, 2


@dataclass(frozen=True)
class LogBlock:
    """Variables that the drone sends in one packet, which holds 26 bytes.

    `variables` maps each name to cflib's name of the type to which the drone converts it.
    `reports` are the telemetry types that each packet yields. Their other variables have the
    latest values from the other blocks.
    """

    name: str
    rate_hz: int
    variables: Mapping[str, str]
    reports: tuple[type[State | ActuationSample | Health], ...]


def _assign_type(type_name: str, names: Iterable[str]) -> dict[str, str]:
    return dict.fromkeys(names, type_name)


_STATE_TYPES = _assign_type("int16_t", _MOTION) | {_QUATERNION: "uint32_t"}
_MOTOR_TYPES = _assign_type("uint16_t", _MOTORS)
_HEALTH_TYPES = _assign_type("float", _VARIANCES) | {
    _BATTERY_MILLIVOLTS: "uint16_t",
    _LIGHTHOUSE: "uint8_t",
}
_STATUS_TYPES = {_POWER_STATE: "int8_t", _SUPERVISOR: "uint16_t"}

# 220 packets/s, for a drone that has a Crazyradio to itself.
DEDICATED_RADIO_BLOCKS = (
    LogBlock("state", STATE_HZ, _STATE_TYPES | {_SUPERVISOR: "uint16_t"}, (State,)),
    LogBlock(
        "actuation",
        STATE_HZ,
        _assign_type("float", _ACCELERATION) | _MOTOR_TYPES,
        (ActuationSample,),
    ),
    LogBlock("health", HEALTH_HZ, _HEALTH_TYPES | {_POWER_STATE: "int8_t"}, (Health,)),
)
# 122 packets/s, with every report at the same rate as above. The lateral acceleration, which is
# integrated, stays at the full rate. The vertical one is sampled together with the motor commands,
# with which it is compared. The supervisor itself runs at only 25 Hz, and its flags that change in
# flight are in the low byte. The low-power state is filtered over 5 s on the drone.
SHARED_RADIO_BLOCKS = (
    LogBlock(
        "state",
        STATE_HZ,
        _STATE_TYPES | _assign_type("FP16", _ACCELERATION[:2]),
        (State, ActuationSample),
    ),
    LogBlock(
        "health",
        HEALTH_HZ,
        _HEALTH_TYPES | _MOTOR_TYPES | {_ACCELERATION[2]: "FP16", _SUPERVISOR: "uint8_t"},
        (Health,),
    ),
    LogBlock("status", 2, _STATUS_TYPES, ()),
)


class TelemetryDecoder:
    """Combines the packets of `blocks` to reports, in the tracker frame."""

    def __init__(self, blocks: Iterable[LogBlock]) -> None:
        self._awaited_names = {block.name for block in blocks}
        self._values: dict[str, Any] = {}

    def decode_packet(
        self, block: LogBlock, stamp: float, drone_ms: int, values: LogValues
    ) -> list[State | ActuationSample | Health]:
        """Return the reports of `block`, or none until every block has been received."""
        previous_flags = self._values.get(_SUPERVISOR, 0)
        self._values.update(values)
        if block.variables.get(_SUPERVISOR) == "uint8_t":
            self._values[_SUPERVISOR] |= previous_flags & 0xFF00
        self._awaited_names.discard(block.name)
        if self._awaited_names:
            return []
        return [_DECODERS[report](stamp, drone_ms, self._values) for report in block.reports]

    def decode_actuation(self, stamp: float, drone_ms: int) -> ActuationSample:
        """Return a sample of the latest values, whichever blocks they came in."""
        return _decode_actuation(stamp, drone_ms, self._values)


def _decode_state(stamp: float, drone_ms: int, values: LogValues) -> State:
    motion = np.array([values[name] / 1000 for name in _MOTION])
    position, velocity_w, rates_b = motion[:3], motion[3:6], motion[6:]
    rates_b[1] = -rates_b[1]  # the firmware logs pitch negated
    quaternion = decompress_quaternion(values[_QUATERNION])[[3, 0, 1, 2]]
    flags = SupervisorFlags(values[_SUPERVISOR])
    return State(stamp, position, quaternion, velocity_w, rates_b, flags, drone_ms)


def _decode_actuation(stamp: float, drone_ms: int, values: LogValues) -> ActuationSample:
    acceleration_g = np.array([values[name] for name in _ACCELERATION])
    motors = np.array([values[name] for name in _MOTORS], float)
    return ActuationSample(stamp, acceleration_g, motors, drone_ms)


def _decode_health(stamp: float, drone_ms: int, values: LogValues) -> Health:
    variances = np.array([values[name] for name in _VARIANCES])
    return Health(
        stamp,
        battery_volts=values[_BATTERY_MILLIVOLTS] / 1000,
        battery_low=values[_POWER_STATE] == _POWER_STATE_LOW,
        position_variance=float(variances.max()),
        lighthouse_in_use=values.get(_LIGHTHOUSE) == _LIGHTHOUSE_RECEIVING,
        min_position_variance=float(variances.min()),
    )


_DECODERS: dict[type, Callable[[float, int, LogValues], State | ActuationSample | Health]] = {
    State: _decode_state,
    ActuationSample: _decode_actuation,
    Health: _decode_health,
}
