"""One physics step of an emulated Crazyflie: position loop, firmware, motors, body and floor."""

import math

from pursuit_sim.config.platforms import RADIUS, REST_HEIGHT
from pursuit_sim.constants import GRAVITY, Mode, Vertical
from pursuit_sim.kernels.control.firmware_attitude import get_angles_deg, run_firmware
from pursuit_sim.kernels.control.firmware_position import run_position_loop
from pursuit_sim.kernels.core.geometry import SceneArrays, is_near_obstacle
from pursuit_sim.kernels.core.jit import Array, Record, kernel
from pursuit_sim.kernels.core.vector_math import (
    add,
    fmax,
    load_vector,
    norm,
    scale,
    set_attitude,
    store_vector,
    to_euler_angles,
    to_rotation_matrix,
)
from pursuit_sim.kernels.dynamics.downwash import apply_wake, get_total_thrust
from pursuit_sim.kernels.dynamics.rigid_body import step_body, step_motors


@kernel
def _handle_contacts(onboard: Record, drone: Record, params: Record, obstacles: Array) -> None:
    """Stop the drone on the floor. Contact with any other surface is only recorded."""
    x, y, z = load_vector(drone.position)
    top = params.walls.high
    hits_wall = z < top[2] and (abs(x) > top[0] - RADIUS or abs(y) > top[1] - RADIUS)
    hits_ceiling = params.ceiling and z > top[2] - RADIUS
    onboard.touched = (
        onboard.touched
        or hits_wall
        or hits_ceiling
        or is_near_obstacle(obstacles, (x, y, z), RADIUS)
    )
    onboard.grounded = z <= REST_HEIGHT
    if onboard.grounded:
        onboard.max_touchdown_speed = fmax(
            norm(load_vector(drone.velocity_w)), onboard.max_touchdown_speed
        )
        r = to_rotation_matrix(drone.quaternion)
        side_up = 1.0 if r[2][2] > 0.0 else -1.0
        set_attitude(drone.quaternion, math.acos(side_up), 0.0, to_euler_angles(r)[2])
        drone.position[2] = REST_HEIGHT
        store_vector(drone.velocity_w, (0.0, 0.0, 0.0))
        store_vector(drone.rates_b, (0.0, 0.0, 0.0))
        store_vector(onboard.acceleration_g, (0.0, 0.0, side_up))


@kernel
def step_onboard(env_state: Record, params: Record, obstacles: Array, onboard: Record) -> None:
    drone, firmware = env_state.pursuer, env_state.pursuer.firmware
    roll, pitch, yaw = add(get_angles_deg(drone), load_vector(onboard.angle_error))
    loop_output = run_position_loop(
        drone,
        onboard.mode,
        onboard.vertical == Vertical.HEIGHT,
        load_vector(onboard.target),
        add(load_vector(drone.position), load_vector(onboard.position_error)),
        add(load_vector(drone.velocity_w), load_vector(onboard.velocity_error)),
        yaw,
    )
    uses_position_loop = (
        onboard.mode == Mode.POSITION or onboard.mode == Mode.VELOCITY or onboard.mode == Mode.HOVER
    )
    tilt = loop_output if uses_position_loop else load_vector(onboard.target)
    thrust = onboard.target[2] if onboard.vertical == Vertical.THRUST else loop_output[2]
    setpoint, rates_b = (tilt[0], tilt[1], onboard.yaw), load_vector(drone.rates_b)
    rotor_thrusts = run_firmware(
        firmware, rates_b, (roll, pitch, yaw), onboard.mode, setpoint, thrust
    )
    if not onboard.motors_allowed:
        rotor_thrusts = (0.0, 0.0, 0.0, 0.0)
        for motor in range(4):
            firmware.motors[motor] = 0.0
    step_motors(drone, rotor_thrusts)
    force_b = step_body(drone)
    store_vector(onboard.acceleration_g, scale(force_b, 1.0 / (drone.airframe.mass * GRAVITY)))
    _handle_contacts(onboard, drone, params, obstacles)


@kernel
def step_emulator(
    i: int, env_state: Record, params: Record, scene: SceneArrays, onboard_states: Array, steps: int
) -> None:
    for _ in range(steps):
        step_onboard(env_state, params, scene[0], onboard_states[i])


@kernel
def apply_neighbour_wake(
    i: int, env_state: Record, params: Record, scene: SceneArrays, neighbour_states: Array
) -> None:
    neighbour = neighbour_states[i].pursuer
    apply_wake(env_state.pursuer, load_vector(neighbour.position), get_total_thrust(neighbour))
