"""The pass criteria of a hardware-in-the-loop run."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from pursuit_deploy.evaluation.metrics import compute_capture_rate, count_outcomes
from pursuit_deploy.evaluation.response_error import MAX_RESPONSE_ERROR
from pursuit_deploy.evaluation.statistics import (
    compute_mcnemar_p_value,
    compute_paired_t_p_value,
    count_discordant_pairs,
)

MAX_LANDING_SPEED = 1.0  # m/s
MIN_SEPARATION = 0.25  # m between the centres of a pair
_SIGNIFICANCE_LEVEL = 0.02
# Follow fractions are continuous, so a long run finds even a negligible difference significant.
_FOLLOW_TOLERANCE = 0.05


def find_capture_failures(
    outcomes: NDArray[Any], offline_outcomes: NDArray[Any], min_capture_rate: float
) -> list[str]:
    """Return a message for each criterion that the episodes fail. The outcomes are paired."""
    failures = []
    only_offline, only_in_loop = count_discordant_pairs(offline_outcomes, outcomes)
    if compute_mcnemar_p_value(only_offline, only_in_loop, "greater") < _SIGNIFICANCE_LEVEL:
        failures.append(
            f"{only_offline} starts were captured only offline, and {only_in_loop} only in the loop"
        )
    capture_rate = compute_capture_rate(count_outcomes(outcomes))
    if capture_rate is None or capture_rate < min_capture_rate:
        failures.append(
            f"the capture rate of {capture_rate or 0:.0%} is under the floor of "
            f"{min_capture_rate:.0%} (--min-capture)"
        )
    return failures


def find_follow_failures(
    fractions: NDArray[Any], offline_fractions: NDArray[Any], min_fraction: float
) -> list[str]:
    """Return a message for each criterion that the paired follow fractions fail."""
    failures = []
    mean, offline_mean = fractions.mean(), offline_fractions.mean()
    if (
        offline_mean - mean > _FOLLOW_TOLERANCE
        and compute_paired_t_p_value(offline_fractions, fractions, "greater") < _SIGNIFICANCE_LEVEL
    ):
        failures.append(
            f"the follow fraction is {offline_mean:.0%} offline, but only {mean:.0%} in the loop"
        )
    if not mean >= min_fraction:  # NaN fails too
        failures.append(
            f"the follow fraction of {mean:.0%} is under the floor of {min_fraction:.0%} "
            "(--min-follow)"
        )
    return failures


def find_response_failures(response_errors: dict[str, float]) -> list[str]:
    return [
        f"the {axis} response differs from the simulator's by {error:.0%} of its motion "
        f"(limit {MAX_RESPONSE_ERROR:.0%})"
        for axis, error in response_errors.items()
        if not error <= MAX_RESPONSE_ERROR  # NaN fails too
    ]


def list_contacts(truths: Sequence[dict[str, Any]]) -> list[str]:
    """Describe the first contact in each emulated drone's `truth`, and one between them once."""
    contacts = {_get_drone_name(truth, truths): truth["contact"] or "" for truth in truths}
    if contacts.get("pursuer", "").startswith("the evader") and contacts["evader"].startswith(
        "the pursuer"
    ):
        del contacts["evader"]
    return [f"the {name} touched {contact}" for name, contact in contacts.items() if contact]


def find_contact_failures(truths: Sequence[dict[str, Any]]) -> list[str]:
    """Return a message for each contact, or else for each hard landing and low separation."""
    if contacts := list_contacts(truths):
        return contacts
    failures = [
        f"the {_get_drone_name(truth, truths)} hit the floor at {speed:.1f} m/s "
        f"(limit {MAX_LANDING_SPEED:g} m/s)"
        for truth in truths
        if (speed := truth["hardest_landing"]) > MAX_LANDING_SPEED
    ]
    if len(truths) > 1 and (separation := truths[0]["min_separation"]) < MIN_SEPARATION:
        failures.append(f"the drones came within {separation:.2f} m (limit {MIN_SEPARATION:g} m)")
    return failures


def _get_drone_name(truth: dict[str, Any], truths: Sequence[dict[str, Any]]) -> str:
    return truth["role"] if len(truths) > 1 else "drone"
