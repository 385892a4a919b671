"""Encodings and intrinsics of an external camera."""

from types import SimpleNamespace

import numpy as np
import pytest

from pursuit_deploy.flight.perception.resampler import CameraIntrinsics, Resampler
from pursuit_sim import InputError, load_scenario

CAMERA = load_scenario("flight-open").camera
POLICY_INTRINSICS = CameraIntrinsics.from_config(CAMERA)
MILLIMETRES = np.random.default_rng(0).integers(20, 20_000, (64, 64))
INVALID_PIXELS = np.eye(64, dtype=bool)


def make_image(pixels, encoding, padding=0, **changes):
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8), ((0, 0), (0, padding)), "wrap")
    fields = {
        "height": pixels.shape[0],
        "width": pixels.shape[1],
        "encoding": encoding,
        "is_bigendian": pixels.dtype.byteorder == ">",
        "step": rows.shape[1],
        "data": rows.tobytes(),
    }
    return SimpleNamespace(**fields | changes)


@pytest.mark.parametrize("padding", [0, 3, 64])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("encoding", "invalid_value"),
    [("32FC1", 0), ("32FC1", np.nan), ("32FC1", np.inf), ("16UC1", 0), ("mono16", 0)],
)
def test_depth_encodings_give_same_metres(encoding, invalid_value, order, padding):
    kind, values = ("f4", MILLIMETRES / 1000) if encoding == "32FC1" else ("u2", MILLIMETRES)
    pixels = np.where(INVALID_PIXELS, invalid_value, values).astype(order + kind)
    np.testing.assert_array_equal(
        Resampler(POLICY_INTRINSICS, CAMERA).resample_depth(make_image(pixels, encoding, padding)),
        np.where(INVALID_PIXELS, CAMERA.far, MILLIMETRES / 1000).astype(np.float32),
    )


def test_depth_is_clipped_to_policy_camera_range():
    pixels = np.tile(np.float32([-np.inf, 0.001, 5, 90]), (64, 16))
    depth = Resampler(POLICY_INTRINSICS, CAMERA).resample_depth(make_image(pixels, "32FC1"))
    np.testing.assert_allclose(depth[0, :4], [CAMERA.near, CAMERA.near, 5, CAMERA.far])


@pytest.mark.parametrize("foreground", [1, 255])
def test_mask_is_binary(foreground):
    mask = Resampler(POLICY_INTRINSICS, CAMERA).resample_mask(
        make_image(INVALID_PIXELS * np.uint8(foreground), "mono8", 5)
    )
    np.testing.assert_array_equal(mask, INVALID_PIXELS)


def test_resampler_samples_other_intrinsics_on_policy_rays():
    def render_inclined_plane(intrinsics):
        """Return the depth image of a plane inclined about both axes."""
        x, y = (
            (np.arange(intrinsics.size[axis]) - intrinsics.center[axis])
            / intrinsics.focal_length[axis]
            for axis in range(2)
        )
        return (3 / (1 + 0.1 * x - 0.2 * y[:, None])).astype(np.float32)

    wide = CameraIntrinsics((1280, 800), (260.0, 205.0), (660.0, 380.0))
    depth = Resampler(wide, CAMERA).resample_depth(make_image(render_inclined_plane(wide), "32FC1"))
    np.testing.assert_allclose(depth, render_inclined_plane(POLICY_INTRINSICS), rtol=2e-3)


@pytest.mark.parametrize(
    ("intrinsics", "message"),
    [
        (CameraIntrinsics((848, 480), (425, 425), (423.5, 239.5)), "90 x 59 degrees, .* 120 x 120"),
        (CameraIntrinsics((64, 64), POLICY_INTRINSICS.focal_length, (25, 31.5)), "does not cover"),
        (CameraIntrinsics((64, 64), (0, 0), (0, 0)), "not calibrated"),
        (CameraIntrinsics((64, 64), (18, np.nan), (31.5, 31.5)), "not calibrated"),
        (CameraIntrinsics((10**6, 64), (18, 18), (31.5, 31.5)), "1 to 8192 pixels"),
    ],
)
def test_resampler_rejects_unusable_intrinsics(intrinsics, message):
    with pytest.raises(InputError, match=message):
        Resampler(intrinsics, CAMERA)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encoding": "rgb8"}, "must be 32FC1 or 16UC1"),
        ({"width": 32}, "32 x 64, but the camera is calibrated for 64 x 64"),
        ({"step": 64}, "truncated"),
        ({"data": bytes(100)}, "truncated"),
    ],
)
def test_resampler_rejects_malformed_image(changes, message):
    pixels = np.ones((64, 64), np.float32)
    with pytest.raises(InputError, match=message):
        Resampler(POLICY_INTRINSICS, CAMERA).resample_depth(
            make_image(pixels, **{"encoding": "32FC1"} | changes)
        )
