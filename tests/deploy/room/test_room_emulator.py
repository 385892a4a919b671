"""`pursuit room measure` against the emulator, through cflib and in real time."""

import json
import subprocess

import numpy as np
import pytest

from helpers import COMMAND
from pursuit_deploy.room.frame_checks import check_lift, check_turn
from pursuit_deploy.room.pose_source import MeasurementError, PoseSource
from pursuit_hardware.emulator.client import emulator_process
from pursuit_sim import load_scenario
from pursuit_sim.utils.errors import InputError

pytestmark = pytest.mark.realtime

OVERRIDES = {
    "room.size": [4.0, 3.0, 2.4],
    "room.tracker_origin": [1.1, -0.6, 0.25],
    "room.tracker_heading_deg": 70,
    "obstacles": [{"center": [1.0, -0.7, 0.4], "size": [0.6, 0.4, 0.8]}],
}
CARRY_SPEED = 2.5  # m/s


def test_lighthouse_measurement_matches_emulated_room(tmp_path):
    scenario, path = load_scenario("flight-open", OVERRIDES), tmp_path / "lab.yaml"
    # The drone's centre is 0.1 m from each wall, and 0.05 m from the obstacle.
    corners = [(1.9, 1.4, 0), (-1.9, 1.4, 0), (-1.9, -1.4, 0), (1.9, -1.4, 0)]
    outline = [(1.35, -0.95, 0.6), (1.35, -0.45, 0.6), (0.65, -0.45, 0.6), (0.65, -0.95, 0.6)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with emulator_process(scenario) as emulator:
        x, y, _ = emulator.truth()["position"]
        steps = ["", (x, y, 1), *corners, "2.4", "yes", *outline, "next", (1, -0.7, 0.85)]
        command = [*COMMAND, "room", "measure", "--uri", emulator.uri, "--out", path, "--json"]
        with subprocess.Popen(command, text=True, **pipes) as process:
            for step in (*steps, "floor", "done"):
                while not (line := process.stderr.readline()).startswith("["):
                    assert line.startswith("The "), line
                if not isinstance(step, str):
                    emulator.carry_to(step, CARRY_SPEED)
                print(step if isinstance(step, str) else "", file=process.stdin, flush=True)
                assert emulator.truth()["stage"] == "checks_passed"  # never armed
            output, errors = process.communicate(timeout=20)
        with pytest.raises(InputError, match="carry position"):
            emulator.carry_to((5, 0, 1))
    assert process.returncode == 0, errors
    measured = load_scenario(path)
    room = measured.room
    assert json.loads(output)["size"] == list(room.size)
    assert room.size == pytest.approx((3.8, 2.8, 2.4), abs=0.03)
    assert room.tracker_origin == pytest.approx(scenario.room.tracker_origin, abs=0.02)
    assert room.tracker_heading_deg == pytest.approx(70, abs=0.3)
    (low, high), (true_low, true_high) = measured.obstacles[0].solid, scenario.obstacles[0].solid
    excess = np.append(true_low - low, high - true_high)
    assert excess == pytest.approx((0.07, 0.07, 0, 0.07, 0.07, 0.07), abs=0.02)


def test_motion_capture_faults_are_detected():
    scenario = load_scenario("flight-open", OVERRIDES)
    with (
        emulator_process(scenario, lighthouse=False, faults=["y-up"]) as emulator,
        PoseSource(emulator.uri, "emulator", "cf", "y") as source,
    ):
        floor, (x, y, _) = source.read_sample(), emulator.truth()["position"]
        emulator.carry_to((x, y, 1), CARRY_SPEED, turn_deg=90)
        lifted = source.read_sample()
        check_lift(floor, lifted, "y")
        check_turn(floor, lifted)

        emulator.inject("y-up=0")
        emulator.inject("left-handed")
        source.up_axis = "z"
        before = source.read_sample()
        emulator.carry_to((x, y, 1), turn_deg=-90)
        with pytest.raises(MeasurementError, match="mirrored"):
            check_turn(before, source.read_sample())

        emulator.inject("pose-freeze")
        with pytest.raises(MeasurementError, match="no live pose of cf"):
            source.read_sample()
