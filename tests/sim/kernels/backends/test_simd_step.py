"""The CPU back end's SIMD step against the scalar kernel."""

import numpy as np
import pytest

from helpers import make_simulator
from pursuit_sim.constants import Outcome
from pursuit_sim.kernels.task import episodes


@pytest.mark.parametrize("scenario", ["wall", "flight-wall", "flight-random", "pair-random"])
def test_simd_step_is_bit_identical_to_the_scalar_step(scenario):
    num_envs, overrides = 45, {"noise.frame_loss": 0.3, "randomisation.delay": [0, 0.2]}
    simd, scalar = (make_simulator(scenario, num_envs, overrides=overrides) for _ in range(2))
    for actions in np.random.default_rng(0).uniform(-1, 1, (40, num_envs, 4)).astype("f4"):
        simd.step(actions)
        scalar.run_kernel(episodes.step_env, actions, scalar.states, scalar.report)
        for name in ("forecast", "evader_forecast"):  # SIMD uses other scratch memory
            scalar.env_states[name] = simd.env_states[name]
        assert simd.env_states.tobytes() == scalar.env_states.tobytes()
        np.testing.assert_array_equal(simd.states, scalar.states)
        simd.restart_episodes(simd.env_states["outcome"] != Outcome.RUNNING)
        scalar.restart_episodes(scalar.env_states["outcome"] != Outcome.RUNNING)
