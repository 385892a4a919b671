"""Rewards and outcomes, against values calculated from the published table."""

import math

import numpy as np
import pytest

from helpers import as_records, get_scene_records, make_hovering_simulator, step_hovering
from pursuit_sim.constants import Outcome
from pursuit_sim.kernels.task.evader_policies import get_flee_velocity
from pursuit_sim.kernels.task.rules import apply_rules

TIME_REWARD = -1 / 250


def get_potential(distance):
    return math.exp(-max(distance - 0.2, 0) / 0.5)


def apply_rules_at(sim, **positions):
    """Set the named drones' positions, then apply the rules without a physics step."""
    env_state = as_records(sim.env_states)[0]
    for name, position in positions.items():
        env_state[name].last_position[:] = env_state[name].position[:] = position
    apply_rules(env_state, as_records(sim.params)[0], get_scene_records(sim))
    return env_state


def test_reward_sums_every_dense_term():
    sim = make_hovering_simulator((0, 0, 1), (2, 0, 1))
    sim.env_states["pursuer"]["rates_b"][0] = (3, 0, 20)
    env_state = apply_rules_at(sim, evader=(1, 1, 1))
    approach = 3 * (get_potential(math.sqrt(2)) - get_potential(2))
    assert env_state.reward == pytest.approx(
        TIME_REWARD + approach + 0.02 * math.exp(-math.pi / 4) - 0.005
    )
    assert (env_state.outcome, env_state.terminated) == (Outcome.RUNNING, False)


def test_sight_reward_uses_the_visibility_before_the_step():
    sim = make_hovering_simulator((0, 0, 1), (-1, 0, 1))
    assert apply_rules_at(sim, evader=(1, 0, 1)).reward == pytest.approx(TIME_REWARD)
    assert apply_rules_at(sim, evader=(-1, 0, 1)).reward == pytest.approx(
        TIME_REWARD + 0.02 * math.exp(-math.pi)
    )


def test_potential_uses_the_route_around_the_nearer_end_of_the_wall():
    env_state = make_hovering_simulator((-0.5, 0.6, 0.6), (0.3, 1.0, 1.4), "wall").env_states[0]
    route_length = math.dist((-0.5, 0.6, 0.6), (0, 1.425, 1)) + math.dist(
        (0, 1.425, 1), (0.3, 1, 1.4)
    )
    assert env_state["potential"] == pytest.approx(get_potential(route_length))
    assert not env_state["visible"]


@pytest.mark.parametrize(("y", "visible"), [(1.249, False), (1.251, True)])
def test_line_of_sight_is_blocked_at_the_centre_plane_of_the_wall(y, visible):
    sim = make_hovering_simulator((-0.5, y - 0.5, 1), (0.5, y + 0.5, 1), "wall")
    assert sim.env_states[0]["visible"] == visible


@pytest.mark.parametrize(
    ("pursuer", "evader", "outcome", "terminal_reward"),
    [
        ((1, 0, 1), (1.199, 0, 1), Outcome.CAPTURE, 10),
        ((1, 0, 1), (1.201, 0, 1), Outcome.RUNNING, 0),
        ((2.51, 0, 1), (1, 1, 1), Outcome.OUT_OF_BOUNDS, -10),
        ((1, -2.01, 1), (1, 1, 1), Outcome.OUT_OF_BOUNDS, -10),
        ((1, 0, 0.19), (1, 1, 1), Outcome.OUT_OF_BOUNDS, -10),
        ((1, 0, 2.01), (1, 1, 1), Outcome.OUT_OF_BOUNDS, -10),
        ((0.17, 1.24, 1), (1, 1, 1), Outcome.COLLISION, -10),
        ((0.0, 1.26, 1), (1, 1, 1), Outcome.RUNNING, 0),
        ((0.1, 0, 2.1), (1, 1, 1), Outcome.COLLISION, -20),
        ((1, 0, 1), (1, 2.1, 1), Outcome.EVADER_CRASH, 10),
        ((1, 0, 1), (0.1, 1, 1), Outcome.EVADER_CRASH, 10),
        ((0.25, 0, 1), (0.15, 0, 1), Outcome.EVADER_CRASH, 10),
        ((0.15, 0, 1), (0.25, 0, 1), Outcome.COLLISION, 0),
        ((2.55, 0, 1), (2.45, 0, 1), Outcome.OUT_OF_BOUNDS, 0),
    ],
)
def test_terminal_rewards_add_up_and_the_first_outcome_is_recorded(
    pursuer, evader, outcome, terminal_reward
):
    sim = make_hovering_simulator(pursuer, evader, "wall", overrides={"reward.sight": 0})
    env_state = apply_rules_at(sim, pursuer=pursuer, evader=evader)
    assert (env_state.outcome, env_state.terminated) == (outcome, outcome != Outcome.RUNNING)
    assert env_state.reward == pytest.approx(TIME_REWARD + terminal_reward)


@pytest.mark.parametrize(("distance", "terminated"), [(1.0, False), (0.1, True)])
def test_step_250_is_a_timeout_even_with_a_capture(distance, terminated):
    sim = make_hovering_simulator((0, 0, 1), (1, 0, 1))
    assert step_hovering(sim, 249).outcome == Outcome.RUNNING
    env_state = apply_rules_at(sim, evader=(distance, 0, 1))
    assert (env_state.outcome, env_state.terminated) == (Outcome.TIMEOUT, terminated)


def test_nan_action_ends_the_episode_with_a_finite_penalty():
    sim = make_hovering_simulator((0, 0, 1), (1, 0, 1))
    sim.step(np.float32([[math.nan, 0, 0, 0], [0, 0, 0, math.nan]]))
    assert (sim.env_states["outcome"] == Outcome.NON_FINITE).all()
    np.testing.assert_allclose(sim.env_states["reward"], TIME_REWARD - 10)


def test_collision_with_a_thin_obstacle_is_detected_between_steps():
    overrides = {"obstacles": [{"center": [0, 0, 1], "size": [0.01, 2, 2], "clearance": 0}]}
    sim = make_hovering_simulator((-0.05, 0, 1), (2, 0, 1), overrides=overrides)
    sim.env_states["pursuer"]["velocity_w"][0] = (3, 0, 0)
    assert step_hovering(sim).outcome == Outcome.COLLISION


@pytest.mark.parametrize(
    ("evader", "pursuer", "field"),
    [
        ((1.2, 0, 1), (-1, 0, 1), (0, 0, 0)),
        ((2, 0, 0.6), (2, -1, 0.6), (-2 / 0.5**3, 0.8, 2 / 0.6**3)),
        ((0.675, 1, 1), (0.675, 0.5, 1), (2 / 0.5**3, 0.8 / 0.5**2, 0)),
        ((0.3, 1.5, 1), (-2, 0, 1), (0, -1, 0)),  # no repulsion beyond the end of the wall
    ],
)
def test_flee_velocity_follows_the_potential_field(evader, pursuer, field):
    sim = make_hovering_simulator(pursuer, evader, "wall")
    velocity = get_flee_velocity(
        as_records(sim.params)[0], get_scene_records(sim)[0], evader, pursuer
    )
    np.testing.assert_allclose(velocity, 1.5 * np.array(field) / (np.linalg.norm(field) or 1))
