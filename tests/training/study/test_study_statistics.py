"""Statistics over the seeds of a study."""

import numpy as np
import pytest

from pursuit_training.study.statistics import (
    estimate_improvement_probability,
    estimate_iqm,
    estimate_iqm_curve,
)


def test_iqm_discards_lowest_and_highest_quartile():
    value, low, high = estimate_iqm([100, 1, 2, 3, 4, 5, 6, -100])
    assert low < value == 3.5 < high
    assert np.isnan(estimate_iqm([7.0])[1:]).all()


def test_improvement_probability_counts_tie_as_half():
    assert estimate_improvement_probability([1, 2, 3], [2, 0])[0] == pytest.approx(4.5 / 6)
    assert estimate_improvement_probability([5, 6], [1, 2]) == (1, 1, 1)


def test_iqm_curve_resamples_curves_on_common_grid():
    curves = [{"x": [0, end], "y": [0, 10]} for end in (1, 2)]
    grid, (iqm, *_) = estimate_iqm_curve(curves, "x", "y")
    assert np.interp([0.5, 1.5], grid, iqm) == pytest.approx([3.75, 8.75])
