"""Battery monitoring under load. The resting voltage overstates the voltage in flight."""

from pursuit_hardware.battery import (
    MAX_HEALTHY_SAG,
    compute_hover_load,
    compute_load,
    compute_thrust,
)
from pursuit_hardware.telemetry import ActuationSample, Health
from pursuit_sim.config.scenario import Scenario

_RESERVE_VOLTS = 0.15  # above the landing threshold, for the flight itself
_SMOOTHING = 0.3  # the filter weight of each 20 Hz sample
_LOW_SAMPLE_COUNT = 5  # consecutive samples


def compute_min_resting_volts(scenario: Scenario) -> float:
    """Return the lowest voltage, with the motors off, at which a flight may start."""
    sag = MAX_HEALTHY_SAG * compute_hover_load(scenario.airframe)
    return _get_min_hover_volts(scenario) + sag + _RESERVE_VOLTS


def _get_min_hover_volts(scenario: Scenario) -> float:
    assert scenario.airframe.platform
    trained_volts = scenario.randomisation.battery_volts[0]
    return max(trained_volts, scenario.airframe.platform.low_battery_volts)


class BatteryMonitor:
    """Normalises each reading to hover load, so that a thrust peak raises no false alarm."""

    def __init__(self, scenario: Scenario, health: Health) -> None:
        assert scenario.airframe.platform
        self._platform = scenario.airframe.platform
        self._hover_load = compute_hover_load(scenario.airframe)
        self._min_hover_volts = _get_min_hover_volts(scenario)
        self._resting_volts = self._volts = health.battery_volts
        self._load, self._low_count = 0.0, 0

    def update(self, health: Health, actuation: ActuationSample, airborne: bool) -> None:
        thrust_n = compute_thrust(self._platform, actuation.motors, health.battery_volts)
        self._load += _SMOOTHING * (compute_load(self._platform, thrust_n) - self._load)
        self._volts += _SMOOTHING * (health.battery_volts - self._volts)
        if not airborne:
            self._resting_volts = self._volts + MAX_HEALTHY_SAG * self._load
        is_low_sample = health.battery_low or self.hover_volts < self._min_hover_volts
        self._low_count = self._low_count + 1 if is_low_sample and airborne else 0

    @property
    def hover_volts(self) -> float:
        return self._volts + MAX_HEALTHY_SAG * (self._load - self._hover_load)

    @property
    def full_thrust_volts(self) -> float:
        """A lower bound: the whole drop since take-off counts as sag if it exceeds the nominal
        sag.
        """
        sag = max(MAX_HEALTHY_SAG, (self._resting_volts - self.hover_volts) / self._hover_load)
        return self.hover_volts - min(sag, 2 * MAX_HEALTHY_SAG) * (1 - self._hover_load)

    @property
    def is_low(self) -> bool:
        return self._low_count >= _LOW_SAMPLE_COUNT
