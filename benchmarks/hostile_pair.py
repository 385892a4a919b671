"""Fly two drones with hostile pilots and link faults, and measure how near they come.

    python benchmarks/hostile_pair.py --runs 10000

The true drones run the firmware's controllers and timeouts, with randomised airframes, delays and
noise, and with each other's downwash. The host runs the guard and the escape of a real flight on
late telemetry. Each run is followed to rest. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from typing import NamedTuple

import numpy as np
from hostile.drones import NEVER, TICK, LinkedDrones, Outages
from hostile.fault_response import FaultResponse
from hostile.pilots import HostilePilot

from pursuit_deploy.flight import timing
from pursuit_deploy.flight.safety.escape import MIN_SEPARATION
from pursuit_sim.config.loader import parse_overrides
from pursuit_sim.config.platforms import CONTACT_DISTANCE
from pursuit_sim.config.room import get_walls, stack_solids
from pursuit_sim.config.scenario import load_scenario
from pursuit_sim.constants import CONTROL_DT, Mode
from pursuit_sim.kernels.core.vector_math import get_yaw
from pursuit_sim.simulator import Simulator
from pursuit_sim.utils.errors import InputError

ROLES = ("pursuer", "evader")
BATCH_SIZE = 1000
WARM_UP_TICKS = 120  # in position hold, before the pilots start
HOSTILE_TICKS = 800
MAX_SETTLING_TICKS = 2500
CONTROL_TICKS, LOOP_TICKS = round(CONTROL_DT / TICK), round(timing.TICK / TICK)
HISTORY_TICKS = 20  # before a fault, from which the host's setpoints are recorded
DETECTION_TICKS = (
    30  # after the start of a fault, by which the host has detected it if it ever does
)
LANDING_SPEED = 0.5  # m/s
REST_SPEED, REST_TICKS = 0.15, 50  # m/s, and for how long


class Results(NamedTuple):
    """Each array has a row for each run. A *connected* drone is one whose link never fails."""

    has_fault: np.ndarray  # (runs, 2): of the pursuer's link, and of the evader's
    min_separation: np.ndarray  # m between the centres
    min_clearance: np.ndarray  # m from a connected drone to a surface, except while it lands
    has_surface_contact: np.ndarray  # of a connected drone
    intervention_count: np.ndarray
    is_at_rest: np.ndarray


def draw_outages(rng, run_count, has_faults):
    """Return both drones' outages: 30 ms to 1.5 s or permanent, and 30% in one direction only."""
    start = WARM_UP_TICKS + rng.integers(50, HOSTILE_TICKS - DETECTION_TICKS, run_count)
    duration = np.round(3 * 50 ** np.sqrt(rng.random(run_count))).astype(int)
    duration[rng.random(run_count) < 0.3] = NEVER
    directions = rng.choice([(1, 1), (1, 0), (0, 1)], run_count, p=[0.7, 0.15, 0.15]).T > 0
    links = rng.choice([(1, 0), (0, 1), (1, 1)], run_count, p=[0.55, 0.35, 0.1]).T > 0
    return [Outages(start, duration, *(directions & link & has_faults)) for link in links]


def stack_rooms(scenarios):
    """Return the corners of the walls (runs, 3) and of the obstacles (runs, count, 3).

    Boxes outside every room fill the unused rows.
    """
    max_count = max(1, *(len(scenario.obstacles) for scenario in scenarios))
    solids = np.full((2, len(scenarios), max_count, 3), 100.0)
    for run, scenario in enumerate(scenarios):
        solids[:, run, : len(scenario.obstacles)] = stack_solids(scenario.obstacles)
    return get_walls([scenario.room.size for scenario in scenarios]), solids


class Batch:
    """Runs `first_run` to `first_run + run_count` of `seed`."""

    def __init__(self, scenario, seed, first_run, run_count, has_faults, uses_escape):
        rng = np.random.default_rng((seed, first_run))
        self._scenario, self._uses_escape = scenario, uses_escape
        self._host = host = Simulator(scenario, run_count)
        host.reset_to_episode(seed, first_run)
        self._rooms = [host.get_room_scenario(run) for run in range(run_count)]
        self._walls, self._solids = stack_rooms(self._rooms)
        self._pilots = [HostilePilot(rng, self._solids) for _ in ROLES]
        outages = draw_outages(rng, run_count, has_faults)
        self._has_fault = np.transpose([o.blocks_uplink | o.blocks_downlink for o in outages])
        self._fault_ticks = np.where(self._has_fault.any(axis=1), outages[0].start, NEVER)
        self._setpoints = np.zeros((run_count, 2, 5))  # mode, target and scalar
        self._drones = []
        pool_size = scenario.random_rooms.pool_size if scenario.random_rooms else 1
        for index, role in enumerate(ROLES):
            # Another episode in the same room has other draws of the randomisation.
            simulator, start = Simulator(scenario, run_count), host.get_drone_state(role)
            simulator.reset_to_episode(seed, first_run + (index + 1) * pool_size * 2**20)
            simulator.set_drone_state("pursuer", **start._asdict())
            simulator.reset_heading_targets()
            self._set_holds(index, np.ones(run_count, bool), start)
            self._drones.append(LinkedDrones(simulator, rng, outages[index]))
            self._drones[index].set_initial_setpoints(self._setpoints[:, index])
        self._responses = {}
        self._is_piloted, self._is_braking = np.ones(run_count, bool), np.zeros(run_count, bool)
        self._landing_goals = np.full((run_count, 2, 3), np.nan)
        self._has_touched = np.zeros((run_count, 2), bool)
        self._min_separation, self._min_clearance = np.full((2, run_count), np.inf)
        self._intervention_count, self._rest_ticks = np.zeros((2, run_count), int)

    def simulate_runs(self):
        pursuer, evader = self._drones
        end_tick = WARM_UP_TICKS + HOSTILE_TICKS
        for tick in range(end_tick + MAX_SETTLING_TICKS):
            for drones in self._drones:
                drones.exchange_reports(tick)
            if tick % LOOP_TICKS == 0:
                self._run_host(tick, end_tick)
            pursuer.onboard.apply_wake(evader.onboard)
            evader.onboard.apply_wake(pursuer.onboard)
            for drones in self._drones:
                drones.step(tick)
            self._measure(tick)
            if tick > end_tick and not self._responses and self._rest_ticks.min() >= REST_TICKS:
                break
        has_contact = (self._has_touched & ~self._has_fault).any(axis=1)
        return Results(
            self._has_fault, self._min_separation, self._min_clearance, has_contact,
            self._intervention_count, self._rest_ticks >= REST_TICKS,
        )  # fmt: skip

    def _run_host(self, tick, end_tick):
        """Run one tick of the flight's control loop."""
        for run in np.flatnonzero((self._fault_ticks - HISTORY_TICKS - tick) // LOOP_TICKS == 0):
            room, uses_escape = self._rooms[run], self._uses_escape[run]
            self._responses[run] = FaultResponse(room, run, self._drones, uses_escape)
        for run, response in self._responses.items():
            is_due = tick >= self._fault_ticks[run]
            if is_due and response.update_setpoints(tick, self._setpoints[run]):
                self._is_piloted[run] = False
        is_control_step = WARM_UP_TICKS <= tick < end_tick and tick % CONTROL_TICKS == 0
        if is_control_step:
            self._run_pilots(tick == WARM_UP_TICKS)
        elif tick == end_tick:
            for index, drones in enumerate(self._drones):
                run_mask = self._is_piloted & ~self._is_braking
                self._set_holds(index, run_mask, drones.get_reported_state())
        self._advance_landings()
        is_sending = is_control_step | (self._setpoints[:, 0, 0] != Mode.RATE)
        for index, drones in enumerate(self._drones):
            drones.send_setpoints(tick, self._setpoints[:, index], is_sending)
        for run, response in list(self._responses.items()):
            if is_sending[run]:
                response.record_setpoints(tick, self._setpoints[run])
            for index, position in response.landing_positions.items():
                self._landing_goals[run, index] = position
            is_undetected = tick > self._fault_ticks[run] + DETECTION_TICKS
            if response.is_finished or (is_undetected and self._is_piloted[run]):
                del self._responses[run]

    def _run_pilots(self, is_first):
        pursuer, evader = states = [drones.get_reported_state() for drones in self._drones]
        for role, state in zip(ROLES, states, strict=True):
            self._host.set_drone_state(role, **state._asdict())
        actions = self._pilots[0].compute_actions(pursuer, evader, self._is_braking, self._scenario)
        velocities = self._pilots[1].compute_velocities(evader, pursuer, self._is_braking)
        command = self._host.check_pair(actions, velocities, is_first, env_ids=slice(None))
        self._is_braking = np.array(command.is_braking, bool)
        self._intervention_count += self._is_piloted & (command.violation != 0)
        setpoints = np.zeros_like(self._setpoints)
        setpoints[:, :, 0] = Mode.RATE, Mode.VELOCITY
        setpoints[:, 0, 1:] = self._scenario.action_scale.to_command(actions)
        setpoints[:, 1, 1:4] = velocities
        holds = np.stack((command.pursuer_hold, command.evader_hold), axis=1)
        setpoints[self._is_braking, :, 0] = Mode.POSITION
        setpoints[self._is_braking, :, 1:] = holds[self._is_braking]
        self._setpoints[self._is_piloted] = setpoints[self._is_piloted]

    def _set_holds(self, index, run_mask, state):
        for run in np.flatnonzero(run_mask):
            yaw = get_yaw(state.quaternion[run])
            self._setpoints[run, index] = Mode.POSITION, *state.position[run], yaw

    def _advance_landings(self):
        """Move each landing drone's target to its goal, then down, and stop it on the floor."""
        for index, drones in enumerate(self._drones):
            runs = np.flatnonzero(np.isfinite(self._landing_goals[:, index, 0]))
            goals, targets = self._landing_goals[runs, index], self._setpoints[runs, index, 1:4]
            offsets = (goals - drones.onboard.position[runs])[:, :2]
            goals[np.linalg.norm(offsets, axis=1) < 0.2, 2] = -0.2
            self._landing_goals[runs, index] = goals
            distances = np.linalg.norm(goals - targets, axis=1, keepdims=True)
            fractions = np.minimum(LANDING_SPEED * timing.TICK / np.maximum(distances, 1e-9), 1.0)
            self._setpoints[runs, index, 1:4] = targets + fractions * (goals - targets)
            drones.can_fly[runs] &= ~drones.onboard.is_grounded[runs]

    def _measure(self, tick):
        pursuer, evader = onboards = [drones.onboard for drones in self._drones]
        separation = np.linalg.norm(pursuer.position - evader.position, axis=1)
        np.minimum(self._min_separation, separation, out=self._min_separation)
        is_landing = np.isfinite(self._landing_goals[:, :, 0])
        is_slow = True
        for index, onboard in enumerate(onboards):
            hits_floor = onboard.is_grounded & ~is_landing[:, index]
            self._has_touched[:, index] |= onboard.has_touched | hits_floor
            is_slow &= np.linalg.norm(onboard.velocity_w, axis=1) < REST_SPEED
            is_slow &= onboard.is_grounded | ~is_landing[:, index]
            if tick % CONTROL_TICKS == 0:
                clearances = self._compute_clearances(onboard.position)
                clearances[self._has_fault[:, index] | is_landing[:, index]] = np.inf
                np.minimum(self._min_clearance, clearances, out=self._min_clearance)
        self._rest_ticks = (self._rest_ticks + 1) * is_slow

    def _compute_clearances(self, positions):
        gaps = np.minimum(positions - self._walls[0], self._walls[1] - positions).min(axis=1)
        offsets = positions[:, None] - positions[:, None].clip(*self._solids)
        return np.minimum(gaps, np.sqrt(np.einsum("rba,rba->rb", offsets, offsets).min(axis=1)))


def simulate_runs(scenario, run_count, seed=0, has_faults=False, uses_escape=True):
    """Return the `Results` of `run_count` runs.

    `uses_escape` is a flag, or one for each run. It changes nothing before that run's fault.
    """
    batches, escape_mask = [], np.full(run_count, uses_escape)
    for first_run in range(0, run_count, BATCH_SIZE):
        count = min(BATCH_SIZE, run_count - first_run)
        batch = Batch(scenario, seed, first_run, count, has_faults, escape_mask[first_run:])
        batches.append(batch.simulate_runs())
    return Results(*map(np.concatenate, zip(*batches, strict=True)))


def print_row(name, results, run_mask):
    """Print the figures of the runs in `run_mask`, and return whether they meet the targets."""
    if not run_mask.any():
        return True
    results = Results(*(values[run_mask] for values in results))
    separation, clearance = results.min_separation, results.min_clearance.min()
    failure_counts = [
        (separation < MIN_SEPARATION).sum(),
        (separation < CONTACT_DISTANCE).sum(),
        results.has_surface_contact.sum(),
        (~results.is_at_rest).sum(),
    ]
    cells = (
        name, len(separation), f"{results.intervention_count.mean():.1f}",
        f"{separation.min():.3f}", f"{clearance:.3f}" if np.isfinite(clearance) else "",
        *failure_counts,
    )  # fmt: skip
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return not any(failure_counts)


def print_scenario(scenario, run_count, seed, cases):
    """Print the rows of one scenario, and return whether those with a target meet it."""
    print(
        f"\n| {scenario.name} | runs | interventions per run | min separation, m | min clearance, m"
        f" | under {MIN_SEPARATION} m | drone contacts | surface contacts | not at rest |"
    )
    print("|---" * 9 + "|")
    is_met = True
    if "live" in cases:
        results = simulate_runs(scenario, run_count, seed)
        is_met &= print_row("both links live", results, np.ones(run_count, bool))
    for case in ("escape", "hold"):
        if case in cases:
            results = simulate_runs(scenario, run_count, seed, True, case == "escape")
            pursuer, evader = results.has_fault.T
            for name, run_mask in (("pursuer", pursuer & ~evader), ("evader", evader & ~pursuer)):
                is_met &= print_row(f"{name}'s link, {case}", results, run_mask) or case == "hold"
            print_row(f"both links, {case}", results, pursuer & evader)  # neither can escape
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0], allow_abbrev=False)
    parser.add_argument("scenarios", nargs="*", default=["pair-open", "pair-random"])
    parser.add_argument("--runs", type=int, default=10_000, help="of each case, over all scenarios")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument(
        "--case",
        action="append",
        choices=("live", "escape", "hold"),
        help="live links, faults with the escape, or faults with a position hold; default: all",
    )
    options = parser.parse_args()
    if options.runs < len(options.scenarios) or options.seed < 0:
        parser.error("--runs must be at least the number of scenarios, and --seed 0 or more")
    try:
        overrides = parse_overrides(options.set)
        scenarios = [load_scenario(name, overrides) for name in options.scenarios]
    except InputError as error:
        parser.error(str(error))
    if names := [scenario.name for scenario in scenarios if not scenario.is_pair]:
        parser.error(f"`evader.controlled` is false in {', '.join(names)}")
    run_count, cases = options.runs // len(scenarios), options.case or ("live", "escape", "hold")
    is_met = [print_scenario(scenario, run_count, options.seed, cases) for scenario in scenarios]
    sys.exit(0 if all(is_met) else 1)


if __name__ == "__main__":
    main()
