"""Frames rendered from tracked poses."""

import numpy as np

from pursuit_deploy.flight.perception.virtual_camera import VirtualCamera
from pursuit_hardware.telemetry import Pose
from pursuit_sim import load_scenario
from pursuit_sim.env import PursuitEnv
from pursuit_sim.utils.seeds import get_evaluation_seed
from support.flight_testing import IDENTITY_QUATERNION


def test_virtual_camera_matches_simulator_at_same_poses(flight_policy):
    scenario = load_scenario("flight-wall").to_nominal()
    env, camera = PursuitEnv(scenario), VirtualCamera(scenario)
    for episode in range(3):
        observation, _ = env.reset(seed=None if episode else get_evaluation_seed(3))
        env_state = env.simulator.env_states[0]
        np.testing.assert_array_equal(
            camera.reset_episode(3, episode)[0], env_state["pursuer"]["position"]
        )
        for _ in range(20):
            pursuer = Pose(0, env_state["pursuer"]["position"], env_state["pursuer"]["quaternion"])
            camera.step(pursuer)
            # Rendering a tracked evader must not move the virtual one.
            camera.render_frame(0, pursuer, Pose(0, np.ones(3), IDENTITY_QUATERNION))
            frame = camera.render_frame(0, pursuer)
            np.testing.assert_equal(
                [frame.depth, frame.mask], [observation["depth"], observation["mask"]]
            )
            observation, *_ = env.step([0, 0, 0.2, scenario.action.hover])
