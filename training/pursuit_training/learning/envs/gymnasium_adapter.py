"""Adapts any Gymnasium environment with a privileged state to the learners' interface."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from numpy.typing import NDArray

from pursuit_sim.utils.errors import InputError

MAX_CHOICES = 4096

Arrays = dict[str, NDArray[np.float32]]


def _is_image(space: spaces.Space[Any]) -> bool:
    return (
        isinstance(space, spaces.Box) and len(space.shape) in (2, 3) and min(space.shape[:2]) >= 8
    )


def _to_image(space: Any, value: Any) -> NDArray[np.float32]:
    return np.divide(np.atleast_3d(value), 255 if space.dtype == np.uint8 else 1, dtype=np.float32)


class SpaceCodec:
    """Converts between an environment's spaces and the actor's.

    The actor's inputs are `vector`, which ends with the previous action, and each image as (height,
    width, channels). Its output is one index, or values in [-1, 1].
    """

    def __init__(self, observations: spaces.Space[Any], actions: spaces.Space[Any]) -> None:
        self._is_dict = isinstance(observations, spaces.Dict)
        parts = dict(observations) if isinstance(observations, spaces.Dict) else {"": observations}
        self._images = {name: part for name, part in parts.items() if _is_image(part)}
        self._vectors = {name: part for name, part in parts.items() if name not in self._images}
        if not observations.is_np_flattenable:
            raise InputError(f"observations must have a fixed size, and {observations} has none")
        self._actions: Any = actions
        self.action_space: spaces.Space[Any]
        if isinstance(actions, spaces.Box) and actions.is_bounded():
            self.action_space = spaces.Box(-1.0, 1.0, (actions.low.size,))
        elif isinstance(actions, spaces.Discrete | spaces.MultiDiscrete):
            self._choices = actions.n if isinstance(actions, spaces.Discrete) else actions.nvec
            if (count := np.prod(self._choices, dtype=float)) > MAX_CHOICES:
                raise InputError(
                    f"{actions} has {count:,.0f} choices; the limit is {MAX_CHOICES:,}"
                )
            self.action_space = spaces.Discrete(int(count))
        else:
            raise InputError(f"actions must be discrete or a bounded Box, not {actions}")
        self.no_action = np.zeros(spaces.flatdim(self.action_space), np.float32)

    def encode_observation(self, observation: Any, previous_action: NDArray[np.float32]) -> Arrays:
        """Return the actor's inputs for one observation."""
        parts = observation if self._is_dict else {"": observation}
        vectors: list[Any] = [
            spaces.flatten(space, parts[name]) for name, space in self._vectors.items()
        ]
        images = (_to_image(space, parts[name]) for name, space in self._images.items())
        return {
            "vector": np.concatenate([*vectors, previous_action], dtype=np.float32),
            **{f"image{index}": image for index, image in enumerate(images)},
        }

    def decode_action(self, action: Any) -> tuple[Any, NDArray[np.float32]]:
        """Return the environment's action, and its encoding as the next `previous_action`."""
        space = self._actions
        if isinstance(space, spaces.Box):
            clipped = np.clip(action, -1, 1, dtype=np.float32)
            scaled = space.low + (clipped.reshape(space.shape) + 1) / 2 * (space.high - space.low)
            return scaled.clip(space.low, space.high).astype(space.dtype), clipped
        choice, one_hot = action.item(), self.no_action.copy()
        one_hot[choice] = 1
        if isinstance(space, spaces.Discrete):
            return int(space.start) + choice, one_hot
        parts = np.unravel_index(choice, np.ravel(self._choices))
        return space.start + np.reshape(parts, space.shape), one_hot


class GymnasiumAdapter(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Applies a `SpaceCodec` to an environment.

    The state is `state()` or `get_state()`, flattened by any `state_space`.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        attributes = (
            env.get_wrapper_attr(n) for n in ("state", "get_state") if env.has_wrapper_attr(n)
        )
        if (read_state := next(filter(callable, attributes), None)) is None:
            raise InputError(f"{env} has no privileged state: give it a method `state()`")
        self._read_state = read_state
        has_space = env.has_wrapper_attr("state_space")
        self._state_space = env.get_wrapper_attr("state_space") if has_space else None
        self.codec = SpaceCodec(env.observation_space, env.action_space)
        sample = self.codec.encode_observation(env.observation_space.sample(), self.codec.no_action)
        boxes = {name: spaces.Box(-np.inf, np.inf, part.shape) for name, part in sample.items()}
        self.observation_space = spaces.Dict(**boxes)  # type: ignore[arg-type]
        self.action_space = self.codec.action_space

    def reset(self, **arguments: Any) -> tuple[Arrays, dict[str, Any]]:
        return self.codec.encode_observation(
            self.env.reset(**arguments)[0], self.codec.no_action
        ), {}

    def step(self, action: Any) -> tuple[Arrays, Any, bool, bool, dict[str, Any]]:
        env_action, previous_action = self.codec.decode_action(action)
        observation, reward, terminated, truncated, _ = self.env.step(env_action)
        info = {"state": self.get_flat_state()} if truncated else {}
        return (
            self.codec.encode_observation(observation, previous_action),
            reward,
            terminated,
            truncated,
            info,
        )

    def get_flat_state(self) -> NDArray[np.float32]:
        state, space = self._read_state(), self._state_space
        return np.array(
            state if space is None else spaces.flatten(space, state), np.float32
        ).ravel()


class AdaptedVectorEnv(SyncVectorEnv):
    """`num_envs` adapted environments, which reset in the step that ends an episode."""

    envs: list[Any]

    def __init__(self, create_env: Callable[[], gymnasium.Env[Any, Any]], num_envs: int) -> None:
        factories = [lambda: GymnasiumAdapter(create_env())] * num_envs
        super().__init__(factories, autoreset_mode=AutoresetMode.SAME_STEP)

    def state(self) -> NDArray[np.float32]:
        return np.stack([env.get_flat_state() for env in self.envs])
