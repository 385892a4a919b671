"""The polynomial approximations of trigonometric functions."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pursuit_sim.kernels.core import vector_math


@given(st.floats(-1e3, 1e3), st.floats(-1e3, 1e3))
def test_atan2_matches_the_standard_library(y, x):
    if math.hypot(x, y) > 1e-100:
        assert vector_math.atan2(y, x) == pytest.approx(math.atan2(y, x), abs=3e-8)


@given(st.floats(-6300, 6300))
def test_sincos_matches_the_standard_library(angle):
    assert vector_math.sincos(angle) == pytest.approx((math.sin(angle), math.cos(angle)), abs=1e-11)
