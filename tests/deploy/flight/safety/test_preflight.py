"""`pursuit check`, through cflib on the emulator."""

import json

import pytest

from helpers import run_pursuit
from pursuit_deploy.evaluation.episodes import evaluate
from pursuit_deploy.flight.offline_check import run_offline_check
from pursuit_deploy.flight.session import FlightSession
from pursuit_deploy.policy import Policy
from pursuit_hardware.emulator.client import emulator_process
from pursuit_sim import load_scenario
from pursuit_sim.utils.errors import RunError
from support.simulated_time import emulator_thread


@pytest.mark.realtime
def test_preflight_passes_healthy_drone_without_starting_motors():
    with emulator_process(load_scenario("flight-open"), lighthouse=False) as emulator:
        process = run_pursuit(
            "check", "flight-open", "--uri", emulator.uri, "--json",
            "--mocap", "mock://?rigid_bodies=cf(0,0,0.02,1,0,0,0)", "--body", "cf",
        )  # fmt: skip
        assert emulator.truth()["stage"] == "checks_passed"
    assert (process.returncode, json.loads(process.stdout)["passed"]) == (0, True), process.stdout


@pytest.mark.parametrize(
    ("scenario", "faults", "failed", "detail"),
    [
        ("flight-open-plus", [], ["airframe"], "is for a Crazyflie 2.1 Brushless"),
        (
            "flight-open",
            ["battery=3.78", "loss=0.3"],
            ["battery", "link"],
            "3.78 V: charge it to 3.87",
        ),
        ("flight-open", ["packet-rate=200"], ["link"], "the limits are"),
        ("flight-open", ["pose-jump=2.6"], ["place"], "take-off needs 0.7 m"),
        ("flight-open", ["pose-loss"], ["estimate"], "no Lighthouse fix"),
    ],
)
def test_preflight_reports_failed_checks(
    simulated_time, flight_policy, monkeypatch, scenario, faults, failed, detail
):
    monkeypatch.setattr("pursuit_deploy.flight.safety.preflight._SETTLE_SECONDS", 1.5)
    with (
        emulator_thread(load_scenario(scenario), faults=faults) as emulator,
        FlightSession(flight_policy, emulator.uri) as flight,
    ):
        assert not flight.run_preflight()
    failures = [check for check in flight.checks if not check.passed]
    assert [check.name for check in failures] == failed
    assert detail in failures[0].detail


@pytest.mark.parametrize(
    ("origin", "detail"),
    [([3.5, 0, 0], "must stand inside the room"), ([0, 0, 0.8], "must stand on the floor")],
)
def test_preflight_fails_wrong_tracker_origin(simulated_time, flight_policy, origin, detail):
    with (
        emulator_thread(load_scenario("flight-open", {"room.tracker_origin": origin})) as emulator,
        FlightSession(flight_policy, emulator.uri) as flight,
    ):
        assert not flight.run_preflight()
    (failure,) = (check for check in flight.checks if not check.passed)
    assert (failure.name, detail in failure.detail) == ("place", True)


def test_poor_offline_result_prevents_flight_in_default_emulator_room(simulated_time, monkeypatch):
    monkeypatch.setattr("pursuit_deploy.flight.offline_check.EPISODE_COUNT", 8)
    monkeypatch.setattr("pursuit_deploy.flight.offline_check.MIN_CAPTURE_RATE", 1.01)
    with (
        emulator_thread(load_scenario("flight-open")) as emulator,
        FlightSession(Policy("flight-random"), emulator.uri) as flight,
    ):
        with pytest.raises(RunError, match=r"offline: .* capture in 8 simulated episodes"):
            flight.run_flight(1, None)
        assert emulator.truth()["stage"] == "checks_passed"
    assert [check.name for check in flight.checks if not check.passed] == ["offline"]


def test_preflight_passes_drone_facing_backwards(simulated_time, flight_policy):
    with (
        emulator_thread(flight_policy.scenario, False, ["heading=180"]) as emulator,
        FlightSession(flight_policy, emulator.uri, mocap="emulator", body="cf") as flight,
    ):
        assert flight.run_preflight(), flight.checks


def test_preflight_detects_changed_gains_and_slow_link_and_selects_pid(
    simulated_time, flight_policy
):
    with (
        emulator_thread(flight_policy.scenario) as emulator,
        FlightSession(flight_policy, emulator.uri) as flight,
    ):
        flight.vehicle.link.set_parameter("pid_rate.pitch_kp", 150)
        flight.vehicle.link.set_parameter("stabilizer.controller", 2)
        emulator.inject("delay=0.04")
        flight.run_preflight()
        assert flight.vehicle.link.get_parameter("stabilizer.controller") == 1
    failures = {check.name: check.detail for check in flight.checks if not check.passed}
    assert list(failures) == ["gains", "link"]
    assert failures["gains"] == "pid_rate.pitch_kp is 150, not 200"


def test_pair_preflight_checks_each_drone_and_their_separation(simulated_time, pair_policy):
    with (
        emulator_thread(pair_policy.scenario, faults=["evader:battery=3.7"]) as emulator,
        FlightSession(pair_policy, emulator.uri, evader_uri=emulator.evader_uri) as flight,
    ):
        x, y, _ = emulator.world.get_ground_truth(1)["position"]
        emulator.carry_to((x, y + 0.7, 0), speed=2.0)
        assert not flight.run_preflight()
    failures = {check.name: check.detail for check in flight.checks if not check.passed}
    assert list(failures) == ["evader battery", "separation"]
    assert "must stand 1.0 m apart" in failures["separation"]
    assert {"pursuer link", "evader link"} <= {check.name for check in flight.checks}


def test_offline_check_of_follow_policy_uses_follow_fraction(flight_policy, monkeypatch):
    monkeypatch.setattr("pursuit_deploy.flight.offline_check.FOLLOW_EPISODE_COUNT", 2)
    scenario = load_scenario("pair-open", {"episode.task": "follow", "episode.seconds": 4})
    check = run_offline_check(flight_policy, scenario, None)
    fraction = evaluate(flight_policy, scenario, 2)["follow_fraction"]
    assert check.detail.startswith(f"{fraction:.1%} following in 2 simulated episodes")
    assert check.passed == (fraction >= 0.7)
