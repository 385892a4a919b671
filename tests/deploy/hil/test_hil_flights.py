"""`pursuit hil` on the emulator: one flight in real time, and the others in simulated time."""

import json
import re

import pytest
from mcap.reader import make_reader
from typer.testing import CliRunner

from helpers import run_pursuit_json
from pursuit_cli.main import app
from pursuit_deploy.flight.messages import Phase
from pursuit_deploy.hil.run import run_hil
from pursuit_deploy.logs.recording import Recording
from pursuit_deploy.logs.replay import replay_log
from pursuit_deploy.logs.timeline import read_timeline
from pursuit_deploy.policy import Policy
from pursuit_hardware.emulator.client import EmulatorClient
from pursuit_sim import load_scenario
from support.flight_testing import TURNED_ROOM
from support.foxglove_layout import LOG_TAB, list_message_paths
from support.simulated_time import emulator_thread


@pytest.fixture
def simulated_emulator(simulated_time, monkeypatch):
    monkeypatch.setattr("pursuit_deploy.hil.run.emulator_process", emulator_thread)


@pytest.mark.realtime
def test_hil_flies_pair_in_measured_room_with_turned_origin(tmp_path):
    options = ("--room", TURNED_ROOM, "--evader", "circle", "--episodes", 2, "--min-capture", 0.5)
    result = run_pursuit_json("hil", "pair-random", *options, "--out", tmp_path)
    assert (result["passed"], result["episodes"], result["drones"]) == (True, 2, 2)
    assert (result["contacts"], result["follow_fraction"]) == (0, None)
    assert 0.25 < result["min_separation_m"] < 0.7
    assert result["offline_capture_rate"] >= 0.5
    assert max(result["response_error"].values()) < 0.5
    assert "data:image/png" in (tmp_path / "report.html").read_text()

    recording = Recording(tmp_path)
    assert recording.room == load_scenario(TURNED_ROOM).room
    assert (recording.is_pair, recording.shares_radio) == (True, True)
    assert len(read_timeline(recording).interventions) == result["interventions"]
    with recording.path.open("rb") as file:
        topics = {channel.topic for channel in make_reader(file).get_summary().channels.values()}
    expected_topics = {topic for topic, _ in list_message_paths(LOG_TAB)} - {"/intervention"}
    assert topics >= expected_topics | {"/evader/state", "/evader/setpoint/velocity"}
    replay = replay_log(tmp_path)
    assert (replay["actions"]["match"], replay["model"]["departures"]) == (True, [])


@pytest.mark.slow
def test_hil_compares_follow_fraction(simulated_emulator, tmp_path):
    scenario = load_scenario("follow-random", {"episode.seconds": 4})
    result = run_hil(Policy("follow-random"), tmp_path, scenario, episodes=1, min_capture=0)
    assert (result["passed"], result["task"], result["capture_rate"]) == (True, "follow", None)
    (episode,) = read_timeline(Recording(tmp_path)).episodes
    assert (episode.outcome, episode.follow_fraction) == ("timeout", result["follow_fraction"])
    assert 0 <= result["offline_follow_fraction"] <= 1


@pytest.mark.parametrize(
    ("policy_name", "fault", "reason"),
    [
        ("flight-open", "flip-pitch", "the pitch response to a test pulse is inverted"),
        ("flight-open", "heading=45", "heading is off"),
        ("pair-random", "evader:thrust=0.78", r"evader: .*hover thrust gives 0\.7"),
    ],
)
@pytest.mark.slow
def test_hil_fails_faulty_drone(simulated_emulator, tmp_path, policy_name, fault, reason):
    result = run_hil(Policy(policy_name), tmp_path, episodes=1, faults=[fault])
    assert (result["passed"], result["contacts"]) == (False, 0)
    assert re.search(reason, " ".join(result["failures"]))


@pytest.mark.slow
def test_hil_fails_axis_inverted_after_test_pulses(simulated_emulator, flight_policy, tmp_path):
    def flip_yaw_in_transit(flight):
        if flight.vehicle.phase == Phase.TRANSIT:
            EmulatorClient(flight.uri).inject("flip-yaw")

    result = run_hil(flight_policy, tmp_path, episodes=1, on_status=flip_yaw_in_transit)
    assert "the yaw response differs" in " ".join(result["failures"])


@pytest.mark.slow
def test_hil_fails_without_capture_in_requested_scenario(simulated_emulator, tmp_path):
    path = tmp_path / "heavy.yaml"
    path.write_text("extends: flight-open\nairframe: {mass: 0.046}\nepisode: {seconds: 0.2}")
    options = ("--episodes", 1, "--scenario", path, "--out", tmp_path / "hil", "--json")
    process = CliRunner().invoke(app, ["hil", "flight-wall", *map(str, options)])
    result = json.loads(process.stdout)
    assert (process.exit_code, result["episodes"], result["scenario"]) == (1, 1, "heavy")
    assert "under the floor" in result["failures"][0]
    assert result["min_separation_m"] == pytest.approx(result["offline_min_separation_m"], abs=0.2)
    assert Recording(tmp_path / "hil").obstacles == []
