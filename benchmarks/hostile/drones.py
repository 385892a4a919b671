"""A batch of true drones, each behind a radio link and the firmware's timeouts.

Times are in ticks of `TICK` s, the period of the telemetry.
"""

from typing import NamedTuple

import numpy as np

from pursuit_deploy.flight.safety.escape import DroneReport
from pursuit_hardware.radio.link_timing import PING_HZ
from pursuit_hardware.telemetry import State, SupervisorFlags
from pursuit_sim.constants import PHYSICS_DT, Mode, Vertical
from pursuit_sim.onboard import OnboardSimulator
from pursuit_sim.simulator import DroneState

TICK = 0.01
NEVER = 10**6
_PING_TICKS = round(1 / PING_HZ / TICK)
_SUPERVISOR_TICKS, _LEVEL_TICKS, _WATCHDOG_TICKS = 4, 50, 100
_BACKLOG_TICKS = 100  # of reports that the drone queues
_DRAIN_RATE = 2  # queued reports that arrive in each tick
_VELOCITY_NOISE = 0.02  # m/s

# The columns of a report after the state, and of a packet.
_PING, _CAN_FLY = 13, 14
_MODE, _TARGET, _SCALAR, _HAS_SETPOINT = 0, slice(1, 4), 4, 5


class Outages(NamedTuple):
    """For each run: when the link fails, for how long, and in which directions."""

    start: np.ndarray
    duration: np.ndarray
    blocks_uplink: np.ndarray
    blocks_downlink: np.ndarray


class LinkedDrones:
    """`onboard` has the true state. The host sees only the reports, which are late and noisy."""

    def __init__(self, simulator, rng, outages):
        self.onboard = OnboardSimulator(simulator, slice(None))
        self._scenario, self._rng, self._outages = simulator.scenario, rng, outages
        run_count = simulator.num_envs
        self._runs = np.arange(run_count)
        low, high = (round(delay / TICK) for delay in self._scenario.randomisation.delay)
        round_trip = rng.integers(max(low, 1), high + 1, run_count)
        self._uplink_ticks = rng.integers(0, round_trip + 1)
        self._downlink_ticks = round_trip - self._uplink_ticks
        self._phases = rng.integers(0, _SUPERVISOR_TICKS, run_count)
        self._packets = np.zeros((high + 1, run_count, 6))  # by tick of arrival
        self._reports = np.zeros((_BACKLOG_TICKS + high + 2, run_count, 15))  # by tick of sample
        self._setpoints = np.zeros((run_count, 5))
        self._setpoint_ticks, self._contact_ticks, self._ping_ticks = np.zeros((3, run_count), int)
        self._is_level, self.can_fly = np.zeros(run_count, bool), np.ones(run_count, bool)
        self._quaternion_errors = np.zeros((run_count, 4))
        self._latest_reports, self._sample_ticks = np.zeros((run_count, 15)), -self._downlink_ticks

    def get_reported_state(self):
        return DroneState(*np.split(self._latest_reports[:, :_PING], (3, 7, 10), axis=1))

    def get_report(self, run):
        """Return what the host knows about one drone, with times in s."""
        row, sampled_at = self._latest_reports[run].copy(), self._sample_ticks[run] * TICK + 1e-9
        flags = SupervisorFlags.CAN_FLY if row[_CAN_FLY] else SupervisorFlags.LOCKED
        state = State(sampled_at, row[:3], row[3:7], row[7:10], row[10:13], flags, 0)
        return DroneReport(state, sampled_at, row[_PING] * TICK, self._uplink_ticks[run] * TICK)

    def send_setpoints(self, tick, setpoints, run_mask):
        """Send the rows of `setpoints` (runs, 5) in `run_mask`: mode, target and scalar."""
        runs = np.flatnonzero(run_mask & ~self._is_blocked(tick, self._outages.blocks_uplink))
        slots = (tick + self._uplink_ticks[runs]) % len(self._packets)
        self._packets[slots, runs, :_HAS_SETPOINT] = setpoints[runs]
        self._packets[slots, runs, _HAS_SETPOINT] = True

    def set_initial_setpoints(self, setpoints):
        self._setpoints[:] = setpoints

    def exchange_reports(self, tick):
        """Sample the estimate, and deliver the reports that arrive in this tick."""
        onboard, noise, rng = self.onboard, self._scenario.noise, self._rng
        if tick % _SUPERVISOR_TICKS == 0:
            deviations = np.array([noise.position, _VELOCITY_NOISE, noise.attitude_deg])
            errors = deviations[:, None, None] * rng.standard_normal((3, len(self._runs), 3))
            onboard.set_estimate_error(*errors)
            deviation = np.radians(noise.attitude_deg) / 2
            self._quaternion_errors = rng.normal(0.0, deviation, (len(self._runs), 4))
        quaternions = onboard.quaternion + self._quaternion_errors
        self._reports[tick % len(self._reports)] = np.column_stack((
            onboard.position + onboard.position_error,
            quaternions / np.sqrt(np.einsum("ra,ra->r", quaternions, quaternions))[:, None],
            onboard.velocity_w + onboard.velocity_error,
            np.radians(onboard.gyro_deg),
            self._ping_ticks,
            self.can_fly,
        ))  # fmt: skip
        outages, newest = self._outages, tick - self._downlink_ticks
        # The firmware deletes its log blocks after as long without packets as the watchdog allows.
        is_receiving = ~self._is_blocked(tick, outages.blocks_downlink) & ~(
            outages.blocks_uplink
            & (outages.duration > _WATCHDOG_TICKS)
            & (newest > outages.start + _WATCHDOG_TICKS)
        )
        next_ticks = (self._sample_ticks + _DRAIN_RATE).clip(newest - _BACKLOG_TICKS, newest)
        self._sample_ticks = np.where(is_receiving, next_ticks, self._sample_ticks)
        reports = self._reports[np.maximum(next_ticks, 0) % len(self._reports), self._runs]
        np.copyto(self._latest_reports, reports, where=is_receiving[:, None])

    def step(self, tick):
        """Deliver the packets that arrive in this tick, run the supervisor, and advance a tick."""
        packets, sent_ticks = self._packets[tick % len(self._packets)], tick - self._uplink_ticks
        has_setpoint = packets[:, _HAS_SETPOINT] > 0
        np.copyto(self._setpoints, packets[:, :_HAS_SETPOINT], where=has_setpoint[:, None])
        packets[:, _HAS_SETPOINT] = False
        is_delivered = ~self._is_blocked(sent_ticks, self._outages.blocks_uplink)
        is_ping = is_delivered & ((sent_ticks + self._phases) % _PING_TICKS == 0)
        self._setpoint_ticks[has_setpoint], self._contact_ticks[is_delivered] = tick, tick
        self._ping_ticks[is_ping] = sent_ticks[is_ping]

        is_due = (tick + self._phases) % _SUPERVISOR_TICKS == 0
        self._is_level[is_due] = (tick - self._setpoint_ticks > _LEVEL_TICKS)[is_due]
        self.can_fly &= ~is_due | (tick - self._contact_ticks < _WATCHDOG_TICKS)
        self._apply_setpoints()
        self.onboard.step(round(TICK / PHYSICS_DT))

    def _is_blocked(self, ticks, blocks_direction):
        elapsed = ticks - self._outages.start
        return blocks_direction & (elapsed >= 0) & (elapsed < self._outages.duration)

    def _apply_setpoints(self):
        """Convert the setpoints to the firmware's units, as the link and the supervisor do."""
        modes, scalars = self._setpoints[:, _MODE].astype(int), self._setpoints[:, _SCALAR]
        targets, is_rate = self._setpoints[:, _TARGET].copy(), modes == Mode.RATE
        yaws = np.degrees(np.where(is_rate, targets[:, 2], scalars))
        targets[is_rate, :2] = np.degrees(targets[is_rate, :2])
        targets[is_rate, 2] = self._scenario.airframe.platform.to_thrust_field(scalars[is_rate])
        verticals = np.where(modes == Mode.VELOCITY, Vertical.CLIMB, Vertical.HEIGHT)
        verticals[is_rate | (modes == Mode.STOP)] = Vertical.THRUST
        is_level = self._is_level
        modes[is_level] = np.where(is_rate[is_level], Mode.ANGLE, Mode.HEIGHT)
        targets[is_level, :2] = yaws[is_level] = 0.0
        self.onboard.set_setpoint(modes, verticals, targets, yaws, self.can_fly)
