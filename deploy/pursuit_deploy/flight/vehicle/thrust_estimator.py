"""Estimation of the actual thrust, and touchdown detection, from accelerometer and motor data."""

import numpy as np

from pursuit_hardware.battery import compute_thrust
from pursuit_hardware.telemetry import ActuationSample, Float64Array
from pursuit_sim.config.sections import Airframe
from pursuit_sim.constants import GRAVITY

_MIN_GROUND_REACTION = 0.25  # g in excess of the thrust
_TOUCHDOWN_SAMPLE_COUNT = 20  # consecutive samples with a ground reaction
_FORGETTING_FACTOR = 0.995


class ThrustEstimator:
    """Compares the measured acceleration with the nominal thrust of the motor commands."""

    def __init__(self, airframe: Airframe) -> None:
        assert airframe.platform
        self._platform, self._weight = airframe.platform, airframe.mass * GRAVITY
        self._sums = np.full(2, 1e-3)  # of measured and nominal thrust, exponentially weighted
        self._contact_count = 0

    @property
    def lift(self) -> float:
        """The thrust-to-weight ratio at the nominal hover command."""
        return float(self._sums[0] / self._sums[1])

    @property
    def has_touched_down(self) -> bool:
        return self._contact_count >= _TOUCHDOWN_SAMPLE_COUNT

    def compute_sample(self, actuation: ActuationSample, battery_volts: float) -> Float64Array:
        """Return the measured and the nominal thrust, in g."""
        thrust_n = compute_thrust(self._platform, actuation.motors, battery_volts)
        return np.array([actuation.acceleration_g[2], thrust_n / self._weight])

    def update_touchdown(self, sample: Float64Array) -> None:
        in_contact = sample[0] - self.lift * sample[1] > _MIN_GROUND_REACTION
        self._contact_count = self._contact_count + 1 if in_contact else 0

    def reset_touchdown(self) -> None:
        self._contact_count = 0

    def update_lift(self, sample: Float64Array) -> None:
        """Add a sample from free flight: the ground reaction would bias the estimate."""
        if np.isfinite(sample).all():
            self._sums = _FORGETTING_FACTOR * self._sums + sample
