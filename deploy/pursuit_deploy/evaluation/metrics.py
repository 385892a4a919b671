"""Summary metrics of episodes: outcomes, following, interventions, contacts and separation."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pursuit_deploy.evaluation.records import EpisodeRecords
from pursuit_deploy.evaluation.statistics import compute_mean_interval, compute_wilson_interval
from pursuit_sim.config.platforms import CONTACT_DISTANCE
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import Evader, Outcome

FINAL_OUTCOMES = [outcome for outcome in Outcome if outcome != Outcome.RUNNING]
# The exported graph returns the mean of the action distribution, without exploration noise.
ACTION_MODE = "mean"
# By task: the keys of the headline metric and of its 95% interval.
_SCORE_KEYS = {
    "capture": ("capture_rate", "capture_interval"),
    "follow": ("follow_fraction", "follow_interval"),
}

Counts = NDArray[np.int64]  # episode counts, indexed by `Outcome`


def get_score_key(task: str) -> str:
    """Return the key of the headline metric of `task`, which is a scenario's `episode.task`."""
    return _SCORE_KEYS[task][0]


def get_score_interval_key(task: str) -> str:
    """Return the key of the 95% interval of the headline metric of `task`."""
    return _SCORE_KEYS[task][1]


def describe_outcome(name: str, task: str) -> str:
    """Return the display text of the outcome with the lower-case `name`, in `task`."""
    return "completed" if (name, task) == ("timeout", "follow") else name.replace("_", " ")


def count_outcomes(outcomes: NDArray[Any]) -> Counts:
    """Count the episodes of each final outcome."""
    counts = np.bincount(outcomes, minlength=len(Outcome))
    counts[Outcome.RUNNING] = 0
    return counts


def _count_valid_episodes(counts: Counts) -> int:
    """Count the episodes that did not end with a crash of the evader."""
    return int(counts.sum() - counts[Outcome.EVADER_CRASH])


def compute_capture_rate(counts: Counts) -> float | None:
    """Return the captured fraction of the episodes without an evader crash, or None if none."""
    valid_count = _count_valid_episodes(counts)
    return int(counts[Outcome.CAPTURE]) / valid_count if valid_count else None


def compute_outcome_fractions(outcomes: NDArray[Any]) -> dict[str, float]:
    """Return the fraction of all episodes with each final outcome, by its lower-case name."""
    counts, episode_count = count_outcomes(outcomes), max(len(outcomes), 1)
    return {
        outcome.name.lower(): int(counts[outcome]) / episode_count for outcome in FINAL_OUTCOMES
    }


def get_intervention_counts(outcomes: ArrayLike, intervention_counts: ArrayLike) -> NDArray[Any]:
    """Return each episode's number of interventions, which is at least 1 if the guard ended it."""
    return np.maximum(intervention_counts, np.equal(outcomes, Outcome.GUARD))


def compute_intervention_rate(outcomes: ArrayLike, intervention_counts: ArrayLike) -> float | None:
    """Return the fraction of the episodes with an intervention, or None without episodes."""
    return _compute_mean(get_intervention_counts(outcomes, intervention_counts) > 0)


def compute_follow_fraction(follow_fractions: ArrayLike) -> float | None:
    """Return the mean over all episodes, including those that ended early, or None if none."""
    return _compute_mean(follow_fractions)


def _compute_mean(values: ArrayLike) -> float | None:
    samples = np.asarray(values, float)
    return float(samples.mean()) if len(samples) else None


def find_min_separation(min_separations: ArrayLike) -> float | None:
    """Return the smallest finite separation in m, or None if there is none."""
    separations = np.asarray(min_separations, float)
    separations = separations[np.isfinite(separations)]
    return float(separations.min()) if len(separations) else None


def get_contact_mask(
    scenario: Scenario, outcomes: ArrayLike, min_separations: ArrayLike
) -> NDArray[np.bool_]:
    """Return True for each episode in which a drone that Pursuit flies touched something.

    A virtual evader cannot be touched. OUT_OF_BOUNDS occurs at a margin, before any contact.
    """
    contact_mask = np.equal(outcomes, Outcome.COLLISION)
    if scenario.is_pair:
        contact_mask |= np.equal(outcomes, Outcome.EVADER_CRASH)
    if scenario.evader.tracked:
        contact_mask |= np.less(min_separations, CONTACT_DISTANCE)
    return contact_mask


def count_contacts(scenario: Scenario, outcomes: ArrayLike, min_separations: ArrayLike) -> int:
    """Count the episodes of `get_contact_mask`."""
    return int(get_contact_mask(scenario, outcomes, min_separations).sum())


def summarise_task(
    scenario: Scenario,
    outcomes: ArrayLike,
    min_separations: ArrayLike,
    intervention_counts: ArrayLike,
    follow_fractions: ArrayLike,
) -> dict[str, Any]:
    """Return the metrics that evaluation and flight share. The other task's score is None."""
    counts = count_outcomes(np.asarray(outcomes, int))
    is_follow = scenario.is_follow
    return {
        "task": scenario.episode.task,
        "capture_rate": None if is_follow else compute_capture_rate(counts),
        "follow_fraction": compute_follow_fraction(follow_fractions) if is_follow else None,
        "intervention_rate": compute_intervention_rate(outcomes, intervention_counts),
        "contacts": count_contacts(scenario, outcomes, min_separations),
        "min_separation_m": find_min_separation(min_separations),
    }


def summarise_records(scenario: Scenario, records: EpisodeRecords) -> dict[str, Any]:
    """Return `summarise_task` of `records`."""
    return summarise_task(
        scenario,
        records.outcomes,
        records.min_separations,
        records.intervention_counts,
        records.follow_fractions,
    )


def _summarise_group(scenario: Scenario, records: EpisodeRecords) -> dict[str, Any]:
    counts, episode_count = count_outcomes(records.outcomes), len(records.outcomes)
    capture_seconds = records.seconds[records.outcomes == Outcome.CAPTURE]
    intervention_counts = get_intervention_counts(records.outcomes, records.intervention_counts)
    return {
        "episodes": episode_count,
        **summarise_records(scenario, records),
        "capture_interval": (
            None
            if scenario.is_follow
            else compute_wilson_interval(len(capture_seconds), _count_valid_episodes(counts))
        ),
        "follow_interval": (
            compute_mean_interval(records.follow_fractions) if scenario.is_follow else None
        ),
        "intervention_interval": compute_wilson_interval(
            int(np.count_nonzero(intervention_counts)), episode_count
        ),
        "median_capture_seconds": (
            float(np.median(capture_seconds)) if len(capture_seconds) else None
        ),
        "outcomes": compute_outcome_fractions(records.outcomes),
        "outcome_intervals": {
            outcome.name.lower(): compute_wilson_interval(int(counts[outcome]), episode_count)
            for outcome in FINAL_OUTCOMES
        },
    }


def summarise_episodes(scenario: Scenario, records: EpisodeRecords) -> dict[str, Any]:
    """Return the metrics of all episodes, and under `by_evader` those of each evader type."""
    by_evader = {
        evader.name.lower(): _summarise_group(scenario, records.select_episodes(episode_mask))
        for evader in Evader
        if (episode_mask := records.evaders == evader).any()
    }
    summary = _summarise_group(scenario, records)
    return {"action_mode": ACTION_MODE, **summary, "by_evader": by_evader}
