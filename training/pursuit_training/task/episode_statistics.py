"""Statistics of training episodes, for the curves and the progress bar."""

from typing import Any

import torch
from gymnasium.vector import VectorEnv, VectorWrapper

from pursuit_deploy.evaluation.metrics import (
    compute_capture_rate,
    compute_follow_fraction,
    compute_intervention_rate,
    compute_outcome_fractions,
    count_outcomes,
)
from pursuit_sim.env import PursuitVectorEnv

CAPTURE_RATE, RETURN = "Episode / Capture rate", "Episode / Return"
FOLLOW_FRACTION, INTERVENTION_RATE = "Episode / Follow fraction", "Episode / Intervention rate"
_RECENT_EPISODES = 500
_TASK_KEYS = ("outcome", "interventions", "follow_fraction")  # of a pursuit task's `final_info`


class EpisodeStatistics(VectorWrapper[Any, Any, Any]):
    """Records the most recent episodes, whose actions include exploration noise.

    Steps are accumulated once per rollout on the environment's device, to avoid GPU
    synchronisation.
    """

    def __init__(self, env: VectorEnv[Any, Any, Any], rollout_steps: int) -> None:
        super().__init__(env)
        base_env = env.unwrapped
        self._scenario = base_env.scenario if isinstance(base_env, PursuitVectorEnv) else None
        self._rollout_steps = rollout_steps
        self._pending_steps: list[tuple[Any, ...]] = []
        device = getattr(base_env, "device", "cpu")
        self._episode_count = torch.zeros((), dtype=torch.long, device=device)
        # `_totals` holds each running episode's return and length. `_recent` is a ring buffer of
        # return, length and `_TASK_KEYS`, whose last row receives the discarded writes.
        self._totals = torch.zeros(1, env.num_envs, 2, dtype=torch.float64, device=device)
        self._recent = self._totals.new_zeros(_RECENT_EPISODES + 1, 2 + len(_TASK_KEYS))

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        _, rewards, terminated, truncated, info = transition = self.env.step(actions)
        ended = terminated | truncated
        final_info = info.get("final_info", {}) if self._scenario else {}
        task_values = (final_info.get(key, ended) for key in _TASK_KEYS)  # `ended` is a placeholder
        self._pending_steps.append((rewards, ended, *task_values))
        if len(self._pending_steps) == self._rollout_steps:
            self._accumulate_steps()
        return transition

    def _accumulate_steps(self) -> None:
        rewards, ended, *task_values = (
            torch.stack([torch.as_tensor(row) for row in column])
            for column in zip(*self._pending_steps, strict=True)
        )
        self._pending_steps.clear()
        sums = self._totals + torch.stack((rewards, torch.ones_like(rewards)), -1).cumsum(0)
        sums = torch.cat((torch.zeros_like(self._totals), sums))
        # The row of `sums` at each environment's latest episode end, before and after each step.
        rows = torch.arange(len(sums), device=sums.device).unsqueeze(1)
        last_end_rows = (rows * torch.cat((ended[:1], ended))).cummax(0).values
        finished_sums = sums.gather(0, last_end_rows.unsqueeze(-1).expand_as(sums))
        self._totals.copy_(sums[-1:] - finished_sums[-1:])
        columns = (sums[1:] - finished_sums[:-1], torch.stack(task_values, -1))
        episodes = torch.cat(columns, -1).flatten(0, 1)
        episode_numbers = self._episode_count + ended.flatten().cumsum(0)
        self._episode_count.copy_(episode_numbers[-1])
        is_recent = ended.flatten() & (episode_numbers > self._episode_count - _RECENT_EPISODES)
        slots = torch.where(is_recent, (episode_numbers - 1) % _RECENT_EPISODES, _RECENT_EPISODES)
        self._recent.index_copy_(0, slots, episodes)

    def get_metrics(self) -> dict[str, float]:
        """Return the metrics by TensorBoard tag, up to the last complete rollout."""
        recent = self._recent[: min(int(self._episode_count), _RECENT_EPISODES)].cpu().numpy()
        if not len(recent):
            return {}
        episode_return, length = recent[:, :2].mean(axis=0).tolist()
        metrics = {RETURN: episode_return, "Episode / Steps": length}
        if self._scenario is None:
            return metrics
        outcomes, intervention_counts = recent[:, 2:4].astype(int).T
        for name, fraction in compute_outcome_fractions(outcomes).items():
            metrics[f"Outcome / {name}"] = fraction
        if self._scenario.is_follow:
            metrics[FOLLOW_FRACTION] = compute_follow_fraction(recent[:, 4]) or 0.0
        else:
            metrics[CAPTURE_RATE] = compute_capture_rate(count_outcomes(outcomes)) or 0.0
        if self._scenario.is_pair:  # elsewhere an intervention is the outcome GUARD
            rate = compute_intervention_rate(outcomes, intervention_counts)
            metrics[INTERVENTION_RATE] = rate or 0.0
        return metrics


def find_statistics(env: Any) -> EpisodeStatistics:
    """Return the `EpisodeStatistics` among the wrappers of `env`."""
    while not isinstance(env, EpisodeStatistics):
        env = env.env
    return env
