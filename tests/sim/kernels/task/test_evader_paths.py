"""Evader paths, in the published rooms and in others."""

import numpy as np
import pytest

from helpers import (
    LAB,
    get_attitude,
    make_simulator,
    step_hovering,
)
from pursuit_sim.constants import Evader
from support.simulation import is_inside


def simulate_evader_crashes(sim):
    """Return a mask of the evaders that leave the bounds or collide during an episode."""
    crashed = np.zeros(len(sim.env_states), bool)
    start = sim.env_states["pursuer"].copy()
    for _ in range(250):
        sim.env_states["pursuer"] = start
        step_hovering(sim)
        points = sim.env_states["evader"]["position"]
        crashed |= ~is_inside(points, sim.scenario.room.bounds)
        for obstacle in sim.scenario.obstacles:
            crashed |= is_inside(points, obstacle.zone)
    return crashed


def test_published_fraction_of_paths_crosses_the_wall():
    def get_crossing_fraction(kind):
        centres = make_simulator("wall", 4000, evader=kind).env_states["path"]["center"]
        return (np.abs(centres[:, 0]) <= 0.2).mean()

    assert get_crossing_fraction("circle") == 0
    assert get_crossing_fraction("lemniscate") == pytest.approx(0.26, abs=0.025)


def test_path_starts_from_rest_with_central_difference_velocities():
    sim = make_simulator(evader="circle")
    path = sim.env_states[0]["path"]
    last_sample = path["position"].copy()
    np.testing.assert_allclose(sim.states[0, 58:61], last_sample, atol=1e-6)
    samples = [
        (step_hovering(sim).path.position.copy(), path["velocity_w"].copy()) for _ in range(250)
    ]
    positions, velocities = map(np.array, zip(*samples, strict=True))
    np.testing.assert_allclose(velocities, np.gradient(positions, 0.04, axis=0), atol=1e-9)
    np.testing.assert_allclose(positions[-1], last_sample)
    linear_angles = path["rate"] * 0.04 * np.arange(250)
    angle = path["phase"] + linear_angles**2 / (1 + linear_angles)
    planar_positions = np.stack([np.cos(angle), np.sin(angle), 0 * angle], 1) * path["radius"]
    expected = path["stretch"] * get_attitude(path).apply(
        np.add(planar_positions, (0, 0, path["height"]))
    )
    np.testing.assert_allclose(positions, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        (LAB, {}),
        ("open", {"room.size": [3, 3, 2]}),
        ("wall", {"room.size": [12, 9, 4]}),
        ("open", {"obstacles": [{"center": [0, 0, 1], "size": [1.5, 1.5, 2]}]}),
    ],
)
def test_evaders_move_and_avoid_collisions_in_unpublished_rooms(scenario, overrides):
    sim = make_simulator(scenario, 400, overrides=overrides)
    paths = sim.env_states["path"]
    curves = np.isin(paths["kind"], [Evader.CIRCLE, Evader.LEMNISCATE])
    assert np.median(paths["radius"][curves]) > 0.4
    assert simulate_evader_crashes(sim).mean() < 0.04
