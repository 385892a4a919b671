"""Faults that the emulator injects on request."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pursuit_hardware.battery import MAX_HEALTHY_SAG
from pursuit_sim.utils.errors import InputError

ROLES = ("pursuer", "evader")  # of the drones, by index


class FaultSpec(NamedTuple):
    description: str
    default_value: float  # used when the request gives no value
    value_range: tuple[float, float]


FAULTS = {
    "delay": FaultSpec("packet delay in seconds, each way", 0.05, (0.0, 5.0)),
    "loss": FaultSpec("fraction of streamed packets lost, each way", 0.3, (0.0, 1.0)),
    "silence": FaultSpec("no packet is delivered", 1.0, (0.0, 1.0)),
    "packet-rate": FaultSpec("radio capacity in packets/s, each way", 150.0, (1.0, 2000.0)),
    "battery": FaultSpec("volts with the motors off", 3.0, (2.0, 4.35)),
    "battery-sag": FaultSpec("voltage drop at full thrust", 1.2, (0.0, 1.5)),
    "pose-loss": FaultSpec("the tracker or Lighthouse gives no pose", 1.0, (0.0, 1.0)),
    "pose-freeze": FaultSpec("the tracker repeats its last pose", 1.0, (0.0, 1.0)),
    "pose-nan": FaultSpec("the tracker reports NaN", 1.0, (0.0, 1.0)),
    "pose-jump": FaultSpec("metres added to every pose's x", 1.0, (-100.0, 100.0)),
    "heading": FaultSpec("degrees added to the yaw of the tracker's poses", 90.0, (-360.0, 360.0)),
    "y-up": FaultSpec("the tracker's y points up", 1.0, (0.0, 1.0)),
    "z-down": FaultSpec("the tracker's z points down, and its y to the right", 1.0, (0.0, 1.0)),
    "left-handed": FaultSpec("the tracker's y points to the right", 1.0, (0.0, 1.0)),
    "scale": FaultSpec("factor on the tracker's positions", 1000.0, (0.001, 1000.0)),
    "thrust": FaultSpec("factor on the motors' thrust", 0.75, (0.0, 2.0)),
    "flip-roll": FaultSpec("the roll rate setpoint is negated", 1.0, (0.0, 1.0)),
    "flip-pitch": FaultSpec("the pitch rate setpoint is negated", 1.0, (0.0, 1.0)),
    "flip-yaw": FaultSpec("the yaw rate setpoint is negated", 1.0, (0.0, 1.0)),
}
TRACKER_FAULTS = ("y-up", "z-down", "left-handed", "scale")  # these act on every drone
NOMINAL_VALUES = dict.fromkeys(FAULTS, 0.0) | {
    "packet-rate": 500.0,  # the reliable capacity of one Crazyradio
    "battery": 4.15,
    "battery-sag": MAX_HEALTHY_SAG,
    "scale": 1.0,
    "thrust": 1.0,
}


@dataclass(frozen=True)
class Fault:
    name: str
    value: float
    start_seconds: float | None  # after its drone's take-off; None starts it immediately
    role: str | None = None  # one of ROLES, if the text names a drone


def parse_fault(text: str) -> Fault:
    """Parse [ROLE:]NAME[=VALUE][@SECONDS], such as `evader:silence@5`.

    A value of 0 clears a boolean fault.
    """
    role, has_role, specification = (part.strip() for part in text.rpartition(":"))
    if has_role and role not in ROLES:
        raise InputError(f"in {text!r} the drone must be {' or '.join(ROLES)}, not {role!r}")
    assignment, has_start, start_text = specification.partition("@")
    name, has_value, value_text = (part.strip() for part in assignment.partition("="))
    if name not in FAULTS:
        raise InputError(f"unknown fault {name!r}: the faults are {', '.join(FAULTS)}")
    _, default_value, (low, high) = FAULTS[name]
    try:
        value = float(value_text) if has_value else default_value
        start_seconds = float(start_text) if has_start else None
    except ValueError:
        raise InputError(f"a fault is [evader:]NAME[=VALUE][@SECONDS], not {text!r}") from None
    if not (low <= value <= high and 0 <= (start_seconds or 0) < math.inf):
        raise InputError(
            f"in {text!r} the value must be {low:g} to {high:g}, and the time 0 or more"
        )
    return Fault(name, value, start_seconds, role or None)
