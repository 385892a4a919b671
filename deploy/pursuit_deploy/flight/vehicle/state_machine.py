"""The vehicle's state machine. It owns the link and the guard: all commands pass through it."""

import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from pursuit_deploy.flight.messages import Command, Phase
from pursuit_deploy.flight.safety.battery_monitor import BatteryMonitor
from pursuit_deploy.flight.safety.guard import Guard
from pursuit_deploy.flight.safety.link_monitor import LinkMonitor
from pursuit_deploy.flight.safety.localisation_monitor import (
    STALE_SECONDS,
    LocalisationMonitor,
    PoseGate,
)
from pursuit_deploy.flight.safety.tracker_frame import FRAME_REQUIREMENT, to_z_up
from pursuit_deploy.flight.vehicle.excitation import build_envelope_scenario
from pursuit_deploy.flight.vehicle.failsafe import LOCALISATION_FAILSAFES, AbortError, FailsafeLevel
from pursuit_deploy.flight.vehicle.manoeuvres import Manoeuvres
from pursuit_deploy.flight.vehicle.policy_controller import PolicyController
from pursuit_deploy.flight.vehicle.position_controller import Plan
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.writer import DroneLog
from pursuit_hardware.radio.link import Link
from pursuit_hardware.telemetry import (
    ActuationSample,
    Float64Array,
    Health,
    Pose,
    State,
    SupervisorFlags,
)
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import GuardViolation
from pursuit_sim.simulator import Role

OPERATOR_STOP_REASON = "the operator stopped the motors"
_DISABLED_FLAGS = SupervisorFlags.LOCKED | SupervisorFlags.CRASHED
_MANOEUVRING_PHASES = (Phase.TAKE_OFF, Phase.SETTLE, Phase.TRANSIT, Phase.PURSUE, Phase.BRAKE)


class Vehicle:
    """Call `step` every `timing.TICK` seconds. All methods are thread-safe and non-blocking.

    With `has_external_poses`, pass the tracker's poses to `on_pose`. Those and the evader's
    are in the link's `tracker_frame`, with `up_axis` up. All else is in the room frame.
    The two vehicles of a `Pair` share one `lock`.
    """

    def __init__(
        self,
        link: Link,
        guard_scenario: Scenario,
        guard: Guard,
        log: DroneLog,
        has_external_poses: bool,
        up_axis: str = "z",
        role: Role = "pursuer",
        lock: "threading.RLock | None" = None,
    ) -> None:
        self.link, self.guard, self.log, self._up_axis = link, guard, log, up_axis
        self.role, self.lock = role, lock or threading.RLock()
        self.evader: Vehicle | None = None  # of a pair's pursuer
        self.on_failsafe: Callable[[Vehicle, str | None], None] = lambda vehicle, failure: None
        self.localisation, self.evader_gate = LocalisationMonitor(has_external_poses), PoseGate()
        self._battery = BatteryMonitor(guard_scenario, link.health)
        self._link_monitor = LinkMonitor(link.timing, has_external_poses)
        self.phase = Phase.GROUND
        self.failure: str | None = None  # the first reason for which the flight was aborted
        self.manoeuvres = Manoeuvres(link, guard_scenario, guard, log)
        self.policy_controller = PolicyController(
            self.manoeuvres.commander.send_action, log, self.stop_episode, self.land
        )
        # An identification flight and its preflight assume only this scenario.
        self.envelope_scenario = build_envelope_scenario(guard_scenario)
        self._envelope_guard = Guard(self.envelope_scenario)
        self._plan: Plan = itertools.repeat(Phase.GROUND)
        self.failsafe_level = FailsafeLevel.NONE
        self.last_valid_state = link.state  # its stamp is the time at which it was sampled
        link.on_telemetry = self._on_telemetry

    @property
    def is_ending(self) -> bool:
        return self.failsafe_level != FailsafeLevel.NONE

    @property
    def guard_violation(self) -> GuardViolation:
        """The violation that ended the last episode, or NONE."""
        return self.policy_controller.violation

    @property
    def evader_pose(self) -> Pose | None:
        """The latest pose of a real evader: its own estimate in a pair, or else the tracker's."""
        return self.evader.link.state if self.evader else self.evader_gate.last

    @property
    def can_escape(self) -> bool:
        """Whether the drone flies under position control, and has not begun to land."""
        return (
            self.manoeuvres.airborne
            and self.failsafe_level <= FailsafeLevel.LAND
            and self.manoeuvres.airspace.destination is None
        )

    @property
    def _is_braking(self) -> bool:
        """A new target while braking would leave the trajectory that the guard has checked."""
        return self.phase in (Phase.BRAKE, Phase.PURSUE) and self.manoeuvres.commander.is_holding

    # Requests. Each is ignored in a phase that does not allow it.

    def take_off(self) -> None:
        """Arm, take off, check the response, then hold position."""
        manoeuvres = self.manoeuvres
        self.start_plan(
            Phase.GROUND,
            manoeuvres.take_off(self.localisation.has_external_poses),
            manoeuvres.check_response(),
            manoeuvres.controller.hold_position(),
        )

    def start_identification(self) -> None:
        """Fly the identification manoeuvre, from and back to a hold or as a whole flight.

        A whole flight assumes only `envelope_scenario` and never holds, so no episode can start.
        """
        with self.lock:
            if self.phase == Phase.HOLD:
                controller = self.manoeuvres.controller
                self.start_plan(
                    Phase.HOLD,
                    self.manoeuvres.run_excitation(),
                    controller.brake_to_rest(keep_target=True),
                    controller.hold_position(),
                )
            elif self.phase == Phase.GROUND and not self.is_ending:
                self.guard = guard = self._envelope_guard
                self.manoeuvres = Manoeuvres(self.link, self.envelope_scenario, guard, self.log)
                self.start_plan(Phase.GROUND, self._run_identification_flight())

    def follow_route(self, route: list[Float64Array], yaw: float) -> None:
        controller = self.manoeuvres.controller
        self.start_plan(Phase.HOLD, controller.follow_route(route, yaw), controller.hold_position())

    def start_episode(self, episode_index: int) -> None:
        with self.lock:
            if self.phase == Phase.HOLD:
                hold_plan = self.manoeuvres.controller.hold_position()
                plan = self.policy_controller.start_episode(episode_index, hold_plan)
                self.start_plan(Phase.HOLD, plan)

    def stop_episode(self) -> None:
        """Brake, then hold position."""
        with self.lock:
            if self.phase == Phase.PURSUE:
                controller = self.manoeuvres.controller
                brake_plan = controller.brake_to_rest(self._is_braking)
                self.start_plan(Phase.PURSUE, brake_plan, controller.hold_position())

    def land(self, failure: str | None = None) -> None:
        self._trigger_failsafe(FailsafeLevel.LAND, failure)

    def fail_flight(self, failure: str) -> None:
        """Land, and record `failure` even if the flight is ending or has ended."""
        with self.lock:
            self.land(failure)
            self.failure = self.failure or failure

    def stop_motors(self, failure: str = OPERATOR_STOP_REASON) -> None:
        self._trigger_failsafe(FailsafeLevel.CUT, failure)

    def start_escape(self, escape_plan: Plan) -> None:
        """Follow `escape_plan` from this tick's `step` on, and then land."""
        with self.lock:
            self.land()
            if self.can_escape:
                self._plan = itertools.chain(escape_plan, self._run_failsafe(FailsafeLevel.LAND))

    def start_plan(self, required_phase: Phase, *plans: Plan) -> None:
        with self.lock:
            if self.phase == required_phase and not self.is_ending:
                self._plan = itertools.chain(*plans)
                self._advance_plan()

    def _run_identification_flight(self) -> Plan:
        yield from self.manoeuvres.take_off(self.localisation.has_external_poses)
        yield from self.manoeuvres.run_identification()
        self.land()

    # Incoming messages

    def on_command(self, command: Command) -> None:
        with self.lock:
            fields = {schema.EPISODE_INDEX_FIELD: command.episode_index, "action": command.action}
            self.log.add_message(schema.ACTION_TOPIC, command.stamp, **fields)
            if self.phase == Phase.PURSUE:
                self.policy_controller.on_command(command)

    def _to_room_pose(self, tracker_pose: Pose) -> Pose:
        return self.link.tracker_frame.to_room_pose(to_z_up(tracker_pose, self._up_axis))

    def on_pose(self, pose: Pose) -> None:
        pose = self._to_room_pose(pose)
        with self.lock:
            admitted = self.localisation.admit_pose(pose, self.phase != Phase.GROUND)
            if frame_check := self.manoeuvres.frame_check:
                if admitted:
                    frame_check.poses.append(pose)
            elif admitted:
                self._forward_pose(pose)
        topic = schema.TRACKER_POSE_TOPIC if admitted else schema.REJECTED_POSE_TOPIC
        self.log.add_pose(topic, pose)

    def _forward_pose(self, pose: Pose) -> None:
        """Extrapolate `pose` to its arrival time, since the firmware treats it as current."""
        timing = self.link.timing
        if not self.manoeuvres.airborne:
            self.link.send_pose(pose)
        elif timing.is_uplink_delay_bounded(pose.stamp):
            displacement = self.localisation.pose_gate.velocity * timing.uplink_delay
            self.link.send_pose(replace(pose, position=pose.position + displacement))

    def on_evader_pose(self, pose: Pose) -> None:
        if self.evader:
            self.evader.on_pose(pose)
            return
        pose = self._to_room_pose(pose)
        with self.lock:
            if self.evader_gate.admit_pose(pose, self.phase != Phase.GROUND):
                self.guard.set_evader_state(pose.position, self.evader_gate.velocity)

    def set_virtual_evader(self, position: Float64Array, velocity: Float64Array) -> None:
        """Update the guard, which enforces a trained separation from a virtual evader too."""
        with self.lock:
            self.guard.set_evader_state(position, velocity)

    def _on_telemetry(self, sample: State | ActuationSample | Health) -> None:
        self.log.add_telemetry(sample)
        with self.lock:
            manoeuvres = self.manoeuvres
            pulse, frame_check = manoeuvres.pulse, manoeuvres.frame_check
            airborne = manoeuvres.airborne
            if isinstance(sample, State):
                restamped = replace(sample, stamp=self.link.timing.sampled_at)
                self.localisation.on_state(restamped, airborne and not frame_check)
                is_valid = self.failsafe_level < FailsafeLevel.BLIND
                if is_valid and (airborne or self.phase == Phase.GROUND):
                    manoeuvres.update_airspace(sample)
                if frame_check:
                    frame_check.states.append(restamped)
                if pulse:
                    pulse.states.append(sample)
            elif isinstance(sample, ActuationSample):
                manoeuvres.update_estimates(sample)
                if pulse:
                    pulse.actuation_samples.append(sample)
            else:
                self.localisation.on_health(sample, airborne)
                self._battery.update(sample, self.link.actuation, airborne)
                if airborne:
                    self.guard.limit_battery(self._battery.full_thrust_volts)

    # The control loop

    def step(self) -> None:
        with self.lock:
            if self.phase in (Phase.GROUND, Phase.DONE):
                return
            plan = self._plan
            try:
                self._check_faults(time.monotonic())
            except Exception as error:
                self._escalate_failsafe(error)
            if self._plan is plan:  # a new plan has already sent this tick's setpoint
                self._advance_plan()
            if self.failsafe_level != FailsafeLevel.CUT:
                self.link.feed_watchdog()

    def _advance_plan(self) -> None:
        try:
            plan = self._plan
            phase = next(plan, Phase.DONE)
        except Exception as error:
            self._escalate_failsafe(error)
            return
        if self._plan is plan and phase != self.phase:
            self.phase = phase
            self.manoeuvres.airspace.is_manoeuvring = phase in _MANOEUVRING_PHASES
            self.log.add_message(schema.PHASE_TOPIC, phase=str(phase))

    def _check_faults(self, now: float) -> None:
        state = self.link.state
        if not self.manoeuvres.airborne:
            return
        if state.supervisor & _DISABLED_FLAGS or SupervisorFlags.CAN_FLY not in state.supervisor:
            has_crashed = SupervisorFlags.CRASHED in state.supervisor
            reason = "the drone has crashed" if has_crashed else "the drone has stopped its motors"
            self._trigger_failsafe(FailsafeLevel.CUT, reason)
        if link_fault := self._link_monitor.find_fault(now, self.manoeuvres.commander.max_delay):
            is_unusable = self._link_monitor.is_unusable(now)
            level = FailsafeLevel.DESCEND if is_unusable else FailsafeLevel.LAND
            self._trigger_failsafe(level, link_fault)
        if localisation_fault := self.localisation.detect_fault(now):
            reason, kind = localisation_fault
            hint = f". {FRAME_REQUIREMENT}" if self.manoeuvres.frame_check else ""
            self._trigger_failsafe(LOCALISATION_FAILSAFES[kind], reason + hint)
        if self.failsafe_level < FailsafeLevel.BLIND:
            self.last_valid_state = replace(state, stamp=self.link.timing.sampled_at)
        if self._battery.is_low:
            self.land(f"the battery is low ({self._battery.hover_volts:.2f} V at hover load)")
        if self.evader_gate.last and now - self.evader_gate.last.stamp > STALE_SECONDS:
            self.land(f"the evader's tracking failed: {self.evader_gate.rejection_reason}")

    # Failsafes

    def _escalate_failsafe(self, error: Exception) -> None:
        """Raise the failsafe level by at least one, since the current plan has failed."""
        if self.failsafe_level == FailsafeLevel.CUT:
            self.phase = Phase.DONE  # the firmware's watchdog expires and stops the motors
            return
        if isinstance(error, AbortError):
            min_level, reason = error.min_level, str(error)
        else:
            min_level, reason = FailsafeLevel.LAND, f"a fault in Pursuit: {error!r}"
        self._trigger_failsafe(FailsafeLevel(max(min_level, self.failsafe_level + 1)), reason)

    def _trigger_failsafe(self, level: FailsafeLevel, failure: str | None) -> None:
        with self.lock:
            if self.manoeuvres.frame_check:  # the drone has no poses, so it cannot land normally
                level = max(level, FailsafeLevel.DESCEND)
            if level <= self.failsafe_level or self.phase == Phase.DONE:
                return
            self.failsafe_level, self.failure = level, self.failure or failure
            reason = failure or schema.REQUESTED_REASON
            self.log.add_message(schema.EVENT_TOPIC, kind=level.name.lower(), reason=reason)
            self.manoeuvres.airspace.is_uncertain = level > FailsafeLevel.LAND
            self._plan = self._run_failsafe(level)
            self._advance_plan()
            self.on_failsafe(self, self.failure)

    def _run_failsafe(self, level: FailsafeLevel) -> Plan:
        manoeuvres, phase, keep_target = self.manoeuvres, self.phase, self._is_braking
        if phase == Phase.GROUND:
            return
        if level == FailsafeLevel.CUT:
            yield from manoeuvres.cut_motors()
            return
        if manoeuvres.airborne and level == FailsafeLevel.LAND:
            if phase != Phase.HOLD:
                yield from manoeuvres.controller.brake_to_rest(keep_target)
            yield from manoeuvres.run_landing()
        elif manoeuvres.airborne and level == FailsafeLevel.DESCEND:
            yield from manoeuvres.descend_on_dead_reckoning(keep_target)
        elif manoeuvres.airborne:
            state = self.last_valid_state
            height = state.position[2] + 0.5 * max(state.velocity_w[2], 0.0)
            self.last_valid_state = state = self.localisation.substitute_tracked_motion(state)
            manoeuvres.airspace.reserve_blind_descent(state)
            yield from manoeuvres.descend_blind(height)
        yield from manoeuvres.disarm_motors()
