"""The registered Isaac Lab task, and the interface of its vector environment."""

from contextlib import closing
from importlib.metadata import entry_points

import gymnasium
import numpy as np
import pytest
import torch

from helpers import HOVER
from pursuit_sim import InputError
from pursuit_sim.constants import Outcome
from pursuit_training.isaaclab import TASK


def get_episode_indices(simulator):
    return [simulator.get_episode_status(i).episode_index for i in range(simulator.num_envs)]


def test_registered_task_uses_isaac_lab_physics_and_rendering(make_isaac_env):
    env = make_isaac_env("wall", 2)
    default_observation = env.reset(seed=0)[0]
    env.step(np.tile(HOVER, (2, 1)))
    default_climb_rates = env.simulator.get_drone_state("pursuer").velocity_w[:, 2]
    env.close()

    from isaaclab.assets import AssetBaseCfg
    from isaaclab.envs import DirectRLEnv
    from isaaclab.sim import CuboidCfg
    from isaaclab_tasks.utils import parse_env_cfg

    assert entry_points(group="isaaclab.tasks")["pursuit"].load().TASK == TASK
    cfg = parse_env_cfg(TASK, device="cpu", num_envs=2, overrides=["env.scenario=wall"])
    # The built-in simulator models neither change.
    cfg.sim.gravity = (0.0, 0.0, -9.81 + 5.0)
    cfg.scene.roof = AssetBaseCfg(
        prim_path="/World/roof",
        spawn=CuboidCfg(size=(6.0, 5.0, 0.1)),
        init_state=AssetBaseCfg.InitialStateCfg(pos=(0.0, 0.0, 2.05)),
    )
    with closing(gymnasium.make(TASK, cfg=cfg)) as task:
        assert isinstance(task.unwrapped, DirectRLEnv)
        assert task.unwrapped.scenario.name == "wall"
        observation = task.reset(seed=0)[0]
        assert observation["critic"].shape == (2, 64)
        assert default_observation["depth"].max() == 20
        assert observation["policy"]["depth"].max() < 8
        task.step(torch.tensor(np.tile(HOVER, (2, 1))))
        climb_rates = task.unwrapped.simulator.get_drone_state("pursuer").velocity_w[:, 2]
        np.testing.assert_allclose(climb_rates - default_climb_rates, 5.0 * 0.04, rtol=0.01)


def test_episode_is_independent_of_num_envs(make_isaac_env):
    def run_steps(num_envs):
        env = make_isaac_env("flight-open", num_envs, {"noise.frame_loss": 0.3})
        env.reset(seed=7)
        for _ in range(5):
            observation = env.step(np.tile([0.1, -0.1, 0.2, -0.2], (num_envs, 1)))[0]
        return env.state()[0], observation["depth"][0]

    for expected, actual in zip(run_steps(2), run_steps(7), strict=True):
        np.testing.assert_array_equal(expected, actual)


def test_resets_select_episodes_print_nothing_and_keep_global_rng_state(make_isaac_env, capfd):
    expected_rng_state = torch.get_rng_state()
    env = make_isaac_env("open", 3)
    env.reset(seed=1)
    env.reset()
    assert get_episode_indices(env.simulator) == [3, 4, 5]
    previous_depth = env.step(np.tile(HOVER, (3, 1)))[0]["depth"]
    observation, _ = env.reset(options={"reset_mask": [False, True, False]})
    assert get_episode_indices(env.simulator) == [3, 7, 5]
    assert (observation["depth"] != previous_depth).any(axis=(1, 2)).tolist() == [0, 1, 0]
    env.close()
    assert capfd.readouterr().out == ""
    assert torch.equal(torch.get_rng_state(), expected_rng_state)


def test_registered_task_resets_ended_episodes_and_reports_final_observation(make_isaac_env):
    env = make_isaac_env("open", 2, {"episode.seconds": 0.2})  # 5 steps
    actions = np.tile(HOVER, (2, 1))
    env.reset(seed=3)
    for _ in range(4):
        env.step(actions)
    expected_observation, *_, expected_info = env.step(actions)
    env.close()

    from pursuit_training.isaaclab.config import PursuitTaskCfg

    cfg = PursuitTaskCfg(scenario=env.scenario)
    cfg.sim.device, cfg.scene.num_envs = "cpu", 2
    with closing(gymnasium.make(TASK, cfg=cfg)) as task:
        task.reset(seed=3)
        for _ in range(4):
            assert "final_obs" not in task.step(torch.tensor(actions))[-1]
        observation, _, terminated, truncated, extras = task.step(torch.tensor(actions))
        assert (terminated.tolist(), truncated.tolist()) == ([False] * 2, [True] * 2)
        assert extras["outcome"].tolist() == [Outcome.TIMEOUT] * 2
        assert extras["interventions"].tolist() == extras["follow_fraction"].tolist() == [0, 0]
        assert get_episode_indices(task.unwrapped.simulator) == [2, 3]
        policy_observation = observation["policy"]  # close() empties `observation`
    final_observation = extras["final_obs"]
    np.testing.assert_array_equal(final_observation["critic"], expected_info["final_info"]["state"])
    for name, expected in expected_observation.items():
        np.testing.assert_array_equal(policy_observation[name], expected)
        expected_final = [row[name] for row in expected_info["final_obs"]]
        np.testing.assert_array_equal(final_observation["policy"][name], expected_final)


def test_non_finite_action_ends_only_affected_episode(make_isaac_env):
    env = make_isaac_env("open", 2, {"evader.mix": {"potential_field": 1}})
    actions = np.tile(HOVER, (2, 1))
    env.reset(seed=0)
    invalid_actions = actions.copy()
    invalid_actions[0, 0] = np.nan
    *_, info = env.step(invalid_actions)
    assert info["final_info"]["outcome"].tolist() == [Outcome.NON_FINITE, Outcome.RUNNING]
    assert np.isfinite(info["final_obs"][0]["depth"]).all()
    observation, rewards, terminated, *_ = env.step(actions)
    assert not terminated.any()
    assert all(np.isfinite(a).all() for a in (observation["depth"], rewards, env.state()))


def test_environment_rejects_invalid_arguments_and_step_before_reset(make_isaac_env):
    with pytest.raises(InputError, match="1 or more"):
        make_isaac_env("open", 0)
    with pytest.raises(InputError, match="GB of memory"):
        make_isaac_env("open", 10**8)
    env = make_isaac_env("open", 2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(np.zeros((2, 4)))
    env.reset()
    with pytest.raises(InputError, match=r"shape \(2, 4\), not \(1, 4\)"):
        env.step(np.zeros((1, 4)))
