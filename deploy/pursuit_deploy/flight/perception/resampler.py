"""Resampling of any camera's depth and mask images to the policy's camera."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pursuit_sim.config.sections import CameraConfig
from pursuit_sim.constants import IMAGE_SIZE
from pursuit_sim.utils.errors import InputError

MAX_SIDE = 8192  # pixels
# The NumPy type code and the scale factor of each encoding.
_DEPTH_ENCODINGS = {"32FC1": ("f4", 1.0), "16UC1": ("u2", 1e-3), "mono16": ("u2", 1e-3)}
_MASK_ENCODINGS = {"mono8": ("u1", 1.0), "8UC1": ("u1", 1.0)}


class Image(Protocol):
    """The fields of a `sensor_msgs/Image`."""

    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int  # bytes from one row to the next
    data: Any


@dataclass(frozen=True)
class CameraIntrinsics:
    """A pinhole model in pixels, as (x, y) pairs. As in ROS, the first pixel's centre is at 0."""

    size: tuple[int, int]
    focal_length: tuple[float, float]
    center: tuple[float, float]

    @classmethod
    def from_config(cls, camera: CameraConfig) -> "CameraIntrinsics":
        center = (IMAGE_SIZE - 1) / 2
        return cls((IMAGE_SIZE, IMAGE_SIZE), camera.focal_length, (center, center))

    def get_field_of_view_deg(self, axis: int) -> float:
        """Return the widest field of view that is centred on the optical axis."""
        half_extent = min(self.center[axis] + 0.5, self.size[axis] - 0.5 - self.center[axis])
        return 2 * math.degrees(math.atan(half_extent / self.focal_length[axis]))


class Resampler:
    """Samples the nearest pixel on each of the policy's rays, as training casts one per pixel.

    Averaging would create false depths between the evader and the wall behind it.
    """

    def __init__(self, intrinsics: CameraIntrinsics, camera: CameraConfig) -> None:
        parameters = (*intrinsics.focal_length, *intrinsics.center)
        if not (np.isfinite(parameters).all() and min(intrinsics.focal_length) > 0):
            raise InputError(
                f"the camera is not calibrated: its fx, fy, cx and cy are {parameters}"
            )
        if not 0 < min(intrinsics.size) <= max(intrinsics.size) <= MAX_SIDE:
            raise InputError(f"images must be 1 to {MAX_SIDE} pixels a side, not {intrinsics.size}")
        self.intrinsics, self._camera = intrinsics, camera
        target = CameraIntrinsics.from_config(camera)
        pixels = []
        for axis in range(2):
            rays = (np.arange(IMAGE_SIZE) - target.center[axis]) / target.focal_length[axis]
            nearest = np.rint(intrinsics.center[axis] + intrinsics.focal_length[axis] * rays)
            if nearest[0] < 0 or nearest[-1] >= intrinsics.size[axis]:
                actual, required = (
                    " x ".join(f"{source.get_field_of_view_deg(a):.0f}" for a in range(2))
                    for source in (intrinsics, target)
                )
                raise InputError(
                    f"the camera's field of view, {actual} degrees, does not cover the policy's "
                    f"{required}: train a policy with a `camera.fov_deg` that fits"
                )
            pixels.append(nearest.astype(int))
        self._grid = np.ix_(pixels[1], pixels[0])

    def resample_depth(self, image: Image) -> NDArray[np.float32]:
        """Return depth in m. As in REP 118, 0 and NaN are invalid (far) and -inf is too near."""
        metres = self._sample_image(image, _DEPTH_ENCODINGS, "depth")
        metres[np.isnan(metres) | (metres == 0)] = self._camera.far
        return metres.clip(self._camera.near, self._camera.far).astype(np.float32)

    def resample_mask(self, image: Image) -> NDArray[np.uint8]:
        return (self._sample_image(image, _MASK_ENCODINGS, "mask") != 0).astype(np.uint8)

    def _sample_image(
        self, image: Image, encodings: dict[str, tuple[str, float]], name: str
    ) -> NDArray[np.float64]:
        if image.encoding not in encodings:
            raise InputError(f"the {name} must be {' or '.join(encodings)}, not {image.encoding!r}")
        width, height = self.intrinsics.size
        if (image.width, image.height) != (width, height):
            raise InputError(
                f"the {name} is {image.width} x {image.height}, "
                f"but the camera is calibrated for {width} x {height}"
            )
        type_code, unit = encodings[image.encoding]
        dtype = np.dtype((">" if image.is_bigendian else "<") + type_code)
        if image.step < width * dtype.itemsize or len(image.data) < image.step * height:
            raise InputError(
                f"the {name} is truncated: {len(image.data)} bytes in rows of {image.step} "
                f"cannot hold {width} x {height} of {image.encoding}"
            )
        pixels = np.ndarray(
            (height, width), dtype, image.data, strides=(image.step, dtype.itemsize)
        )
        return pixels[self._grid].astype(float) * unit
