"""Link delay limits."""

import pytest

from pursuit_deploy.flight.safety.link_monitor import find_command_delay_fault
from pursuit_hardware.radio.link_timing import LinkTiming


@pytest.mark.parametrize(("delay", "expected"), [(0.03, False), (0.045, True)])
def test_command_delay_fault_is_reported_when_total_delay_exceeds_limit(delay, expected):
    timing = LinkTiming()
    for now in (0.1, 0.2, 0.3):
        timing.record_report(now, round(1000 * (now - delay)))
        timing.record_ping(now - 2 * delay, now)
    assert bool(find_command_delay_fault(timing, now, max_delay=0.08)) == expected
