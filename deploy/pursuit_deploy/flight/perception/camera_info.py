"""Interpretation of `sensor_msgs/CameraInfo` by REP 104: calibration, binning and ROI."""

from collections import deque
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pursuit_deploy.flight.perception.distortion import FISHEYE_MODELS, undistort_points
from pursuit_deploy.flight.perception.resampler import CameraIntrinsics, Resampler
from pursuit_sim.config.sections import CameraConfig
from pursuit_sim.utils.errors import InputError

_HISTORY_LENGTH = 128  # messages: a second of a fast camera, by which a mask may lag
_MAX_DROPPED_FRAMES = 3  # consecutive, while the CameraInfo of a new image size has not arrived
_ROUNDING_TOLERANCE = 2  # pixels by which implementations of the rectified ROI may differ
_EDGE_POINT_COUNT = 33

Size = tuple[int, int]  # width and height
Window = tuple[NDArray[np.int64], NDArray[np.int64]]  # offset and size, in unbinned pixels


class ImageSizeError(InputError):
    """An image does not have the size that its CameraInfo describes."""


class RegionOfInterest(Protocol):
    """The fields of a `sensor_msgs/RegionOfInterest`."""

    x_offset: int
    y_offset: int
    height: int
    width: int
    do_rectify: bool


class CameraInfo(Protocol):
    """The fields of a `sensor_msgs/CameraInfo`."""

    height: int
    width: int
    distortion_model: str
    d: Any
    k: Any
    r: Any
    p: Any
    binning_x: int
    binning_y: int
    roi: RegionOfInterest


class CameraModel:
    """Selects each frame's CameraInfo by stamp, since binning and ROI may change at any frame."""

    def __init__(self, camera: CameraConfig, rectified: bool, stamp_tolerance: float) -> None:
        self._camera, self._rectified, self._stamp_tolerance = camera, rectified, stamp_tolerance
        self._history = deque[tuple[float, CameraInfo]](maxlen=_HISTORY_LENGTH)
        self._resampler: Resampler | None = None
        self._dropped_count = 0

    @property
    def has_info(self) -> bool:
        return bool(self._history)

    def add_info(self, stamp: float, info: CameraInfo) -> None:
        """Store `info`. Raise InputError if the camera is unsuitable for the policy."""
        if not (self._rectified and info.roi.do_rectify):  # that window depends on the image's size
            self._set_intrinsics(read_intrinsics(info, self._rectified))
        self._history.append((stamp, info))

    def get_resampler(self, stamp: float, image_size: Size) -> Resampler | None:
        """Return the resampler for the frame at `stamp`, or None until its CameraInfo arrives."""
        if not self._history:
            return None
        latest = stamp + self._stamp_tolerance
        candidates = (info for info_stamp, info in reversed(self._history) if info_stamp <= latest)
        try:
            intrinsics = read_intrinsics(
                next(candidates, self._history[-1][1]), self._rectified, image_size
            )
        except ImageSizeError:
            self._dropped_count += 1
            if self._dropped_count > _MAX_DROPPED_FRAMES:
                raise
            return None
        self._dropped_count = 0
        self._set_intrinsics(intrinsics)
        return self._resampler

    def _set_intrinsics(self, intrinsics: CameraIntrinsics) -> None:
        if not self._resampler or intrinsics != self._resampler.intrinsics:
            self._resampler = Resampler(intrinsics, self._camera)


def read_intrinsics(
    info: CameraInfo, rectified: bool, image_size: Size | None = None
) -> CameraIntrinsics:
    """Return the intrinsics of the published images: from P if `rectified`, otherwise from K."""
    # A fisheye model is not a pinhole model even if all its coefficients are 0.
    if not rectified and (any(info.d) or info.distortion_model in FISHEYE_MODELS):
        raise InputError(
            f"the camera has a distortion ({info.distortion_model}, D = {list(map(float, info.d))})"
            ": give its rectified images, and set rectified:=true"
        )
    binning = np.array([info.binning_x or 1, info.binning_y or 1])
    offset, extent = _read_raw_roi(info)
    size, tolerance = extent // binning, 0
    # image_proc keeps the raw ROI regardless of do_rectify, so an image of that size has it.
    if rectified and info.roi.do_rectify and image_size != tuple(size):
        offset, extent = _rectify_roi(info, (offset, extent))
        size, tolerance = extent // binning, _ROUNDING_TOLERANCE
    width, height = image_size or size.tolist()
    if np.abs(size - (width, height)).max() > tolerance:
        raise ImageSizeError(
            f"the image is {width} x {height}, but CameraInfo describes {size[0]} x {size[1]}: "
            f"{extent[0]} x {extent[1]} of the calibrated {info.width} x {info.height} pixels, "
            f"with a binning of {binning[0]} x {binning[1]}"
        )
    matrix = _read_camera_matrix(info, rectified)
    fx, fy = (matrix.diagonal()[:2] / binning).tolist()
    # Scaling is about the ROI's corner, which is half a pixel from its first pixel's centre.
    cx, cy = ((matrix[:2, 2] - offset + 0.5) / binning - 0.5).tolist()
    return CameraIntrinsics((width, height), (fx, fy), (cx, cy))


def _read_camera_matrix(info: CameraInfo, rectified: bool) -> NDArray[np.float64]:
    """Return K, or the left 3 x 3 of P if `rectified`. Use the other if that one is unset."""
    k, p = np.reshape(info.k, (3, 3)), np.reshape(info.p, (3, 4))[:, :3]
    preferred, fallback = (p, k) if rectified else (k, p)
    return preferred if preferred[0, 0] else fallback


def _read_raw_roi(info: CameraInfo) -> Window:
    roi, full_size = info.roi, np.array([info.width, info.height])
    offset, size = np.array([roi.x_offset, roi.y_offset]), np.array([roi.width, roi.height])
    if not (offset.any() or size.any()):
        return offset, full_size
    if not size.all() or (offset + size > full_size).any():
        raise InputError(
            f"CameraInfo's roi, {roi.width} x {roi.height} at ({roi.x_offset}, {roi.y_offset}), "
            f"must be all zeros or a region of the calibrated {info.width} x {info.height} pixels"
        )
    return offset, size


def _rectify_roi(info: CameraInfo, raw_roi: Window) -> Window:
    """Return the rectangle of the rectified image that is inscribed in `raw_roi`."""
    k, p = _read_camera_matrix(info, False), _read_camera_matrix(info, True)
    rotation = np.reshape(info.r, (3, 3)) if any(info.r) else np.eye(3)
    if not (np.isfinite([k, p, rotation]).all() and k[0, 0] > 0 and k[1, 1] > 0):
        raise InputError(f"the camera is not calibrated: its K is {k.ravel().tolist()}")
    offset, size = raw_roi
    fractions = np.linspace(0, 1, _EDGE_POINT_COUNT)
    start, end = np.zeros_like(fractions), np.ones_like(fractions)
    edges = np.hstack([(start, fractions), (fractions, start), (end, fractions), (fractions, end)])
    pixels = offset[:, None] + (size[:, None] - 1) * edges
    normalised = (pixels - k[:2, 2:]) / k.diagonal()[:2, None]
    x, y = undistort_points(normalised, info.distortion_model, list(info.d))
    projected = p @ rotation @ np.array([x, y, np.ones_like(x)])
    # Rounding keeps floating-point noise from costing a whole pixel.
    u, v = (projected[:2] / projected[2]).round(3).reshape(2, 4, _EDGE_POINT_COUNT)
    first = np.ceil([u[0].max(), v[1].max()]).clip(0).astype(int)
    last = np.floor([u[2].min(), v[3].min()]).clip(-1, (info.width - 1, info.height - 1))
    return first, last.astype(int) - first + 1
