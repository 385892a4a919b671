"""The response of two drones to a lost link: the reachable one moves clear of the other's paths.

Without packets, the firmware keeps its last setpoint for 0.5 s, then levels the drone, and its
watchdog stops the motors after 1 s. The host does not know which setpoint arrived last, whether
the drone still receives, or when the outage ends, so it predicts a path for each case. It then
compares the reachable drone's position hold with a grid of targets. It approaches a target by
velocity setpoints, because the firmware limits a position setpoint to 1.1 m/s.

Nothing here reads a clock or uses a link. Times are in s, and positions in m in the room frame.
Index 0 is the pursuer, and index 1 the evader.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pursuit_deploy.flight.path_forecast import DroneModel, Setpoint, SetpointHistory
from pursuit_deploy.flight.safety.route_planner import find_clear_position
from pursuit_hardware.radio.link_timing import PING_HZ
from pursuit_hardware.telemetry import Float64Array, State, SupervisorFlags
from pursuit_sim.config.room import Obstacle, get_clearance, stack_solids
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import GRAVITY, WAKE_HEIGHT, Mode
from pursuit_sim.kernels.core.vector_math import get_yaw

MIN_SEPARATION = 0.25  # m between the centres, which an escape aims to keep
BLIND_THRUST_FRACTION = 0.91  # of hover thrust, for a descent without a position estimate
_WAKE_RADIUS = 0.3  # m

_PING_PERIOD = 1 / PING_HZ
_PING_JITTER = 0.02  # s
_LEVEL_TIMEOUT, _WATCHDOG_TIMEOUT = 0.52, 1.02  # the firmware's, plus half a supervisor period
_FALL_TIMEOUT = 3.0  # s of outage, by which even a drone that was climbing is on the floor
_BLIND_TIMEOUT = 4.5  # s, by which a blind descent has reached the floor
_BLIND_LIFT_FACTORS = (0.95, 1.0, 1.04)  # for the error of the measured hover thrust
_ESCAPE_TIMEOUT = 6.0
_RECOVERY_DELAYS = (0.0, 0.2, 0.45)  # s from now, at which an outage may end

# The time to the next plan: this fraction of the time since a link changed, within a range in s.
_REPLAN_FRACTION, _REPLAN_PERIOD_RANGE = 0.3, (0.11, 0.45)
_PAST_STEP = 0.08  # s, the longest step from a report to the present
_HORIZON = np.cumsum([0.0] + [0.05] * 8 + [0.08] * 6 + [0.1] * 5)  # s from now
_TRACKING_GAINS = np.array([2.0, 2.0, 3.0])  # 1/s
_MAX_SPEED = 3.0  # m/s along each axis: the command for the furthest target
_DIRECTIONS = np.exp(1j * np.pi / 4 * np.arange(8))
_OFFSETS = np.array([
    (offset.real, offset.imag, height)
    for offset in (0j, *(0.6 * _DIRECTIONS), *(1.5 * np.exp(1j * np.pi / 8) * _DIRECTIONS))
    for height in (-1.0, -0.4, 0.0, 0.4, 1.0)
])  # fmt: skip
_TARGET_INSET = 0.2  # m beyond the guard's margin, between a target and the room's surfaces
_MARGIN_PER_METRE = 0.15  # the margin to a surface grows by this per m travelled, for model error
_PATH_ERROR, _PATH_ERROR_RATE = 0.05, 0.1  # m and m/s: the scale of a predicted path's error

# The weights of a plan's cost. A risk is about 1 where a path just reaches its minimum distance.
_SURFACE_WEIGHT = 3000.0  # per m^2 inside the margin
_COLLISION_WEIGHT, _WAKE_WEIGHT = 30.0, 1.0
_DISTANCE_WEIGHT = 0.05  # per m to the target
_SWITCH_COST = 0.05

_REST_SPEED, _REST_DISTANCE = 0.2, 0.15  # m/s and m
_FALLEN_SIZE, _HOVERING_WIDTH = (0.8, 0.8, 0.02), 0.4  # m, of the boxes that a landing avoids


class DroneReport(NamedTuple):
    """The newest telemetry of one drone.

    If `is_blind`, `state` is its last valid one, since which it descends level. Unless it
    `follows_escape`, it gets position setpoints from another plan, such as a landing.
    """

    state: State
    sampled_at: float  # when the drone sampled `state`
    confirmed_at: float  # when the host sent the newest ping that was echoed
    uplink_delay: float
    is_blind: bool = False
    follows_escape: bool = True


class EscapeStep(NamedTuple):
    setpoints: tuple[Setpoint, Setpoint]  # send both: an unreachable drone may still receive
    is_finished: bool  # each drone is at rest or has fallen, and `setpoints` are position holds


def is_link_lost(report: DroneReport, now: float, max_delay: float) -> bool:
    """Return whether a setpoint sent at `now` may act over `max_delay` s after its state.

    Reports continue if only the uplink fails, so two pings in a row without an echo also count.
    """
    return (
        now - report.sampled_at + report.uplink_delay > max_delay
        or now - report.confirmed_at > max_delay + 2 * _PING_PERIOD
    )


@dataclass
class _Plan:
    """One drone's goal. The host's loop tracks `hold.target` if `is_evading`, else the firmware."""

    hold: Setpoint
    is_evading: bool = False
    lost_since: float | None = None


class Escape:
    """Call `compute_step` on every tick from the loss of a link until the step `is_finished`."""

    def __init__(
        self, scenario: Scenario, histories: tuple[SetpointHistory, SetpointHistory]
    ) -> None:
        self._scenario, self._histories = scenario, histories
        self._model, self._solids = DroneModel(scenario), stack_solids(scenario.obstacles)
        self._plans: list[_Plan] = []
        self._max_delay = scenario.randomisation.delay[1]
        self._started_at = self._link_changed_at = self._next_plan_time = -math.inf
        self._latest: tuple[float, tuple[DroneReport, DroneReport]] | None = None

    def compute_step(self, now: float, reports: tuple[DroneReport, DroneReport]) -> EscapeStep:
        """Return the setpoints to send at `now`."""
        if not self._plans:
            self._started_at = self._link_changed_at = now
            self._plans = [_Plan(self._get_hold(index, now, reports[index])) for index in (0, 1)]
        self._latest = now, reports
        for index, (plan, report) in enumerate(zip(self._plans, reports, strict=True)):
            is_lost = report.is_blind or is_link_lost(report, now, self._max_delay)
            if is_lost != (plan.lost_since is not None):
                plan.lost_since = now if is_lost else None
                self._link_changed_at = self._next_plan_time = now
            if (is_lost and plan.is_evading) or not report.follows_escape:
                plan.hold, plan.is_evading = self._get_hold(index, now, report), False
        if now >= self._next_plan_time:
            period = _REPLAN_FRACTION * (now - self._link_changed_at)
            self._next_plan_time = now + float(np.clip(period, *_REPLAN_PERIOD_RANGE))
            for index, (plan, report) in enumerate(zip(self._plans, reports, strict=True)):
                if plan.lost_since is None and report.follows_escape and _can_fly(report.state):
                    self._update_plan(index, now, reports)
        is_finished = now - self._started_at > _ESCAPE_TIMEOUT or all(
            _is_at_rest(plan, report, now)
            for plan, report in zip(self._plans, reports, strict=True)
        )
        pursuer, evader = (
            _get_tracking_setpoint(plan, report, now)
            if plan.is_evading and not is_finished
            else plan.hold
            for plan, report in zip(self._plans, reports, strict=True)
        )
        return EscapeStep((pursuer, evader), is_finished)

    def build_landing_scenario(self, index: int) -> Scenario:
        """Return the room for the landing of drone `index`, with the other drone as obstacles.

        There is a box wherever that drone may have fallen, unless they leave no free floor, and a
        column below its hold if it may still hover there.
        """
        assert self._latest, "compute_step has not been called"
        now, reports = self._latest
        other_report, position = reports[1 - index], self._plans[index].hold.target
        paths = self._predict_possible_paths(1 - index, now, other_report, now)
        fallen = [((x, y, 0.0), _FALLEN_SIZE) for x, y, _ in paths[-1].tolist()]
        x, y, z = self._plans[1 - index].hold.target.tolist()
        column = (x, y, z / 2), (_HOVERING_WIDTH, _HOVERING_WIDTH, z)
        hovering = [column] if _can_fly(other_report.state) and not other_report.is_blind else []
        for boxes in (fallen + hovering, hovering):
            added = (Obstacle.model_construct(center=center, size=size) for center, size in boxes)
            changes = {"obstacles": (*self._scenario.obstacles, *added)}
            scenario = self._scenario.model_copy(update=changes)
            if find_clear_position(scenario, position, None) is not None:
                break
        return scenario

    def _get_hold(self, index: int, now: float, report: DroneReport) -> Setpoint:
        """Return the hold whose path the guard accepted: one in progress, or the present pose."""
        for _, setpoint in self._histories[index].get_setpoints(now, now):
            if setpoint.mode == Mode.POSITION:
                return setpoint
        return _get_present_hold(report.state)

    def _update_plan(
        self, index: int, now: float, reports: tuple[DroneReport, DroneReport]
    ) -> None:
        """Replace the plan of the reachable drone `index` by the one with the lowest cost."""
        plan, report = self._plans[index], reports[index]
        start_time, position = now + report.uplink_delay, report.state.position
        low, high = self._scenario.room.walls
        inset = self._scenario.guard.margin + _TARGET_INSET
        targets = (position + _OFFSETS).clip(low + inset, high - inset)
        laws = self._model.build_tracking_laws(targets, _TRACKING_GAINS)
        laws = np.concatenate(([self._build_plan_law(plan)], laws))
        targets = np.vstack((plan.hold.target, targets))
        paths = self._predict_commanded_paths(index, now, report, start_time, laws)

        other_report = reports[1 - index]
        other_paths = self._predict_possible_paths(1 - index, now, other_report, start_time)
        elapsed = np.minimum(start_time + _HORIZON[1:] - other_report.sampled_at, 1.5)
        costs = _compute_proximity_costs(paths, other_paths, elapsed)
        costs += self._compute_surface_costs(position, paths)
        costs += _DISTANCE_WEIGHT * np.linalg.norm(targets - position, axis=1)
        costs[0] -= _SWITCH_COST
        if best_index := int(costs.argmin()):
            plan.hold, plan.is_evading = plan.hold._replace(target=targets[best_index]), True

    def _compute_surface_costs(self, start: Float64Array, paths: Float64Array) -> Float64Array:
        """Return each path's cost for entering the margin. A drone inside it may stay there."""
        room, (low, high) = self._scenario.room, self._solids
        margin = self._scenario.guard.margin
        points = np.vstack((start, paths.reshape(-1, 3)))
        offsets = paths - start
        distances = np.sqrt(np.einsum("tpa,tpa->tp", offsets, offsets))
        reach = distances.max() * (1 + _MARGIN_PER_METRE) + margin
        is_near = np.linalg.norm(start - start.clip(low, high), axis=1) < reach
        clearances = get_clearance(room, (low[is_near], high[is_near]), points, True)
        required = min(margin, clearances[0]) + _MARGIN_PER_METRE * np.minimum(distances, 1.0)
        deficits = (required - clearances[1:].reshape(distances.shape)).max(axis=0)
        return _SURFACE_WEIGHT * np.maximum(deficits, 0.0) ** 2

    def _build_plan_law(self, plan: _Plan) -> Float64Array:
        if plan.is_evading:
            return self._model.build_tracking_laws(plan.hold.target, _TRACKING_GAINS)
        return self._model.build_law(plan.hold, plan.hold.scalar)

    def _build_sent_laws(
        self, index: int, report: DroneReport, start: float, end: float
    ) -> tuple[Float64Array, list[Float64Array]]:
        """Return the arrival times and laws of the setpoints in effect from `start` to `end`."""
        entries = self._histories[index].get_setpoints(start, end)
        entries = entries or [(start, self._plans[index].hold)]
        yaw = get_yaw(report.state.quaternion)
        arrival_times = np.array([sent_at for sent_at, _ in entries]) + report.uplink_delay
        return arrival_times, [self._model.build_law(setpoint, yaw) for _, setpoint in entries]

    def _predict_commanded_paths(
        self, index: int, now: float, report: DroneReport, start_time: float, laws: Float64Array
    ) -> Float64Array:
        """Return a reachable drone's path after `start_time` for each of `laws`, sent at `now`."""
        times, midpoints = _get_time_grid(report.sampled_at, start_time)
        arrival_times, sent_laws = self._build_sent_laws(
            index, report, report.sampled_at - report.uplink_delay, now
        )
        law_indices = np.where(
            midpoints > now + report.uplink_delay,
            len(sent_laws) + np.arange(len(laws)),
            _get_sent_indices(arrival_times, midpoints),
        )
        all_laws = np.concatenate((sent_laws, laws))
        paths = self._model.predict_paths(report.state, times, all_laws, law_indices)
        return paths[1 - len(_HORIZON) :]

    def _predict_possible_paths(
        self, index: int, now: float, report: DroneReport, start_time: float
    ) -> Float64Array:
        """Return the paths (steps, paths, 3) that drone `index` may take after `start_time`."""
        plan, model = self._plans[index], self._model
        if report.is_blind or not _can_fly(report.state):
            law, lift_factors = model.stopped_law, np.ones(1)
            if _can_fly(report.state):
                thrust = BLIND_THRUST_FRACTION * self._scenario.airframe.mass * GRAVITY
                law = model.build_level_law(
                    model.build_law(Setpoint(Mode.RATE, np.zeros(3), thrust), 0.0)
                )
                lift_factors = np.array(_BLIND_LIFT_FACTORS)
            times, midpoints = _get_time_grid(report.sampled_at, start_time)
            law_indices = np.zeros((len(midpoints), len(lift_factors)), np.intp)
            paths = model.predict_paths(report.state, times, [law], law_indices, lift_factors)
        elif plan.lost_since is None:
            laws = self._build_plan_law(plan)[None]
            paths = self._predict_commanded_paths(index, now, report, start_time, laws)
        else:
            paths = self._predict_outage_paths(index, report, start_time)
        return model.clip_to_room(_stop_on_floor(paths)[1 - len(_HORIZON) :])

    def _predict_outage_paths(
        self, index: int, report: DroneReport, start_time: float
    ) -> Float64Array:
        """Return a path for each last setpoint, thrust and end of the outage, from the report."""
        model, plan = self._model, self._plans[index]
        earliest, latest = _get_outage_start_range(report, self._max_delay)
        arrival_times, laws = self._build_sent_laws(index, report, earliest, latest)
        count = len(laws)
        laws += [model.build_level_law(law) for law in laws]
        laws += [model.stopped_law, self._build_plan_law(plan)]
        stopped_index, hold_index = 2 * count, 2 * count + 1

        weakest, strongest = self._scenario.randomisation.lift_range
        cases = [(math.inf, (1 + weakest) / 2), (math.inf, 1.0), (math.inf, (1 + strongest) / 2)]
        cases += [(start_time + delay, 1.0) for delay in _RECOVERY_DELAYS]
        rows = [(last, *case) for last in range(count) for case in cases]
        # If only the downlink failed, the hold arrived without delay.
        assert plan.lost_since is not None
        rows.append((count - 1, plan.lost_since + report.uplink_delay, 1.0))
        last_indices, recovery_times, lift_factors = np.array(rows).T
        last_indices = last_indices.astype(np.intp)

        times, midpoints = _get_time_grid(report.sampled_at, start_time)
        stop_time = (earliest + latest) / 2 + report.uplink_delay + _WATCHDOG_TIMEOUT
        law_indices = np.select(
            [
                (midpoints > stop_time) & (recovery_times > stop_time),
                midpoints > recovery_times,
                midpoints > arrival_times[last_indices] + _LEVEL_TIMEOUT,
            ],
            [stopped_index, hold_index, count + last_indices],
            np.minimum(_get_sent_indices(arrival_times, midpoints), last_indices),
        )
        return model.predict_paths(report.state, times, laws, law_indices, lift_factors)


def _can_fly(state: State) -> bool:
    return SupervisorFlags.CAN_FLY in state.supervisor


def _get_present_hold(state: State) -> Setpoint:
    return Setpoint(Mode.POSITION, state.position.copy(), get_yaw(state.quaternion))


def _get_tracking_setpoint(plan: _Plan, report: DroneReport, now: float) -> Setpoint:
    """Return the velocity towards the plan's target, from the position at which it will arrive."""
    state, delay = report.state, now - report.sampled_at + report.uplink_delay
    velocity = _TRACKING_GAINS * (plan.hold.target - state.position - delay * state.velocity_w)
    return Setpoint(Mode.VELOCITY, velocity.clip(-_MAX_SPEED, _MAX_SPEED))


def _is_at_rest(plan: _Plan, report: DroneReport, now: float) -> bool:
    if plan.lost_since is not None:
        return now - plan.lost_since > (_BLIND_TIMEOUT if report.is_blind else _FALL_TIMEOUT)
    state = report.state
    is_at_target = math.dist(state.position, plan.hold.target) < _REST_DISTANCE
    return math.hypot(*state.velocity_w) < _REST_SPEED and (is_at_target or not _can_fly(state))


def _get_outage_start_range(report: DroneReport, max_delay: float) -> tuple[float, float]:
    """Return the range of send times after which no packet may have reached the drone."""
    delivered_until = report.sampled_at - report.uplink_delay
    if delivered_until - report.confirmed_at > _PING_PERIOD + _PING_JITTER:  # a ping is missing
        return report.confirmed_at, report.confirmed_at + _PING_PERIOD
    return delivered_until, delivered_until + max_delay  # until the link counted as lost


def _get_time_grid(sampled_at: float, start_time: float) -> tuple[Float64Array, Float64Array]:
    """Return times from `sampled_at` to the end of the horizon, and their midpoints (steps, 1).

    After `_BLIND_TIMEOUT`, nothing moves, so the grid skips the rest of the time to `start_time`.
    """
    age = min(max(start_time - sampled_at, 0.0), _BLIND_TIMEOUT)
    step_count = math.ceil(age / _PAST_STEP)
    past = np.arange(step_count) * (age / max(step_count, 1))
    times = sampled_at + np.concatenate((past, age + _HORIZON))
    return times, ((times[1:] + times[:-1]) / 2)[:, None]


def _get_sent_indices(arrival_times: Float64Array, times: Float64Array) -> NDArray[np.intp]:
    """Return the index of the newest setpoint that has arrived at each of `times`."""
    return np.maximum(arrival_times.searchsorted(times) - 1, 0)


def _stop_on_floor(paths: Float64Array) -> Float64Array:
    """Return `paths` (steps, paths, 3), each of which stays where it first reaches the floor."""
    is_down = paths[..., 2] <= 0.0
    last_steps = np.where(is_down.any(axis=0), is_down.argmax(axis=0), len(paths))
    steps = np.minimum(np.arange(len(paths))[:, None], last_steps)
    return paths[steps, np.arange(paths.shape[1])]


def _compute_proximity_costs(
    paths: Float64Array, other_paths: Float64Array, elapsed: Float64Array
) -> Float64Array:
    """Return the cost of each of `paths` for collision and wake, averaged over `other_paths`.

    `elapsed` is the time since the other drone's report at each step, with which the error grows.
    """
    own, other = (points.astype(np.float32).transpose(2, 0, 1) for points in (paths, other_paths))
    x, y, z = np.square(other[..., None] - np.ascontiguousarray(own)[:, :, None])
    horizontal = x + y  # step, other path, path
    error = (_PATH_ERROR + _PATH_ERROR_RATE * elapsed).astype(np.float32)[:, None, None]
    costs = np.zeros(paths.shape[1])
    for weight, radius, height in (
        (_COLLISION_WEIGHT, MIN_SEPARATION, MIN_SEPARATION),
        (_WAKE_WEIGHT, _WAKE_RADIUS, WAKE_HEIGHT),
    ):
        distances = np.sqrt(horizontal + z * (radius / height) ** 2)
        # A larger error widens the risk and lowers its peak.
        exponents = distances / error + (np.log(error / _PATH_ERROR) - radius / error)
        costs += weight * np.exp(-exponents.min(axis=0)).mean(axis=0)
    return costs
