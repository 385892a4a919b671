"""Comparison of the link's delays with the maximum delay that the guard assumes."""

from pursuit_deploy.flight.safety.localisation_monitor import STALE_SECONDS
from pursuit_hardware.radio.link import STATE_HZ
from pursuit_hardware.radio.link_timing import LinkTiming

_SILENCE_TIMEOUT = 3 / STATE_HZ  # s
_UPLINK_DELAY_TIMEOUT = 0.2  # s; long enough for a backlog to drain
_LOGGING_TIMEOUT = 1.1  # s of silence, by which the firmware has deleted its log blocks


def find_command_delay_fault(timing: LinkTiming, now: float, max_delay: float) -> str | None:
    """Return a fault description if a rate setpoint would act over `max_delay` s after its
    state.
    """
    delay = timing.get_report_age(now) + timing.uplink_delay
    return _describe_delay(timing, now, delay, max_delay) if delay > max_delay else None


def describe_link_loss(timing: LinkTiming, now: float, max_delay: float) -> str:
    """Describe a link that is known to be lost. If its reports are on time, the uplink failed."""
    return find_command_delay_fault(timing, now, max_delay) or "the drone receives no packets"


class LinkMonitor:
    """Call `find_fault` once per tick. `forwards_poses` is true under motion capture."""

    def __init__(self, timing: LinkTiming, forwards_poses: bool) -> None:
        self._timing, self._forwards_poses = timing, forwards_poses
        self._uplink_late_since: float | None = None  # telemetry arrives, but poses would be late

    def find_fault(self, now: float, max_delay: float) -> str | None:
        """Return the reason to end the flight, or None. Position control tolerates a short
        stall.
        """
        timing = self._timing
        if timing.is_uplink_delay_bounded(now):
            self._uplink_late_since = None
        elif (
            self._uplink_late_since is None and timing.get_time_since_report(now) < _SILENCE_TIMEOUT
        ):
            self._uplink_late_since = now
        age, delay = timing.get_report_age(now), timing.sustained_round_trip + 1 / STATE_HZ
        if age > max(STALE_SECONDS, max_delay) or delay > max_delay:
            return _describe_delay(timing, now, max(age, delay), max_delay)
        return None

    def is_unusable(self, now: float) -> bool:
        """Return whether missing telemetry or late poses rule out a normal landing."""
        uplink_timed_out = (
            self._uplink_late_since is not None
            and now - self._uplink_late_since > _UPLINK_DELAY_TIMEOUT
        )
        return self._timing.get_time_since_report(now) > _LOGGING_TIMEOUT or (
            uplink_timed_out and self._forwards_poses
        )


def _describe_delay(timing: LinkTiming, now: float, delay: float, max_delay: float) -> str:
    if timing.get_time_since_report(now) > _SILENCE_TIMEOUT:
        return "the link is silent"
    return (
        f"the link is too slow: its delay is {1000 * delay:.0f} ms, and the guard assumes at most "
        f"{1000 * max_delay:.0f} ms"
    )
