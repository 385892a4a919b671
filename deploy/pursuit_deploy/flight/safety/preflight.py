"""The checks before a flight. None of them starts a motor."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pursuit_deploy.flight.safety.battery_monitor import compute_min_resting_volts
from pursuit_deploy.flight.safety.estimator_setup import reset_estimator
from pursuit_deploy.flight.safety.localisation_monitor import (
    SETTLED_VARIANCE,
    STALE_SECONDS,
    get_rotation_angle,
)
from pursuit_deploy.flight.safety.tracker_frame import FRAME_REQUIREMENT
from pursuit_deploy.flight.vehicle.state_machine import Vehicle
from pursuit_hardware.radio.link import STATE_HZ, Link
from pursuit_hardware.telemetry import SupervisorFlags
from pursuit_sim.config.platforms import FIRMWARE_RELEASE, Platform
from pursuit_sim.config.scenario import Scenario, get_scenario_clearance
from pursuit_sim.kernels.core.vector_math import to_rotation_matrix
from pursuit_sim.scene.thrust_margin import get_hover_height, require_thrust_margin
from pursuit_sim.utils.errors import InputError

_PID, _KALMAN = 1, 2
_MAX_TILT_ERROR = math.radians(4)  # between the estimate and the accelerometer, at rest
_SETTLE_SECONDS, _WINDOW_SECONDS = 8.0, 1.0
_MIN_DELIVERY_FRACTION = 0.9
HOST_DELAY = 0.03  # s of the trained delay reserved for the log period and the control loop
_TAKE_OFF_CLEARANCE = 0.7  # m, for the test pulses
_TAKE_OFF_SEPARATION = 1.0  # m from another drone, horizontally
_ORIGIN_REMEDY = (
    "if it does, `room.tracker_origin` or `room.tracker_heading_deg` is wrong, and "
    "`pursuit room measure` determines both"
)
# The minimum training randomisation with which the guard's prediction covers a real drone.
MIN_DELAY, MIN_LIFT_RANGE = 0.06, 0.05


@dataclass(frozen=True)
class Check:
    """The result of one check. The fields are written to JSON and to the flight log."""

    name: str
    passed: bool
    detail: str


def require_flyable(scenario: Scenario, tracked_evader: bool) -> None:
    """Raise InputError unless `scenario` suits a Crazyflie and this kind of evader."""
    name, randomisation = scenario.name, scenario.randomisation
    if scenario.airframe.platform is None:
        raise InputError(
            f"this policy was trained in `{name}`, on the benchmark's drone and controller with no "
            "delay and no guard, and would crash a Crazyflie: train one in flight-random, "
            "flight-open or flight-wall"
        )
    if randomisation.delay[1] < MIN_DELAY or randomisation.lift_range[0] > 1 - MIN_LIFT_RANGE:
        raise InputError(
            f"this policy was trained in `{name}` with too little randomisation for a real drone: "
            f"`randomisation` needs a delay of up to {MIN_DELAY} s, and "
            f"{MIN_LIFT_RANGE:.0%} of mass or thrust"
        )
    if scenario.action.min_thrust_to_weight * randomisation.lift_range[0] <= 0.5:
        raise InputError(
            "this policy may command under half of the drone's weight, which the firmware detects "
            "as a crash: train one with a higher `action.min_thrust_to_weight`"
        )
    require_thrust_margin(scenario)
    if tracked_evader and not scenario.evader.tracked:
        raise InputError(
            "this policy was trained with a virtual evader, and would fly into a real one: "
            "fly pair-random, or train one with --set evader.tracked=true"
        )


def run_preflight(vehicle: Vehicle, scenario: Scenario) -> list[Check]:
    """Select the PID controller and Kalman estimator, reset the estimate, and run all checks."""
    link, platform = vehicle.link, scenario.airframe.platform
    assert platform
    checks = list(_check_identity(link, platform))
    if all(check.passed for check in checks):
        checks += _configure_firmware(link, platform)
        lighthouse_pose = link.state if link.health.lighthouse_in_use else None
        known_pose = (
            vehicle.localisation.pose_gate.last
            if vehicle.localisation.has_external_poses
            else lighthouse_pose
        )
        reset_estimator(link, scenario.airframe, known_pose)
        checks += _check_measurements(vehicle, scenario)
    return checks


def run_pair_preflight(vehicles: Sequence[Vehicle], scenario: Scenario) -> list[Check]:
    """Run the checks of each drone, named after its role, and check their separation."""
    checks = [
        replace(check, name=f"{vehicle.role} {check.name}")
        for vehicle in vehicles
        for check in run_preflight(vehicle, scenario)
    ]
    passed_names = {check.name for check in checks if check.passed}
    if all(f"{vehicle.role} estimate" in passed_names for vehicle in vehicles):
        distance = math.dist(*(vehicle.link.state.position[:2] for vehicle in vehicles))
        passed = distance >= _TAKE_OFF_SEPARATION
        remedy = "" if passed else f": the drones must stand {_TAKE_OFF_SEPARATION} m apart or more"
        checks.append(Check("separation", passed, f"{distance:.2f} m{remedy}"))
    return checks


def _check_identity(link: Link, platform: Platform) -> Iterator[Check]:
    release = re.match(r"\d{4}\.\d\d", link.release)
    is_supported = release is not None and release[0] >= FIRMWARE_RELEASE
    remedy = "" if is_supported else f": flash release {FIRMWARE_RELEASE} or later"
    yield Check("firmware", is_supported, f"{link.release}, protocol {link.protocol}{remedy}")
    is_expected = link.device_name == platform.device_name
    mismatch = "" if is_expected else f", but the scenario is for a {platform.device_name}"
    yield Check("airframe", is_expected, link.device_name + mismatch)
    restart = "the drone needs a restart (switch it off and on)"
    problems = {
        SupervisorFlags.LOCKED: f"locked, as after every flight: {restart}",
        SupervisorFlags.CRASHED: f"crashed: {restart}",
        SupervisorFlags.TUMBLED: "the drone is not upright",
        SupervisorFlags.FLYING: "the drone is flying",
        SupervisorFlags.DECK_FAULT: "a deck reports a fault",
    }
    active_problems = [text for bit, text in problems.items() if bit in link.state.supervisor]
    yield Check(
        "supervisor", not active_problems, active_problems[0] if active_problems else "ready"
    )


def _configure_firmware(link: Link, platform: Platform) -> Iterator[Check]:
    for name, expected, label in (("controller", _PID, "PID"), ("estimator", _KALMAN, "Kalman")):
        link.set_parameter(f"stabilizer.{name}", expected)
        value = link.get_parameter(f"stabilizer.{name}")
        yield Check(
            name, value == expected, label if value == expected else f"reads {value}, not {label}"
        )
    changed = [
        f"{name} is {'missing' if value is None else f'{value:g}'}, not {default_value:g}"
        for name, default_value in platform.stock_parameters.items()
        if (value := link.get_parameter(name)) is None
        or not math.isclose(value, default_value, rel_tol=1e-4)
    ]
    yield Check("gains", not changed, "; ".join(changed) or "stock")


def _check_measurements(vehicle: Vehicle, scenario: Scenario) -> Iterator[Check]:
    link = vehicle.link
    start, initial_count = time.monotonic(), link.state_count
    estimate_problem = _find_estimate_problem(vehicle)
    while estimate_problem and time.monotonic() - start < _SETTLE_SECONDS:
        estimate_problem = _find_estimate_problem(vehicle)
    delivery_fraction = min(
        1.0, (link.state_count - initial_count) / (time.monotonic() - start) / STATE_HZ
    )
    source = "motion capture" if vehicle.localisation.has_external_poses else "Lighthouse"
    yield Check("estimate", not estimate_problem, estimate_problem or f"settled, from {source}")
    if not estimate_problem:
        problem = _find_placement_problem(vehicle, scenario)
        if problem and vehicle.localisation.has_external_poses:
            problem += f". {FRAME_REQUIREMENT}"
        position = ", ".join(f"{value:.2f}" for value in link.state.position)
        yield Check("place", not problem, f"({position}) m" + (f": {problem}" if problem else ""))

    volts, min_volts = link.health.battery_volts, compute_min_resting_volts(scenario)
    charged = volts >= min_volts and not link.health.battery_low
    remedy = "" if charged else f": charge it to {min_volts:.2f} V or more, since it sags in flight"
    yield Check("battery", charged, f"{volts:.2f} V{remedy}")
    max_round_trip = scenario.randomisation.delay[1] - HOST_DELAY
    passed = (
        delivery_fraction >= _MIN_DELIVERY_FRACTION and link.round_trip_seconds <= max_round_trip
    )
    round_trip_ms = 1000 * link.round_trip_seconds
    detail = f"{delivery_fraction:.0%} of telemetry arrives, round trip {round_trip_ms:.0f} ms"
    limits = f": the limits are {_MIN_DELIVERY_FRACTION:.0%} and {1000 * max_round_trip:.0f} ms"
    yield Check("link", passed, detail + ("" if passed else limits))


def _find_estimate_problem(vehicle: Vehicle) -> str | None:
    """Sample the estimate for `_WINDOW_SECONDS`, and describe its problem, if any."""
    link, samples, gravity_b = vehicle.link, [], np.zeros(3)
    for _ in range(20):
        time.sleep(_WINDOW_SECONDS / 20)
        samples.append((*link.state.position, link.health.position_variance))
        gravity_b += link.actuation.acceleration_g
    state, tracked_pose = link.state, vehicle.localisation.pose_gate.last
    if not vehicle.localisation.has_external_poses and not link.health.lighthouse_in_use:
        return "the drone has no Lighthouse fix: for motion capture, give --mocap and --body"
    if vehicle.localisation.has_external_poses:
        if tracked_pose is None or time.monotonic() - tracked_pose.stamp > STALE_SECONDS:
            return f"motion capture: {vehicle.localisation.pose_gate.rejection_reason}"
        position_error = np.linalg.norm(tracked_pose.position - state.position)
        attitude_error = get_rotation_angle(tracked_pose.quaternion, state.quaternion)
        if position_error > 0.05 or attitude_error > math.radians(10):
            return f"the estimate disagrees with the tracker. {FRAME_REQUIREMENT}"
    ranges = np.ptp(samples, axis=0)
    steady = ranges[:3].max() < 0.03 and ranges[3] < 0.001 and samples[-1][3] < SETTLED_VARIANCE
    up_b = np.array(to_rotation_matrix(state.quaternion)[2])
    if up_b @ gravity_b < math.cos(_MAX_TILT_ERROR) * np.linalg.norm(gravity_b):
        hint = f". {FRAME_REQUIREMENT}" if vehicle.localisation.has_external_poses else ""
        return f"the estimated tilt disagrees with the accelerometer{hint}"
    return None if steady else "the estimate does not settle"


def _find_placement_problem(vehicle: Vehicle, scenario: Scenario) -> str | None:
    state, evader = vehicle.link.state, vehicle.evader_gate.last
    low, high = scenario.room.walls
    if ((state.position < low) | (state.position > high))[:2].any():
        return f"the drone must stand inside the room; {_ORIGIN_REMEDY}"
    if abs(state.position[2]) > 0.15:
        return f"the drone must stand on the floor; {_ORIGIN_REMEDY}"
    if to_rotation_matrix(state.quaternion)[2][2] < math.cos(math.radians(10)):
        return "the drone must stand level"
    climb_path = np.linspace(state.position, (*state.position[:2], get_hover_height(scenario)), 10)
    clearance = float(get_scenario_clearance(scenario, climb_path, floor_and_ceiling=False).min())
    if evader:
        if evader.position[2] < -0.15:
            return "the tracker puts the evader under the floor: check its frame and --up-axis"
        if math.dist(evader.position[:2], state.position[:2]) < _TAKE_OFF_SEPARATION:
            return f"take-off needs {_TAKE_OFF_SEPARATION} m to the evader"
    if clearance < _TAKE_OFF_CLEARANCE:
        return f"take-off needs {_TAKE_OFF_CLEARANCE} m to walls and obstacles"
    return None
