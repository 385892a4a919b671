"""Statistics over seeds, as recommended by Agarwal et al. (NeurIPS 2021)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

CURVE_POINT_COUNT = 200

Estimate = tuple[Any, Any, Any]  # the value, and the bounds of its 95% confidence interval


def _bootstrap_estimate(
    statistic: Callable[..., Any], samples: list[NDArray[Any]], resample_count: int
) -> Estimate:
    value = statistic(*samples, axis=0)
    if min(map(len, samples)) < 2:  # a single seed has no interval
        return value, value * np.nan, value * np.nan
    result = stats.bootstrap(
        samples,
        statistic,
        n_resamples=resample_count,
        axis=0,
        method="percentile",
        batch=500,
        rng=0,
    )
    return value, *result.confidence_interval


def estimate_iqm(scores: ArrayLike, resample_count: int = 20_000) -> Estimate:
    """Estimate the interquartile mean (IQM) over the first axis."""
    return _bootstrap_estimate(
        lambda x, axis: stats.trim_mean(x, 0.25, axis), [np.asarray(scores)], resample_count
    )


def estimate_improvement_probability(scores: ArrayLike, baseline_scores: ArrayLike) -> Estimate:
    """Estimate the probability that a score exceeds a baseline score. A tie counts as 0.5."""

    def compute_probability(x: NDArray[Any], y: NDArray[Any], axis: int) -> Any:
        win_count = stats.mannwhitneyu(x, y, axis=axis, method="asymptotic").statistic
        return win_count / (x.shape[axis] * y.shape[axis])

    samples = [np.asarray(scores), np.asarray(baseline_scores)]
    return _bootstrap_estimate(compute_probability, samples, 2_000)


def estimate_iqm_curve(
    curves: list[dict[str, list[float]]], x_key: str, y_key: str
) -> tuple[NDArray[np.float64], Estimate]:
    """Return a common x grid and the IQM of the curves on it.

    The grid extends to the end of the longest curve. A shorter curve keeps its last value.
    """
    start = min(curve[x_key][0] for curve in curves)
    end = max(curve[x_key][-1] for curve in curves)
    grid = np.linspace(start, end, CURVE_POINT_COUNT)
    resampled_curves = [np.interp(grid, curve[x_key], curve[y_key]) for curve in curves]
    return grid, estimate_iqm(resampled_curves, 2_000)
