"""A short, seeded run of `benchmarks/hostile_pair.py`: the pair's guard, and the escape."""

import importlib

import pytest

from helpers import ROOT
from pursuit_deploy.flight.safety.escape import MIN_SEPARATION
from pursuit_sim import load_scenario
from pursuit_sim.config.platforms import RADIUS


@pytest.fixture
def simulate_runs(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = importlib.import_module("hostile_pair")
    monkeypatch.setattr(benchmark, "HOSTILE_TICKS", 300)
    return benchmark.simulate_runs


def assert_safe(results, run_mask):
    assert results.min_separation[run_mask].min() >= MIN_SEPARATION
    assert results.min_clearance[run_mask].min() > RADIUS
    assert not results.has_surface_contact[run_mask].any()
    assert results.is_at_rest[run_mask].all()


def test_guard_keeps_hostile_pilots_apart_and_hands_control_back(simulate_runs):
    results = simulate_runs(load_scenario("pair-random"), 150)
    assert_safe(results, slice(None))
    assert results.min_separation.min() < 0.5  # the guard allows the approach that a capture needs
    assert results.min_clearance.min() < 0.3
    assert results.intervention_count.max() >= 3


def test_escape_keeps_the_separation_that_a_position_hold_loses(simulate_runs):
    scenario = load_scenario("pair-open", {"room.size": [3.5, 3.5, 2.0]})
    held = simulate_runs(scenario, 150, has_faults=True, uses_escape=False)
    run_mask = (held.has_fault.sum(axis=1) == 1) & (held.min_separation < 0.5)
    assert held.min_separation[run_mask].min() < MIN_SEPARATION
    assert_safe(simulate_runs(scenario, 150, has_faults=True, uses_escape=run_mask), run_mask)
