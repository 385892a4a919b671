"""The queues of the emulated radio, and two links on one dongle."""

import pytest

from pursuit_hardware.emulator.world import EmulatedWorld
from pursuit_sim import load_scenario

HOST = ("127.0.0.1", 1)
KEEP_ALIVE_PING = bytes.fromhex("fc00")
LOG_DATA_HEADER = 0x5E


def start_logging(block_count, **options):
    """Return a world whose drones each send `block_count` log blocks at 100 Hz."""
    world = EmulatedWorld(load_scenario("flight-open"), on_message=lambda _: None, **options)
    for index in range(len(world.drones)):
        for block_id in range(block_count):
            for request in (f"5d06{block_id:02x}070000", f"5d03{block_id:02x}01"):
                world.send_packet(index, bytes.fromhex(request), HOST)
    collect_ages(world, 0.2)
    return world


def collect_ages(world, seconds, open_indices=(0, 1)):
    """Return the ages of the pursuer's log packets, while the host pings `open_indices`."""
    ages = []
    for step in range(round(seconds / 0.002)):
        for index in open_indices[: len(world.drones)] if step % 100 == 0 else ():
            world.send_packet(index, KEEP_ALIVE_PING, HOST)
        ages += [
            world.now - int.from_bytes(packet[2:5], "little") / 1000
            for index, (_, packet, _) in world.step()
            if index == 0 and packet[0] == LOG_DATA_HEADER
        ]
    return ages


def test_low_packet_rate_fills_downlink_queue_of_200_packets():
    world = start_logging(2)
    assert max(collect_ages(world, 0.2)) < 0.01
    world.drones[0].faults["packet-rate"] = 100
    ages = collect_ages(world, 5)
    assert len(ages) <= 500
    assert ages[-1] == pytest.approx(200 / 100, abs=0.02)


def test_reports_queued_during_outage_arrive_late_and_in_order():
    world = start_logging(2)
    world.drones[0].faults["silence"] = 1
    assert collect_ages(world, 0.5) == []
    world.drones[0].faults["silence"] = 0
    ages = collect_ages(world, 0.5)
    assert ages[0] == pytest.approx(0.5, abs=0.02)
    assert (len(ages), ages[-1] < 0.01) == (pytest.approx(200, abs=2), True)


@pytest.mark.parametrize(
    ("radio_count", "evader_faults", "expected_rate"),
    [
        (1, {}, 250),
        (1, {"silence": 1}, 167),
        (1, {"packet-rate": 125}, 100),
        (2, {"silence": 1}, 500),
    ],
)
def test_links_take_turns_on_shared_dongle(radio_count, evader_faults, expected_rate):
    world = start_logging(6, drone_count=2, radio_count=radio_count)
    world.drones[1].faults.update(evader_faults)
    assert len(collect_ages(world, 0.5)) / 0.5 == pytest.approx(expected_rate, rel=0.04)


def test_closed_link_leaves_dongle_to_other_link():
    world = start_logging(6, drone_count=2)
    collect_ages(world, 1, open_indices=(0,))
    assert len(collect_ages(world, 0.5, open_indices=(0,))) == pytest.approx(250, abs=5)
