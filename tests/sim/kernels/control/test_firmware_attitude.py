"""The firmware model from setpoint to motors, against traces of the real firmware's code."""

import json
import math

import numpy as np
import pytest

from helpers import DATA, as_records, make_simulator
from pursuit_sim.config.platforms import PLATFORMS
from pursuit_sim.kernels.control import firmware_attitude
from pursuit_sim.scene.packing import pack_firmware
from support.simulation import make_hover_actions

REFERENCE = json.loads((DATA / "firmware_traces.json").read_text())


def create_firmware(airframe, volts=4.0, yaw_deg=0.0):
    firmware = as_records(pack_firmware(PLATFORMS[airframe]))[0]
    firmware.battery_volts = volts
    firmware_attitude.boot_firmware(firmware, math.radians(yaw_deg))
    return firmware


@pytest.mark.parametrize("trace", REFERENCE["traces"], ids=lambda trace: trace["name"])
def test_controller_matches_every_step_of_a_firmware_trace(trace):
    rows = np.array(trace["rows"], float)
    firmware = create_firmware(trace["airframe"], trace["vbat"], rows[0, 10])
    for row in rows:
        mode, setpoint, thrust, gyro, angles = int(row[0]), row[1:4], row[4], row[5:8], row[8:11]
        firmware.gyro[:] = gyro
        outputs = firmware_attitude.run_attitude_controller(
            firmware, mode, setpoint, thrust, angles
        )
        mixed = firmware_attitude.mix_outputs(thrust, outputs)
        firmware_attitude.command_motors(firmware, mixed)
        np.testing.assert_allclose(outputs, row[13:16], rtol=0, atol=2)
        np.testing.assert_allclose(mixed, row[16:20], rtol=0, atol=3)
        np.testing.assert_allclose(firmware.motors, row[20:24], rtol=0, atol=6)


def test_gyro_filter_matches_the_firmware_step_response():
    firmware, response = create_firmware("brushless"), []
    for _ in REFERENCE["gyro_filter_step"]:
        firmware_attitude.filter_gyro(firmware, 0, 100.0)
        response.append(firmware.gyro[0])
    np.testing.assert_allclose(response, REFERENCE["gyro_filter_step"], atol=1e-3)


def make_nominal_simulator(scenario, num_envs=2, **overrides):
    zero_ranges = dict.fromkeys(
        ("mass", "inertia", "thrust", "rotor_imbalance", "motor_lag", "delay"), 0
    )
    changes = {f"randomisation.{key}": value for key, value in (zero_ranges | overrides).items()}
    return make_simulator(scenario, num_envs, overrides=changes | {"noise.frame_loss": 0})


@pytest.mark.parametrize("scenario", ["flight-open", "flight-open-plus"])
def test_hover_action_holds_position_at_any_battery_voltage(scenario):
    sim = make_nominal_simulator(scenario, 16)
    start = sim.env_states["pursuer"]["position"].copy()
    for _ in range(25):
        sim.step(make_hover_actions(sim))
    np.testing.assert_allclose(sim.env_states["pursuer"]["position"], start, atol=0.01)


@pytest.mark.parametrize("scenario", ["flight-open", "flight-open-plus"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_body_rate_tracks_its_setpoint_on_each_axis(scenario, axis):
    sim = make_nominal_simulator(scenario)
    actions = make_hover_actions(sim)
    actions[:, axis] = 0.4 / sim.scenario.action.max_body_rate[axis]
    for _ in range(35):
        sim.step(actions)
    np.testing.assert_allclose(
        sim.env_states["pursuer"]["rates_b"][0], 0.4 * np.eye(3)[axis], atol=0.04
    )


def test_yaw_commands_the_heading_and_not_a_body_rate():
    sim = make_nominal_simulator("flight-open")
    actions = make_hover_actions(sim)
    for axis in (0, 1):  # roll, then pitch
        actions[:, :2] = np.eye(2)[axis] * 0.4
        for _ in range(13):
            sim.step(actions)
    assert sim.env_states["pursuer"]["rates_b"][0, 2] < -0.3


@pytest.mark.parametrize(
    ("delay", "expected_delay_steps"), [(0.0, 0), (0.04, 1), (0.08, 2), (0.2, 5)]
)
def test_command_takes_effect_after_its_delay(delay, expected_delay_steps):
    sim, rates = make_nominal_simulator("flight-open", delay=delay), []
    for _ in range(7):
        sim.step(make_hover_actions(sim) + np.float32([0.2, 0, 0, 0]))
        rates.append(sim.env_states["pursuer"]["rates_b"][0, 0])
    assert np.argmax(np.array(rates) > 1e-3) == expected_delay_steps


@pytest.mark.parametrize("platform", PLATFORMS.values(), ids=PLATFORMS)
def test_motor_volts_invert_the_thrust_curve_over_the_mixer_range(platform):
    curve = np.polynomial.Polynomial(platform.thrust_curve)
    for force in np.linspace(platform.min_motor_thrust, 2.1 * platform.max_motor_thrust, 300):
        volts = min((curve - force).roots(), key=lambda root: abs(root.imag)).real
        assert firmware_attitude.get_motor_volts(platform.thrust_curve, force) == pytest.approx(
            volts, abs=1e-6
        )
