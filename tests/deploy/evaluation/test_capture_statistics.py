import functools

import numpy as np
import pytest
from scipy import stats

from pursuit_deploy.evaluation import statistics
from pursuit_sim.constants import Outcome


@pytest.mark.parametrize(
    ("success_count", "sample_count", "expected"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (29, 29, (0.8830, 1)), (0, 0, (0, 1))],
)
def test_wilson_interval_matches_reference_values(success_count, sample_count, expected):
    actual = statistics.compute_wilson_interval(success_count, sample_count)
    assert actual == pytest.approx(expected, abs=1e-4)


def test_evader_crash_in_either_evaluation_voids_pair():
    capture, timeout, crash = Outcome.CAPTURE, Outcome.TIMEOUT, Outcome.EVADER_CRASH
    first = np.array([capture, capture, capture, timeout, capture, crash, timeout])
    second = np.array([capture, timeout, Outcome.GUARD, capture, crash, capture, timeout])
    assert statistics.count_discordant_pairs(first, second) == (2, 1)
    assert statistics.get_valid_pair_mask(first, second).sum() == 5


@pytest.mark.parametrize(
    ("only_first", "only_second", "alternative", "expected"),
    [
        (6, 0, "greater", 1 / 64),
        (0, 6, "greater", 1),
        (1, 5, "two-sided", 14 / 64),
        (0, 0, "greater", 1),
        (0, 0, "two-sided", 1),
    ],
)
def test_mcnemar_p_value_is_binomial_tail(only_first, only_second, alternative, expected):
    actual = statistics.compute_mcnemar_p_value(only_first, only_second, alternative)
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("pair_count", "first_probability", "second_probability"),
    [(1000, 0.002, 0), (1000, 0.003, 0), (1000, 0.001, 0.006), (200, 0.02, 0.01), (20, 0.3, 0.1)],
)
def test_paired_interval_covers_true_difference(pair_count, first_probability, second_probability):
    probabilities = (first_probability, second_probability, 0)  # the last takes the remainder
    samples = np.random.default_rng(0).multinomial(pair_count, probabilities, 4000)
    compute_interval = functools.cache(statistics.compute_paired_interval)
    low, high = np.transpose([compute_interval(*counts[:2], pair_count) for counts in samples])
    difference = first_probability - second_probability
    assert np.mean((low <= difference) & (difference <= high)) > 0.93


def test_paired_interval_is_narrow_and_bounded():
    assert statistics.compute_paired_interval(0, 0, 1000) == pytest.approx(
        (-0.00277, 0.00277), abs=1e-5
    )
    assert statistics.compute_paired_interval(5, 0, 5)[1] == 1
    assert statistics.compute_paired_interval(0, 0, 0) == (-1, 1)


@pytest.mark.parametrize("alternative", ["greater", "two-sided"])
def test_follow_statistics_match_scipy(alternative):
    first, second = np.random.default_rng(0).uniform(0, 1, (2, 12))
    expected = stats.ttest_rel(first, second, alternative=alternative).pvalue
    actual = statistics.compute_paired_t_p_value(first, second, alternative)
    assert actual == pytest.approx(expected)
    expected_interval = stats.ttest_1samp(first, 0).confidence_interval()
    assert statistics.compute_mean_interval(first) == pytest.approx(expected_interval)


def test_follow_statistics_are_finite_for_degenerate_samples():
    assert statistics.compute_mean_interval([0.5]) == statistics.compute_mean_interval([0, 1])
    assert statistics.compute_mean_interval([0.5, 0.5]) == (0.5, 0.5)
    assert statistics.compute_paired_t_p_value([1, 0], [1, 0], "two-sided") == 1
    assert statistics.compute_paired_t_p_value([1, 1], [0, 0], "two-sided") == 0
