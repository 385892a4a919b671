"""The errors of a frame: pose noise, depth noise, a dropped mask, or the loss of the frame."""

import numpy as np

from pursuit_sim.kernels.core.jit import Record, kernel
from pursuit_sim.kernels.core.random import draw_normal, draw_uniform
from pursuit_sim.kernels.core.vector_math import (
    Mat3,
    Vec3,
    add,
    cross,
    load_vector,
    to_rotation_matrix,
)
from pursuit_sim.kernels.sensors.camera_errors import update_patches


@kernel
def _draw_pose_noise(env_state: Record, vehicle: Record, params: Record) -> None:
    for axis in range(3):
        vehicle.position_error[axis] = params.position_noise * draw_normal(env_state)
        vehicle.attitude_error_b[axis] = params.attitude_noise * draw_normal(env_state)


@kernel
def draw_frame_noise(env_state: Record, params: Record) -> None:
    """Draw the errors of the next frame."""
    if params.position_noise > 0.0 or params.attitude_noise > 0.0:
        _draw_pose_noise(env_state, env_state.pursuer, params)
        if params.is_pair:
            _draw_pose_noise(env_state, env_state.evader, params)
    env_state.mask_dropped = draw_uniform(env_state, 0.0, 1.0) < params.mask_dropout
    env_state.depth_noise_key = np.uint32(draw_uniform(env_state, 0.0, 2.0**32))
    if params.has_camera_errors:
        update_patches(env_state)


@kernel
def draw_frame_loss(env_state: Record, params: Record) -> bool:
    return draw_uniform(env_state, 0.0, 1.0) < params.frame_loss


@kernel
def get_sensed_pose(vehicle: Record) -> tuple[Vec3, Mat3]:
    """Return a drone's position and attitude as a tracker reports them."""
    r, error = to_rotation_matrix(vehicle.quaternion), load_vector(vehicle.attitude_error_b)
    # To first order, which is ample for an error of a degree or so.
    turned = (
        add(r[0], cross(r[0], error)),
        add(r[1], cross(r[1], error)),
        add(r[2], cross(r[2], error)),
    )
    return add(load_vector(vehicle.position), load_vector(vehicle.position_error)), turned
