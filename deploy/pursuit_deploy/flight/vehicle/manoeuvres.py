"""Take-off, response checks, identification, landing and emergency descents, each as a `Plan`."""

import time
from collections.abc import Generator

import numpy as np

from pursuit_deploy.flight.messages import Phase
from pursuit_deploy.flight.safety.drift import DriftEstimator
from pursuit_deploy.flight.safety.escape import BLIND_THRUST_FRACTION
from pursuit_deploy.flight.safety.guard import Guard
from pursuit_deploy.flight.safety.response_check import (
    IDENTIFICATION_GAIN_RANGE,
    POLICY_GAIN_RANGE,
    PulseRecord,
    build_pulse_actions,
    find_lift_mismatch,
)
from pursuit_deploy.flight.safety.tracker_frame import (
    CLIMB_HEIGHT,
    FRAME_REQUIREMENT,
    HOP_HEIGHT,
    WOBBLE_SECONDS,
    FrameCheck,
    get_wobble_angles,
)
from pursuit_deploy.flight.timing import TICK, iterate_for
from pursuit_deploy.flight.vehicle.airspace import Airspace
from pursuit_deploy.flight.vehicle.commander import Commander
from pursuit_deploy.flight.vehicle.excitation import (
    EXCITATION_STEPS,
    compute_excitation_action,
    exceeds_excitation_limits,
)
from pursuit_deploy.flight.vehicle.failsafe import (
    AbortError,
    PoseUnavailableError,
    PositionControlError,
)
from pursuit_deploy.flight.vehicle.position_controller import Plan, PositionController
from pursuit_deploy.flight.vehicle.thrust_estimator import ThrustEstimator
from pursuit_deploy.logs.writer import DroneLog
from pursuit_hardware.radio.link import Link
from pursuit_hardware.telemetry import ActuationSample, Float64Array, State, SupervisorFlags
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import CONTROL_DT, GRAVITY, GuardViolation
from pursuit_sim.kernels.core.vector_math import get_yaw
from pursuit_sim.scene.thrust_margin import get_hover_height

_ARMING_TIMEOUT = 3.0  # s
_VERTICAL_SPEED = 0.5  # m/s
_BRAKE_TIMEOUT, _BRAKED_SPEED = 1.3, 0.6  # s and m/s, before a descent on dead reckoning
_RESERVATION_TIMEOUT, _RESERVATION_RETRY_SECONDS = 8.0, 0.2  # the other drone brakes for up to 6 s
_TICKS_PER_STEP = round(CONTROL_DT / TICK)


class Manoeuvres:
    def __init__(self, link: Link, scenario: Scenario, guard: Guard, log: DroneLog) -> None:
        self._link, self._scenario, self._guard = link, scenario, guard
        self._hover_height = get_hover_height(scenario)
        self._drift = DriftEstimator(scenario.airframe)
        self._thrust = ThrustEstimator(scenario.airframe)
        self.commander = Commander(link, scenario, guard, log)
        self.controller = PositionController(link, self.commander, guard, self._drift)
        self.airspace = Airspace(scenario, guard, link.state)
        self.airborne = False
        self.pulse: PulseRecord | None = None
        self.frame_check: FrameCheck | None = None  # while it is set, no pose may be forwarded
        self._on_dead_reckoning = False  # the estimated height is then unreliable
        self._floor_height = 0.0

    def update_estimates(self, actuation: ActuationSample) -> None:
        """Update the touchdown, drift and thrust estimates. Call for each sample."""
        if not self.airborne:
            return
        sample = self._thrust.compute_sample(actuation, self._link.health.battery_volts)
        self._thrust.update_touchdown(sample)
        if self._on_dead_reckoning or self._link.state.position[2] > self._floor_height + 0.1:
            self._drift.update(self._link.state, actuation)
            if not self._on_dead_reckoning:
                self._thrust.update_lift(sample)

    def update_airspace(self, state: State) -> None:
        drift = self._drift
        self.airspace.update_motion(state.position - drift.offset, state.velocity_w - drift.rate)

    # Take-off

    def take_off(self, has_external_poses: bool) -> Plan:
        link, controller = self._link, self.controller
        for elapsed in iterate_for(_ARMING_TIMEOUT):
            link.send_stop()  # the firmware would execute an earlier setpoint on arming
            if SupervisorFlags.CAN_FLY in link.state.supervisor:
                break
            if elapsed > 0.1:
                link.send_arming(True)
            yield Phase.ARMING
        else:
            raise AbortError(f"the drone did not arm within {_ARMING_TIMEOUT} s")
        controller.target = link.state.position.copy()
        controller.yaw = get_yaw(link.state.quaternion)
        self._floor_height, self.airborne = controller.target[2], True
        goal = np.array([*controller.target[:2], self._hover_height])
        if has_external_poses:
            yield from self._check_tracker_frame()
        yield from controller.move_to(goal, controller.yaw, _VERTICAL_SPEED, Phase.TAKE_OFF)

    def _check_tracker_frame(self) -> Plan:
        """Hop on the inertial sensors alone, and compare the tracker's poses with that motion."""
        link, commander, floor_height = self._link, self.commander, self._floor_height
        self.frame_check = check = FrameCheck()
        height = floor_height + HOP_HEIGHT
        for elapsed in iterate_for(3.0):
            commander.send_tilt(np.zeros(2), min(floor_height + _VERTICAL_SPEED * elapsed, height))
            yield Phase.TAKE_OFF
            if link.state.position[2] > floor_height + CLIMB_HEIGHT:
                break
        else:
            raise PoseUnavailableError(
                "the drone did not lift off: check its propellers and its mass"
            )
        if not (mismatch := check.find_climb_mismatch()):
            start = time.monotonic()
            for elapsed in iterate_for(WOBBLE_SECONDS):
                drift = link.state.position[2] - check.poses[-1].position[2]
                commander.send_tilt(get_wobble_angles(elapsed), height + min(max(drift, -0.3), 0.3))
                yield Phase.TAKE_OFF
            mismatch = check.find_wobble_mismatch(start)
        if mismatch:
            hint = ". Check also that the two bodies are not swapped" if self.airspace.other else ""
            raise PoseUnavailableError(
                f"the tracker's frame is wrong: {mismatch}. {FRAME_REQUIREMENT}{hint}"
            )
        self.frame_check = None
        self.controller.target = np.array([*check.poses[-1].position[:2], height])
        for _ in iterate_for(0.1):  # the estimate converges on the forwarded poses
            commander.send_tilt(np.zeros(2), height)
            yield Phase.TAKE_OFF

    # Response checks and identification

    def check_response(self) -> Plan:
        """Verify the hover thrust and each rate axis before a policy takes control."""
        yield from self._check_lift()
        yield from self._check_axes(1.0, POLICY_GAIN_RANGE)  # a policy starts at nominal thrust too

    def run_identification(self) -> Plan:
        """Verify a drone of unknown mass, then record the data for `pursuit log identify`."""
        yield from self._check_lift()
        self._guard.narrow_envelope(self._thrust.lift, self._link.health.battery_volts)
        yield from self._check_axes(1 / self._thrust.lift, IDENTIFICATION_GAIN_RANGE)
        yield from self.run_excitation()

    def _check_lift(self) -> Plan:
        yield from self.controller.wait_until_settled(Phase.SETTLE, 0.3)
        if mismatch := find_lift_mismatch(self._scenario, self._thrust.lift):
            raise AbortError(mismatch)

    def _check_axes(self, thrust_to_weight: float, gain_range: tuple[float, float]) -> Plan:
        for axis in range(3):
            self.pulse = pulse = PulseRecord(axis, self._link.round_trip_seconds, gain_range)
            violation = yield from self._send_pulse(pulse, thrust_to_weight)
            for _ in iterate_for(0.2):
                self.controller.send_target()
                yield Phase.SETTLE
            self.pulse = None
            if violation:
                raise AbortError(f"the guard stopped a test pulse ({violation.name.lower()})")
            if mismatch := pulse.find_mismatch(self._scenario):
                raise AbortError(mismatch)
            yield from self.controller.wait_until_settled(Phase.SETTLE, 0.0)
        self.controller.is_verified = True

    def _send_pulse(
        self, pulse: PulseRecord, thrust_to_weight: float
    ) -> Generator[Phase, None, GuardViolation]:
        max_rate = self._scenario.action.max_body_rate[pulse.axis]
        actions = build_pulse_actions(self._scenario, pulse.axis, thrust_to_weight)
        for step, action in enumerate(actions):
            if violation := self.commander.send_action(action, is_first=not step):
                return violation
            pulse.commands.append((time.monotonic(), action[pulse.axis] * max_rate))
            yield from [Phase.SETTLE] * _TICKS_PER_STEP
        pulse.commands.append((time.monotonic(), 0.0))
        return GuardViolation.NONE

    def run_excitation(self) -> Plan:
        """Fly the identification manoeuvre. The guard checks its actions like a policy's."""
        link, controller = self._link, self.controller
        for step in range(EXCITATION_STEPS):
            if exceeds_excitation_limits(link.state, controller.target):
                raise AbortError("the drone does not follow the identification manoeuvre")
            action = compute_excitation_action(
                self._scenario, step, link.state, controller.target, self._thrust.lift
            )
            if violation := self.commander.send_action(action, is_first=not step):
                raise AbortError(
                    f"the guard stopped the manoeuvre ({violation.name.lower()}): take off with "
                    "more clearance, and check `airframe.mass`"
                )
            yield from [Phase.IDENTIFY] * _TICKS_PER_STEP

    # Landing and emergency descents

    def run_landing(self) -> Plan:
        controller, floor_height = self.controller, self._floor_height
        goal = yield from self._reserve_landing_position()
        yield from controller.move_to(goal, controller.yaw, _VERTICAL_SPEED, Phase.LAND)
        min_height = floor_height - 0.2  # below the floor, so that the drone reaches it
        timeout = (goal[2] - floor_height) / _VERTICAL_SPEED + 6.0
        for _ in iterate_for(timeout):
            state, target_height = self._link.state, controller.target[2]
            altitude = state.position[2] - floor_height
            # The floor may measure slightly higher here than at the take-off position.
            is_resting = (
                target_height <= min_height and altitude < 0.15 and abs(state.velocity_w[2]) < 0.05
            )
            if altitude < 0.015 or is_resting:
                return
            speed = _VERTICAL_SPEED if target_height > floor_height + 0.25 else 0.25
            controller.target = np.array([*goal[:2], max(target_height - speed * TICK, min_height)])
            controller.send_target()
            controller.require_tracking((state.position - goal)[:2])
            yield Phase.LAND
        raise PositionControlError(f"the drone did not reach the floor within {timeout:.1f} s")

    def _reserve_landing_position(self) -> Generator[Phase, None, Float64Array]:
        """Hold position until the other drone of a pair leaves a free path to the floor."""
        airspace, controller, retry_at = self.airspace, self.controller, 0.0
        for elapsed in iterate_for(_RESERVATION_TIMEOUT if airspace.other else 0.0):
            if elapsed >= retry_at:
                if (goal := airspace.try_reserve_landing(controller.target)) is not None:
                    return goal
                retry_at = elapsed + _RESERVATION_RETRY_SECONDS
            controller.send_target()
            yield Phase.LAND
        return airspace.reserve_landing(controller.target)

    def descend_on_dead_reckoning(self, keep_target: bool) -> Plan:
        """Brake, then descend quickly and away from all surfaces.

        The accelerometer detects the touchdown. Without telemetry, the planned duration applies.
        """
        link, drift, controller = self._link, self._drift, self.controller
        drift.start()
        self._on_dead_reckoning = True
        if not keep_target:
            controller.target = link.state.position - drift.offset
            controller.yaw = get_yaw(link.state.quaternion)
        for elapsed in iterate_for(_BRAKE_TIMEOUT):
            controller.send_target()
            yield Phase.BRAKE
            is_slow = np.linalg.norm(link.state.velocity_w - drift.rate) < _BRAKED_SPEED
            if elapsed > 0.3 and is_slow:
                break
        start = (
            link.state.position - drift.offset if controller.is_state_fresh else controller.target
        )
        descent = self.airspace.reserve_descent(start, self._floor_height)
        self._thrust.reset_touchdown()
        for elapsed in iterate_for(3 * descent.seconds):
            controller.target = descent.get_target(elapsed)
            controller.send_target()
            yield Phase.DESCEND
            is_silent = link.timing.get_time_since_report(time.monotonic()) > 1.0
            if self._thrust.has_touched_down or (is_silent and elapsed > descent.seconds):
                return

    def descend_blind(self, height: float) -> Plan:
        """Fly level at just under hover thrust, for long enough to descend from `height`."""
        lift = min(max(self._thrust.lift, 0.6), 1.5)
        thrust_n = self._scenario.airframe.mass * GRAVITY * BLIND_THRUST_FRACTION / lift
        # The thrust may be a few percent above the estimate, and drag limits the speed.
        acceleration, speed, seconds = GRAVITY * (1 - BLIND_THRUST_FRACTION) * 0.6, 0.0, 0.5
        remaining = max(height - self._floor_height, 0.0) + 0.3
        while remaining > 0:
            speed += (acceleration - 0.6 * speed) * TICK
            remaining, seconds = remaining - speed * TICK, seconds + TICK
        for _ in iterate_for(seconds):
            self.commander.send_level(thrust_n)
            yield Phase.DESCEND

    def disarm_motors(self) -> Plan:
        """Send stop setpoints until the firmware detects the landing: a timeout would lock it."""
        self.airborne = False
        for elapsed in iterate_for(3.0):
            self._link.send_stop()
            supervisor = self._link.state.supervisor
            # The time limit covers late or lost telemetry.
            if SupervisorFlags.FLYING not in supervisor or elapsed > 2.5:
                self._link.send_arming(False)
                auto_arms = SupervisorFlags.ARMS_ITSELF in supervisor
                if elapsed > 0.2 and (auto_arms or SupervisorFlags.ARMED not in supervisor):
                    return
            yield Phase.STOP

    def cut_motors(self) -> Plan:
        self.airborne = False
        for _ in iterate_for(0.5):
            self._link.send_emergency_stop()
            self._link.send_stop()
            yield Phase.STOP
