"""Motion under the firmware's position controller: hold, brake and straight lines."""

import math
import time
from collections.abc import Iterator

import numpy as np

from pursuit_deploy.flight.messages import Phase
from pursuit_deploy.flight.safety.drift import DriftEstimator
from pursuit_deploy.flight.safety.guard import Guard
from pursuit_deploy.flight.safety.localisation_monitor import STALE_SECONDS
from pursuit_deploy.flight.safety.route_planner import MIN_SEPARATION
from pursuit_deploy.flight.timing import TICK, iterate_for
from pursuit_deploy.flight.vehicle.commander import Commander
from pursuit_deploy.flight.vehicle.descent import TRACKING_LAG
from pursuit_deploy.flight.vehicle.failsafe import (
    AbortError,
    PoseUnavailableError,
    PositionControlError,
)
from pursuit_hardware.radio.link import Link
from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.kernels.core.vector_math import get_yaw

MAX_TRACKING_ERROR = 0.3  # m
_TRANSIT_SPEED = 0.9  # m/s
_YAW_RATE = 1.2  # rad/s
_ARRIVAL_TOLERANCE = 0.2  # m
_SETTLE_TIMEOUT = 6.0  # s
_MAX_UNSETTLED_SPEED = 0.4  # m/s, at that timeout

# Each iteration sends the setpoint of one tick, and yields the phase.
Plan = Iterator[Phase]


class PositionController:
    """Moves the position setpoint: `target` (the true position, world frame) and `yaw`."""

    def __init__(
        self, link: Link, commander: Commander, guard: Guard, drift: DriftEstimator
    ) -> None:
        self._link, self._commander, self._guard, self._drift = link, commander, guard, drift
        self.target, self.yaw = np.zeros(3), 0.0
        self.is_verified = False  # whether the test pulses have confirmed position control
        self.pause_distance = MIN_SEPARATION  # m from another drone, which a transit does not enter

    @property
    def is_state_fresh(self) -> bool:
        return self._link.timing.get_report_age(time.monotonic()) < STALE_SECONDS

    def send_target(self) -> None:
        """Send `target`, converted to the frame of the drone's drifting estimate."""
        timing, drift = self._link.timing, self._drift
        lag = TRACKING_LAG + min(timing.get_report_age(time.monotonic()) + timing.uplink_delay, 1.0)
        self._commander.send_position(self.target + drift.offset + lag * drift.rate, self.yaw)

    def send_hold(self, position: Float64Array, yaw: float) -> None:
        self.target, self.yaw = position, yaw
        self.send_target()

    def require_tracking(self, offset: Float64Array, limit: float = MAX_TRACKING_ERROR) -> None:
        """Abort if the position error `offset` exceeds `limit`, unless the state is stale."""
        if self.is_state_fresh and (distance := np.linalg.norm(offset)) > limit:
            error_type = AbortError if self.is_verified else PositionControlError
            raise error_type(
                f"the drone does not follow its position setpoint (error {distance:.2f} m, limit "
                f"{limit:.1f} m): check its thrust, and the heading in the tracker's frame"
            )

    def hold_position(self) -> Plan:
        while True:
            self.send_target()
            self.require_tracking(self._link.state.position - self.target)
            yield Phase.HOLD

    def follow_route(self, route: list[Float64Array], yaw: float) -> Plan:
        for waypoint in route:
            yield from self.move_to(waypoint, yaw, _TRANSIT_SPEED, Phase.TRANSIT)
        yield from self.wait_until_settled(Phase.TRANSIT, 0.2, yaw)

    def brake_to_rest(self, keep_target: bool = False) -> Plan:
        """Hold the current position. This is the trajectory that the guard predicts."""
        state = self._link.state
        if not keep_target:
            self.target, self.yaw = state.position.copy(), get_yaw(state.quaternion)
        return self.wait_until_settled(Phase.BRAKE, 0.6)

    def move_to(self, goal: Float64Array, yaw: float, speed: float, phase: Phase) -> Plan:
        """Move `target` along a straight line at `speed` m/s, until the drone is near `goal`."""
        start = self.target
        length = float(np.linalg.norm(goal - start))
        direction, covered = (goal - start) / max(length, 1e-9), 0.0
        timeout = length / speed + 8.0
        for _ in iterate_for(timeout):
            state = self._link.state
            if covered >= length and np.linalg.norm(state.position - goal) < _ARRIVAL_TOLERANCE:
                return
            evader = self._guard.evader_position
            lookahead = start + direction * min(covered + 0.2, length)
            is_blocked = evader is not None and math.dist(lookahead, evader) < min(
                self.pause_distance, math.dist(self.target, evader)
            )
            if not (is_blocked and phase == Phase.TRANSIT):
                covered = min(length, covered + speed * TICK)
            self.target = start + direction * covered
            self._step_yaw(yaw)
            self.send_target()
            along_track = np.clip((state.position - start) @ direction, 0.0, length)
            self.require_tracking(state.position - start - along_track * direction)
            self.require_tracking(state.position - self.target, 3 * MAX_TRACKING_ERROR)
            yield phase
        raise AbortError(f"the drone did not reach its goal within {timeout:.1f} s while {phase}")

    def wait_until_settled(
        self, phase: Phase, min_seconds: float, yaw: float | None = None
    ) -> Plan:
        """Hold `target` for at least `min_seconds`, until the drone is at rest there."""
        earliest_stamp = time.monotonic() + min_seconds
        for _ in iterate_for(_SETTLE_TIMEOUT):
            state = self._link.state
            yaw_reached = yaw is None or self._step_yaw(yaw)
            self.send_target()
            yield phase
            at_rest = (
                np.linalg.norm(state.velocity_w) < 0.12 and np.linalg.norm(state.rates_b) < 0.3
            )
            at_target = np.linalg.norm(state.position - self.target) < 0.1 and yaw_reached
            if self._link.timing.sampled_at > earliest_stamp and at_rest and at_target:
                return
        # With a trim error or in a draught the drone may never settle, but it can still land.
        error = np.linalg.norm(state.position - self.target)
        speed = np.linalg.norm(state.velocity_w)
        if error > MAX_TRACKING_ERROR or speed > _MAX_UNSETTLED_SPEED:
            raise PoseUnavailableError(
                f"position hold did not converge in {_SETTLE_TIMEOUT} s: position error "
                f"{error:.2f} m (limit {MAX_TRACKING_ERROR}), speed {speed:.2f} m/s "
                f"(limit {_MAX_UNSETTLED_SPEED})"
            )

    def _step_yaw(self, goal_yaw: float) -> bool:
        """Advance `yaw` by one tick. Return whether it has reached `goal_yaw`."""
        error, max_step = math.remainder(goal_yaw - self.yaw, math.tau), _YAW_RATE * TICK
        self.yaw += min(max(error, -max_step), max_step)
        return abs(error) <= max_step
