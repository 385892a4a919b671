"""The episodes of a flight: move to the start, pursue, brake, and repeat."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pursuit_deploy.flight.episodes.episode_monitor import EpisodeMonitor
from pursuit_deploy.flight.episodes.episode_result import EpisodeResult
from pursuit_deploy.flight.messages import Command, Phase
from pursuit_deploy.flight.pair.coordinator import Fleet, Pair
from pursuit_deploy.flight.pair.repositioning import Route, plan_repositioning
from pursuit_deploy.flight.safety.guard import NO_EVADER_POSITION
from pursuit_deploy.flight.safety.route_planner import plan_route
from pursuit_deploy.flight.vehicle.state_machine import Vehicle
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.writer import FlightLog
from pursuit_hardware.telemetry import Float64Array, Pose
from pursuit_sim.config.scenario import Scenario, get_scenario_clearance
from pursuit_sim.constants import CONTROL_DT, Outcome

_MAX_SKIPPED_STARTS = 200
_CONTACT_OUTCOMES = (Outcome.COLLISION, Outcome.EVADER_CRASH)

# Notifies the camera and the policy runner of the episode index, and whether it is active.
EpisodeListener = Callable[[int, bool], None]
_Transit = tuple[Vehicle, Route, float]  # with the final yaw in rad


class EpisodeRunner:
    """Runs in parallel with the vehicles' loop, which lands them if commands time out.

    During an episode, pass each frame's evader to `on_virtual_evader`, and then its command to
    `on_command`. `latest_result` is the current episode's result so far, or the last episode's.
    """

    def __init__(
        self,
        fleet: Fleet,
        monitor: EpisodeMonitor,
        seed: int,
        on_episode: EpisodeListener,
        guard_scenario: Scenario,
        log: FlightLog,
    ) -> None:
        self._fleet, self._monitor, self._seed = fleet, monitor, seed
        self._pair = fleet if isinstance(fleet, Pair) else None
        self._pursuer = fleet.pursuer if isinstance(fleet, Pair) else fleet
        self._on_episode, self._guard_scenario, self._log = on_episode, guard_scenario, log
        self.requested_count = 0  # the total number of episodes; it may grow in flight
        self.results: list[EpisodeResult] = []
        self.latest_result: EpisodeResult | None = None
        self.deadlines_missed = 0
        self._episode_index, self._frame_stamp = -1, 0.0
        self._current_result: EpisodeResult | None = None
        self._trace_rows: list[list[float]] = []  # as `EpisodeResult.trace`, then `braking`
        self._virtual_evader: Pose | None = None

    @property
    def is_braking(self) -> bool:
        """Whether an intervention holds both drones."""
        return bool(self._pair and self._current_result and self._pair.commander.is_braking)

    def run_episodes(self, hold_when_idle: bool) -> None:
        """Take off and fly `requested_count` episodes. Then land, unless `hold_when_idle`."""
        fleet = self._fleet
        try:
            fleet.take_off()
            while not fleet.is_ending:
                if len(self.results) < self.requested_count:
                    if self._wait_for_hold() and self._move_to_next_start():
                        self._run_episode()
                elif hold_when_idle:
                    time.sleep(0.01)
                elif self._wait_for_hold():
                    fleet.land()
        except Exception as error:
            fleet.land(f"a fault in Pursuit: {error!r}")

    def on_virtual_evader(self, pose: Pose, velocity: Float64Array) -> None:
        """Set the virtual evader's state. It is ignored if the evader is real."""
        if self._current_result and not self._pursuer.evader_pose:
            self._virtual_evader = pose
            self._pursuer.set_virtual_evader(pose.position, velocity)

    def on_command(self, command: Command) -> None:
        """Evaluate the completed step, and execute `command` unless the episode has ended."""
        pursuer, pair, result = self._pursuer, self._pair, self._current_result
        evader = pursuer.evader_pose or self._virtual_evader
        if result and result.episode == command.episode_index and pursuer.phase == Phase.PURSUE:
            if self._trace_rows:
                self._evaluate_step(result, evader)
            self._frame_stamp = command.stamp
            if result.outcome:
                self._fleet.stop_episode()
                self._fleet.on_command(command)
            else:
                self._start_step(command)
        else:
            self._fleet.on_command(command)
        if evader and not pair:
            self._log.add_pose(schema.EVADER_POSE_TOPIC, replace(evader, stamp=command.stamp))

    def _evaluate_step(self, result: EpisodeResult, evader: Pose | None) -> None:
        monitor, state = self._monitor, self._pursuer.link.state
        result.outcome = monitor.check_termination(state, evader, self.is_braking)
        result.follow_fraction = monitor.follow_fraction
        if evader:
            result.min_separation = monitor.min_separation
        # This frame was due one step after the last, and its command one step later.
        self.deadlines_missed += time.monotonic() > self._frame_stamp + 2 * CONTROL_DT
        if self._pair:
            result.intervention_count = self._pair.commander.intervention_count
            if result.outcome in _CONTACT_OUTCOMES:
                self._pair.land(f"the estimates show a contact ({result.outcome.name.lower()})")

    def _start_step(self, command: Command) -> None:
        link, pair = self._pursuer.link, self._pair
        row = [*command.action, *link.state.rates_b, link.actuation.acceleration_g[2], False]
        self._trace_rows.append(row)
        if pair:
            velocity_w = self._monitor.compute_evader_velocity(link.state, pair.evader.link.state)
            pair.commander.evader_velocity_w = velocity_w
        self._fleet.on_command(command)
        row[-1] = self.is_braking

    def _wait_for_hold(self) -> bool:
        """Block until every drone holds position. Return False if the flight ends instead."""
        while self._fleet.phase != Phase.HOLD and not self._fleet.is_ending:
            time.sleep(0.01)
        return not self._fleet.is_ending

    def _move_to_next_start(self) -> bool:
        """Fly to the next safely reachable start. Return whether every drone holds there."""
        for _ in range(_MAX_SKIPPED_STARTS):
            self._episode_index += 1
            start, yaw = self._monitor.reset_episode(self._seed, self._episode_index)
            if not self._is_clear(start):
                continue
            transits = (
                self._plan_pair_transits(self._pair, start, yaw)
                if self._pair
                else self._plan_single_transit(start, yaw)
            )
            if transits:
                self._on_episode(self._episode_index, False)
                for vehicle, route, final_yaw in transits:
                    vehicle.follow_route(route, final_yaw)
                    self._wait_for_hold()
                return not self._fleet.is_ending
        self._fleet.land(f"none of the next {_MAX_SKIPPED_STARTS} start positions is reachable")
        return False

    def _is_clear(self, start: Float64Array) -> bool:
        scenario = self._guard_scenario
        return bool(get_scenario_clearance(scenario, start) >= scenario.spawn_clearance - 1e-9)

    def _plan_single_transit(self, start: Float64Array, yaw: float) -> list[_Transit]:
        pursuer, scenario = self._pursuer, self._guard_scenario
        evader = pursuer.evader_pose.position if pursuer.evader_pose else None
        if evader is not None:
            if math.dist(evader[:2], start[:2]) < scenario.spawn_distance + 0.4:
                return []
            yaw = float(np.arctan2(*(evader - start)[1::-1]))
        route = plan_route(scenario, pursuer.link.state.position, start, evader)
        return [(pursuer, route, yaw)] if route else []

    def _plan_pair_transits(self, pair: Pair, start: Float64Array, yaw: float) -> list[_Transit]:
        vehicles, yaws = (pair.pursuer, pair.evader), (yaw, 0.0)
        starts = start, self._monitor.simulator.get_drone_state("evader", 0).position
        if not self._is_clear(starts[1]):
            return []
        positions = [vehicle.link.state.position for vehicle in vehicles]
        routes = plan_repositioning(self._guard_scenario, positions, starts) or []
        return [(vehicles[index], route, yaws[index]) for index, route in routes]

    def _run_episode(self) -> None:
        pursuer, pair, monitor = self._pursuer, self._pair, self._monitor
        self._trace_rows, self._virtual_evader = [], None
        self.latest_result = self._current_result = result = EpisodeResult(
            self._episode_index,
            None if pursuer.evader_gate.last else monitor.evader_kind,
            pursuer.link.state,
            evader_start=pair.evader.link.state if pair else None,
            follow_fraction=monitor.follow_fraction,
        )
        self._fleet.start_episode(result.episode)
        self._on_episode(result.episode, True)
        while pursuer.phase == Phase.PURSUE:
            time.sleep(0.01)
        self._current_result = None
        self._on_episode(result.episode, False)
        if not pursuer.evader_pose:
            pursuer.set_virtual_evader(NO_EVADER_POSITION, np.zeros(3))
        self._finish_episode(result)

    def _finish_episode(self, result: EpisodeResult) -> None:
        """Record `result`, unless the flight ended before the episode had an outcome."""
        rows = np.array(self._trace_rows, float).reshape(-1, 9)
        result.trace, result.braking = rows[:, :-1], rows[:, -1] > 0
        result.trip = self._fleet.guard_violation
        if self._pair:
            result.intervention_count = self._pair.commander.intervention_count
        if result.trip:
            result.outcome = Outcome.GUARD
        self._log.end_intervention()
        if result.outcome:
            self.results.append(result)
            self._log.add_episode(
                result.episode,
                result.outcome,
                result.min_separation,
                result.intervention_count,
                result.follow_fraction,
            )
