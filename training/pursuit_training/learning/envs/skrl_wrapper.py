"""A Gymnasium vector environment behind the interface of skrl's trainer."""

from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from torch import Tensor

from pursuit_sim.utils.errors import InputError
from pursuit_training.learning.networks.actor import Tensors
from pursuit_training.learning.skrl_api import Wrapper


def to_tensors(observation: dict[str, Any], device: Any = None) -> Tensors:
    return {name: torch.as_tensor(values, device=device) for name, values in observation.items()}


def get_final_step(info: dict[str, Any], env_mask: Tensor) -> tuple[Any, Tensors, Tensor] | None:
    """Return the indices, final observations and final states of the episodes in `env_mask`.

    A GPU environment returns all rows. The result is None if there is no row to return.
    """
    if "final_obs" not in info:
        return None
    frames, states = info["final_obs"], info["final_info"].get("state")
    if isinstance(frames, dict):  # from a GPU: selecting rows would synchronise with it
        return slice(None), frames, states
    if not len(env_ids := np.flatnonzero(env_mask.cpu().numpy())):
        return None
    observation = {
        name: np.stack([row[name] for row in frames[env_ids]]) for name in frames[env_ids[0]]
    }
    return (
        env_ids,
        to_tensors(observation, env_mask.device),
        torch.as_tensor(states[env_ids], device=env_mask.device),
    )


class BatchedEnvironment(Wrapper):
    """Shares memory with the environment, and propagates any error of its `state()`.

    An environment with a `device` attribute exchanges tensors on that device, and any other NumPy
    arrays. `is_graph_safe` declares that a rollout of the environment, with all its wrappers, meets
    the conditions of `CudaGraphFunction`.
    """

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        seed: int,
        device: str = "cpu",
        is_graph_safe: bool = False,
    ) -> None:
        if env.metadata.get("autoreset_mode") != AutoresetMode.SAME_STEP:
            raise InputError(
                "the environment must reset in the same step (AutoresetMode.SAME_STEP); "
                "any other mode adds a false transition to each episode"
            )
        super().__init__(env)
        self._seed, self._device, self.is_graph_safe = seed, torch.device(device), is_graph_safe
        self._takes_tensors = hasattr(env.unwrapped, "device")
        self._observation: Tensors | None = None

    def reset(self) -> tuple[Tensors, dict[str, Any]]:
        # Only the first call resets: each rollout continues from the latest observation.
        if self._observation is None:
            self._observation = to_tensors(self._env.reset(seed=self._seed)[0], self._device)
        return self._observation, {}

    def step(self, actions: Tensor) -> tuple[Tensors, Tensor, Tensor, Tensor, dict[str, Any]]:
        env_actions = actions if self._takes_tensors else actions.cpu().numpy()
        observation, *signals, info = self._env.step(env_actions)
        rewards, terminated, truncated = (torch.as_tensor(s, device=self._device) for s in signals)
        self._observation = to_tensors(observation, self._device)
        return self._observation, rewards, terminated, truncated, info

    def state(self) -> Tensor:
        return torch.as_tensor(self._unwrapped.state(), device=self._device)

    def render(self, *args: Any, **kwargs: Any) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()
