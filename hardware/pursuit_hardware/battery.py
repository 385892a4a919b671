"""The battery sag model: the terminal voltage falls in proportion to the motors' thrust."""

from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.platforms import FULL_SCALE, Platform
from pursuit_sim.config.sections import Airframe
from pursuit_sim.constants import GRAVITY

# V at a load of 1: the limit of the firmware's battery test (BAT_LOADING_SAG_THRESHOLD).
MAX_HEALTHY_SAG = 0.7


def compute_thrust(platform: Platform, motor_commands: Float64Array, battery_volts: float) -> float:
    """Return the steady thrust of four nominal motors in N, for commands of 0 to 65535."""
    motor_volts = (motor_commands * (battery_volts / FULL_SCALE)).tolist()
    return sum(map(platform.get_motor_thrust, motor_volts))


def compute_load(platform: Platform, thrust_n: float) -> float:
    """Return the thrust as a fraction of the firmware's full scale."""
    return platform.to_thrust_field(thrust_n) / FULL_SCALE


def compute_hover_load(airframe: Airframe) -> float:
    assert airframe.platform
    return compute_load(airframe.platform, airframe.mass * GRAVITY)
