"""The emulator's replies to literal CRTP packets."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pursuit_hardware.emulator.firmware.toc import pack_values
from support.emulator_harness import ARM, HOVER, KEEP_ALIVE, PING, TAKE_OFF, EmulatorHarness


@pytest.mark.parametrize(
    ("request_hex", "expected_reply"),
    [
        ("ff", "ff"),
        ("fd00", "fd" + b"Bitcraze Crazyflie".hex() + "00" * 12),
        ("dd00", "dd000c000000"),
        ("dd01", "dd01" + b"2026.08".hex()),
        ("dd02", "dd02" + b"Crazyflie 2.1 Brushless".hex()),
        ("5d05", "5d050000"),
        ("5c020000", "5c02000007" + b"stateEstimate\0x\0".hex()),
        ("4c01", "4c0100"),
        (PING, PING),
        ("9c0c", "9c8c0102"),
        (ARM, "9d810101"),
        ("91" + ARM[2:], "9d810101"),  # bits 2 and 3 of the header are ignored
        ("9d02", "9d820101"),
        (KEEP_ALIVE, ""),
        (TAKE_OFF, "8c07000010"),
        ("2effff00", "2effff02"),
        ("5d0309ff", "5d030902"),
        ("5d6301", "5d630108"),
        ("5d0601" + "070000" * 7, "5d060107"),
    ],
)
def test_request_gets_firmware_reply(request_hex, expected_reply):
    assert EmulatorHarness().send_request(request_hex) == expected_reply


def test_parameters_are_read_and_written_and_update_gains():
    harness = EmulatorHarness()
    gain_index = harness.find_toc_index("2c", "pid_rate.roll_kp")
    deck_index = harness.find_toc_index("2c", "deck.bcLighthouse4")
    assert harness.send_request(f"2d{gain_index}") == f"2d{gain_index}0000004843"  # 200.0
    assert harness.send_request(f"2e{gain_index}0000c842") == f"2e{gain_index}0000c842"
    assert harness.onboard.rate_gains[0, 0] == 100
    assert harness.send_request(f"2e{deck_index}00") == ""  # read-only


def test_log_data_has_timestamp_and_types_and_stops_without_radio_traffic():
    harness = EmulatorHarness()
    harness.drone.faults["battery"] = 4.0
    harness.advance_time(0.6)
    millivolts_index = harness.find_toc_index("5c", "pm.vbatMV")
    volts_index = harness.find_toc_index("5c", "pm.vbat")
    entries = f"02{millivolts_index}07{volts_index}07"
    replies = [harness.send_request(text) for text in ("5d0607" + entries, "5d0607", "5d03070a")]
    assert replies == ["5d060700", "5d060711", "5d030700"]
    harness.advance_time(3)
    assert harness.drone.outbox[1].hex() == "5e07" + "840300" + "a00f" + "00008040"
    assert len(harness.drone.outbox) == 1 + 10


def test_setpoint_of_wrong_length_reboots_drone():
    harness = EmulatorHarness().take_off()
    harness.send_request(HOVER[:-2])
    assert (harness.drone.now, harness.drone.supervisor.armed) == (0, False)


@given(st.lists(st.binary(max_size=33), max_size=30))
def test_arbitrary_packets_raise_no_exception(packets):
    harness = EmulatorHarness()
    for packet in packets:
        harness.advance_time(0.01, packet.hex())
    assert harness.send_request(PING) == PING


def test_log_values_out_of_range_wrap_or_saturate_as_in_firmware():
    assert pack_values("hBe", [-2.9, 7, 0.5]).hex() == "feff" + "07" + "0038"
    assert pack_values("hBe", [40000, 0x21A, 1e6]).hex() == "409c" + "1a" + "007c"
