"""Aggregation of the scores of a study's runs over seeds."""

import math
from typing import Any

from pursuit_training.study.statistics import (
    Estimate,
    estimate_improvement_probability,
    estimate_iqm,
)

# Critics are compared by the first of these metrics that their runs have.
METRIC_HEADERS = {
    "training_follow_fraction": "following in training, %",
    "evaluation_follow_fraction": "following in evaluation, %",
    "training_capture": "capture in training, %",
    "evaluation_capture_rate": "capture in evaluation, %",
    "evaluation_intervention_rate": "interventions in evaluation, %",
    "training_return": "return in training",
    "evaluation_return": "return in evaluation",
    "seconds": "seconds",
}

RunResult = dict[str, Any]  # `Cell.labels`, with `scores` and `curve`, or with `error`
RunsByCritic = dict[str, list[RunResult]]  # the finished runs of one task and variant
CriticSummary = dict[str, Any]


def group_runs(results: list[RunResult]) -> dict[tuple[str, str], RunsByCritic]:
    """Group by task and variant. A critic whose runs all failed gets an empty list."""
    groups: dict[tuple[str, str], RunsByCritic] = {}
    for result in results:
        runs_by_critic = groups.setdefault((result["task"], result["variant"]), {})
        runs = runs_by_critic.setdefault(result["critic"], [])
        if "scores" in result:
            runs.append(result)
    return groups


def get_scores(runs: list[RunResult], metric: str) -> list[float]:
    return [run["scores"][metric] for run in runs]


def summarise_critic(critic: str, runs_by_critic: RunsByCritic) -> CriticSummary:
    """Return the IQM of each metric, and the probability of improvement over each other critic."""
    runs = runs_by_critic[critic]
    metrics = [name for name in METRIC_HEADERS if runs and name in runs[0]["scores"]]
    probabilities = {
        baseline: _serialise_estimate(
            estimate_improvement_probability(
                get_scores(runs, metrics[0]), get_scores(baseline_runs, metrics[0])
            )
        )
        for baseline, baseline_runs in runs_by_critic.items()
        if runs and baseline_runs and baseline != critic
    }
    iqms = {name: _serialise_estimate(estimate_iqm(get_scores(runs, name))) for name in metrics}
    return {"critic": critic, "runs": len(runs), "iqm": iqms, "improves_on": probabilities}


def format_critic_name(critic: str) -> str:
    return critic.removeprefix("pursuit_training.ablations.")


def _serialise_estimate(estimate: Estimate) -> list[float | None]:
    return [None if math.isnan(number) else float(number) for number in estimate]
