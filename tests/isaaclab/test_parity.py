"""Parity of Isaac Lab with the built-in simulator, for equal seeds and actions."""

import numpy as np
import pytest

from helpers import LAB
from pursuit_deploy.pilot import Pilot
from pursuit_deploy.policy import Policy
from pursuit_sim import state_layout
from pursuit_sim.config.scenario import get_scenario_clearance
from pursuit_sim.constants import Outcome
from pursuit_sim.env import PursuitVectorEnv

NUM_ENVS = 24
SHORT_EPISODES = {"episode.seconds": 2.0}
CUSTOM_CAMERA = {"camera.fov_deg": [87, 58], "camera.tilt_deg": 15, "camera.far": 3.5}
SENSOR_NOISE = {"noise.frame_loss": 0.3, "noise.mask_dropout": 0.3, "noise.depth": 0.05}
CUSTOM_INERTIA = {"airframe.inertia": [3e-5, 2e-5, 5e-5], "randomisation.mass": 0.3}


def assert_same_frames(expected, actual):
    assert {name: (a.dtype, a.shape) for name, a in expected.items()} == {
        name: (a.dtype, a.shape) for name, a in actual.items()
    }
    # The limits hold per frame. A pixel whose centre is on an edge may hit either surface.
    assert (abs(expected["depth"] - actual["depth"]) < 0.01).mean(axis=(-2, -1)).min() >= 0.99
    mismatch_counts = (expected["mask"] != actual["mask"]).sum(axis=(-2, -1))
    # A near evader has a long outline, and so more pixels on an edge.
    assert (mismatch_counts <= 1 + expected["mask"].sum(axis=(-2, -1)) // 50).all()
    np.testing.assert_array_equal(expected["previous_action"], actual["previous_action"])


def assert_same_final_info(room_scenarios, expected, actual):
    assert expected.keys() == actual.keys()
    for env_id in np.flatnonzero(expected.get("_final_obs", [])):
        expected_info, actual_info = expected["final_info"], actual["final_info"]
        assert expected_info.keys() == actual_info.keys()
        for name in expected_info:
            np.testing.assert_allclose(
                expected_info[name][env_id], actual_info[name][env_id], atol=0.02
            )
        # After a crash the camera can be inside a solid, where the renderers differ.
        position = expected_info["state"][env_id, state_layout.PURSUER_POSITION_W]
        if get_scenario_clearance(room_scenarios[env_id], position) > 0.05:
            assert_same_frames(expected["final_obs"][env_id], actual["final_obs"][env_id])


@pytest.mark.parametrize(
    ("scenario", "policy", "overrides", "expected_outcomes"),
    [
        ("open", "open", {}, {Outcome.CAPTURE, Outcome.TIMEOUT}),
        ("wall", "wall", {}, {Outcome.TIMEOUT, Outcome.OUT_OF_BOUNDS}),
        (LAB, "open", CUSTOM_CAMERA | SENSOR_NOISE | CUSTOM_INERTIA, {Outcome.OUT_OF_BOUNDS}),
        ("flight-random", "flight-wall", {}, {Outcome.TIMEOUT, Outcome.GUARD}),
    ],
    ids=["open", "wall", "custom-room", "flight-random"],
)
def test_episodes_match_built_in_simulator(
    make_isaac_env, scenario, policy, overrides, expected_outcomes
):
    isaac_env = make_isaac_env(scenario, NUM_ENVS, SHORT_EPISODES | overrides)
    built_in_env = PursuitVectorEnv(NUM_ENVS, isaac_env.scenario)
    assert isaac_env.observation_space == built_in_env.observation_space
    assert isaac_env.action_space == built_in_env.action_space
    frames = built_in_env.reset(seed=2**63 + 1)[0]
    assert_same_frames(frames, isaac_env.reset(seed=2**63 + 1)[0])

    pilot, rng = Pilot(Policy(policy), NUM_ENVS), np.random.default_rng(0)
    outcomes, evader_pixel_count, mismatch_count = set(), 0, 0
    for _ in range(60):
        # A policy captures, random actions crash, and a hover times out.
        actions = pilot.act(frames["depth"], frames["mask"])
        actions[::3] = rng.uniform(-1.2, 1.2, actions[::3].shape)
        actions[1::6] = 0, 0, 0.2, built_in_env.scenario.action.hover
        room_scenarios = [*map(built_in_env.simulator.get_room_scenario, range(NUM_ENVS))]
        frames, rewards, terminated, truncated, info = built_in_env.step(actions)
        isaac_frames, isaac_rewards, *isaac_end_flags, isaac_info = isaac_env.step(actions)

        for role in ("pursuer", "evader"):
            positions = (
                e.simulator.get_drone_state(role).position for e in (built_in_env, isaac_env)
            )
            assert np.linalg.norm(np.subtract(*positions), axis=1).max() < 0.002
        np.testing.assert_allclose(built_in_env.state(), isaac_env.state(), atol=0.02)
        np.testing.assert_allclose(
            built_in_env.get_route_lengths(), isaac_env.get_route_lengths(), atol=0.005
        )
        np.testing.assert_allclose(rewards, isaac_rewards, atol=0.005)
        np.testing.assert_array_equal([terminated, truncated], isaac_end_flags)
        assert_same_frames(frames, isaac_frames)
        assert_same_final_info(room_scenarios, info, isaac_info)

        end_mask = terminated | truncated
        pilot.forget(end_mask)
        outcomes |= set(info["final_info"]["outcome"][end_mask]) if info else set()
        evader_pixel_count += int(frames["mask"].sum())
        mismatch_count += int((frames["mask"] != isaac_frames["mask"]).sum())
    assert outcomes >= expected_outcomes
    assert mismatch_count < 0.005 * evader_pixel_count


def test_pair_matches_built_in_simulator(make_isaac_env):
    isaac_env = make_isaac_env("pair-open", 8, {"episode.seconds": 1.2, "randomisation.mass": 0.1})
    envs = PursuitVectorEnv(8, isaac_env.scenario), isaac_env
    assert_same_frames(*(env.reset(seed=1)[0] for env in envs))
    assert np.ptp(isaac_env.simulator.env_states["evader"]["airframe"]["mass"]) > 0.002
    actions, intervention_count = np.tile([0.0, 1.0, 0.0, 0.0], (8, 1)), 0  # a pitch-over
    for _ in range(30):
        (frames, rewards, *_, info), (isaac_frames, isaac_rewards, *_, isaac_info) = (
            env.step(actions) for env in envs
        )
        for role in ("pursuer", "evader"):
            positions = (env.simulator.get_drone_state(role).position for env in envs)
            np.testing.assert_allclose(*positions, atol=0.002)
        np.testing.assert_array_equal(*(env.get_braking_mask() for env in envs))
        np.testing.assert_allclose(rewards, isaac_rewards, atol=0.005)
        assert_same_frames(frames, isaac_frames)
        assert_same_final_info([isaac_env.scenario] * 8, info, isaac_info)
        if info:
            intervention_count += info["final_info"]["interventions"][info["_final_info"]].sum()
    assert intervention_count > 0


@pytest.mark.parametrize(
    "overrides",
    [
        {"camera_errors": None},
        {"random_rooms.obstacle_count": 0, "camera_errors.focal_length": 0},
        {"random_rooms": None, "camera_errors.focal_length": 0.3} | CUSTOM_CAMERA,
    ],
    ids=["no-camera-errors", "no-obstacles", "fixed-room"],
)
def test_frames_match_after_full_and_partial_resets(make_isaac_env, overrides):
    isaac_env = make_isaac_env("flight-random", 8, overrides)
    built_in_env = PursuitVectorEnv(8, isaac_env.scenario)
    partial_reset = {"options": {"reset_mask": np.arange(8) % 3 == 1}}
    for arguments in ({"seed": 1}, partial_reset, {}, {"seed": 2}, partial_reset):
        assert_same_frames(built_in_env.reset(**arguments)[0], isaac_env.reset(**arguments)[0])
        np.testing.assert_array_equal(built_in_env.state(), isaac_env.state())
