"""Simulates the drone along a recorded flight, with one physics step for each sample."""

import math

import numpy as np

from pursuit_sim.config.platforms import FULL_SCALE
from pursuit_sim.constants import GRAVITY, Mode
from pursuit_sim.kernels.control.firmware_attitude import (
    DEGREES,
    boot_firmware,
    filter_gyro,
    get_steady_thrust,
    run_rate_setpoint,
)
from pursuit_sim.kernels.core.geometry import SceneArrays
from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import (
    add,
    load_vector,
    scale,
    store_vector,
    to_rotation_matrix,
    to_world,
)
from pursuit_sim.kernels.dynamics.rigid_body import Rotors, step_body, step_motors

SAMPLE = np.dtype(
    [
        # As reported by the drone.
        ("position", np.float64, 3),
        ("quaternion", np.float64, 4),
        ("velocity_b", np.float64, 3),
        ("rates_b", np.float64, 3),
        ("motors", np.float64, 4),
        ("volts", np.float64),
        (
            "heading_slip",
            np.float64,
        ),  # rad by which the estimated heading turns, and the gyro does not
        # As sent by the host.
        ("command", np.float64, 4),  # rad/s and N
        ("heading", np.float64),  # of the last position setpoint
        ("has_rate_command", np.bool_),  # whether `command` is in force
        ("segment_index", np.int64),  # samples since this unbroken piece began
    ],
    align=True,
)
# Columns of a response.
GYRO, ACCELEROMETER, POSITION, HAS_RATE_COMMAND, COLUMN_COUNT = 0, 3, 6, 9, 10


@inline_kernel
def _get_recorded_thrusts(firmware: Record, sample: Record) -> Rotors:
    curve, per_count = firmware.thrust_curve, sample.volts / FULL_SCALE
    return (
        get_steady_thrust(curve, per_count * sample.motors[0]),
        get_steady_thrust(curve, per_count * sample.motors[1]),
        get_steady_thrust(curve, per_count * sample.motors[2]),
        get_steady_thrust(curve, per_count * sample.motors[3]),
    )


@inline_kernel
def _rotate_about_z(q: Array, small_angle: float) -> None:
    w, x, y, z, half = q[0], q[1], q[2], q[3], small_angle / 2
    q[0], q[1], q[2], q[3] = w - half * z, x - half * y, y + half * x, z + half * w


@kernel
def _initialise_state(drone: Record, firmware: Record, sample: Record) -> None:
    boot_firmware(firmware, sample.heading)
    thrusts = _get_recorded_thrusts(firmware, sample)
    for rotor in range(4):
        drone.rotor_speeds[rotor] = math.sqrt(thrusts[rotor] / drone.airframe.thrust_coefficient)


@inline_kernel
def _apply_recorded_motors(
    drone: Record, firmware: Record, sample: Record, heading: float
) -> Rotors:
    """No loop rejects small torques here, so the body rates are the recorded ones."""
    firmware.mode, firmware.heading_target = Mode.POSITION, heading * DEGREES
    firmware.filtered_volts = sample.volts
    for axis in range(3):
        drone.rates_b[axis] = sample.rates_b[axis]
        for _ in range(2):
            filter_gyro(firmware, axis, sample.rates_b[axis] * DEGREES)
    return _get_recorded_thrusts(firmware, sample)


@kernel
def replay_samples(
    i: int,
    env_state: Record,
    params: Record,
    scene: SceneArrays,
    samples: Array,
    delay: float,
    horizon: int,
    response: Array,
) -> None:
    """Rate setpoints go through the firmware, `delay` samples late. Elsewhere the recorded motor
    commands drive the rotors.

    Under setpoints the pose starts again from the recorded one every `horizon` samples. With a
    horizon of 0 the recorded velocity gives the drag, and the position means nothing.
    """
    drone, firmware = env_state.pursuer, env_state.pursuer.firmware
    whole_delay, rate_command_count = int(delay), 0
    for k in range(len(samples)):
        sample = samples[k]
        firmware.battery_volts = sample.volts
        if sample.segment_index == 0:
            _initialise_state(drone, firmware, sample)
        newer, older = samples[max(k - whole_delay, 0)], samples[max(k - whole_delay - 1, 0)]
        has_rate_command = (
            newer.has_rate_command and older.has_rate_command and sample.segment_index > whole_delay
        )
        anchored = not has_rate_command or (horizon > 0 and rate_command_count % horizon == 0)
        if anchored:
            store_vector(drone.position, load_vector(sample.position))
            for part in range(4):
                drone.quaternion[part] = sample.quaternion[part]
        if anchored or horizon == 0:
            store_vector(
                drone.velocity_w,
                to_world(to_rotation_matrix(drone.quaternion), load_vector(sample.velocity_b)),
            )
        if has_rate_command:
            # The blend keeps the response smooth in the delay, as a fit needs.
            old, new = delay - whole_delay, 1.0 - (delay - whole_delay)
            rates_b = add(
                scale(load_vector(older.command), old), scale(load_vector(newer.command), new)
            )
            thrust = old * older.command[3] + new * newer.command[3]
            _rotate_about_z(
                drone.quaternion, sample.heading_slip
            )  # the firmware steers by its estimate
            rotor_thrusts = run_rate_setpoint(drone, rates_b, thrust)
        else:
            rotor_thrusts = _apply_recorded_motors(drone, firmware, sample, older.heading)
        rate_command_count = rate_command_count + 1 if has_rate_command else 0
        step_motors(drone, rotor_thrusts)
        force_b = step_body(drone)
        for axis in range(3):
            gyro = firmware.gyro[axis] / DEGREES
            response[k, GYRO + axis] = gyro if has_rate_command else sample.rates_b[axis]
            response[k, ACCELEROMETER + axis] = force_b[axis] / (drone.airframe.mass * GRAVITY)
            response[k, POSITION + axis] = drone.position[axis]
        response[k, HAS_RATE_COMMAND] = has_rate_command
