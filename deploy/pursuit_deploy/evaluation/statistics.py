"""Confidence intervals and significance tests for capture rates and follow fractions.

`scipy.stats` takes most of a second to import, so each function imports it when called: training
and flight import this package, and must not pay for it.
"""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pursuit_sim.constants import Outcome

CONFIDENCE_LEVEL = 0.95


def compute_wilson_interval(success_count: int, sample_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a proportion, which is valid near 0 and 1."""
    from scipy.stats import binomtest

    if not sample_count:
        return 0.0, 1.0
    low, high = binomtest(success_count, sample_count).proportion_ci(CONFIDENCE_LEVEL, "wilson")
    return float(low), float(high)


def get_valid_pair_mask(
    first_outcomes: NDArray[Any], second_outcomes: NDArray[Any]
) -> NDArray[Any]:
    """Return True for each episode in which the evader crashed in neither evaluation."""
    return (first_outcomes != Outcome.EVADER_CRASH) & (second_outcomes != Outcome.EVADER_CRASH)


def count_discordant_pairs(
    first_outcomes: NDArray[Any], second_outcomes: NDArray[Any]
) -> tuple[int, int]:
    """Count the valid pairs with a capture only in the first, and only in the second evaluation."""
    valid_mask = get_valid_pair_mask(first_outcomes, second_outcomes)
    first_captured = first_outcomes[valid_mask] == Outcome.CAPTURE
    second_captured = second_outcomes[valid_mask] == Outcome.CAPTURE
    only_first, only_second = first_captured & ~second_captured, second_captured & ~first_captured
    return int(only_first.sum()), int(only_second.sum())


def compute_mcnemar_p_value(
    only_first: int, only_second: int, alternative: Literal["greater", "two-sided"]
) -> float:
    """Return the p-value of McNemar's exact test on the counts of discordant pairs.

    The alternative hypothesis "greater" is that the first capture rate exceeds the second.
    """
    from scipy.stats import binomtest

    if not only_first + only_second:
        return 1.0
    return float(binomtest(only_first, only_first + only_second, alternative=alternative).pvalue)


def compute_paired_interval(
    only_first: int, only_second: int, pair_count: int
) -> tuple[float, float]:
    """Return the 95% interval of the first capture rate minus the second, for paired episodes.

    This is the adjusted Wald interval of Bonett and Price (2012). It adds 1 to each discordant
    count, and so keeps its coverage near 100% capture and with few or no discordant pairs.
    """
    from scipy.stats import norm

    adjusted_count = pair_count + 2
    difference = (only_first - only_second) / adjusted_count
    discordant_fraction = (only_first + only_second + 2) / adjusted_count
    standard_error = math.sqrt((discordant_fraction - difference**2) / adjusted_count)
    low, high = norm.interval(CONFIDENCE_LEVEL, difference, standard_error)
    return max(float(low), -1.0), min(float(high), 1.0)


def compute_mean_interval(
    values: ArrayLike, bounds: tuple[float, float] = (0.0, 1.0)
) -> tuple[float, float]:
    """Return the 95% Student's t interval of the mean of `values`, clipped to `bounds`."""
    from scipy.stats import t

    samples = np.asarray(values, float)
    if len(samples) < 2:
        return bounds
    quantile = t.ppf((1 + CONFIDENCE_LEVEL) / 2, len(samples) - 1)
    mean, radius = samples.mean(), quantile * _compute_standard_error(samples)
    return max(float(mean - radius), bounds[0]), min(float(mean + radius), bounds[1])


def compute_paired_t_p_value(
    first_values: ArrayLike, second_values: ArrayLike, alternative: Literal["greater", "two-sided"]
) -> float:
    """Return the p-value of the paired t-test, which is 1 for equal samples or a single pair.

    The alternative hypothesis "greater" is that the first mean exceeds the second.
    """
    from scipy.stats import t

    differences = np.subtract(first_values, second_values, dtype=float)
    if len(differences) < 2 or not differences.any():
        return 1.0
    with np.errstate(divide="ignore"):  # constant differences give an infinite statistic
        statistic = differences.mean() / _compute_standard_error(differences)
    distribution = t(len(differences) - 1)
    if alternative == "greater":
        return float(distribution.sf(statistic))
    return float(2 * distribution.sf(abs(statistic)))


def _compute_standard_error(samples: NDArray[Any]) -> np.float64:
    return samples.std(ddof=1) / np.sqrt(len(samples))
