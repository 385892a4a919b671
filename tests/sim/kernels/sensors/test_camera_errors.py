import numpy as np
import pytest

from helpers import make_simulator


def render_frames(noise=0, **errors):
    """Return the simulator, and its depth and mask with `errors` and then without them."""
    overrides = {"room.ceiling": True, "noise.depth": noise, "camera_errors": errors}
    simulator = make_simulator("open", 64, overrides=overrides)
    exact = make_simulator("open", 64, overrides={"room.ceiling": True})
    return simulator, *simulator.render(), *exact.render()


def test_invalid_pixels_read_far_and_keep_the_mask():
    _, depth, mask, exact_depth, exact_mask = render_frames(invalid_pixels=0.2)
    is_invalid = depth == 20
    assert is_invalid.mean() == pytest.approx(0.2, abs=0.005)
    assert (is_invalid[..., 1:] & is_invalid[..., :-1]).mean() == pytest.approx(0.04, abs=0.005)
    assert (depth == exact_depth)[~is_invalid].all()
    assert (mask == exact_mask).all()


def test_dropouts_do_not_bias_the_depth_noise():
    _, depth, _, exact_depth, _ = render_frames(noise=0.05, invalid_pixels=0.5)
    errors = (depth / exact_depth - 1)[depth < 20]
    assert (errors.mean(), errors.std()) == pytest.approx((0, 0.05), abs=0.001)


def test_patch_is_one_rectangle():
    _, depth, *_ = render_frames(invalid_patches=1)
    for is_invalid in depth == 20:
        height, width = is_invalid.any(axis=1).sum(), is_invalid.any(axis=0).sum()
        assert 2 <= min(height, width) <= max(height, width) <= 19
        assert is_invalid.sum() == height * width


def test_depth_beyond_the_range_is_invalid():
    _, depth, _, exact_depth, _ = render_frames(max_range=2)
    assert (depth == np.where(exact_depth <= 2, exact_depth, 20)).all()


def test_mounting_and_focal_length_vary_within_their_limits():
    simulator, depth, _, exact_depth, _ = render_frames(mounting_deg=3, focal_length=0.05)
    cameras = simulator.env_states["camera"]
    angles = np.degrees(np.arcsin(cameras["forward_b"][:, 1:]))
    assert np.abs(angles).max(axis=0) == pytest.approx([3, 3], abs=0.2)
    assert np.abs(cameras["focal_length"] / 18.5 - 1).max() == pytest.approx(0.05, abs=0.005)
    assert 0.005 < np.median(np.abs(depth / exact_depth - 1)) < 0.08
