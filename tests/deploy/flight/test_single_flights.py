"""Whole flights of one emulated drone through cflib, in simulated time."""

import runpy

import numpy as np
import pytest

from helpers import ROOT
from pursuit_deploy.flight.messages import Phase
from pursuit_deploy.flight.session import FlightSession
from pursuit_deploy.logs.recording import Recording
from pursuit_deploy.policy import Policy
from pursuit_hardware.frames import TrackerFrame
from pursuit_sim import load_scenario
from support.dongle import EmulatedDongle, install_dongle
from support.flight_testing import TURNED_ORIGIN, TURNED_ROOM, create_policy_for_scenario
from support.simulated_flight import SimulatedFlight, open_flight
from support.simulated_time import emulator_thread

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("simulated_time")]


def test_link_survives_more_retries_than_cflib_allows(flight_policy, tmp_path, monkeypatch):
    (tmp_path / "room.yaml").write_text("room: {size: [6, 5, 2]}")
    with emulator_thread(flight_policy.scenario) as emulator:
        dongle = EmulatedDongle(emulator.uri)
        install_dongle(monkeypatch, lambda: dongle)
        with FlightSession(flight_policy, "radio://0/80/2M", tmp_path / "room.yaml") as session:
            flight = SimulatedFlight(session, emulator)
            flight.call_when(
                lambda: session.vehicle.phase == Phase.TRANSIT, lambda: dongle.start_outage(0.8)
            )
            assert flight.run(1, tmp_path / "log.mcap", go=True)["failure"] == "the link is silent"
        assert dongle.failed_count > 100  # cflib's default limit
        flight.assert_landed("pursuer")


@pytest.mark.parametrize("axes", ["y-up", "z-down", "left-handed"])
def test_wrong_tracker_frame_is_reported_after_hop(flight_policy, axes):
    overrides = {"room.tracker_origin": [0, 0, 0], "room.tracker_heading_deg": 0}
    with open_flight(flight_policy, False, [axes], overrides) as flight:
        assert flight.run()["failure"].startswith("the tracker's frame is wrong")
        flight.assert_landed("pursuer", speed=1.5)


def test_flight_succeeds_with_declared_y_up_tracker(flight_policy):
    with open_flight(flight_policy, False, ["y-up"], pulses=True, up_axis="y") as flight:
        result = flight.run(1)
        assert (result["failure"], result["capture_rate"]) == (None, 1)
        assert result["min_separation_m"] < 0.4
        flight.assert_landed("pursuer")


def test_random_room_policy_flies_on_lighthouse_with_turned_origin(tmp_path):
    scenario = load_scenario("flight-random").with_room(load_scenario(TURNED_ROOM))
    with (
        emulator_thread(scenario) as emulator,
        FlightSession(Policy("flight-random"), emulator.uri, TURNED_ROOM) as session,
    ):
        flight, start = SimulatedFlight(session, emulator), emulator.truth()["position"]
        result = flight.run(1, tmp_path / "flight.mcap")
        assert (result["failure"], len(result["trials"])) == (None, 1)
        flight.assert_landed("pursuer")
        end = emulator.truth()["position"]
    recording = Recording(tmp_path / "flight.mcap")
    assert (recording.room, recording.obstacles) == (scenario.room, list(scenario.obstacles))
    assert recording.preflight_checks[0][:2] == ("offline", True)
    positions = recording.get_series("/drone/state")["position"]
    np.testing.assert_allclose(positions[[0, -1]], [start, end], atol=0.05)


def test_pair_policy_keeps_cautious_rule_for_evader_that_someone_else_flies(tmp_path):
    overrides = {"evader.tracked": True, "evader.controlled": True, "episode.capture_distance": 0.4}
    policy = create_policy_for_scenario("flight-open-plus", tmp_path, overrides)
    scenario = load_scenario(policy.scenario, TURNED_ORIGIN)
    poses = {"mocap": "emulator", "body": "cf", "evader_body": "evader"}
    with (
        emulator_thread(scenario, lighthouse=False, drone_count=1) as emulator,
        FlightSession(policy, emulator.uri, scenario=scenario, **poses) as session,
    ):
        flight = SimulatedFlight(session, emulator)
        flight.fix_action([0, 0.25, 0, policy.scenario.action.hover + 0.1])
        result = flight.run(1)
        assert (result["failure"], result["trials"][0]["outcome"]) == (None, "guard")
        flight.assert_landed("pursuer")
        assert emulator.truth()["min_separation"] > 0.25
        tracker_position = emulator.watch()["evader"][:3]
    evader = TrackerFrame.from_room(scenario.room).to_room_position(tracker_position)
    np.testing.assert_allclose(session.vehicle.evader_pose.position, evader, atol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_first_flights_of_the_fault_benchmark_are_safe(monkeypatch, seed):
    monkeypatch.setattr("pursuit_hardware.emulator.client.emulator_process", emulator_thread)
    record = runpy.run_path(ROOT / "benchmarks/faults.py")["run_flight"](seed, None)
    assert record.injected
    assert not record.is_unsafe
