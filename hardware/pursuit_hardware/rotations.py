"""Unit quaternions (w, x, y, z) as arrays. SciPy's `Rotation` is too slow at 100 Hz."""

import math
from collections.abc import Sequence

import numpy as np

from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.kernels.core.vector_math import to_rotation_matrix


def _multiply_components(left: Sequence[float], right: Sequence[float]) -> Float64Array:
    (a, b, c, d), (w, x, y, z) = left, right
    return np.array([
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    ])  # fmt: skip


def multiply_quaternions(left: Float64Array, right: Float64Array) -> Float64Array:
    return _multiply_components(left.tolist(), right.tolist())


def get_relative_rotation(start: Float64Array, end: Float64Array) -> Float64Array:
    """Return the quaternion that rotates `start` to `end`, in the body frame of `start`."""
    w, x, y, z = start.tolist()
    return _multiply_components((w, -x, -y, -z), end.tolist())


def to_quaternion(rotation_vector: Float64Array | Sequence[float]) -> Float64Array:
    """Convert a rotation vector: the axis, scaled by the angle in radians."""
    x, y, z = map(float, rotation_vector)
    angle = max(math.hypot(x, y, z), 1e-12)
    factor = math.sin(angle / 2) / angle
    return np.array([math.cos(angle / 2), factor * x, factor * y, factor * z])


def to_rotation_vector(quaternion: Float64Array) -> Float64Array:
    """Return the rotation axis, scaled by the angle in radians (0 to pi)."""
    w, x, y, z = quaternion.tolist()
    sine = max(math.hypot(x, y, z), 1e-12)
    factor = math.copysign(2 * math.atan2(sine, abs(w)) / sine, w)
    return np.array([factor * x, factor * y, factor * z])


def to_matrix(quaternion: Float64Array) -> Float64Array:
    """Return the rotation from the body frame to the world frame."""
    return np.array(to_rotation_matrix(quaternion.tolist()))
