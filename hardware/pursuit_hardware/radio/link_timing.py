"""Link latency, estimated from the drone's clock and from pings. All times are in seconds.

Telemetry reports are queued on the drone, so their arrival time does not give their age.
"""

import math
import statistics
from collections import deque

import numpy as np

_CLOCK_WRAP_MS = 2**24
_MAX_CLOCK_DRIFT = 5e-4  # s/s between the drone's crystal and the host's; ten times the typical
PING_HZ = 25
_UPLINK_WINDOW = 3  # the median of 3 rejects one late echo
MAX_POSE_DELAY = 0.11  # with a longer delay, onboard position control oscillates
_OUTAGE_SECONDS = 0.025  # more than two report periods
_DRAIN_WINDOW = 12  # reports
_MIN_DRAIN_RATIO = 1.25  # ratio of drone time to host time above which a backlog is shrinking


class LinkTiming:
    """One thread may call the `record_` methods, and any thread the others."""

    def __init__(self) -> None:
        self._drone_ms = 0  # unwrapped
        self._arrivals: deque[tuple[float, float]] = deque(maxlen=_DRAIN_WINDOW)  # host, drone
        self._clock_offset = math.inf  # host time minus drone time, for the fastest report
        self._min_round_trip = math.inf
        self._round_trips: deque[float] = deque(maxlen=2 * PING_HZ)
        self._uplink_delays: deque[float] = deque(maxlen=_UPLINK_WINDOW)
        self._downlink_delay = 0.0
        self.sampled_at = -math.inf  # host time at which the drone sampled the latest report
        self.confirmed_at = -math.inf  # host time at which the latest echoed ping was queued
        # The end of the last outage, until a backlog or a ping shows the delay after it.
        self._unverified_since: float | None = None

    def record_report(self, arrival: float, drone_ms: int) -> None:
        self._drone_ms += (drone_ms - self._drone_ms) % _CLOCK_WRAP_MS
        drone_time = self._drone_ms / 1000
        if self._arrivals:
            if arrival - self._arrivals[-1][0] > _OUTAGE_SECONDS:
                self._unverified_since = arrival
            self._clock_offset += _MAX_CLOCK_DRIFT * (arrival - self._arrivals[-1][0])
        self._clock_offset = min(self._clock_offset, arrival - drone_time)
        self._arrivals.append((arrival, drone_time))
        # Assume that the fastest report took half of the minimum round-trip time.
        one_way_delay = self._min_round_trip / 2 if self._round_trips else 0.0
        self.sampled_at = drone_time + self._clock_offset - one_way_delay
        self._downlink_delay = arrival - self.sampled_at
        first_arrival, first_drone_time = self._arrivals[0]
        is_draining = drone_time - first_drone_time > _MIN_DRAIN_RATIO * (arrival - first_arrival)
        if is_draining or self._downlink_delay < MAX_POSE_DELAY:
            self._unverified_since = None

    def record_ping(self, sent_at: float, arrival: float) -> None:
        round_trip = arrival - sent_at
        self.confirmed_at = max(self.confirmed_at, sent_at)
        self._min_round_trip = min(self._min_round_trip, round_trip)
        self._round_trips.append(round_trip)
        # An echo waits in the same queue as the reports.
        self._uplink_delays.append(max(round_trip - self._downlink_delay, self._min_round_trip / 2))
        if self._unverified_since is not None and sent_at > self._unverified_since:
            self._unverified_since = None

    def get_report_age(self, now: float) -> float:
        return now - self.sampled_at

    def get_time_since_report(self, now: float) -> float:
        """Return the time since a report last arrived."""
        return now - self._arrivals[-1][0]

    def is_uplink_delay_bounded(self, now: float) -> bool:
        """Return whether a packet sent at `now` is known to arrive within MAX_POSE_DELAY.

        Late reports after an outage indicate either a backlog, which drains, or a longer delay.
        """
        is_receiving = (
            self.get_time_since_report(now) <= _OUTAGE_SECONDS and self._unverified_since is None
        )
        return is_receiving and self.uplink_delay < MAX_POSE_DELAY

    @property
    def uplink_delay(self) -> float:
        """The current one-way delay from the host to the drone."""
        return statistics.median(self._uplink_delays.copy() or [0.0])

    @property
    def sustained_round_trip(self) -> float:
        """The minimum round-trip time of the last 0.2 s, which a single stall does not raise."""
        return min(list(self._round_trips)[-PING_HZ // 5 :], default=0.0)

    @property
    def round_trip_p95(self) -> float:
        """The 95th percentile of the round-trip time over the last two seconds of pings."""
        return float(np.percentile(list(self._round_trips) or [0.0], 95))
