"""Random rooms: their distribution, and the simulator's pool of them."""

import numpy as np
import pytest

from helpers import LAB, make_simulator
from pursuit_sim import InputError, load_scenario, state_layout
from pursuit_sim.config.scenario import get_scenario_clearance
from pursuit_sim.constants import GuardViolation
from pursuit_sim.scene.pool import draw_rooms
from pursuit_sim.simulator import Simulator

SCENARIO = load_scenario("flight-random")


def test_rooms_cover_the_stated_ranges():
    rooms = draw_rooms(SCENARIO, 0)
    assert rooms.sizes.min(axis=0) == pytest.approx([3.5, 3.5, 2], abs=0.03)
    assert rooms.sizes.max(axis=0) == pytest.approx([10, 10, 4], abs=0.03)
    assert rooms.ceilings.mean() == pytest.approx(0.7, abs=0.04)
    assert set(rooms.obstacle_counts) == set(range(13))
    sizes = rooms.sizes[:, None]
    assert (rooms.lows >= sizes * (-0.5, -0.5, 0) - 1e-9).all()
    assert (rooms.highs <= sizes * (0.5, 0.5, 1) + 1e-9).all()
    assert (rooms.highs > rooms.lows).all()


@pytest.mark.parametrize(
    ("kind", "bottoms", "tops"),
    [
        ("shelf", (0, 0), (1.2, 2.3)),
        ("table", (0, 1.05), (0.45, 1.1)),
        ("hanging_box", (1.1, 2.4), (1.4, 4)),
    ],
)
def test_mix_selects_the_kind_of_obstacle(kind, bottoms, tops):
    rooms = draw_rooms(load_scenario(SCENARIO, {"random_rooms.mix": {kind: 1}}), 0)
    for heights, expected in ((rooms.lows[..., 2], bottoms), (rooms.highs[..., 2], tops)):
        assert (heights.min(), heights.max()) == pytest.approx(expected, abs=0.02)


def test_episode_depends_on_its_seed_and_index_alone():
    batch, single = make_simulator("flight-random", 5, seed=9), make_simulator("flight-random", 1)
    first_room = single.get_room_scenario()
    single.reset_to_episode(9, 3)
    assert single.get_room_scenario() == batch.get_room_scenario(3) != first_room
    assert (single.states[0] == batch.states[3]).all()
    assert (single.render()[0][0] == batch.render()[0][3]).all()
    batch.restart_episodes(np.arange(5) == 1)
    assert batch.env_states["scene_index"].tolist() == [0, 6, 2, 3, 4]


def test_pooled_room_looks_and_guards_like_the_same_fixed_room():
    pooled = Simulator(SCENARIO.to_nominal(), 1)
    rng, violations = np.random.default_rng(0), set()
    for episode_index in range(8):
        pooled.reset_to_episode(0, episode_index)
        fixed = Simulator(pooled.get_room_scenario(), 1)
        fixed.reset(0)
        for role in ("pursuer", "evader"):
            fixed.set_drone_state(role, **pooled.get_drone_state(role)._asdict())
        np.testing.assert_allclose(pooled.render(), fixed.render(), rtol=1e-4)
        for velocity in rng.normal(0, 1.5, (10, 3)) * (1, 1, 0):
            for simulator in (pooled, fixed):
                simulator.set_drone_state("pursuer", velocity_w=velocity)
            violations.add(violation := pooled.check_action(np.zeros(4), True))
            assert violation == fixed.check_action(np.zeros(4), True)
    assert violations == {GuardViolation.NONE, GuardViolation.ROOM, GuardViolation.OBSTACLE}


@pytest.mark.parametrize(
    "overrides", [{}, {"random_rooms.side": 3.5, "random_rooms.obstacle_count": 32}]
)
def test_every_start_is_clear_and_the_state_describes_its_room(overrides):
    simulator = make_simulator("flight-random", 200, overrides=overrides)
    for env_id, state in enumerate(simulator.states):
        scenario, position = simulator.get_room_scenario(env_id), state[12:15].astype(float)
        assert get_scenario_clearance(scenario, position) >= scenario.spawn_clearance - 1e-6
        expected = [*scenario.room.size, len(scenario.obstacles)]
        assert state[state_layout.ROOM_SIZE] == pytest.approx(expected)


def test_room_features_match_a_hand_computed_case():
    box = {"center": [1.7, 0, 1], "size": [0.2, 1, 2]}
    simulator = make_simulator("flight-random", 1, overrides={"obstacles": [box]})
    simulator.set_drone_state("pursuer", position=(1, 0, 0.6), velocity_w=(0.1, 0, 0))
    simulator.step(np.zeros((1, 4), np.float32))
    state = simulator.states[0]
    assert state[state_layout.WALL_PROXIMITIES][2] == pytest.approx(0.5, abs=0.02)
    assert state[state_layout.OBSTACLE_PROXIMITIES_W] == pytest.approx(
        [0.5, 0, 0, 0, 0, 0], abs=0.02
    )
    assert state[state_layout.CLOSING_RATES][2] == pytest.approx(0.05, abs=0.01)


def test_given_room_replaces_the_distribution(tmp_path):
    (path := tmp_path / "room.yaml").write_text("extends: flight-random\nroom: {size: [7, 7, 3]}\n")
    assert load_scenario(path).random_rooms is None
    assert load_scenario(SCENARIO, {"room.size": [7, 7, 3]}).random_rooms is None
    lab = load_scenario(LAB)
    in_lab = SCENARIO.with_room(lab)
    assert (in_lab.room, in_lab.obstacles, in_lab.random_rooms) == (lab.room, lab.obstacles, None)
    assert (in_lab.camera_errors, in_lab.state_size) == (SCENARIO.camera_errors, 88)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"random_rooms.side": [1.5, 10]}, "smallest `random_rooms`"),
        ({"random_rooms.mix": {"sofa": 1}}, "unknown key `random_rooms.mix.sofa`"),
        ({"evader.trajectory": [[0, 0, 1]]}, "needs one room"),
    ],
)
def test_bad_distribution_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        load_scenario("flight-random", overrides)
