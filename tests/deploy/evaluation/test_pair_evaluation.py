"""Interventions, contacts and following in `pursuit eval`, and the option `--evader`."""

import csv
import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

from pursuit_cli.evaluation_report import format_sweep
from pursuit_cli.main import app
from pursuit_deploy.evaluation import evaluate, robustness_sweep
from pursuit_deploy.evaluation.metrics import summarise_task
from pursuit_deploy.policy import Policy, get_evader_overrides
from pursuit_sim import InputError, load_scenario
from pursuit_sim.constants import Outcome

SHORT_FOLLOW_OPTIONS = ("--room=flight-open", "--set=episode.seconds=4")


def run_command(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def read_column(path, name):
    with path.open(newline="") as file:
        return np.array([float(row[name]) for row in csv.DictReader(file)])


@pytest.mark.parametrize(
    ("scenario", "overrides", "expected"),
    [("flight-open", {}, 1), ("flight-open", {"evader.tracked": True}, 2), ("pair-open", {}, 3)],
)
def test_contacts_involve_the_evader_only_if_it_is_real(scenario, overrides, expected):
    outcomes = [Outcome.COLLISION, Outcome.CAPTURE, Outcome.EVADER_CRASH, Outcome.OUT_OF_BOUNDS]
    columns = ([*outcomes, Outcome.GUARD], [1, 0.1, 1, 1, np.nan], [0] * 5, [0] * 5)
    summary = summarise_task(load_scenario(scenario, overrides), *columns)
    assert (summary["contacts"], summary["intervention_rate"]) == (expected, 0.2)


def test_summary_without_episodes_has_no_rates():
    summary = summarise_task(load_scenario("follow-random"), [], [], [], [])
    assert {key for key, value in summary.items() if value is not None} == {"task", "contacts"}


def test_guard_brakes_a_policy_for_a_virtual_evader_in_a_pair(tmp_path):
    policy, path = Policy("flight-random"), tmp_path / "episodes.csv"
    scenario = policy.resolve_scenario("pair-open", {"episode.seconds": 4})
    result = evaluate(policy, scenario, episodes=12, episodes_csv=path)
    assert result["intervention_rate"] == np.mean(read_column(path, "interventions") > 0) > 0
    assert result["contacts"] == read_column(path, "contact").sum() == 0
    assert result["min_separation_m"] > 0.25
    assert result["follow_fraction"] is None


def test_follow_fraction_is_the_score_of_a_follow_scenario(tmp_path):
    path = tmp_path / "episodes.csv"
    arguments = ("eval", "follow-random", *SHORT_FOLLOW_OPTIONS, "--episodes=6")
    result = json.loads(run_command(*arguments, "--episodes-csv", path, "--json"))
    low, high = result["follow_interval"]
    assert low <= result["follow_fraction"] <= high
    assert 0 < result["follow_fraction"] == read_column(path, "follow_fraction").mean()
    assert result["capture_rate"] is None
    report = run_command(*arguments)
    for text in ("Follow fraction in follow-random@flight-open", "completed", "contacts in 0 of 6"):
        assert text in report
    assert "timeout" not in report
    assert "capture" not in report.lower()


def test_render_reports_following_and_interventions(tmp_path):
    arguments = ("render", "follow-random", *SHORT_FOLLOW_OPTIONS, "--episodes=1", "--evader=hover")
    report = run_command(*arguments, "--out", tmp_path / "video.mp4")
    assert re.search(r"\(completed at \d+% following( with \d+ interventions?)?\)", report)


def test_comparison_in_a_follow_scenario_pairs_follow_fractions():
    arguments = ("eval", "follow-random", "flight-random", *SHORT_FOLLOW_OPTIONS, "--episodes=4")
    result = json.loads(run_command(*arguments, "--json"))
    first, second = (policy["follow_fraction"] for policy in result["policies"])
    assert result["comparisons"][0]["follow_difference"] == pytest.approx(second - first)
    assert "Follow fraction minus that of policy 1" in run_command(*arguments)


def test_sweep_perturbs_both_drones_and_scores_following(tmp_path, monkeypatch):
    policy = Policy("follow-random")
    scenario = policy.resolve_scenario(overrides={"episode.seconds": 4}, room="flight-open")
    env = robustness_sweep.create_perturbed_env(policy.scenario, scenario, 2, "mass", 1.2)
    env.reset(seed=0)
    for role in ("pursuer", "evader"):
        masses = env.simulator.env_states[role]["airframe"]["mass"]
        assert masses == pytest.approx(1.2 * scenario.airframe.mass)
    axes = {"lost_masks": robustness_sweep.Axis("lost masks", (0, 1))}
    monkeypatch.setattr(robustness_sweep, "AXES", axes)
    result = robustness_sweep.run_sweep(policy, tmp_path / "sweep.png", scenario, episodes=6)
    with_mask, without_mask = result["sweep"]["lost_masks"]["points"]
    assert with_mask["follow_fraction"] > without_mask["follow_fraction"]
    table = format_sweep(result, {"lost_masks": ""})[0]
    assert table.columns[-1].header == "follow fraction within 5 points"


def test_evader_option_selects_one_behaviour_or_a_trajectory(tmp_path):
    (path := tmp_path / "path.csv").write_text("x,y,z\n1,0,1\n0,1,1\n")
    for source, expected in (("potential-field", "potential_field"), (path, "trajectory")):
        arguments = ("eval", "pair-random", "--room=flight-open", "--set=episode.seconds=0.2")
        result = json.loads(run_command(*arguments, "--evader", source, "--episodes=8", "--json"))
        assert list(result["by_evader"]) == [expected]
    with pytest.raises(InputError, match="give a CSV file or one of hover, circle"):
        get_evader_overrides("cirle")
    with pytest.raises(InputError, match="give --room"):
        run_command("render", "pair-random", "--evader", path, "--out", tmp_path / "video.mp4")
