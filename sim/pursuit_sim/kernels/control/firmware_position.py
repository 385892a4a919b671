"""The firmware's position loop (position_controller_pid.c).

The emulator and a simulated pair run it, and the guard predicts with its parts. Each function of
one axis returns its new integral last.
"""

from pursuit_sim.config.platforms import FULL_SCALE, POSITION_GAINS
from pursuit_sim.constants import PHYSICS_DT, Mode
from pursuit_sim.kernels.control.firmware_attitude import (
    DEGREES,
    get_angles_deg,
    run_firmware,
    to_thrust_field,
)
from pursuit_sim.kernels.core.jit import Record, inline_kernel
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    clip,
    load_vector,
    scale,
    sincos,
    store_vector,
    subtract,
)
from pursuit_sim.kernels.dynamics.rigid_body import Rotors

_LOOP_SUBSTEPS = 5  # 100 Hz
_LOOP_DT = _LOOP_SUBSTEPS * PHYSICS_DT
_MAX_SPEED = 1.1 * POSITION_GAINS["posCtlPid.xVelMax"]
MAX_TILT_DEG = POSITION_GAINS["posCtlPid.rLimit"]
_MIN_THRUST = POSITION_GAINS["posCtlPid.thrustMin"]
_POSITION_KP, _HEIGHT_KI = POSITION_GAINS["posCtlPid.xKp"], POSITION_GAINS["posCtlPid.zKi"]
_SPEED_KP, _SPEED_KI = POSITION_GAINS["velCtlPid.vxKp"], POSITION_GAINS["velCtlPid.vxKi"]
_CLIMB_KP, _CLIMB_KI = POSITION_GAINS["velCtlPid.vzKp"], POSITION_GAINS["velCtlPid.vzKi"]


@inline_kernel
def get_speed_setpoint(error: float) -> float:
    return clip(_POSITION_KP * error, -_MAX_SPEED, _MAX_SPEED)


@inline_kernel
def get_climb_setpoint(error: float, integral: float, dt: float) -> tuple[float, float]:
    integral += error * dt
    return clip(_POSITION_KP * error + _HEIGHT_KI * integral, -_MAX_SPEED, _MAX_SPEED), integral


@inline_kernel
def get_tilt_setpoint(speed_error: float, integral: float, dt: float) -> tuple[float, float]:
    """Return the tilt in degrees that reduces `speed_error`."""
    integral += speed_error * dt
    tilt = _SPEED_KP * speed_error + _SPEED_KI * integral
    return clip(tilt, -MAX_TILT_DEG, MAX_TILT_DEG), integral


@inline_kernel
def get_thrust_setpoint(
    climb_error: float, integral: float, dt: float, base: float
) -> tuple[float, float]:
    """Return the thrust, in the units of the firmware's thrust field."""
    integral += climb_error * dt
    extra = 1000.0 * (_CLIMB_KP * climb_error + _CLIMB_KI * integral)
    extra = clip(extra, -FULL_SCALE / 2, FULL_SCALE / 2)
    return clip(base + extra, _MIN_THRUST, float(FULL_SCALE)), integral


@inline_kernel
def _to_heading_frame(v: Vec3, sin: float, cos: float) -> tuple[float, float]:
    return cos * v[0] + sin * v[1], cos * v[1] - sin * v[0]


@inline_kernel
def run_position_loop(
    drone: Record,
    mode: int,
    holds_height: bool,
    target: Vec3,
    position: Vec3,
    velocity_w: Vec3,
    yaw_deg: float,
) -> Vec3:
    """Advance by one physics step from an estimate, and return roll, pitch and the thrust field.

    Call it before `run_firmware`, which records a change of `mode`.
    """
    loop, is_new_mode = drone.position_loop, mode != drone.firmware.mode
    integrals, countdown = loop.integrals, 0 if is_new_mode else loop.countdown
    loop.countdown = (_LOOP_SUBSTEPS if countdown == 0 else countdown) - 1
    if countdown == 0:
        for index in range(4):
            integrals[index] = 0.0 if is_new_mode else integrals[index]
        sin, cos = sincos(yaw_deg * (1 / DEGREES))
        ahead, left = target[0], target[1]
        if mode == Mode.POSITION.value:
            ahead, left = _to_heading_frame(subtract(target, position), sin, cos)
            ahead, left = get_speed_setpoint(ahead), get_speed_setpoint(left)
        elif mode == Mode.VELOCITY.value:
            ahead, left = _to_heading_frame(target, sin, cos)
        speed_ahead, speed_left = _to_heading_frame(velocity_w, sin, cos)
        pitch, integrals[0] = get_tilt_setpoint(ahead - speed_ahead, integrals[0], _LOOP_DT)
        leftwards, integrals[1] = get_tilt_setpoint(left - speed_left, integrals[1], _LOOP_DT)
        climb = target[2]
        if holds_height:
            climb, integrals[2] = get_climb_setpoint(climb - position[2], integrals[2], _LOOP_DT)
        thrust, integrals[3] = get_thrust_setpoint(
            climb - velocity_w[2], integrals[3], _LOOP_DT, drone.firmware.thrust_base
        )
        store_vector(loop.output, (-leftwards, pitch, thrust))
    return load_vector(loop.output)


@inline_kernel
def run_command(drone: Record, mode: int, target: Vec3, last_value: float) -> Rotors:
    """Return each rotor's thrust setpoint for a command of `command_delay`, from the true state."""
    position, velocity_w = load_vector(drone.position), load_vector(drone.velocity_w)
    angles, is_hold = get_angles_deg(drone), mode == Mode.POSITION.value
    roll, pitch, thrust = run_position_loop(
        drone, mode, is_hold, target, position, velocity_w, angles[2]
    )
    setpoint = (roll, pitch, last_value * DEGREES)
    if mode == Mode.RATE.value:
        setpoint, thrust = scale(target, DEGREES), to_thrust_field(drone.firmware, last_value)
    return run_firmware(drone.firmware, load_vector(drone.rates_b), angles, mode, setpoint, thrust)


@inline_kernel
def settle_position_loop(drone: Record, thrust: float) -> None:
    """Set the state of a drone that has hovered on `thrust` N under velocity commands."""
    loop, firmware = drone.position_loop, drone.firmware
    firmware.mode, loop.countdown = Mode.VELOCITY.value, 0
    store_vector(loop.integrals, (0.0, 0.0, 0.0))
    extra = to_thrust_field(firmware, thrust) - firmware.thrust_base
    loop.integrals[3] = extra / (1000.0 * _CLIMB_KI)
