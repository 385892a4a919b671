"""Kernels for `Simulator.run_kernel`, where another simulator moves the bodies and renders.

A control step is `pre_physics_step`, `compute_wrenches` before each physics step, and then
`post_physics_step`. They take:

- `bodies` (num_envs, 2, 13): for the pursuer, then the evader, its position, its quaternion as
  (x, y, z, w), its velocity and its angular velocity, all in the world frame.
- `waiting` (num_envs,): true until the environment's next frame is delivered. After a lost frame,
  the caller runs another control step, and holds the bodies of every other environment still.
"""

from pursuit_sim.constants import IMAGE_SIZE
from pursuit_sim.kernels.core.geometry import SceneArrays
from pursuit_sim.kernels.core.jit import Array, Record, kernel
from pursuit_sim.kernels.core.vector_math import (
    clip,
    load_vector,
    store_vector,
    subtract,
    to_body,
    to_rotation_matrix,
    to_world,
)
from pursuit_sim.kernels.dynamics.rigid_body import compute_wrench
from pursuit_sim.kernels.sensors.depth_camera import add_depth_errors, get_depth_range
from pursuit_sim.kernels.sensors.noise import get_sensed_pose
from pursuit_sim.kernels.task.episodes import write_outputs
from pursuit_sim.kernels.task.step import actuate_drones, end_control_step, issue_action

BODY_SIZE = 13


@kernel
def _read_body(drone: Record, body: Array) -> None:
    q = drone.quaternion
    q[0], q[1], q[2], q[3] = body[6], body[3], body[4], body[5]
    store_vector(drone.position, load_vector(body))
    store_vector(drone.velocity_w, load_vector(body[7:]))
    store_vector(drone.rates_b, to_body(to_rotation_matrix(q), load_vector(body[10:])))


@kernel
def _write_body(drone: Record, body: Array, mass: Array) -> None:
    q = drone.quaternion
    body[6], body[3], body[4], body[5] = q[0], q[1], q[2], q[3]
    store_vector(body, load_vector(drone.position))
    store_vector(body[7:], load_vector(drone.velocity_w))
    store_vector(body[10:], to_world(to_rotation_matrix(q), load_vector(drone.rates_b)))
    mass[0] = drone.airframe.mass
    store_vector(mass[1:], load_vector(drone.airframe.inertia))


@kernel
def write_bodies(
    i: int, env_state: Record, params: Record, scene: SceneArrays, bodies: Array, masses: Array
) -> None:
    """Fill in the bodies, and `masses` (count, 2, 4): each mass, then its moments of inertia."""
    _write_body(env_state.pursuer, bodies[i, 0], masses[i, 0])
    _write_body(env_state.evader, bodies[i, 1], masses[i, 1])


@kernel
def pre_physics_step(
    i: int, env_state: Record, params: Record, scene: SceneArrays, waiting: Array, actions: Array
) -> None:
    if waiting[i]:
        issue_action(env_state, params, scene, actions[i])


@kernel
def compute_wrenches(
    i: int,
    env_state: Record,
    params: Record,
    scene: SceneArrays,
    waiting: Array,
    bodies: Array,
    substep: int,
    wrenches: Array,
) -> None:
    """Fill in `wrenches` (2, 2, count, 3): each drone's force, then torque, in its body frame."""
    if waiting[i]:
        _read_body(env_state.pursuer, bodies[i, 0])
        _read_body(env_state.evader, bodies[i, 1])
        actuate_drones(env_state, params, substep)
        for index, drone in enumerate((env_state.pursuer, env_state.evader)):
            force_b, torque_b = compute_wrench(drone)
            store_vector(wrenches[index, 0, i], force_b)
            store_vector(wrenches[index, 1, i], torque_b)


@kernel
def post_physics_step(
    i: int,
    env_state: Record,
    params: Record,
    scene: SceneArrays,
    waiting: Array,
    bodies: Array,
    states: Array,
    report: Array,
) -> None:
    """Apply the rules."""
    if waiting[i]:
        _read_body(env_state.pursuer, bodies[i, 0])
        _read_body(env_state.evader, bodies[i, 1])
        waiting[i] = not end_control_step(env_state, params, scene)
        write_outputs(i, env_state, params, scene, states, report)


@kernel
def write_camera_poses(
    i: int, env_state: Record, params: Record, scene: SceneArrays, camera_poses: Array
) -> None:
    """Fill in `camera_poses` (num_envs, 3, 3): the position, optical axis and up axis."""
    camera_position_w, attitude = get_sensed_pose(env_state.pursuer)
    store_vector(camera_poses[i, 0], camera_position_w)
    store_vector(camera_poses[i, 1], to_world(attitude, load_vector(env_state.camera.forward_b)))
    store_vector(camera_poses[i, 2], to_world(attitude, load_vector(env_state.camera.up_b)))


@kernel
def apply_sensor_model(
    i: int,
    env_state: Record,
    params: Record,
    scene: SceneArrays,
    env_mask: Array,
    true_depth: Array,
    on_evader: Array,
    depth: Array,
    mask: Array,
) -> None:
    """Apply the range and noise to `true_depth` (num_envs, pixel_count; 0 is no hit)."""
    if not env_mask[i]:
        return
    near, far = get_depth_range(env_state.camera)
    for pixel in range(IMAGE_SIZE * IMAGE_SIZE):
        distance = true_depth[i, pixel]
        depth[i, pixel] = clip(distance, near, far) if distance > 0.0 else far
        in_range = (near <= distance) & (distance < far)
        mask[i, pixel] = on_evader[i, pixel] & in_range & (not env_state.mask_dropped)
    add_depth_errors(env_state, params, depth[i], (0, IMAGE_SIZE))


@kernel
def write_focal_lengths(
    i: int, env_state: Record, params: Record, scene: SceneArrays, focal_lengths: Array
) -> None:
    """Fill in `focal_lengths` (num_envs, 2): horizontal and vertical, in pixels."""
    for axis in range(2):
        focal_lengths[i, axis] = env_state.camera.focal_length[axis]


@kernel
def write_rooms(
    i: int, env_state: Record, params: Record, scene: SceneArrays, rooms: Array, boxes: Array
) -> None:
    """Fill in `rooms` (num_envs, 5): the size, whether it has a ceiling, and the obstacle count.

    That many rows of `boxes` (num_envs, max_count, 2, 3) get an obstacle's two extreme corners.
    """
    obstacles = scene[0]
    store_vector(rooms[i], subtract(load_vector(params.walls.high), load_vector(params.walls.low)))
    rooms[i, 3], rooms[i, 4] = params.ceiling, len(obstacles)
    for index in range(len(obstacles)):
        store_vector(boxes[i, index, 0], load_vector(obstacles[index].solid.low))
        store_vector(boxes[i, index, 1], load_vector(obstacles[index].solid.high))
