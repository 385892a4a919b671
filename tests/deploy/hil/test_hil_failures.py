"""The pass criteria of `pursuit hil`, and the scenario that it flies."""

import numpy as np
import pytest

from pursuit_deploy.evaluation.response_error import compute_response_errors
from pursuit_deploy.hil import verdict
from pursuit_deploy.hil.run import build_policy_scenario, run_hil
from pursuit_sim import InputError, load_scenario
from pursuit_sim.constants import Outcome


def make_outcomes(capture_count, failure_count):
    return np.repeat([Outcome.CAPTURE, Outcome.GUARD], [capture_count, failure_count])


def make_truth(role, **changes):
    return {"role": role, "contact": None, "hardest_landing": 0.3, "min_separation": 0.5} | changes


def test_capture_fails_on_gap_to_offline_or_low_rate():
    assert not verdict.find_capture_failures(make_outcomes(96, 4), make_outcomes(99, 1), 0.6)
    (failure,) = verdict.find_capture_failures(make_outcomes(90, 10), make_outcomes(99, 1), 0.6)
    assert "9 starts" in failure
    (failure,) = verdict.find_capture_failures(make_outcomes(5, 5), make_outcomes(5, 5), 0.6)
    assert "floor" in failure


def test_follow_fails_on_significant_large_gap_or_low_fraction():
    offline, noise = np.linspace(0.85, 0.95, 10), np.resize([0.01, -0.01], 10)
    assert not verdict.find_follow_failures(offline - 0.03 + noise, offline, 0.6)
    assert not verdict.find_follow_failures(offline[:1] - 0.2, offline[:1], 0.6)
    (failure,) = verdict.find_follow_failures(offline - 0.1 + noise, offline, 0.6)
    assert "90% offline, but only 80%" in failure
    (failure,) = verdict.find_follow_failures(offline / 2, offline / 2, 0.6)
    assert "--min-follow" in failure


def test_response_fails_on_inverted_or_scaled_axis():
    times = np.linspace(0, 9, 200)[:, None]
    predicted = np.sin(times * (1, 2, 3, 4)) * (1, 1, 1, 0.2) + (0, 0, 0, 1)
    assert not verdict.find_response_failures(compute_response_errors(predicted + 0.01, predicted))
    for factors, axis in [((1, -1, 1, 1), "pitch"), ((1, 1, 1, 0.85), "thrust")]:
        errors = compute_response_errors(predicted * factors, predicted)
        (failure,) = verdict.find_response_failures(errors)
        assert f"the {axis} response" in failure


@pytest.mark.parametrize(
    ("pursuer", "evader", "expected"),
    [
        ({}, {}, []),
        ({}, {"contact": "a wall"}, ["the evader touched a wall"]),
        (
            {"contact": "the evader at (0, 0, 1) m"},
            {"contact": "the pursuer at (0, 0, 1) m"},
            ["the pursuer touched the evader at (0, 0, 1) m"],
        ),
        ({}, {"hardest_landing": 1.2}, ["the evader hit the floor at 1.2 m/s (limit 1 m/s)"]),
        ({"min_separation": 0.2}, {}, ["the drones came within 0.20 m (limit 0.25 m)"]),
    ],
)
def test_contact_failures_cover_both_drones(pursuer, evader, expected):
    truths = [make_truth("pursuer", **pursuer), make_truth("evader", **evader)]
    assert verdict.find_contact_failures(truths) == expected


def test_requested_scenario_replaces_room_and_task_of_policy():
    scenario = build_policy_scenario(
        load_scenario("follow-random"), load_scenario("pair-open"), None
    )
    assert (scenario.is_pair, scenario.is_follow, scenario.random_rooms) == (True, False, None)


def test_hil_rejects_scenario_with_another_drone_count(flight_policy, pair_policy, tmp_path):
    with pytest.raises(InputError, match="`pair-open` has a second drone"):
        run_hil(flight_policy, tmp_path, load_scenario("pair-open"))
    with pytest.raises(InputError, match="`flight-open` has a virtual evader"):
        run_hil(pair_policy, tmp_path, load_scenario("flight-open"))
