"""Whole flights of two emulated drones through cflib, in simulated time."""

import numpy as np
import pytest

from pursuit_deploy.flight.messages import Phase
from pursuit_deploy.flight.remote_session import RemoteFlightSession
from pursuit_deploy.flight.result import load_result, save_result
from pursuit_deploy.flight.session import FlightSession
from pursuit_sim.constants import Evader, Outcome
from support.dongle import RADIO_URIS, EmulatedDongle, install_dongle
from support.flight_testing import read_log
from support.simulated_flight import ROLES, SimulatedFlight, open_flight
from support.simulated_time import emulator_thread

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("simulated_time")]


def assert_safe_flight(flight, speed=0.6):
    for role in ROLES:
        flight.assert_landed(role, speed)
    flight.assert_separated()


def get_separation(flight):
    return flight.get_truth("pursuer")["separation"]


def test_pair_flies_episodes_on_one_crazyradio(pair_policy, tmp_path, monkeypatch):
    (tmp_path / "room.yaml").write_text("room: {size: [6, 5, 2]}")
    with emulator_thread(pair_policy.scenario, radio_count=2) as emulator:
        dongle = EmulatedDongle(emulator.uri, emulator.evader_uri)
        install_dongle(monkeypatch, lambda: dongle)
        with FlightSession(
            pair_policy, RADIO_URIS[0], tmp_path / "room.yaml", evader_uri=RADIO_URIS[1]
        ) as session:
            flight = SimulatedFlight(session, emulator)
            result = flight.run(2, tmp_path / "flight.mcap", go=True)
            assert (result["failure"], result["contacts"], len(result["trials"])) == (None, 0, 2)
            assert_safe_flight(flight)
    assert Phase.SETTLE in flight.phases["evader"]
    true_separation = flight.get_truth("pursuer")["min_separation"]
    assert result["min_separation_m"] >= true_separation - 0.02
    log = read_log(tmp_path / "flight.mcap")
    assert len(log["/evader/setpoint/velocity"]) > 10
    assert {"/evader/state", "/evader/health", "/evader/phase"} <= log.keys()


def test_interventions_brake_both_and_hand_back_in_follow_task(pair_policy, tmp_path):
    overrides = {"episode.task": "follow", "episode.seconds": 8}
    with open_flight(pair_policy, False, overrides=overrides, evader="circle") as flight:
        result = flight.run(1, tmp_path / "flight.mcap")
        assert_safe_flight(flight)
    save_result(tmp_path / "result.json", result, flight.session)
    (episode,) = load_result(tmp_path / "result.json")[1]
    assert (result["failure"], result["task"], result["capture_rate"]) == (None, "follow", None)
    assert (episode.evader, episode.outcome, episode.seconds) == (Evader.CIRCLE, Outcome.TIMEOUT, 8)
    assert 0 < result["follow_fraction"] == episode.follow_fraction <= 1
    assert result["interventions"] == episode.intervention_count >= 2
    assert (np.diff(episode.braking.astype(int)) == 1).sum() == episode.intervention_count
    log = read_log(tmp_path / "flight.mcap")
    piloted_count = (~episode.braking).sum()
    assert len(log["/setpoint/rates"]) == len(log["/evader/setpoint/velocity"]) == piloted_count
    assert sum(entry["braking"] for entry in log["/intervention"]) == episode.intervention_count


def test_evader_follows_trajectory_file(pair_policy, tmp_path):
    path = tmp_path / "line.csv"
    path.write_text("t,x,y,z\n0,-1.5,1.5,1\n4,1.0,1.5,1.2\n")
    overrides = {"episode.task": "follow", "episode.seconds": 5}
    with open_flight(pair_policy, overrides=overrides, evader=path) as flight:
        flight.fix_action([0, 0, 0, pair_policy.scenario.action.hover])
        positions = []
        for condition in (lambda: flight.frame_stamps, lambda: len(flight.frame_stamps) > 120):
            flight.call_when(
                condition, lambda: positions.append(flight.get_truth("evader")["position"])
            )
        assert flight.run(1)["trials"][0]["evader"] == "trajectory"
        assert_safe_flight(flight)
    np.testing.assert_allclose(positions, [[-1.5, 1.5, 1], [1.0, 1.5, 1.2]], atol=0.2)


def get_closing_speed(flight):
    pursuer, evader = map(flight.get_truth, ROLES)
    offset = np.subtract(evader["position"], pursuer["position"])
    return np.dot(pursuer["velocity_w"], offset) / np.linalg.norm(offset)


def test_evader_moves_clear_of_silent_pursuer(pair_policy):
    """If the evader only brakes, the pursuer passes it at 0.56 m."""
    with open_flight(pair_policy, evader="hover") as flight:
        flight.inject_when(
            lambda: flight.frame_stamps and get_closing_speed(flight) > 0.6, "pursuer", "silence"
        )
        assert flight.run()["failure"] == "pursuer: the link is silent"
        flight.assert_landed("evader")
        assert flight.get_truth("evader")["min_separation"] > 0.9


def test_both_drones_descend_apart_when_motion_capture_fails(pair_policy):
    with open_flight(pair_policy, False, evader="hover") as flight:
        for role in ROLES:
            flight.inject_when(
                lambda: flight.frame_stamps and get_separation(flight) < 0.9, role, "pose-loss"
            )
        assert "no pose arrives" in flight.run()["failure"]
        assert all(Phase.DESCEND in phases for phases in flight.phases.values())
        assert_safe_flight(flight, speed=1.5)


def test_other_drone_lands_when_motors_stop(pair_policy):
    with open_flight(pair_policy) as flight:
        flight.call_when(
            lambda: flight.is_pursuing, flight.vehicles["evader"].link.send_emergency_stop
        )
        assert flight.run()["failure"] == "evader: the drone has stopped its motors"
        flight.assert_landed("pursuer")
        assert flight.result["contacts"] == 1


def test_swapped_bodies_abort_before_evader_takes_off(pair_policy):
    with open_flight(pair_policy, False, body="evader", evader_body="cf") as flight:
        assert "the two bodies are not swapped" in flight.run()["failure"]
        assert flight.phases["evader"] == [Phase.GROUND, Phase.DONE]
        assert_safe_flight(flight, speed=1.5)


def test_failed_test_pulse_of_evader_lands_both(pair_policy):
    with open_flight(pair_policy, faults=["evader:flip-roll"], pulses=True) as flight:
        failure = flight.run()["failure"]
        assert failure.startswith("evader: the roll response to a test pulse is inverted")
        assert_safe_flight(flight)


def test_remote_session_refuses_identification_of_pair(pair_policy):
    replies = []
    with (
        emulator_thread(pair_policy.scenario) as emulator,
        RemoteFlightSession(
            pair_policy, emulator.uri, print, None, evader_uri=emulator.evader_uri
        ) as session,
    ):
        session.submit_request("identify", lambda *reply: replies.append(reply))
    assert replies == [(False, "identification flies one drone: launch it without evader_uri")]
