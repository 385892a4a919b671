"""Rewards that are added in training only."""

from collections.abc import Mapping
from typing import Any

import torch
from gymnasium.vector import VectorEnv, VectorWrapper

from pursuit_sim.config.scenario import Scenario
from pursuit_training.learning.plugin_loader import (
    load_plugin,
    require_tensor,
    translate_plugin_errors,
)
from pursuit_training.plugins import RewardTerm


class RouteReward(VectorWrapper[Any, Any, Any]):
    """Adds `reward_per_metre` times the decrease in the length of the route to the evader.

    The scenario's approach reward is negligible beyond two metres. Without this term, a pursuer
    behind a wall can spend millions of steps learning only to hover. It is not a `RewardTerm`,
    because it reads the simulator's float64 route length and not the state.

    A step in which the guard brakes gets nothing, since the actions then have no effect.
    """

    def __init__(self, env: VectorEnv[Any, Any, Any], reward_per_metre: float) -> None:
        super().__init__(env)
        self._reward_per_metre = reward_per_metre
        self._get_route_lengths = env.unwrapped.get_route_lengths  # type: ignore[attr-defined]
        self._get_braking_mask = env.unwrapped.get_braking_mask  # type: ignore[attr-defined]

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        previous_lengths = self._get_route_lengths()
        observation, rewards, terminated, truncated, info = self.env.step(actions)
        is_rewarded = ~(terminated | truncated | self._get_braking_mask())
        decrease = (previous_lengths - self._get_route_lengths()) * is_rewarded
        return observation, rewards + self._reward_per_metre * decrease, terminated, truncated, info


class PluginRewards(VectorWrapper[Any, Any, Any]):
    """Adds the weighted sum of the `RewardTerm` classes that `weights` names as module.Class."""

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        scenario: Scenario,
        weights: Mapping[str, float],
        device: str = "cpu",
    ) -> None:
        super().__init__(env)
        self._device = device
        self._get_states = env.unwrapped.state  # type: ignore[attr-defined]
        self._terms: list[tuple[str, RewardTerm, float]] = []
        for name, weight in weights.items():
            description = f"the reward term {name}"
            term_class = load_plugin(name, RewardTerm, "reward term")  # type: ignore[type-abstract]
            with translate_plugin_errors(f"{description} cannot be constructed from a scenario"):
                self._terms.append((description, term_class(scenario).to(device), weight))

    @torch.no_grad()
    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        states = self._to_tensor(self._get_states())
        observation, rewards, terminated, truncated, info = self.env.step(actions)
        next_states = self._to_tensor(self._get_states())
        if "final_info" in info:  # the environments that ended have already been reset
            ended = self._to_tensor(terminated | truncated).bool().unsqueeze(1)
            next_states = self._to_tensor(info["final_info"]["state"]).where(ended, next_states)
        inputs = states, self._to_tensor(actions).clamp(-1, 1), next_states
        # A diverged simulation ends its episode as NON_FINITE, which is no error of a term.
        is_valid = torch.cat(inputs, dim=1).isfinite().all(dim=1)
        total = states.new_zeros(len(states))
        for description, term, weight in self._terms:
            with translate_plugin_errors(f"{description} failed"):
                values = term(*(tensor.clone() for tensor in inputs))
            if isinstance(values, torch.Tensor) and values.shape == is_valid.shape:
                values = values.to(total).where(is_valid, 0.0)
            require_tensor(values, (len(states),), description)
            total += weight * values
        rewards = rewards + (total if torch.is_tensor(rewards) else total.cpu().numpy())
        return observation, rewards, terminated, truncated, info

    def _to_tensor(self, values: Any) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self._device)
