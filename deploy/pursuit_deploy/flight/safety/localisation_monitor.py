"""Outlier rejection for tracked poses, and detection of localisation faults."""

import math
from collections import deque
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from pursuit_hardware.telemetry import Float64Array, Health, Pose, State

SETTLED_VARIANCE = 0.002  # m^2
STALE_SECONDS = 0.12  # without a pose, after which the episode ends and the drone lands
_MAX_POSE_GAP = 0.3  # s; after a longer gap, outliers cannot be identified
_MAX_ANGULAR_RATE = 15.0  # rad/s, above the drone's maximum
_MAX_DISAGREEMENT = 0.6  # m between tracker and estimate; delay alone explains a third
_DISAGREEMENT_SECONDS = 0.3  # the estimate takes time to converge on poses again
_MAX_RETURN_ERROR = 0.5  # m from the estimate, for poses that return after an occlusion
_MAX_CORRECTION = 0.08  # m within _CORRECTION_WINDOW, beyond what the velocity explains
_CORRECTION_WINDOW = 8  # samples
_MAX_VARIANCE_GROWTH, _VARIANCE_WINDOW = 3.0, 5  # a factor, over this many rising samples at most
_NO_POSE, _NOT_FINITE = "no pose arrives", "poses are not finite"


def get_rotation_angle(first: Float64Array, second: Float64Array) -> float:
    """Return the angle between two unit quaternions, in rad."""
    return 2 * math.acos(min(1.0, abs(float(first @ second))))


class PoseGate:
    """Rejects poses that the tracked body cannot have reached. `last` is the last accepted."""

    def __init__(self) -> None:
        self.last: Pose | None = None
        self.velocity: Float64Array = np.zeros(3)
        self.rejection_reason = _NO_POSE
        self.has_rejected = False  # whether a finite pose was rejected since the last accepted
        self._recent_poses: deque[Pose] = deque(maxlen=8)

    def admit_pose(self, pose: Pose, airborne: bool) -> bool:
        """Return whether `pose` is accepted. On the ground a body may be carried anywhere."""
        if not (
            np.isfinite(pose.position).all() and abs(pose.quaternion @ pose.quaternion - 1) < 0.1
        ):
            self.rejection_reason = _NOT_FINITE
            return False
        if airborne and self.last and (reason := self._find_implausibility(pose, self.last)):
            self.has_rejected |= pose.stamp - self.last.stamp <= _MAX_POSE_GAP
            self.rejection_reason = reason
            return False
        self.last, self.rejection_reason, self.has_rejected = pose, _NO_POSE, False
        # Enforce a minimum spacing: poses that arrive in a burst give no velocity.
        if not self._recent_poses or pose.stamp - self._recent_poses[-1].stamp > 0.008:
            self._recent_poses.append(pose)
        displacement = pose.position - self._recent_poses[0].position
        self.velocity = displacement / np.maximum(pose.stamp - self._recent_poses[0].stamp, 0.03)
        return True

    def _find_implausibility(self, pose: Pose, last: Pose) -> str | None:
        gap = pose.stamp - last.stamp
        if gap > _MAX_POSE_GAP:
            return self.rejection_reason
        if (pose.position == last.position).all():  # a live tracker has noise
            return "poses are frozen"
        # Stamps are arrival times, so a delayed pose lies short of the prediction.
        step, expected = pose.position - last.position, self.velocity * gap
        progress = np.clip(step @ expected / (expected @ expected + 1e-12), 0.0, 1.0)
        if np.linalg.norm(step - progress * expected) > min(0.12 + 5 * gap**2, 0.25):
            return "the pose jumped"
        max_angle = min(0.4 + _MAX_ANGULAR_RATE * gap, 1.2)
        if get_rotation_angle(pose.quaternion, last.quaternion) > max_angle:
            return "the pose's attitude jumped"
        return None


class LocalisationFault(Enum):
    DEAD_RECKONING = auto()  # the estimate drifts, but its height and attitude are usable
    DIVERGED = auto()  # the estimate is unusable


class LocalisationMonitor:
    """Monitors motion capture if `has_external_poses`, and otherwise Lighthouse."""

    def __init__(self, has_external_poses: bool) -> None:
        self.has_external_poses, self.pose_gate = has_external_poses, PoseGate()
        self._states: deque[State] = deque(maxlen=_CORRECTION_WINDOW)
        self._jump: LocalisationFault | None = None
        self._agreed_at = math.inf
        self._lighthouse_lost = False
        self._variances: deque[float] = deque(maxlen=_VARIANCE_WINDOW)  # the minimum over the axes

    def admit_pose(self, pose: Pose, airborne: bool) -> bool:
        """Gate `pose`. After an occlusion, accept one that agrees with dead reckoning."""
        gate, reacquired = self.pose_gate, False
        if airborne and gate.last and pose.stamp - gate.last.stamp > _MAX_POSE_GAP:
            error = np.linalg.norm(pose.position - self._states[-1].position)
            reacquired = bool(error < _MAX_RETURN_ERROR) and not gate.has_rejected
        return gate.admit_pose(pose, airborne and not reacquired)

    def on_state(self, state: State, airborne: bool) -> None:
        """Add a state sample. `state.stamp` must be the time at which the drone sampled it."""
        self._states.append(state)
        if not airborne:
            self._jump, self._agreed_at = None, state.stamp
        elif not self.has_external_poses:
            if self._jump != LocalisationFault.DIVERGED and not self._lighthouse_lost:
                self._jump = self._detect_jump() or self._jump
        elif (tracked_pose := self.pose_gate.last) is None or (
            abs(tracked_pose.stamp - state.stamp) > STALE_SECONDS
            or np.linalg.norm(tracked_pose.position - state.position) < _MAX_DISAGREEMENT
        ):
            self._agreed_at = state.stamp

    def _detect_jump(self) -> LocalisationFault | None:
        """Classify a jump of the estimate: only a horizontal one can be compensated."""
        first, last = self._states[0], self._states[-1]
        seconds = (last.drone_ms - first.drone_ms) / 1000
        expected = (first.velocity_w + last.velocity_w) / 2 * seconds
        correction = last.position - first.position - expected
        if not 0 < seconds < STALE_SECONDS or np.linalg.norm(correction) <= _MAX_CORRECTION:
            return None
        vertical = abs(correction[2]) > _MAX_CORRECTION
        return LocalisationFault.DIVERGED if vertical else LocalisationFault.DEAD_RECKONING

    def on_health(self, health: Health, airborne: bool) -> None:
        """Detect a Lighthouse loss by the rising variance, since the status lags by up to 0.4 s."""
        variances = self._variances
        if variances and health.min_position_variance <= variances[-1]:
            variances.clear()
        variances.append(health.min_position_variance)
        is_growing = len(variances) > 3 and variances[-1] > _MAX_VARIANCE_GROWTH * variances[0]
        is_lost = is_growing or not (
            health.lighthouse_in_use and health.position_variance < SETTLED_VARIANCE
        )
        self._lighthouse_lost = airborne and (self._lighthouse_lost or is_lost)

    def substitute_tracked_motion(self, state: State) -> State:
        """Return `state` with the tracker's position and velocity, if those are as recent."""
        gate = self.pose_gate
        if gate.last is None or state.stamp - gate.last.stamp > STALE_SECONDS:
            return state
        return replace(state, position=gate.last.position, velocity_w=gate.velocity)

    def detect_fault(self, now: float) -> tuple[str, LocalisationFault] | None:
        """Return the cause of a localisation fault and the state of the estimate, or None."""
        if self._jump:
            return "the drone's estimate jumped", self._jump
        if not self.has_external_poses:
            if self._lighthouse_lost:
                return "Lighthouse is lost", LocalisationFault.DEAD_RECKONING
            return None
        if self._states and self._states[-1].stamp - self._agreed_at > _DISAGREEMENT_SECONDS:
            return "the drone's estimate diverged from the tracked pose", LocalisationFault.DIVERGED
        if self.pose_gate.last is None or now - self.pose_gate.last.stamp > STALE_SECONDS:
            reason = f"motion capture failed: {self.pose_gate.rejection_reason}"
            return reason, LocalisationFault.DEAD_RECKONING
        return None
