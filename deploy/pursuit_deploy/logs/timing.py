"""Separates the time at which telemetry was sampled from the time at which it arrived."""

import numpy as np
from scipy.ndimage import median_filter

from pursuit_deploy.logs.recording import Recording, Series
from pursuit_deploy.logs.schema import STATE_TOPIC

_DRONE_CLOCK_PERIOD_MS = 2**24
_CLOCK_OFFSET_WINDOW = 501  # telemetry samples


def drop_non_finite_rows(series: Series) -> Series:
    is_finite = np.isfinite(np.column_stack(list(series.values()))).all(axis=1)
    return {name: values[is_finite] for name, values in series.items()}


def align_to_drone_clock(series: Series) -> Series:
    """Return a copy of a telemetry series with evenly spaced, strictly increasing times.

    `time` becomes the drone's clock plus the median transport delay. The new column `jitter` is
    the arrival time minus `time`, in s.
    """
    series = drop_non_finite_rows(series)
    drone_time = np.unwrap(series["drone_ms"], period=_DRONE_CLOCK_PERIOD_MS) / 1000
    window = min(_CLOCK_OFFSET_WINDOW, len(drone_time) | 1)
    time = drone_time + median_filter(series["time"] - drone_time, window, mode="reflect")
    is_increasing = np.diff(np.maximum.accumulate(time), prepend=-np.inf) > 0
    series |= {"time": time, "jitter": series["time"] - time}
    return {name: values[is_increasing] for name, values in series.items()}


def estimate_telemetry_jitter(recording: Recording) -> Series:
    """Return the state series with the `time` and `jitter` of each sample, in s."""
    return align_to_drone_clock(recording.get_series(STATE_TOPIC))
