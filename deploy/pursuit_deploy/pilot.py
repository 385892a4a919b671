"""Stateful inference: a policy with its memory and previous action."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pursuit_deploy.policy import Float32Array, Policy
from pursuit_sim.constants import ACTION_SIZE


class Pilot:
    """Computes the actions of `num_envs` drones from depth and mask images only."""

    def __init__(self, policy: Policy, num_envs: int = 1) -> None:
        self.policy = policy
        self._memory = np.zeros((num_envs, policy.memory_size), np.float32)
        self._action = np.zeros((num_envs, ACTION_SIZE), np.float32)

    def forget(self, env_ids: NDArray[Any] | slice = slice(None)) -> None:
        """Zero the memory and the previous action of `env_ids`, at the start of an episode."""
        self._memory[env_ids] = 0
        self._action[env_ids] = 0

    def act(
        self, depth: NDArray[Any], mask: NDArray[Any], env_ids: NDArray[Any] | slice = slice(None)
    ) -> Float32Array:
        """Return actions (num_envs, 4) for `depth` in m and `mask`, each (num_envs, 64, 64).

        Environments outside `env_ids` keep their memory and repeat their previous action.
        """
        self._action[env_ids], self._memory[env_ids] = self.policy(
            np.asarray(depth[env_ids], np.float32),
            np.asarray(mask[env_ids], np.float32),
            self._action[env_ids],
            self._memory[env_ids],
        )
        return self._action.copy()
