"""CameraInfo by REP 104."""

from types import SimpleNamespace

import numpy as np
import pytest

from pursuit_deploy.flight.perception.camera_info import CameraModel, read_intrinsics
from pursuit_deploy.flight.perception.distortion import undistort_points
from pursuit_deploy.flight.perception.resampler import CameraIntrinsics
from pursuit_sim import InputError, load_scenario

CAMERA = load_scenario("flight-open").camera
K = [100.0, 0, 375.5, 0, 110.0, 239.5, 0, 0, 1]
P = [90.0, 0, 370.0, -5.0, 0, 95.0, 245.0, 0, 0, 0, 1, 0]


def make_info(binning=(0, 0), roi=(0, 0, 0, 0), do_rectify=False, **changes):
    """The 752 x 480 camera of the REP's use cases. `roi` is x, y, width and height."""
    window = dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))
    fields = {"width": 752, "height": 480, "distortion_model": "plumb_bob", "d": [0.0] * 5}
    fields |= {"k": K, "r": np.eye(3).ravel(), "p": P}
    return SimpleNamespace(
        **fields | changes,
        binning_x=binning[0],
        binning_y=binning[1],
        roi=SimpleNamespace(**window, do_rectify=do_rectify),
    )


@pytest.mark.parametrize(
    ("binning", "roi", "do_rectify", "expected_size"),
    [
        ((0, 0), (0, 0, 0, 0), False, (752, 480)),
        ((1, 1), (0, 0, 752, 480), False, (752, 480)),
        ((1, 1), (50, 70, 200, 300), True, (200, 300)),
        ((1, 1), (56, 0, 640, 480), False, (640, 480)),
        ((2, 2), (56, 0, 640, 480), False, (320, 240)),
        ((2, 2), (106, 70, 200, 300), True, (100, 150)),
        ((2, 0), (0, 0, 0, 0), False, (376, 480)),
        ((3, 4), (5, 7, 200, 301), False, (66, 75)),
    ],
)
def test_read_intrinsics_gives_each_pixel_mean_ray_of_its_bin(
    binning, roi, do_rectify, expected_size
):
    intrinsics = read_intrinsics(make_info(binning, roi, do_rectify), False, expected_size)
    assert intrinsics == read_intrinsics(make_info(binning, roi, do_rectify), False)
    for axis, (focal_length, center) in enumerate([(K[0], K[2]), (K[4], K[5])]):
        count, factor = expected_size[axis], binning[axis] or 1
        sensor_pixels = roi[axis] + np.arange(count * factor).reshape(count, factor)
        np.testing.assert_allclose(
            (np.arange(count) - intrinsics.center[axis]) / intrinsics.focal_length[axis],
            (sensor_pixels.mean(axis=1) - center) / focal_length,
            atol=1e-12,
        )


@pytest.mark.parametrize(
    ("rectified", "changes", "expected"),
    [
        (False, {}, ((100, 110), (375.5, 239.5))),
        (True, {}, ((90, 95), (370, 245))),
        (True, {"d": [-0.2, 0, 0, 0, 0]}, ((90, 95), (370, 245))),
        (False, {"d": [], "distortion_model": ""}, ((100, 110), (375.5, 239.5))),
        (False, {"k": [0.0] * 9}, ((90, 95), (370, 245))),
        (True, {"p": [0.0] * 12}, ((100, 110), (375.5, 239.5))),
    ],
)
def test_read_intrinsics_uses_k_for_raw_images_and_p_for_rectified_ones(
    rectified, changes, expected
):
    assert read_intrinsics(make_info(**changes), rectified) == CameraIntrinsics(
        (752, 480), *expected
    )


def test_do_rectify_selects_inscribed_rectangle_unless_image_has_raw_size():
    # An ideal fisheye puts a ray at angle a on radius 400 a, and P puts it on 300 tan(a). The
    # outline is nearest at the middle of each edge: 300 tan(200 / 400) = 163.9 pixels across,
    # and 300 tan(160 / 400) = 126.8 down.
    calibration = {
        "k": [400.0, 0, 376, 0, 400, 240, 0, 0, 1],
        "p": [300.0, 0, 376, 0, 0, 300, 240, 0, 0, 0, 1, 0],
        "distortion_model": "equidistant",
        "d": [0.0] * 4,
    }
    info = make_info(roi=(176, 80, 401, 321), do_rectify=True, **calibration)
    assert read_intrinsics(info, True) == CameraIntrinsics((327, 253), (300, 300), (163, 126))
    assert read_intrinsics(info, True, (326, 252)) == CameraIntrinsics(
        (326, 252), (300, 300), (163, 126)
    )
    assert read_intrinsics(info, True, (401, 321)) == CameraIntrinsics(
        (401, 321), (300, 300), (200, 160)
    )
    info.roi.do_rectify = False
    with pytest.raises(InputError, match="327 x 253, but CameraInfo describes 401 x 321"):
        read_intrinsics(info, True, (327, 253))


@pytest.mark.parametrize(
    ("model", "coefficients", "distorted"),
    [
        # The point (0.6, 0.8) has radius 1, so each polynomial is the sum of its coefficients.
        ("plumb_bob", [-0.2, 0.05, 0, 0, 0.01], (0.516, 0.688)),
        ("plumb_bob", [0, 0, 0.01, 0.02, 0], (0.644, 0.842)),
        ("rational_polynomial", [0.3, 0.1, 0, 0, 0.1, 0.6, 0.3, 0.1], (0.45, 0.6)),
        ("equidistant", [0.1, 0, 0, 0], (0.500307, 0.667076)),
        ("", [], (0.6, 0.8)),
    ],
)
def test_undistort_points_inverts_each_model(model, coefficients, distorted):
    actual = undistort_points(np.array(distorted)[:, None], model, coefficients)
    np.testing.assert_allclose(actual[:, 0], (0.6, 0.8), atol=1e-5)


@pytest.mark.parametrize(
    ("rectified", "changes", "message"),
    [
        (False, {"d": [0.1, 0, 0, 0, 0]}, "rectified:=true"),
        (False, {"distortion_model": "equidistant"}, "equidistant.*rectified:=true"),
        (False, {"roi": (700, 0, 100, 480)}, r"roi, 100 x 480 at \(700, 0\)"),
        (False, {"roi": (10, 0, 0, 0)}, "must be all zeros or a region"),
        (False, {"binning": (1000, 1)}, "1 to 8192 pixels"),
        (False, {"k": [0.0] * 9, "p": [0.0] * 12}, "not calibrated"),
        (True, {"k": [0.0] * 9, "p": [0.0] * 12, "do_rectify": True}, "not calibrated"),
        (True, {"distortion_model": "x", "d": [1.0], "do_rectify": True}, "'x' .* not supported"),
        (True, {"d": [np.nan], "do_rectify": True}, "no inverse"),
    ],
)
def test_camera_model_rejects_unusable_camera_info(rectified, changes, message):
    model = CameraModel(CAMERA, rectified, 0.005)
    with pytest.raises(InputError, match=message):
        model.add_info(0, make_info(**changes)) or model.get_resampler(0, (640, 400))


def test_camera_model_uses_camera_info_of_each_frame_stamp():
    model = CameraModel(CAMERA, False, 0.005)
    assert model.get_resampler(1.0, (640, 480)) is None
    for stamp, x_offset in ((1.001, 50), (1.041, 60)):
        model.add_info(stamp, make_info(roi=(x_offset, 0, 640, 480)))
    centers = [
        model.get_resampler(stamp, (640, 480)).intrinsics.center[0] for stamp in (1.0, 1.04, 9.0)
    ]
    assert centers == [325.5, 315.5, 315.5]


def test_camera_model_drops_three_frames_of_another_size_and_then_fails():
    model = CameraModel(CAMERA, False, 0.005)
    model.add_info(0, make_info())
    assert model.get_resampler(1, (376, 240)) is None  # its CameraInfo arrives after it
    model.add_info(1, make_info(binning=(2, 2)))
    assert model.get_resampler(2, (376, 240)).intrinsics.size == (376, 240)
    assert [model.get_resampler(3, (752, 480)) for _ in range(3)] == [None] * 3
    with pytest.raises(InputError, match=r"752 x 480, but .* 376 x 240: .* binning of 2 x 2"):
        model.get_resampler(3, (752, 480))
