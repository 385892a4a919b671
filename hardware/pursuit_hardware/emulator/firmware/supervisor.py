"""The supervisor: the state machine that decides whether the motors may turn, at 25 Hz."""

import math
from enum import Enum, auto

from pursuit_hardware.telemetry import Float64Array, SupervisorFlags


class Stage(Enum):
    CHECKS_NOT_PASSED = auto()
    CHECKS_PASSED = auto()
    ARMING = auto()
    READY = auto()
    FLYING = auto()
    LEVEL_OUT = auto()
    LANDED = auto()
    RESET = auto()
    FREE_FALL = auto()
    CRASHED = auto()
    LOCKED = auto()


_CAN_FLY_STAGES = (Stage.READY, Stage.FLYING, Stage.LEVEL_OUT, Stage.LANDED)


class Supervisor:
    def __init__(self, auto_arms: bool) -> None:
        self.stage, self.armed, self.crashed = Stage.CHECKS_NOT_PASSED, False, False
        self.stop_requested = False
        self.last_keep_alive_time = math.inf  # the watchdog is inactive until the first keep-alive
        self._auto_arms = auto_arms
        self._stage_start_time = 0.0
        self._last_thrust_time = -math.inf
        self._tilted_since = math.inf
        self.tumbled = False

    @property
    def can_fly(self) -> bool:
        return self.stage in _CAN_FLY_STAGES

    @property
    def flying(self) -> bool:
        return self.stage in (Stage.FLYING, Stage.LEVEL_OUT)

    @property
    def motors_allowed(self) -> bool:
        return self.can_fly or self.stage == Stage.ARMING

    @property
    def flags(self) -> int:
        """The bits of `supervisor.info`, without those of the high-level commander."""
        conditions = {
            SupervisorFlags.CAN_ARM: self.stage == Stage.CHECKS_PASSED,
            SupervisorFlags.ARMED: self.armed,
            SupervisorFlags.ARMS_ITSELF: self._auto_arms,
            SupervisorFlags.CAN_FLY: self.can_fly,
            SupervisorFlags.FLYING: self.flying,
            SupervisorFlags.TUMBLED: self.tumbled,
            SupervisorFlags.LOCKED: self.stage == Stage.LOCKED,
            SupervisorFlags.CRASHED: self.crashed,
        }
        return sum(flag for flag, is_set in conditions.items() if is_set)

    def request_arming(self, armed: bool) -> bool:
        """Arm or disarm, and return whether the request was accepted."""
        if armed and not self.armed and self.stage != Stage.CHECKS_PASSED:
            return False
        self.armed = armed
        return True

    def request_recovery(self) -> bool:
        """Clear a crash unless the drone is tumbled, and return whether it is clear."""
        self.crashed = self.crashed and self.tumbled
        return not self.crashed

    def update_stage(
        self, now: float, setpoint_age: float, above_idle: bool, acceleration_g: Float64Array
    ) -> None:
        if above_idle:
            self._last_thrust_time = now
        # Upright, or in free fall.
        if acceleration_g[2] >= 0.5 or abs(acceleration_g).max() < 0.1:
            self._tilted_since = math.inf
        else:
            self._tilted_since = min(self._tilted_since, now)
        self.tumbled = now - self._tilted_since > (0.1 if acceleration_g[2] < -0.2 else 1.0)

        transitions = self._list_transitions(now, setpoint_age)
        next_stage = next((stage for condition, stage in transitions if condition), None)
        if next_stage:
            self.stage, self._stage_start_time = next_stage, now
            self.crashed = self.crashed or next_stage == Stage.CRASHED
            self.armed = self.armed and self.motors_allowed
            if self._auto_arms and next_stage == Stage.CHECKS_PASSED:
                self.armed = True

    def _list_transitions(self, now: float, setpoint_age: float) -> list[tuple[bool, Stage]]:
        """Return (condition, next stage) for the current stage, in order of priority."""
        stop = self.stop_requested or now - self.last_keep_alive_time >= 1.0
        tumbled, disarmed = self.tumbled, not self.armed
        stage_seconds = now - self._stage_start_time
        has_thrust = now - self._last_thrust_time < 2.0
        setpoint_stale, setpoint_timed_out = setpoint_age > 0.5, setpoint_age > 2.0
        # Only brushless motors report their speed.
        spun_up = self._auto_arms or stage_seconds >= 0.24
        free_fall, not_passed = Stage.FREE_FALL, Stage.CHECKS_NOT_PASSED
        return {
            not_passed: [(stop, free_fall), (not tumbled, Stage.CHECKS_PASSED)],
            Stage.CHECKS_PASSED: [
                (stop, free_fall),
                (tumbled, not_passed),
                (self.armed, Stage.ARMING),
            ],
            Stage.ARMING: [
                (stop, free_fall),
                (tumbled or disarmed, not_passed),
                (spun_up, Stage.READY),
            ],
            Stage.READY: [
                (stop, free_fall),
                (tumbled or disarmed or stage_seconds > 30, not_passed),
                (has_thrust, Stage.FLYING),
            ],
            Stage.FLYING: [
                (setpoint_timed_out or stop, free_fall),
                (tumbled, Stage.CRASHED),
                (disarmed, Stage.RESET),
                (setpoint_stale, Stage.LEVEL_OUT),
                (not has_thrust, Stage.LANDED),
            ],
            Stage.LEVEL_OUT: [
                (setpoint_timed_out or tumbled or stop, free_fall),
                (not setpoint_stale, Stage.FLYING),
            ],
            Stage.LANDED: [
                (stage_seconds > 3 or disarmed, Stage.RESET),
                (has_thrust, Stage.FLYING),
            ],
            Stage.RESET: [(True, not_passed)],
            free_fall: [(True, Stage.LOCKED)],
            Stage.CRASHED: [(not self.crashed and not tumbled, not_passed), (stop, Stage.LOCKED)],
            Stage.LOCKED: [],
        }[self.stage]
