"""What a real depth camera gets wrong: mounting, field of view, range and invalid pixels.

An invalid pixel reads the far limit, as it does in flight. The mask comes from a separate
detector, so it still marks an evader whose depth is invalid.
"""

from typing import Any

import numpy as np

from pursuit_sim.constants import IMAGE_SIZE
from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel, kernel
from pursuit_sim.kernels.core.random import draw_factor, draw_uniform
from pursuit_sim.kernels.core.vector_math import (
    load_vector,
    set_attitude,
    store_vector,
    to_rotation_matrix,
    to_world,
)
from pursuit_sim.kernels.sensors.ray_casting import get_pixel_index, hash_pixel

_MIN_PATCH_SIDE, _PATCH_SIDE_COUNT = 4, 16  # pixels
_PATCH_CHANGE_PROBABILITY = 0.2  # for each frame: a reflection lasts for several
_DROPOUT_MULTIPLIER = np.uint32(0x2C1B3C6D)


@kernel
def randomise_camera(env_state: Record, params: Record) -> None:
    """Draw the camera of an episode."""
    camera, nominal, ranges = env_state.camera, params.camera, params.camera_errors
    roll = draw_uniform(env_state, -ranges.mounting_angle, ranges.mounting_angle)
    pitch = draw_uniform(env_state, -ranges.mounting_angle, ranges.mounting_angle)
    yaw = draw_uniform(env_state, -ranges.mounting_angle, ranges.mounting_angle)
    set_attitude(camera.mounting_error, roll, pitch, yaw)
    error = to_rotation_matrix(camera.mounting_error)
    store_vector(camera.forward_b, to_world(error, load_vector(nominal.forward_b)))
    store_vector(camera.up_b, to_world(error, load_vector(nominal.up_b)))
    factor = draw_factor(env_state, ranges.focal_length)
    for axis in range(2):
        camera.focal_length[axis] = factor * nominal.focal_length[axis]
    # Uniform in inverse depth, so that short ranges, which matter most, are common.
    inverse_range = draw_uniform(env_state, 1.0 / ranges.max_range[1], 1.0 / ranges.max_range[0])
    camera.max_range = 1.0 / inverse_range
    fractions, counts = ranges.invalid_pixels, ranges.invalid_patches
    camera.invalid_fraction = draw_uniform(env_state, fractions[0], fractions[1])
    camera.patch_count = int(draw_uniform(env_state, counts[0], counts[1] + 1.0))
    camera.patch_key = np.uint32(draw_uniform(env_state, 0.0, 2.0**32))


@kernel
def update_patches(env_state: Record) -> None:
    if draw_uniform(env_state, 0.0, 1.0) < _PATCH_CHANGE_PROBABILITY:
        env_state.camera.patch_key = env_state.depth_noise_key


@inline_kernel
def _get_patch_span(bits: int) -> tuple[int, int]:
    """Return the first pixel and the one after the last, from 10 random bits."""
    side, centre = _MIN_PATCH_SIDE + bits % _PATCH_SIDE_COUNT, (bits >> 4) % IMAGE_SIZE
    return max(centre - side // 2, 0), min(centre - side // 2 + side, IMAGE_SIZE)


@inline_kernel
def get_dropout_threshold(camera: Record) -> Any:
    return np.uint32(camera.invalid_fraction * (2.0**32 - 1.0))


@inline_kernel
def is_pixel_valid(distance: Any, max_range: Any, threshold: Any, bits: Any) -> bool:
    """`bits` are those of the pixel's noise; one more product makes the two independent."""
    return (np.uint32(bits * _DROPOUT_MULTIPLIER) >= threshold) & (distance <= max_range)


@inline_kernel
def invalidate_patches(camera: Record, depth: Array, columns: tuple[int, int]) -> None:
    far = np.float32(camera.far)
    for patch in range(camera.patch_count):
        bits = int(hash_pixel(camera.patch_key, patch))
        (top, bottom), (left, right) = _get_patch_span(bits >> 2), _get_patch_span(bits >> 16)
        for row in range(top, bottom):
            for column in range(max(left, columns[0]), min(right, columns[1])):
                depth[get_pixel_index(row, column)] = far
