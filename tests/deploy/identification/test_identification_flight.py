"""`pursuit fly --identify`: its scenario and guard, and whole flights on the emulator."""

import numpy as np
import pytest

from helpers import LAB, run_pursuit, run_pursuit_json
from pursuit_deploy.flight.safety.guard import Guard
from pursuit_deploy.flight.vehicle.excitation import (
    build_envelope_scenario,
    load_identification_scenario,
)
from pursuit_hardware.emulator.client import emulator_process
from pursuit_hardware.telemetry import State, SupervisorFlags
from pursuit_sim import load_scenario
from pursuit_sim.constants import GRAVITY, GuardViolation


def test_identification_scenario_adds_default_airframe_and_keeps_obstacles():
    scenario, room_scenario = load_identification_scenario(LAB), load_scenario(LAB)
    assert (scenario.room, scenario.obstacles) == (room_scenario.room, room_scenario.obstacles)
    assert scenario.airframe == load_scenario("flight-open").airframe
    assert load_identification_scenario("flight-open-plus").airframe.firmware == "2.1+"


def test_guard_requires_more_floor_clearance_for_heavy_drone():
    scenario = build_envelope_scenario(load_scenario("flight-open"))
    guard, identity, zeros = Guard(scenario), np.array([1.0, 0, 0, 0]), np.zeros(3)

    def check_hover(mass_factor, height):
        guard.narrow_envelope(1 / mass_factor, 3.8)
        state = State(0.0, np.array([0, 0, height]), identity, zeros, zeros, SupervisorFlags(0), 0)
        weight = mass_factor * scenario.airframe.mass * GRAVITY
        action = scenario.action_scale.to_action([0, 0, 0, weight])
        return guard.check_action(state, action, is_first=True)[0]

    assert check_hover(1.0, 0.45) == GuardViolation.NONE
    assert check_hover(1.25, 0.45) == GuardViolation.ROOM
    assert check_hover(1.25, 1.0) == GuardViolation.NONE


@pytest.mark.realtime
def test_drone_that_fails_policy_preflight_is_identified(tmp_path):
    overrides = {"airframe.mass": 0.05, "airframe.motor_lag": 0.09}
    with emulator_process(
        load_scenario("flight-open", overrides), True, ["delay=0.042"]
    ) as emulator:
        process = run_pursuit("fly", "flight-open", "--uri", emulator.uri, cwd=tmp_path)
        assert "the preflight failed. link" in process.stderr
        log_path = run_pursuit_json("fly", "--identify", "--uri", emulator.uri, cwd=tmp_path)["log"]
        truth = emulator.truth()
    assert truth["grounded"]
    assert not truth["touched"]
    assert truth["hardest_landing"] < 0.6
    parameters = run_pursuit_json("log", "identify", log_path, cwd=tmp_path)["parameters"]
    assert parameters["mass"]["value"] == pytest.approx(0.05, rel=0.03)
    assert parameters["motor_lag"]["value"] == pytest.approx(0.09, rel=0.15)
    assert parameters["delay"]["value"] == pytest.approx(0.084, abs=0.01)


@pytest.mark.realtime
def test_axis_inversion_during_manoeuvre_causes_landing(tmp_path):
    with emulator_process(load_scenario("flight-open"), True, ["flip-roll@10"]) as emulator:
        process = run_pursuit(
            "fly", "flight-open", "--identify", "--uri", emulator.uri, cwd=tmp_path
        )
        truth = emulator.truth()
    assert process.returncode == 1
    assert "does not follow the identification manoeuvre" in process.stdout
    assert truth["grounded"]
    assert np.linalg.norm(truth["position"]) < 0.6
