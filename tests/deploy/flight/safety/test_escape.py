"""The escape's rules, on given reports. `test_pair_guard.py` flies it against true drones."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pursuit_deploy.flight.path_forecast import DroneModel, Setpoint, SetpointHistory
from pursuit_deploy.flight.safety.escape import DroneReport, Escape, is_link_lost
from pursuit_deploy.flight.safety.route_planner import find_landing_position
from pursuit_hardware.telemetry import State, SupervisorFlags
from pursuit_sim import load_scenario
from pursuit_sim.config.scenario import get_scenario_clearance
from pursuit_sim.constants import GRAVITY, PHYSICS_DT, Mode, Vertical
from pursuit_sim.onboard import OnboardSimulator
from pursuit_sim.simulator import Simulator

SCENARIO = load_scenario("flight-open")
WEIGHT = SCENARIO.airframe.mass * GRAVITY
HOVER = Setpoint(Mode.RATE, np.zeros(3), WEIGHT)
STILL = Setpoint(Mode.VELOCITY, np.zeros(3))


def make_report(sampled_at, position, velocity=(0, 0, 0), can_fly=True, confirmed_at=None):
    flags = SupervisorFlags.CAN_FLY if can_fly else SupervisorFlags.LOCKED
    position, velocity = np.array(position, float), np.array(velocity, float)
    state = State(sampled_at, position, np.eye(4)[0], velocity, np.zeros(3), flags, 0)
    return DroneReport(state, sampled_at, confirmed_at or sampled_at - 0.02, 0.01)


def make_escape(pursuer_setpoint=HOVER, evader_setpoint=STILL, scenario=SCENARIO):
    """Return an escape whose drones got these setpoints until 10 s."""
    histories = SetpointHistory(), SetpointHistory()
    for now in np.linspace(9.6, 10.0, 11):
        histories[0].record_setpoint(now, pursuer_setpoint)
        histories[1].record_setpoint(now, evader_setpoint)
    return Escape(scenario, histories)


@pytest.mark.parametrize(
    ("report_age", "echo_age", "expected"),
    [(0.06, 0.15, False), (0.075, 0.1, True), (0.01, 0.17, True), (np.inf, np.inf, True)],
)
def test_link_is_lost_when_reports_or_echoes_are_overdue(report_age, echo_age, expected):
    report = make_report(10 - report_age, (0, 0, 1), confirmed_at=10 - echo_age)
    assert is_link_lost(report, 10.0, max_delay=0.08) == expected


def test_history_returns_the_setpoints_in_effect_during_an_interval():
    history, target = SetpointHistory(), np.zeros(3)
    for now in range(5):
        target[0] = now
        history.record_setpoint(now, Setpoint(Mode.VELOCITY, target))
    assert [setpoint.target[0] for _, setpoint in history.get_setpoints(1.5, 3.5)] == [1, 2, 3]
    assert history.get_setpoints(-2, -1) == []


@pytest.mark.parametrize(
    "setpoint",
    [
        Setpoint(Mode.RATE, np.array([1.0, -1.5, 0.0]), 1.3 * WEIGHT),
        Setpoint(Mode.VELOCITY, np.array([1.5, -0.5, 1.0])),
        Setpoint(Mode.POSITION, np.array([-0.5, 1.0, 1.5]), 2.0),
    ],
)
def test_model_predicts_the_firmware_for_half_a_second(setpoint):
    mode, target, scalar = setpoint
    simulator, yaw = Simulator(SCENARIO.to_nominal(), 1), 2.0
    simulator.reset(0)
    quaternion = Rotation.from_euler("z", yaw).as_quat(scalar_first=True)
    simulator.set_drone_state("pursuer", position=(0, 0, 1), quaternion=quaternion)
    simulator.reset_heading_targets()
    state = State(0.0, *simulator.get_drone_state("pursuer", 0), SupervisorFlags.CAN_FLY, 0)
    onboard = OnboardSimulator(simulator)
    if mode == Mode.RATE:
        thrust_field = SCENARIO.airframe.platform.to_thrust_field(scalar)
        onboard.set_setpoint(
            mode, Vertical.THRUST, (*np.degrees(target[:2]), thrust_field), 0, True
        )
    else:
        vertical = Vertical.CLIMB if mode == Mode.VELOCITY else Vertical.HEIGHT
        onboard.set_setpoint(mode, vertical, target, np.degrees(scalar), True)
    onboard.step(round(0.5 / PHYSICS_DT))

    model = DroneModel(SCENARIO)
    laws = [model.build_law(HOVER, yaw), model.build_law(setpoint, yaw)]
    times = np.r_[0, np.linspace(0, 0.5, 11)]  # an empty first step gives the thrust of a hover
    paths = model.predict_paths(state, times, laws, np.sign(np.arange(11))[:, None])
    assert np.linalg.norm(onboard.position - state.position) > 0.3
    assert np.linalg.norm(paths[-1, 0] - onboard.position) < 0.12


def test_drone_far_from_the_lost_one_holds_its_position():
    reports = make_report(9.99, (-1, 0, 1), (-1, 0, 0)), make_report(10.07, (1.5, 0, 1))
    step = make_escape().compute_step(10.08, reports)
    for setpoint, report in zip(step.setpoints, reports, strict=True):
        assert setpoint.mode == Mode.POSITION
        assert np.array_equal(setpoint.target, report.state.position)
    assert not step.is_finished


def test_hold_in_progress_is_kept_and_both_drones_hold_without_any_link():
    hold = Setpoint(Mode.POSITION, np.array([-0.7, 0.0, 1.0]), 1.0)
    reports = make_report(9.99, (-0.5, 0, 1), (1, 0, 0)), make_report(9.99, (0.3, 0, 1))
    pursuer, evader = make_escape(hold).compute_step(10.08, reports).setpoints
    assert (pursuer.target.tolist(), pursuer.scalar) == ([-0.7, 0, 1], 1.0)
    assert (evader.mode, evader.target.tolist()) == (Mode.POSITION, [0.3, 0, 1])


@pytest.mark.parametrize("side", [-1, 1])
def test_drone_leaves_the_lost_drones_path_and_keeps_off_the_wall(side):
    y = 2.2 * side
    reports = make_report(9.99, (-1.2, y, 1), (2, 0, 0)), make_report(10.07, (0, y, 1))
    pursuer, evader = make_escape().compute_step(10.08, reports).setpoints
    assert (pursuer.mode, evader.mode) == (Mode.POSITION, Mode.VELOCITY)
    assert np.linalg.norm(evader.target[1:]) > 1.1
    assert side * evader.target[1] <= 0


def test_command_sent_after_the_last_report_counts_as_delivered():
    """With a slow downlink, the outage can start 60 ms after the last report was sampled."""
    histories = SetpointHistory(), SetpointHistory()
    histories[0].record_setpoint(9.96, HOVER)
    histories[0].record_setpoint(10.0, Setpoint(Mode.RATE, np.array([0, 2.2, 0]), 1.35 * WEIGHT))
    reports = make_report(9.95, (-1, 0, 1)), make_report(10.02, (1, 0, 0.9))
    _, evader = Escape(SCENARIO, histories).compute_step(10.04, reports).setpoints
    assert evader.mode == Mode.VELOCITY


def test_drone_leaves_the_path_of_a_blind_descent():
    blind, escape = make_report(10.0, (-1.2, 0, 1.4), (1.2, 0, 0)), make_escape()
    blind = blind._replace(is_blind=True, follows_escape=False)
    step = escape.compute_step(10.02, (blind, make_report(10.01, (0, 0, 0.8))))
    assert step.setpoints[1].mode == Mode.VELOCITY
    assert not escape.compute_step(13.5, (blind, make_report(13.49, (0, 2, 0.8)))).is_finished


def test_drone_leaves_the_path_of_one_that_follows_another_plan():
    escape = make_escape(Setpoint(Mode.POSITION, np.array([1.0, 0.0, 1.0])))
    other = make_report(10.01, (-0.9, 0, 1))._replace(follows_escape=False)
    pursuer, evader = escape.compute_step(10.02, (other, make_report(10.01, (0, 0, 1)))).setpoints
    assert (pursuer.mode, evader.mode) == (Mode.POSITION, Mode.VELOCITY)


def test_drone_moves_from_under_a_lost_drone():
    reports = make_report(10.07, (0, 0, 0.7)), make_report(9.99, (0.1, 0, 1.6))
    pursuer, _ = make_escape().compute_step(10.08, reports).setpoints
    assert pursuer.mode == Mode.VELOCITY
    assert pursuer.target[0] < -0.5


@pytest.mark.parametrize("can_fly", [True, False])
def test_escape_finishes_when_the_link_is_back_and_the_drone_is_at_rest(can_fly):
    escape, evader = make_escape(), (1.5, 0, 1)
    escape.compute_step(10.08, (make_report(9.99, (-1, 0, 1)), make_report(10.07, evader)))
    position = (-1, 0, 1 if can_fly else 0.02)
    for now, speed in ((11.0, 0.5), (11.5, 0.0)):
        pursuer = make_report(now - 0.01, position, (0, speed, 0), can_fly)
        step = escape.compute_step(now, (pursuer, make_report(now - 0.01, evader)))
        assert step.is_finished == (speed == 0)


def test_landing_avoids_the_fallen_drone_and_the_obstacles():
    table = {"center": (0.6, 0.8, 0.2), "size": (2.0, 0.6, 0.4)}
    scenario = load_scenario("flight-open", {"obstacles": [table]})
    # The evader coasts for 1 s at a height of 0.4 m, and falls below the pursuer.
    escape = make_escape(evader_setpoint=Setpoint(Mode.VELOCITY, np.eye(3)[0]), scenario=scenario)
    lost = make_report(9.99, (-0.6, 0, 0.4), (1, 0, 0))
    for now in (10.08, 12.0, 13.2):
        step = escape.compute_step(now, (make_report(now - 0.01, (0.5, 0, 1.6)), lost))
        assert step.is_finished == (now > 13)
    goal = find_landing_position(escape.build_landing_scenario(0), step.setpoints[0].target)
    touchdown = goal * (1, 1, 0)
    assert get_scenario_clearance(scenario, touchdown, floor_and_ceiling=False) > 0.25
    for x in (-0.6, 0.5):  # its hold, if it still receives, and where it falls otherwise
        assert np.linalg.norm(touchdown - (x, 0, 0)) > 0.5
