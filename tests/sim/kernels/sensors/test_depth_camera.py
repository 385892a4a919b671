"""The depth camera against a reference ray caster that computes distances, not inverse depths."""

import math

import numpy as np
import pytest
from numba import njit
from scipy.spatial.transform import Rotation

from helpers import LAB, get_attitude, make_hovering_simulator, make_simulator
from pursuit_sim.kernels.sensors.depth_camera import render_column
from pursuit_sim.simulator import Simulator


def get_box_distances(camera_position_w, rays, low, high):
    with np.errstate(divide="ignore", invalid="ignore"):
        first, second = (low - camera_position_w) / rays, (high - camera_position_w) / rays
    entry_distance, exit_distance = (
        np.minimum(first, second).max(-1),
        np.maximum(first, second).min(-1),
    )
    return np.where(
        (entry_distance <= exit_distance) & (entry_distance > 0), entry_distance, np.inf
    )


def cast_reference_rays(scenario, env_state):
    fx, fy = scenario.camera.focal_length
    down, across = np.mgrid[:64, :64] + 0.5 - 32
    rays = np.stack([np.ones((64, 64)), -across / fx, -down / fy], -1).reshape(-1, 3)
    mount = Rotation.from_euler("y", -scenario.camera.tilt_deg, degrees=True)
    camera_position_w = env_state["pursuer"]["position"]
    rays = (get_attitude(env_state["pursuer"]) * mount).apply(rays)
    x, y, z = np.array(scenario.room.size) / (2, 2, 1)
    boxes = [((-1e3, -1e3, -1), (1e3, 1e3, 0))] + [
        obstacle.solid for obstacle in scenario.obstacles
    ]
    boxes += [((x, -y, 0), (x, y, z)), ((-x, -y, 0), (-x, y, z))]
    boxes += [((-x, y, 0), (x, y, z)), ((-x, -y, 0), (x, -y, z))]
    boxes += [((-x, -y, z), (x, y, z))] * scenario.room.ceiling
    scene = np.min(
        [get_box_distances(camera_position_w, rays, *map(np.array, box)) for box in boxes], axis=0
    )
    to_evader, half_size = (
        get_attitude(env_state["evader"]).inv(),
        np.array(scenario.evader.size) / 2,
    )
    offset = to_evader.apply(camera_position_w - env_state["evader"]["position"])
    evader = get_box_distances(offset, to_evader.apply(rays), -half_size, half_size)
    near, far = scenario.camera.near, scenario.camera.far
    depth = np.minimum(scene, evader).clip(near, far)
    mask = (near <= evader) & (evader < np.minimum(scene, far))
    return depth.reshape(64, 64), mask.reshape(64, 64)


@njit
def render_columns(env_states, params, obstacles, depth, mask):
    for i, column in np.ndindex(len(env_states), 64):
        render_column(env_states[i], params[0], obstacles, depth[i], mask[i], column)


def render_with_column_kernel(sim):
    """Run the per-column kernel of the CUDA back end on the CPU."""
    images = np.empty((48, 64, 64), "f4"), np.empty((48, 64, 64), "u1")
    flat_images = (image.reshape(48, -1) for image in images)
    render_columns(sim.env_states, sim.params, sim.scene[0], *flat_images)
    return images


@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        ("open", {}),
        ("wall", {}),
        (LAB, {"evader.size": [0.6, 0.4, 0.2]}),
        (LAB, {"camera.fov_deg": [87, 58], "camera.tilt_deg": 20, "camera.far": 3}),
        (LAB, {"evader.size": [0.6, 0.4, 0.2], "camera.near": 1.0}),
        ("wall", {"room.ceiling": True, "room.size": [6, 5, 2.5]}),
    ],
)
@pytest.mark.parametrize("render", [Simulator.render, render_with_column_kernel])
def test_images_match_the_reference_ray_caster(scenario, overrides, render):
    sim = make_simulator(scenario, count=48, overrides=overrides)
    sim.env_states["pursuer"]["quaternion"][:4] = (1, 0, 0, 0)  # edges along rows and columns
    sim.env_states["pursuer"]["position"][-4:, 2] = 2.3  # over the walls, where there is no ceiling
    for drone in ("pursuer", "evader"):
        quaternions = Rotation.random(24, rng=len(drone)).as_quat(scalar_first=True)
        sim.env_states[drone]["quaternion"][24:] = quaternions
    depth, mask = render(sim)
    expected = [cast_reference_rays(sim.scenario, env_state) for env_state in sim.env_states]
    expected_depth, expected_mask = map(np.array, zip(*expected, strict=True))
    assert mask.any()
    assert (mask != expected_mask).sum() <= 1  # float32 may put a ray on the other side of an edge
    assert (np.abs(depth - expected_depth) > 1e-3).sum() <= 3


def test_depth_is_along_the_axis_with_row_0_on_top_and_column_0_on_the_left():
    depth, mask = (
        images[0] for images in make_hovering_simulator((0, 0, 1), (0.5, 0.25, 1.1)).render()
    )
    np.testing.assert_allclose(depth[31, 20:44][mask[31, 20:44] == 0], 3.0, rtol=1e-6)
    assert depth[0, 32] == pytest.approx(20.0)
    assert depth[63, 32] == pytest.approx(18.5 / 31.5)
    rows, columns = np.nonzero(mask)
    assert rows.mean() + 0.5 == pytest.approx(32 - 18.5 * 0.2, abs=0.6)
    assert columns.mean() + 0.5 == pytest.approx(32 - 18.5 * 0.5, abs=0.6)


def test_wall_occludes_the_evader():
    positions = (-0.3, 0, 1), (0.3, 0, 1.02)
    assert make_hovering_simulator(*positions, "open").render()[1][0].any()
    depth, mask = make_hovering_simulator(*positions, "wall").render()
    assert not mask[0].any()
    assert depth[0, 32, 32] == pytest.approx(0.275)


def test_obstacle_closer_than_the_near_limit_still_occludes():
    depth, mask = make_hovering_simulator(
        (-0.3, 0, 1), (0.5, 0, 1), "wall", overrides={"camera.near": 0.4}
    ).render()
    assert not mask[0].any()
    assert depth[0, 32, 32] == pytest.approx(0.4)


def test_mask_shows_the_evader_at_its_true_size():
    near_mask = make_hovering_simulator((0, 0, 1), (0.2, 0, 1)).render()[1][0]
    assert near_mask.sum() == 12 * 4  # 0.1 x 0.03 m at 0.15 m
    far_mask = make_hovering_simulator((-1, 0, 1), (2, 0, 1)).render()[1][0]
    assert not far_mask.any()  # the evader lies between the pixel centres


def test_non_finite_pose_gives_a_valid_image():
    sim = make_hovering_simulator((0, 0, 1), (1, 0, 1), "wall")
    sim.env_states["pursuer"]["position"][0] = math.nan
    sim.env_states["pursuer"]["quaternion"][1] = math.nan
    depth, _ = sim.render()
    assert ((depth >= 0.02) & (depth <= 20)).all()
