"""The Gymnasium environments: determinism, autoreset, buffer ownership and input checks."""

import hashlib
import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from helpers import HOVER, LAB, ROOT
from pursuit_sim import InputError
from pursuit_sim.constants import Outcome

ENV_ID = "pursuit_sim:Pursuit-v0"


def hash_rollout(num_envs=37, seed=1):
    env = gymnasium.make_vec(ENV_ID, num_envs=num_envs, scenario="wall")
    env.reset(seed=seed)
    digest = hashlib.sha256()
    for actions in np.random.default_rng(0).uniform(-1, 1, (80, num_envs, 4)):
        observation, *signals, _ = env.step(actions)
        for array in (*observation.values(), *signals, env.state()):
            digest.update(array.tobytes())
    return digest.hexdigest()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scenario", ["open", "wall", LAB])
def test_env_passes_the_gymnasium_checker(scenario):
    check_env(gymnasium.make(ENV_ID, scenario=scenario).unwrapped)


@pytest.mark.parametrize("thread_count", [1, 5])
def test_results_do_not_depend_on_the_thread_count(thread_count):
    subprocess_digest = subprocess.check_output(
        [sys.executable, "-c", "import test_env; print(test_env.hash_rollout())"],
        env=os.environ
        | {"NUMBA_NUM_THREADS": str(thread_count), "PYTHONPATH": str(ROOT / "tests")},
        cwd=ROOT / "tests/sim",
        text=True,
    )
    assert subprocess_digest.strip() == hash_rollout() != hash_rollout(seed=2)


def test_vector_env_matches_the_single_env_and_resets_in_the_same_step():
    single = gymnasium.make(ENV_ID, scenario="wall")
    vector = gymnasium.make_vec(ENV_ID, num_envs=1, scenario="wall")
    assert vector.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP
    single.reset(seed=4)
    vector.reset(seed=4)
    ended_count = 0
    for action in np.random.default_rng(0).uniform(-2, 2, (150, 4)).astype(np.float32):
        observation, reward, terminated, truncated, info = single.step(action)
        batch, rewards, *flags, infos = vector.step(action[None])
        assert (reward, terminated, truncated) == (rewards[0], *np.ravel(flags))
        np.testing.assert_array_equal(observation["previous_action"], action.clip(-1, 1))
        if terminated or truncated:
            ended_count += 1
            np.testing.assert_equal(infos["final_obs"][0], observation)
            np.testing.assert_equal(infos["final_info"]["state"][0], single.unwrapped.state())
            assert infos["final_info"]["outcome"][0] == info["outcome"]
            observation, _ = single.reset()  # the first frame shows the new episode
            assert not observation["previous_action"].any()
        np.testing.assert_equal({name: rows[0] for name, rows in batch.items()}, observation)
        assert batch in vector.observation_space
    assert ended_count > 3


def test_episode_does_not_depend_on_the_batch_size():
    small_batch, large_batch = (
        gymnasium.make_vec(ENV_ID, num_envs=num_envs) for num_envs in (3, 6)
    )
    small_batch.reset(seed=0)
    large_batch.reset(seed=0)
    small_batch.reset()
    np.testing.assert_array_equal(small_batch.state(), large_batch.state()[3:])


def test_timeout_is_truncated_and_not_terminated():
    env = gymnasium.make_vec(ENV_ID, num_envs=4, overrides={"episode.seconds": 0.2})
    env.reset(seed=0)
    for _ in range(5):
        _, _, terminated, truncated, info = env.step(np.tile(HOVER, (4, 1)))
    assert truncated.all()
    assert not terminated.any()
    assert (info["final_info"]["outcome"] == Outcome.TIMEOUT).all()


@pytest.mark.parametrize("num_envs", [4, 100])
def test_step_does_not_modify_previously_returned_arrays(num_envs):
    env = gymnasium.make_vec(ENV_ID, num_envs=num_envs)
    env.reset(seed=0)
    actions = np.ones((num_envs, 4), np.float32)
    observation, *signals, _ = env.step(actions)
    arrays = [*observation.values(), *signals, env.state(), actions]
    copies = [array.copy() for array in arrays]
    for _ in range(40):
        env.step(actions)
    np.testing.assert_equal(arrays, copies)


def test_frame_buffer_is_reused_only_after_its_last_view_is_released():
    env, actions = gymnasium.make_vec(ENV_ID, num_envs=100), np.ones((100, 4))
    view = memoryview(env.reset(seed=0)[0]["depth"][0].T)
    address, pixels = np.asarray(view).ctypes.data, view.tobytes()
    for _ in range(5):
        env.step(actions)
    assert view.tobytes() == pixels
    del view
    assert env.step(actions)[0]["depth"].ctypes.data == address


def test_vector_env_refuses_invalid_calls():
    env = gymnasium.make_vec(ENV_ID, num_envs=4)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(np.zeros((4, 4)))
    env.reset()
    with pytest.raises(InputError, match=r"shape \(4, 4\), not \(3, 4\)"):
        env.step(np.zeros((3, 4)))
    with pytest.raises(InputError, match="GB of memory"):
        gymnasium.make_vec(ENV_ID, num_envs=10**9)
