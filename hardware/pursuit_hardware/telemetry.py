"""Drone and tracker telemetry: SI units, right-handed frames, `time.monotonic` timestamps."""

from dataclasses import dataclass
from enum import IntFlag

import numpy as np
from numpy.typing import NDArray

Float64Array = NDArray[np.float64]

EMULATOR_PARAMETER = "deck.pursuitEmulator"  # a parameter that only Pursuit's emulator has


class SupervisorFlags(IntFlag):
    """The bits of the firmware's `supervisor.info`."""

    CAN_ARM = 1 << 0
    ARMED = 1 << 1
    ARMS_ITSELF = 1 << 2
    CAN_FLY = 1 << 3
    FLYING = 1 << 4
    TUMBLED = 1 << 5
    LOCKED = 1 << 6
    CRASHED = 1 << 7
    PLANNER_ACTIVE = 1 << 8
    TRAJECTORY_FINISHED = 1 << 9
    PLANNER_DISABLED = 1 << 10
    DECK_FAULT = 1 << 11


@dataclass(frozen=True)
class Pose:
    stamp: float
    position: Float64Array
    quaternion: Float64Array  # w, x, y, z


@dataclass(frozen=True)
class State(Pose):
    """The onboard state estimate, at 100 Hz."""

    velocity_w: Float64Array
    rates_b: Float64Array  # from the gyro
    supervisor: SupervisorFlags
    drone_ms: int  # the drone's clock, which wraps at 2**24


@dataclass(frozen=True)
class ActuationSample:
    """The accelerometer reading and the motor commands, at 100 Hz."""

    stamp: float
    acceleration_g: Float64Array  # body frame; (0, 0, 1) at rest
    motors: Float64Array  # commands, 0 to 65535
    drone_ms: int


@dataclass(frozen=True)
class Health:
    """Battery and localisation status, at 20 Hz."""

    stamp: float
    battery_volts: float
    battery_low: bool
    position_variance: float  # m^2, the maximum over the axes
    lighthouse_in_use: bool  # within the last complete period of 200 ms
    min_position_variance: float  # m^2, the minimum over the axes
