"""Start states, in the published rooms and in others."""

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from helpers import (
    get_attitude,
    make_simulator,
    step_hovering,
)
from pursuit_sim import InputError
from pursuit_sim.constants import Evader
from support.simulation import is_inside


def test_start_poses_follow_the_published_distribution():
    env_states = make_simulator("open", 4000).env_states
    pursuer, evader, kinds = env_states["pursuer"], env_states["evader"], env_states["path"]["kind"]
    np.testing.assert_allclose(np.bincount(kinds) / 4000, 0.25, atol=0.025)
    hovering = evader["position"][kinds == Evader.HOVER]
    for points, low, high in [
        (pursuer["position"], (-2.2, -1.7, 0.5), (2.2, 1.7, 1.7)),
        (hovering, (-1.5, -1, 1), (2, 1.5, 1.5)),
        (evader["position"][kinds == Evader.POTENTIAL_FIELD], (-2.5, -2, 0.2), (2.5, 2, 2)),
    ]:
        np.testing.assert_allclose([points.min(0), points.max(0)], [low, high], atol=0.03)
    offset = evader["position"] - pursuer["position"]
    assert np.linalg.norm(offset, axis=1).min() > 0.4
    offset_b = get_attitude(pursuer).inv().apply(offset)
    assert (offset_b[:, 0] > 0).all()
    np.testing.assert_allclose(offset_b[:, 1:], offset * (0, 0, 1) @ np.eye(3)[:, 1:], atol=1e-9)
    assert not pursuer["rotor_speeds"].any()


def test_reset_leaves_no_state_of_the_previous_episode():
    stepped = make_simulator("wall", 64)
    step_hovering(stepped, 30)
    stepped.reset(5)
    assert stepped.env_states.tobytes() == make_simulator("wall", 64, seed=5).env_states.tobytes()


COORDINATES = st.tuples(st.floats(-2, 2), st.floats(-2, 2), st.floats(0.1, 1.9))
SIZES = st.tuples(*[st.sampled_from([0.05, 0.3, 1.0, 2.0, 6.0])] * 3)
BOXES = st.fixed_dictionaries({"center": COORDINATES, "size": SIZES})


@given(st.lists(BOXES, max_size=8))
def test_any_valid_room_spawns_both_drones_in_free_space(obstacles):
    try:
        sim = make_simulator(count=32, overrides={"obstacles": obstacles, "room.size": [6, 6, 2.5]})
    except InputError as error:
        assume("no free position to spawn" not in str(error))
        raise
    points = np.stack([sim.env_states[drone]["position"] for drone in ("pursuer", "evader")])
    assert is_inside(points, sim.scenario.room.bounds).all()
    assert not any(is_inside(points, obstacle.zone).any() for obstacle in sim.scenario.obstacles)
    distances = np.linalg.norm(points[0] - points[1], axis=1)
    assert (distances > 0.4).all()
    assert (sim.env_states["potential"] <= np.exp(-(distances - 0.2) / 0.5) + 1e-12).all()


def test_drones_start_on_the_same_side_of_a_wall_with_no_passage():
    sim = make_simulator("wall", 300, overrides={"obstacles.0.size": [0.05, 5, 2]})
    pursuer, evader = sim.get_drone_state("pursuer"), sim.get_drone_state("evader")
    assert (pursuer.position[:, 0] * evader.position[:, 0] > 0).all()
