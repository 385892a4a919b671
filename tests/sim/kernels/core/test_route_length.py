"""Shortest routes around obstacles."""

import math

import pytest

from helpers import (
    as_records,
    get_scene_records,
    make_hovering_simulator,
)
from pursuit_sim.kernels.core.geometry import NO_MARGINS
from pursuit_sim.kernels.core.routes import find_route


def measure_route(obstacles, start, goal):
    boxes = [{"center": center, "size": size, "clearance": 0.09} for center, size in obstacles]
    sim = make_hovering_simulator(start, goal, overrides={"obstacles": boxes})
    return find_route(as_records(sim.params)[0], get_scene_records(sim), start, goal, NO_MARGINS)[0]


def test_route_passes_around_two_corners_of_a_pillar():
    length = measure_route([((0, 0, 1), (1, 1, 2))], (-1.4, 0, 1), (1.4, 0, 1))
    assert length == pytest.approx(1.0 + 1.2 + 1.0)


def test_route_passes_between_two_walls():
    walls = [((-1, -1, 1), (0.02, 4, 2)), ((1, 1, 1), (0.02, 4, 2))]
    length = measure_route(walls, (-2, 0, 1), (2, 0, 1))
    assert length == pytest.approx(2 * math.hypot(1, 1.1) + math.hypot(2, 2.2))


def test_route_passes_over_a_low_barrier():
    length = measure_route([((0, 0, 0.45), (0.4, 5, 0.9))], (-0.7, 0, 0.7), (0.7, 0, 0.7))
    assert length == pytest.approx(0.5 + 0.6 + 0.5, rel=0.05)


def test_no_route_passes_through_the_joint_of_two_partitions():
    sealed_corner = [((1, 1.75, 1), (0.1, 1.5, 2)), ((2.025, 1.05, 1), (1.95, 0.1, 2))]
    assert measure_route(sealed_corner, (0, 0, 1), (2, 1.7, 1)) == math.inf
