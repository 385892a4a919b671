"""The emulated supervisor: arming, timeouts, emergency stop and crash detection."""

import numpy as np
import pytest

from support.emulator_harness import (
    ARM,
    DISARM,
    EMERGENCY_STOP,
    HOVER,
    KEEP_ALIVE,
    LAND,
    TAKE_OFF,
    EmulatorHarness,
)


def test_supervisor_flags_follow_high_level_commander_flight():
    harness = EmulatorHarness()
    assert harness.read_flags() == 0x201
    harness.send_request(ARM)
    harness.advance_time(0.1)
    assert harness.read_flags() == 0x202
    harness.advance_time(0.4)
    assert harness.read_flags() == 0x20A
    harness.send_request(TAKE_OFF)
    harness.advance_time(1)
    assert harness.read_flags() == 0x11A
    harness.advance_time(2)
    go_to = "8c0c0000000000803f000000c00000003f0000c03f00004040"
    assert harness.send_request(go_to) == "8c0c000000"
    harness.advance_time(5)
    np.testing.assert_allclose(harness.onboard.position, (1, -2, 0.5), atol=0.05)
    harness.send_request(LAND)
    harness.advance_time(9)
    assert (harness.read_flags(), harness.onboard.is_grounded) == (0x201, True)


def test_setpoint_timeout_levels_and_then_locks_drone():
    harness = EmulatorHarness().take_off()
    harness.advance_time(0.1, HOVER)
    harness.advance_time(0.6)
    harness.send_request(DISARM)  # ignored in LEVEL_OUT
    harness.advance_time(0.2)
    assert harness.read_flags() & 0x18 == 0x18
    harness.advance_time(1.4)
    assert (harness.read_flags(), harness.send_request(ARM)) == (0x240, "9d810000")
    assert not harness.onboard.motor_commands.any()


@pytest.mark.parametrize(
    ("packet", "seconds"), [(EMERGENCY_STOP, 0.1), ("6d03", 0.1), (KEEP_ALIVE, 1.08)]
)
def test_emergency_stop_or_watchdog_timeout_locks_drone_until_reboot(packet, seconds):
    harness = EmulatorHarness()
    harness.send_request(packet)
    harness.advance_time(seconds - 0.1)
    assert harness.read_flags() == 0x201
    harness.advance_time(0.12)
    assert harness.read_flags() == 0x240
    harness.drone.reboot()
    harness.advance_time(2)
    assert harness.read_flags() == 0x201


def test_supervisor_reports_crash_after_one_second_of_low_thrust():
    harness = EmulatorHarness().take_off()
    x, y, _ = harness.onboard.position
    harness.onboard.simulator.set_drone_state("pursuer", position=(x, y, 30))
    harness.advance_time(1.4, "7c0b000000000000000000000000112701")
    assert harness.read_flags() & 0x80


def test_crazyflie_plus_rearms_automatically():
    harness = EmulatorHarness("flight-open-plus")
    harness.send_request(DISARM)
    harness.advance_time(0.2)
    assert harness.read_flags() == 0x20E
