"""Two links in one process, through cflib's radio driver, on one dongle and on two."""

import time
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from helpers import wait_until
from pursuit_hardware.emulator.client import emulator_process
from pursuit_hardware.radio.link import Link
from pursuit_hardware.radio.link_timing import PING_HZ
from pursuit_hardware.radio.log_blocks import SHARED_RADIO_BLOCKS, TelemetryDecoder
from pursuit_hardware.telemetry import ActuationSample, Health, Pose, State, SupervisorFlags
from pursuit_sim import load_scenario
from support.dongle import RADIO_URIS, EmulatedDongle, install_dongle

MAX_SHARED_RATE = 150  # packets/s each way: 60% of a link's share of one Crazyradio


@pytest.fixture(scope="module")
def emulator():
    """The fake dongles do the sharing, so each drone has an emulated radio of its own."""
    with emulator_process(load_scenario("pair-open"), radio_count=2) as client:
        yield client


def measure_flight_traffic(link, seconds):
    """Send as in a flight under motion capture. Return the rates of reports and uplink packets."""
    counts, start = Counter(), time.monotonic()
    link.on_telemetry = lambda report: counts.update([type(report)])
    link._crazyflie.packet_sent.add_callback(lambda _: counts.update(["uplink"]))
    for tick in range(round(100 * seconds)):
        link.send_pose(Pose(time.monotonic(), link.state.position, link.state.quaternion))
        if tick % 2 == 0:
            link.send_velocity((0, 0, 0))
            link.feed_watchdog()
        time.sleep(max(0, start + (tick + 1) / 100 - time.monotonic()))
    return {key: count / (time.monotonic() - start) for key, count in counts.copy().items()}


def test_shared_radio_blocks_fit_downlink_budget():
    assert sum(block.rate_hz for block in SHARED_RADIO_BLOCKS) + PING_HZ <= MAX_SHARED_RATE


def test_shared_radio_decoder_combines_latest_values_of_all_blocks():
    state_block, health_block, status_block = SHARED_RADIO_BLOCKS
    decoder = TelemetryDecoder(SHARED_RADIO_BLOCKS)

    def decode_block(block, values):
        return decoder.decode_packet(block, 0.0, 0, dict.fromkeys(block.variables, 0) | values)

    assert decode_block(state_block, {}) == []
    status = {"supervisor.info": SupervisorFlags.DECK_FAULT | SupervisorFlags.ARMED, "pm.state": 3}
    assert decode_block(status_block, status) == []
    health_values = {"supervisor.info": SupervisorFlags.LOCKED, "acc.z": 0.75, "motor.m2": 9}
    (health,) = decode_block(health_block, health_values | {"pm.vbatMV": 3700})
    state, actuation = decode_block(state_block, {"acc.y": 0.25})
    assert (health.battery_volts, health.battery_low) == (3.7, True)
    assert state.supervisor == SupervisorFlags.DECK_FAULT | SupervisorFlags.LOCKED
    assert (actuation.acceleration_g.tolist(), actuation.motors[1]) == ([0, 0.25, 0.75], 9)


@pytest.mark.realtime
def test_link_keeps_its_rates_while_other_drone_on_dongle_is_silent(emulator, monkeypatch):
    dongle = EmulatedDongle(emulator.uri, emulator.evader_uri)
    install_dongle(monkeypatch, lambda: dongle)
    with closing(Link(RADIO_URIS[0], peer_uri=RADIO_URIS[1])) as pursuer:
        with closing(Link(RADIO_URIS[1], peer_uri=RADIO_URIS[0])) as evader:
            assert (pursuer.shares_radio, evader.shares_radio) == (True, True)
            dongle.start_outage(0.8, drone_index=1)
            rates = measure_flight_traffic(pursuer, 0.8)
            assert dongle.failed_count > 100  # cflib's default limit
            assert pursuer.timing.get_report_age(time.monotonic()) < 0.05
            wait_until(lambda: evader.timing.get_report_age(time.monotonic()) < 0.05)
            separation = np.linalg.norm(pursuer.state.position - evader.state.position)
            assert separation == pytest.approx(emulator.truth()["separation"], abs=0.05)
            assert evader.actuation.acceleration_g == pytest.approx((0, 0, 1), abs=0.01)
            assert evader.health.battery_volts == pytest.approx(4.15, abs=0.01)
        state_count = pursuer.state_count
        wait_until(lambda: pursuer.state_count > state_count + 5)
        assert not dongle.is_closed
    wait_until(lambda: dongle.is_closed)
    assert 120 < rates.pop("uplink") < 1.05 * MAX_SHARED_RATE
    assert rates == pytest.approx({State: 100, ActuationSample: 100, Health: 20}, rel=0.15)


@pytest.mark.realtime
def test_links_on_two_dongles_keep_dedicated_telemetry(emulator, monkeypatch):
    dongles = [EmulatedDongle(emulator.uri), EmulatedDongle(emulator.evader_uri)]
    install_dongle(monkeypatch, lambda: dongles[0], lambda: dongles[1])
    uri, evader_uri = "radio://0/80/2M", "radio://1/90/2M"
    with closing(Link(uri, peer_uri=evader_uri)) as pursuer:
        with closing(Link(evader_uri, peer_uri=uri)) as evader:
            assert (pursuer.shares_radio, evader.shares_radio) == (False, False)
            separation = np.linalg.norm(pursuer.state.position - evader.state.position)
            assert separation == pytest.approx(emulator.truth()["separation"], abs=0.05)
        wait_until(lambda: dongles[1].is_closed)
        assert not dongles[0].is_closed
