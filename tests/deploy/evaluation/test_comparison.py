import csv

import numpy as np
import pytest

from pursuit_deploy.evaluation import compare_policies, evaluate
from pursuit_deploy.evaluation.comparison import compare_capture_rates
from pursuit_deploy.evaluation.records import EpisodeRecords
from pursuit_deploy.policy import Policy
from pursuit_sim import InputError
from pursuit_sim.constants import Outcome


def test_policy_does_not_differ_from_itself(flight_policy):
    completed_counts = []
    result = compare_policies([flight_policy] * 2, episodes=6, on_progress=completed_counts.append)
    assert result["policies"] == [evaluate(flight_policy, episodes=6)] * 2
    (comparison,) = result["comparisons"]
    assert (comparison["capture_difference"], comparison["p_value"]) == (0, 1)
    assert result["notes"] == []
    assert completed_counts == sorted(completed_counts)
    assert completed_counts[-1] == 12


def test_policies_run_same_episodes_of_baseline_scenario(tiny_policy, tmp_path):
    path = tmp_path / "episodes.csv"
    result = compare_policies([Policy("open"), tiny_policy], episodes=20, episodes_csv=path)
    assert [policy["scenario"] for policy in result["policies"]] == ["open", "open"]
    assert "obstacles" in result["notes"][0]
    (comparison,) = result["comparisons"]
    low, high = comparison["capture_difference_interval"]
    assert low <= comparison["capture_difference"] <= high < -0.5
    assert comparison["p_value"] < 0.001
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    episodes = [(row["episode"], row["evader"]) for row in rows]
    assert episodes[:20] == episodes[20:]
    assert {row["policy"] for row in rows[20:]} == {str(tiny_policy.path)}


def test_comparison_refuses_action_scales_that_change_start_heights(flight_policy):
    with pytest.raises(InputError, match="cannot run the same episodes"):
        compare_policies([flight_policy, Policy("open")], overrides={"airframe.mass": 0.05})


def test_comparison_requires_two_policies(flight_policy):
    with pytest.raises(InputError, match="2 or more policies, not 1"):
        compare_policies([flight_policy])


def test_difference_is_undefined_without_valid_pairs():
    records = EpisodeRecords.create_empty(2)
    np.copyto(records.outcomes, Outcome.EVADER_CRASH.value)
    comparison = compare_capture_rates(records, records)
    assert (comparison["paired_episodes"], comparison["capture_difference"]) == (0, None)
