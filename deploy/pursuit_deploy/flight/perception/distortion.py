"""The inverses of the distortion models of `sensor_msgs/CameraInfo`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pursuit_sim.utils.errors import InputError

FISHEYE_MODELS = ("equidistant", "fisheye")
_POLYNOMIAL_MODELS = ("plumb_bob", "rational_polynomial")
_MAX_ITERATIONS = 50
_TOLERANCE = 1e-9  # in normalised image coordinates
_DIFFERENCE_STEP = 1e-7

Points = NDArray[np.float64]  # (2, point_count): x and y in normalised image coordinates


def undistort_points(points: Points, model: str, coefficients: Sequence[float]) -> Points:
    """Return the pinhole coordinates of distorted `points`, by Newton's method."""
    max_count = 4 if model in FISHEYE_MODELS else 8 if model in _POLYNOMIAL_MODELS else 0
    if any(coefficients[max_count:]):
        raise InputError(
            f"CameraInfo's distortion_model {model!r} with {len(coefficients)} coefficients is not "
            "supported: use plumb_bob, rational_polynomial or equidistant"
        )
    padded = [*coefficients, *[0.0] * 8]
    distort = _distort_fisheye if model in FISHEYE_MODELS else _distort_polynomial
    result = points.copy()
    with np.errstate(all="ignore"):
        for _ in range(_MAX_ITERATIONS):
            distorted = distort(result, padded)
            error_x, error_y = error = distorted - points
            if np.abs(error).max() < _TOLERANCE:
                return result
            (a, c), (b, d) = (  # the Jacobian's columns
                (distort(result + step[:, None], padded) - distorted) / _DIFFERENCE_STEP
                for step in _DIFFERENCE_STEP * np.eye(2)
            )
            step = np.array([d * error_x - b * error_y, a * error_y - c * error_x])
            result -= step / (a * d - b * c)
    raise InputError(f"CameraInfo's {model} distortion {list(coefficients)} has no inverse in roi")


def _distort_polynomial(points: Points, coefficients: Sequence[float]) -> Points:
    k1, k2, p1, p2, k3, k4, k5, k6 = coefficients[:8]
    x, y = points
    r2 = x * x + y * y
    radial = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
    tangential = [2 * p1 * x * y + p2 * (r2 + 2 * x * x), p1 * (r2 + 2 * y * y) + 2 * p2 * x * y]
    return radial * points + np.array(tangential)


def _distort_fisheye(points: Points, coefficients: Sequence[float]) -> Points:
    k1, k2, k3, k4 = coefficients[:4]
    radius = np.maximum(np.hypot(*points), _TOLERANCE)
    angle = np.arctan(radius)
    return points * angle * np.polyval([k4, k3, k2, k1, 1], angle**2) / radius
