"""Each row of the fault table in docs/flight.md, on a single drone and on each drone of a pair.

These are whole flights through cflib in simulated time. `test_flights` has the keys, a signal and
the killed host, which need a real process.
"""

import signal
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from pursuit_deploy.flight.messages import Phase
from support.flight_testing import read_log
from support.simulated_flight import open_flight

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("simulated_time")]
SUBJECTS = ("single", "pursuer", "evader")
LANDING = [Phase.BRAKE, Phase.LAND, Phase.STOP, Phase.DONE]
DESCENT = [Phase.DESCEND, Phase.STOP, Phase.DONE]


@pytest.fixture
def open_faulty_flight(flight_policy, pair_policy):
    """Yield a flight and the faulty drone's role. On exit, assert the other's normal landing."""

    @contextmanager
    def open_for_subject(subject, lighthouse=True):
        is_single = subject == "single"
        policy, role = (flight_policy, "pursuer") if is_single else (pair_policy, subject)
        with open_flight(policy, lighthouse, evader="circle") as flight:
            yield flight, role
            for other_role in flight.vehicles.keys() - {role}:
                assert flight.result["failure"].startswith(f"{role}: ")
                assert flight.phases[other_role][-4:] == LANDING
                flight.assert_landed(other_role)
            flight.assert_separated()

    return open_for_subject


def assert_all_landed(flight):
    for role, phases in flight.phases.items():
        assert phases[-4:] == LANDING
        flight.assert_landed(role)
    flight.assert_separated()


@pytest.mark.parametrize(
    ("is_pair", "signal_number"),
    [
        (True, signal.SIGTERM),
        (False, signal.SIGHUP),
        (False, signal.SIGTSTP),
        (False, signal.SIGQUIT),
    ],
)
def test_signal_lands_all_drones(flight_policy, pair_policy, is_pair, signal_number):
    with open_flight(pair_policy if is_pair else flight_policy) as flight:
        result = flight.run(
            on_status=lambda: flight.is_pursuing and signal.raise_signal(signal_number)
        )
        assert (result["failure"], result["trials"]) == (None, [])
        assert_all_landed(flight)


def raise_error(flight, command):
    raise ZeroDivisionError("in the policy runner")


PILOT_FAULTS = {
    "frozen frames": (
        lambda flight, command: replace(command, stamp=flight.frame_stamps[9]),
        "no fresh frame",
    ),
    "hung pilot": (lambda *_: threading.Event().wait(), "no fresh frame"),
    "NaN action": (
        lambda _, command: replace(command, action=np.float32([0, np.nan, 0, 0])),
        "the policy's action is not finite",
    ),
    "exception": (raise_error, "a fault in Pursuit: ZeroDivisionError"),
}


@pytest.mark.parametrize(
    ("is_pair", "fault"),
    [
        *((False, fault) for fault in ("frozen frames", "NaN action")),
        *((True, fault) for fault in ("hung pilot", "NaN action", "exception")),
    ],
)
def test_pilot_fault_lands_all_drones(flight_policy, pair_policy, is_pair, fault):
    corrupt_command, reason = PILOT_FAULTS[fault]
    with open_flight(pair_policy if is_pair else flight_policy) as flight:
        flight.transform_commands(
            lambda command: corrupt_command(flight, command) if flight.is_pursuing else command
        )
        assert flight.run()["failure"].startswith(reason)
        assert_all_landed(flight)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_low_battery_lands(open_faulty_flight, subject):
    with open_faulty_flight(subject) as (flight, role):
        flight.inject_when(lambda: flight.frame_stamps, role, "battery=3.2")
        assert "the battery is low (2." in flight.run()["failure"]
        assert_all_landed(flight)


@pytest.mark.parametrize(
    ("subject", "lighthouse", "fault"),
    [
        ("single", True, "packet-rate=180"),
        ("single", False, "delay=0.15"),
        ("pursuer", True, "delay=0.1"),
        ("evader", False, "delay=0.15"),
    ],
)
def test_slow_link_lands(open_faulty_flight, subject, lighthouse, fault):
    with open_faulty_flight(subject, lighthouse) as (flight, role):
        flight.inject_when(lambda: flight.is_pursuing, role, fault.replace("0.15", "0.05"))
        flight.inject_when(lambda: flight.vehicles[role].phase == Phase.LAND, role, fault)
        assert "the link is" in flight.run()["failure"]
        flight.assert_landed(role, speed=1.5)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_radio_outage_lands_when_packets_return(open_faulty_flight, flight_policy, subject):
    with open_faulty_flight(subject) as (flight, role):
        # The firmware holds these rates through the outage. Full ones would reach a wall.
        flight.fix_action([0, 0.1, 0.3, flight_policy.scenario.action.hover])
        stamps = flight.frame_stamps
        flight.inject_when(lambda: flight.is_pursuing, role, "silence")
        flight.inject_when(
            lambda: flight.is_pursuing and time.monotonic() > stamps[9] + 0.4, role, "silence=0"
        )
        assert flight.run()["failure"].endswith("the link is silent")
        assert_all_landed(flight)


@pytest.mark.parametrize(
    ("subject", "fault", "reason"),
    [
        ("single", "pose-loss", "no pose arrives"),
        ("single", "pose-nan", "poses are not finite"),
        ("pursuer", "pose-jump=0.5", "the pose jumped"),
        ("evader", "pose-freeze", "poses are frozen"),
    ],
)
def test_tracker_fault_descends_on_dead_reckoning(
    open_faulty_flight, tmp_path, subject, fault, reason
):
    with open_faulty_flight(subject, lighthouse=False) as (flight, role):
        flight.inject_when(lambda: flight.is_pursuing, role, fault)
        assert reason in flight.run(log_path=tmp_path / "flight.mcap")["failure"]
        assert flight.phases[role][-4:] == [Phase.BRAKE, *DESCENT]
        flight.assert_landed(role, speed=1.5)
    topic = "/evader/tracker/pose" if role == "evader" else "/tracker/pose"
    forwarded = read_log(tmp_path / "flight.mcap")[topic]
    positions = np.array([list(entry["pose"]["position"].values()) for entry in forwarded], float)
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    assert 0 < steps.min() <= steps.max() < 0.25


@pytest.mark.parametrize(
    ("subject", "fault", "reason"),
    [
        ("single", "pose-jump=0.5", "the drone's estimate jumped"),
        ("pursuer", "pose-loss", "Lighthouse is lost"),
        ("evader", "pose-jump=0.5", "the drone's estimate jumped"),
    ],
)
def test_lighthouse_fault_descends_on_dead_reckoning(open_faulty_flight, subject, fault, reason):
    with open_faulty_flight(subject) as (flight, role):
        flight.inject_when(lambda: flight.is_pursuing, role, fault)
        assert reason in flight.run()["failure"]
        assert flight.phases[role][-4:] == [Phase.BRAKE, *DESCENT]
        flight.assert_landed(role, speed=1.5)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_height_jump_descends_blind(open_faulty_flight, flight_policy, subject):
    with open_faulty_flight(subject) as (flight, role):
        # The drone coasts, so from full speed it would reach a wall.
        flight.fix_action([0, 0.08, 0, flight_policy.scenario.action.hover])
        positioning = flight.world.drones[subject == "evader"].positioning
        measure = positioning.measure_with_lighthouse
        positioning.measure_with_lighthouse = lambda now_ms, position, quaternion: measure(
            now_ms, np.add(position, (0, 0, 0.6 * flight.is_pursuing)), quaternion
        )
        assert "the drone's estimate jumped" in flight.run()["failure"]
        assert flight.phases[role][-4:] == [Phase.PURSUE, *DESCENT]
        flight.assert_landed(role, speed=1.5)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_watchdog_stops_motors_after_link_loss(open_faulty_flight, subject):
    with open_faulty_flight(subject, lighthouse=subject == "evader") as (flight, role):
        flight.inject_when(lambda: flight.is_pursuing, role, "silence")
        assert flight.run()["failure"].endswith("the link is silent")
        truth = flight.get_truth(role)
        assert (truth["stage"], truth["motors"]) == ("locked", [0] * 4)
