"""The host's estimate of the link's latency."""

import pytest

from pursuit_hardware.radio.link_timing import LinkTiming


def record_reports(timing, start, report_count, delay, spacing=0.01, first_ms=0):
    """Record reports sampled every 10 ms from `start`, and return the last arrival time."""
    for index in range(report_count):
        arrival = start + delay + index * spacing
        timing.record_report(arrival, (first_ms + round(1000 * start) + 10 * index) % 2**24)
    return arrival


@pytest.mark.parametrize("first_ms", [0, 2**24 - 1500], ids=["after boot", "clock wraps"])
def test_report_age_is_computed_from_drone_clock(first_ms):
    timing = LinkTiming()
    timing.record_ping(0.0, 0.02)
    now = record_reports(timing, 0, 100, 0.01, first_ms=first_ms)
    assert timing.get_report_age(now) == pytest.approx(0.01, abs=1e-3)
    now = record_reports(timing, 1, 100, 1.2, first_ms=first_ms)
    assert timing.get_report_age(now) == pytest.approx(1.2, abs=2e-3)


@pytest.mark.parametrize(("spacing", "expected"), [(0.004, True), (0.01, False)])
def test_uplink_is_prompt_after_backlog_but_not_after_delay_increase(spacing, expected):
    timing = LinkTiming()
    now = record_reports(timing, 0, 100, 0.0)
    assert timing.is_uplink_delay_bounded(now)
    assert not timing.is_uplink_delay_bounded(now + 0.05)
    now = record_reports(timing, 1, 15, 0.5, spacing)
    assert timing.is_uplink_delay_bounded(now) == expected
