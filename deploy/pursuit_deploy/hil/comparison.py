"""Compares the episodes of a hardware-in-the-loop flight with the offline reference."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pursuit_deploy.evaluation.metrics import (
    compute_outcome_fractions,
    get_intervention_counts,
    summarise_task,
)
from pursuit_deploy.evaluation.records import EpisodeRecords
from pursuit_deploy.evaluation.response_error import compute_response_errors
from pursuit_deploy.flight.episodes.episode_result import EpisodeResult
from pursuit_deploy.hil import verdict
from pursuit_deploy.hil.offline import get_open_loop_trace, predict_responses, simulate_episodes
from pursuit_deploy.policy import Policy
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import ACTION_SIZE


@dataclass
class Comparison:
    """`records` and `offline_records` hold the same episodes, in the same order."""

    scenario: Scenario
    episode_indices: list[int]
    records: EpisodeRecords
    offline_records: EpisodeRecords
    measured: NDArray[np.float64]  # (row_count, 4): the pursuer's rates in rad/s and thrust in g
    predicted: NDArray[np.float64]  # as `measured`

    @property
    def response_errors(self) -> dict[str, float]:
        return compute_response_errors(self.measured, self.predicted) if len(self.measured) else {}

    def summarise_metrics(self) -> dict[str, Any]:
        """Return each metric of the flight as NAME, and that of the reference as offline_NAME."""
        metrics: dict[str, Any] = {"task": self.scenario.episode.task}
        offline_metrics = self._summarise_records(self.offline_records)
        for name, value in self._summarise_records(self.records).items():
            if name != "task":
                metrics |= {name: value, f"offline_{name}": offline_metrics[name]}
        return metrics | {"response_error": self.response_errors}

    def find_failures(self, min_score: float) -> list[str]:
        """`min_score` is the lowest capture rate, or follow fraction, that passes."""
        if not self.episode_indices:
            return []
        records, offline = self.records, self.offline_records
        if self.scenario.is_follow:
            failures = verdict.find_follow_failures(
                records.follow_fractions, offline.follow_fractions, min_score
            )
        else:
            failures = verdict.find_capture_failures(records.outcomes, offline.outcomes, min_score)
        return failures + verdict.find_response_failures(self.response_errors)

    def _summarise_records(self, records: EpisodeRecords) -> dict[str, Any]:
        metrics = summarise_task(
            self.scenario,
            records.outcomes,
            records.min_separations,
            records.intervention_counts,
            records.follow_fractions,
        )
        intervention_counts = get_intervention_counts(records.outcomes, records.intervention_counts)
        return metrics | {
            "interventions": int(intervention_counts.sum()),
            "outcomes": compute_outcome_fractions(records.outcomes),
        }


def compare_with_offline(
    policy: Policy,
    policy_scenario: Scenario,
    emulator_scenario: Scenario,
    seed: int,
    results: list[EpisodeResult],
) -> Comparison:
    episode_indices = [result.episode for result in results]
    return Comparison(
        policy_scenario,
        episode_indices,
        _collect_records(results),
        simulate_episodes(policy, policy_scenario, emulator_scenario, seed, episode_indices),
        _concatenate_responses(get_open_loop_trace(result)[:, ACTION_SIZE:] for result in results),
        _concatenate_responses(
            predict_responses(policy_scenario, emulator_scenario, seed, results)
        ),
    )


def _collect_records(results: list[EpisodeResult]) -> EpisodeRecords:
    """Fill the columns that `Comparison` reads. None becomes NaN."""
    records = EpisodeRecords.create_empty(len(results))
    records.outcomes[:] = [result.outcome for result in results]
    records.intervention_counts[:] = [result.intervention_count for result in results]
    records.min_separations[:] = np.array([result.min_separation for result in results], float)
    records.follow_fractions[:] = np.array([result.follow_fraction for result in results], float)
    return records


def _concatenate_responses(responses: Iterable[Any]) -> NDArray[np.float64]:
    return np.vstack([np.empty((0, 4)), *responses])
