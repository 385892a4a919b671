"""Gymnasium and standard-library features that work on CartPole-v1 must work here too."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import vector as vector_wrappers

from helpers import HOVER
from pursuit_sim import InputError
from pursuit_sim.constants import Outcome

ENV_ID = "pursuit_sim:Pursuit-v0"
FRAME_SHAPE = (464, 816, 3)


def run_steps(env, step_count):
    actions = np.broadcast_to(HOVER, env.action_space.shape)
    return [env.step(actions) for _ in range(step_count)]


def test_render_returns_none_without_a_render_mode():
    for env in (
        gymnasium.make(ENV_ID, render_mode=None),
        gymnasium.make_vec(ENV_ID, render_mode=None),
    ):
        env.reset(options={"unknown": 1})
        with pytest.warns(UserWarning, match="rgb_array"):
            assert env.render() is None
        env.close()
        env.close()


def test_rendering_shows_each_step_and_does_not_change_the_episode():
    rendered = gymnasium.make(ENV_ID, scenario="flight-wall", render_mode="rgb_array_list")
    plain = gymnasium.make(ENV_ID, scenario="flight-wall")
    np.testing.assert_equal(rendered.reset(seed=0), plain.reset(seed=0))
    np.testing.assert_equal(run_steps(rendered, 2), run_steps(plain, 2))
    frames = rendered.render()
    assert [(frame.shape, frame.dtype) for frame in frames] == [(FRAME_SHAPE, np.uint8)] * 3
    assert (frames[0] != frames[2]).any()
    rendered.reset(seed=0)
    np.testing.assert_array_equal(rendered.render()[0], frames[0])


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_vector_render_matches_the_single_environment(mode):
    vector = gymnasium.make_vec(ENV_ID, 2, mode, render_mode="rgb_array")
    single = gymnasium.make(ENV_ID, render_mode="rgb_array")
    for env in (vector, single):
        env.reset(seed=3)
        run_steps(env, 2)
    first, second = vector.render()
    np.testing.assert_array_equal(first, single.render())
    assert (first != second).any()


def test_async_vector_matches_sync_vector():
    results = []
    for mode in ("sync", "async"):
        env = gymnasium.make_vec(ENV_ID, 1, mode, render_mode="rgb_array")
        results.append((env.reset(seed=0), run_steps(env, 2), env.render()))
        env.close()
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize(("num_envs", "render_mode"), [(None, "rgb_array"), (64, None)])
def test_copy_continues_identically_and_independently(duplicate, num_envs, render_mode):
    options = {"scenario": "flight-wall", "render_mode": render_mode}
    env = (
        gymnasium.make_vec(ENV_ID, num_envs, **options)
        if num_envs
        else gymnasium.make(ENV_ID, **options)
    )
    env.reset(seed=0)
    run_steps(env, 3)
    results = [
        (run_steps(instance, 2), render_mode and instance.render(), instance.reset())
        for instance in (duplicate(env), env)
    ]
    np.testing.assert_equal(*results)


def test_spec_recreates_the_environment():
    env = gymnasium.make(ENV_ID, scenario="wall", render_mode="rgb_array", max_episode_steps=9)
    other = gymnasium.make(type(env.spec).from_json(env.spec.to_json()))
    assert (other.spec, other.render_mode) == (env.spec, "rgb_array")
    np.testing.assert_equal(other.reset(seed=1), env.reset(seed=1))


def test_np_random_determines_the_episodes():
    env, other = gymnasium.make(ENV_ID), gymnasium.make(ENV_ID)
    np.testing.assert_equal(env.reset(), other.reset(seed=env.np_random_seed))
    other.reset(seed=7)
    env.np_random, other.np_random = np.random.default_rng(5), np.random.default_rng(5)
    np.testing.assert_equal(env.reset(), other.reset())


def test_max_episode_steps_truncates_the_vector_environment():
    env = gymnasium.make_vec(ENV_ID, 2, max_episode_steps=2)
    env.reset(seed=0)
    steps = run_steps(env, 4)
    assert [truncated.tolist() for *_, truncated, _ in steps] == [[False] * 2, [True] * 2] * 2
    assert (steps[1][4]["final_info"]["outcome"] == Outcome.TIMEOUT).all()
    assert not steps[1][0]["previous_action"].any()


def test_next_step_autoreset_matches_gymnasium_and_allows_observation_wrappers():
    options = {"scenario": "wall", "max_episode_steps": 25}
    actual, expected = (
        vector_wrappers.FlattenObservation(env)
        for env in (
            gymnasium.make_vec(ENV_ID, 1, autoreset_mode="NextStep", **options),
            gymnasium.make_vec(ENV_ID, 1, "sync", **options),
        )
    )
    np.testing.assert_equal(actual.reset(seed=0)[0], expected.reset(seed=0)[0])
    ended_counts = np.zeros(2)
    for actions in np.random.default_rng(0).uniform(-1, 1, (150, 1, 4)).astype(np.float32):
        result = actual.step(actions)[:4]
        np.testing.assert_equal(result, expected.step(actions)[:4])
        ended_counts += np.ravel(result[2:])
    assert ended_counts.all()


def test_reset_mask_restarts_only_the_selected_environments():
    env = gymnasium.make_vec(ENV_ID, 2)
    env.reset(seed=0)
    run_steps(env, 2)
    states = env.state()
    observations, _ = env.reset(options={"reset_mask": np.array([True, False])})
    assert (env.state() != states).any(axis=1).tolist() == [True, False]
    np.testing.assert_array_equal(observations["previous_action"], [np.zeros(4), HOVER])


@pytest.mark.parametrize(
    "options", [{"render_mode": "ansi"}, {"autoreset_mode": "Disabled"}, {"max_episode_steps": 0}]
)
def test_invalid_argument_is_named(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        gymnasium.make_vec(ENV_ID, **options)
