"""What the stock Crazyflie firmware (release 2026.08) holds for each airframe.

Source: platform_defaults_cf21bl.h and platform_defaults_cf2.h of bitcraze/crazyflie-firmware.
"""

from dataclasses import dataclass
from typing import Any

Gains = tuple[float, float, float]  # kp, ki, kd, on degrees

FIRMWARE_RELEASE = "2026.08"  # the first that resets its loops when the mode changes
RADIUS = 0.086  # m, of a sphere around the larger airframe and its propellers
CONTACT_DISTANCE = 2 * RADIUS  # m between the centres of two drones
REST_HEIGHT = 0.02  # m, of its centre on the floor
FULL_SCALE = 65535  # of the thrust field and of a motor command
THRUST_FIELD_RANGE = (10001, 60000)  # what cflib's 0 to 100 % can send
ANGLE_GAINS: tuple[Gains, ...] = ((6, 3, 0), (6, 3, 0), (6, 1, 0.35))  # roll, pitch, heading

# By the names of the firmware's parameters. The guard's prediction rests on them.
POSITION_GAINS = {
    **{f"posCtlPid.{axis}Kp": 2.0 for axis in "xyz"},
    **{f"posCtlPid.{axis}VelMax": 1.0 for axis in "xyz"},
    **{f"velCtlPid.v{axis}Kp": 25.0 for axis in "xyz"},
    **{f"{loop}{axis}Kd": 0.0 for loop in ("posCtlPid.", "velCtlPid.v") for axis in "xyz"},
    "posCtlPid.xKi": 0.0,
    "posCtlPid.yKi": 0.0,
    "posCtlPid.zKi": 0.5,
    "velCtlPid.vxKi": 1.0,
    "velCtlPid.vyKi": 1.0,
    "velCtlPid.vzKi": 15.0,
    "posCtlPid.rLimit": 20.0,
    "posCtlPid.pLimit": 20.0,
    "posCtlPid.thrustMin": 20000.0,
}


def get_steady_thrust(curve: Any, motor_volts: float) -> float:
    """Return one motor's thrust in N. The kernels compile this function too."""
    thrust = curve[0] + motor_volts * (curve[1] + motor_volts * (curve[2] + motor_volts * curve[3]))
    return 0.0 if thrust < 0.0 else thrust


@dataclass(frozen=True)
class Platform:
    device_name: str
    rate_gains: tuple[Gains, ...]  # roll, pitch, yaw
    min_motor_thrust: float  # N
    max_motor_thrust: float
    thrust_curve: tuple[float, ...]  # N against motor voltage, lowest power first
    idle_command: int
    command_step: int  # brushless motors get only the top 11 bits
    thrust_base: int  # of the position loop
    low_battery_volts: float
    auto_arms: bool
    # Not the firmware's: the limits within which the guard's prediction held in simulation.
    safe_rates: tuple[float, float, float]  # rad/s
    safe_tilt_deg: float

    @property
    def stock_parameters(self) -> dict[str, float]:
        """Every stored parameter that the simulator or the guard assumes, at its default."""
        parameters = {
            **POSITION_GAINS,
            "posCtlPid.thrustBase": self.thrust_base,
            "powerDist.idleThrust": self.idle_command,
            "pid_attitude.yawMaxDelta": 0.0,
        }
        for loop, gains in (("pid_rate", self.rate_gains), ("pid_attitude", ANGLE_GAINS)):
            for axis, terms in zip(("roll", "pitch", "yaw"), gains, strict=True):
                for term, gain in zip(("kp", "ki", "kd", "kff"), (*terms, 0.0), strict=True):
                    parameters[f"{loop}.{axis}_{term}"] = gain
        return parameters

    def to_thrust_field(self, newtons: float) -> float:
        return newtons / (4 * self.max_motor_thrust) * FULL_SCALE

    def get_motor_thrust(self, motor_volts: float) -> float:
        return get_steady_thrust(self.thrust_curve, motor_volts)

    def get_thrust(self, thrust_field: float) -> float:
        """The collective thrust in N that `thrust_field` commands."""
        return 4 * self.max_motor_thrust * thrust_field / FULL_SCALE


PLATFORMS = {
    "brushless": Platform(
        device_name="Crazyflie 2.1 Brushless",
        rate_gains=((200, 400, 2.5), (200, 400, 2.5), (120, 16.7, 0)),
        min_motor_thrust=0.021363,
        max_motor_thrust=0.2,
        thrust_curve=(-0.0140589, 0.0426527, 0.00183278, 0.00205770),
        idle_command=7000,
        command_step=32,
        thrust_base=30000,
        low_battery_volts=3.35,
        auto_arms=False,
        safe_rates=(2.5, 2.5, 1.5),
        safe_tilt_deg=40,
    ),
    "2.1+": Platform(
        device_name="Crazyflie 2.1",
        rate_gains=((250, 500, 2.5), (250, 500, 2.5), (120, 16.7, 0)),
        min_motor_thrust=0.012818,
        max_motor_thrust=0.12,
        thrust_curve=(-0.0247654, 0.0652379, -0.0267925, 0.00677679),
        idle_command=0,
        command_step=1,
        thrust_base=36000,
        low_battery_volts=3.2,
        auto_arms=True,
        safe_rates=(1.2, 1.2, 0.8),
        safe_tilt_deg=30,
    ),
}
