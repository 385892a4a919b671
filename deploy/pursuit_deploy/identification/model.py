"""Simulates a candidate airframe's response to the commands of a recorded flight."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from pursuit_deploy.identification.segments import (
    MAX_IDENTIFIABLE_DELAY,
    TELEMETRY_STRIDE,
    Segment,
)
from pursuit_deploy.logs.recording import Float64Array
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.config.sections import Airframe
from pursuit_sim.constants import PHYSICS_DT
from pursuit_sim.kernels.adapters import log_replay
from pursuit_sim.simulator import Simulator
from pursuit_sim.utils.errors import InputError

_RESPONSE_COLUMNS = [0, 1, 2, 5]  # of IMU data: the three body rates, and thrust
_SMOOTHING_WINDOW = 5  # telemetry samples; propeller vibration is far faster than the motion
_NOMINAL_ROTOR_STRENGTHS = np.ones(4)
_MAX_MAGNITUDE = 1e3  # of a simulated value, because a candidate airframe may be unstable


@dataclass
class Response:
    """A simulated flight, with one row for each telemetry sample of the segment."""

    imu: Float64Array  # as `Segment.imu`
    position: Float64Array
    in_rate_mode: NDArray[np.bool_]  # driven by rate setpoints, not by recorded motor commands


def smooth_imu(imu: Float64Array) -> Float64Array:
    return uniform_filter1d(imu, _SMOOTHING_WINDOW, axis=0)


def extract_response_axes(imu: Float64Array) -> Float64Array:
    """Return the smoothed body rates in rad/s and thrust in g, as (sample_count, 4)."""
    return smooth_imu(imu)[:, _RESPONSE_COLUMNS]


class ReplayModel:
    """Replays one segment through the simulated firmware, motors and body."""

    def __init__(self, scenario: Scenario, segment: Segment) -> None:
        if scenario.airframe.platform is None:
            raise InputError(
                f"{scenario.name} has no Crazyflie (`airframe.firmware` is none): "
                "use flight-open, or a file that extends it"
            )
        self.segment, self.nominal_airframe = segment, scenario.airframe
        empty_room = scenario.model_copy(update={"obstacles": (), "random_rooms": None})
        self._simulator = Simulator(empty_room, 1)

    def simulate_response(
        self,
        airframe: Airframe,
        delay: float,
        rotor_strengths: Float64Array = _NOMINAL_ROTOR_STRENGTHS,
        horizon: float = 0.0,
    ) -> Response:
        """Simulate `airframe`, with each rotor's thrust multiplied by its strength.

        `delay` is the seconds from sending a command to the telemetry of its first effect.
        The position is meaningful only if `horizon`, the seconds of each prediction, is positive.
        """
        self._simulator.set_airframe(airframe, rotor_strengths)
        delay_steps = max(float(delay), 0.0) / PHYSICS_DT
        output = self._simulator.replay_samples(
            self.segment.steps, delay_steps, round(horizon / PHYSICS_DT)
        )
        rows = np.nan_to_num(output[::TELEMETRY_STRIDE]).clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        imu, position, mode = np.split(
            rows, (log_replay.POSITION, log_replay.HAS_RATE_COMMAND), axis=1
        )
        return Response(imu, position, mode[:, 0] > 0)

    def estimate_delay(self) -> float | None:
        """Return the delay in s by grid search to 4 ms, or None if there is no rate setpoint."""
        # Compare every delay on the same rows: those that are in rate mode at any delay.
        slowest_response = self.simulate_response(self.nominal_airframe, MAX_IDENTIFIABLE_DELAY)
        rows = self.segment.has_rate_setpoint & slowest_response.in_rate_mode
        if not rows.any():
            return None

        def compute_rate_error(delay: float) -> float:
            rates_b = self.simulate_response(self.nominal_airframe, delay).imu[rows, :3]
            return float(np.abs(rates_b - self.segment.imu[rows, :3]).mean())

        coarse_grid = np.arange(0.0, MAX_IDENTIFIABLE_DELAY, 0.02)
        coarse_delay = min(coarse_grid.tolist(), key=compute_rate_error)
        fine_grid = (coarse_delay + np.arange(-0.012, 0.013, 0.004)).clip(0)
        return min(fine_grid.tolist(), key=compute_rate_error)
