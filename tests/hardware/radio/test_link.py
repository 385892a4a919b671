"""The link against literal bytes, through real cflib. Bytes were captured from cflib 0.1.34."""

import math
import socket
import struct
import threading
import time

import numpy as np
import pytest
import usb.core

from helpers import wait_until
from pursuit_hardware.emulator.server import EmulatorServer
from pursuit_hardware.emulator.world import EmulatedWorld
from pursuit_hardware.frames import TrackerFrame
from pursuit_hardware.radio.link import Link
from pursuit_hardware.radio.send_queue import MAX_PACKETS_PER_SECOND
from pursuit_hardware.telemetry import Pose, SupervisorFlags
from pursuit_sim import load_scenario
from pursuit_sim.utils.errors import RunError
from support.dongle import install_dongle

RATE = math.radians(100)
PING_HEADER = 0xFC


@pytest.fixture(scope="module")
def recorded_link():
    """A connected link, the packets that it sends (in hex, without pings), and the drone's outbox.

    After the handshake the drone neither steps nor handles packets.
    """
    world = EmulatedWorld(load_scenario("flight-open"), on_message=lambda _: None)
    server, (drone,) = EmulatorServer(world, 0), world.drones
    stop_requested = threading.Event()
    thread = threading.Thread(
        target=server.serve_while, args=(lambda: not stop_requested.is_set(),)
    )
    thread.start()
    try:
        link, sent_packets = Link(server.uri), []

        def record_packet(drone, packet):
            if packet[0] != PING_HEADER:
                sent_packets.append(packet.hex())

        drone.step = lambda: None
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr("pursuit_hardware.emulator.radio.handle_packet", record_packet)
            yield link, sent_packets, drone.outbox
        link.close()
    finally:
        stop_requested.set()
        thread.join()


@pytest.mark.parametrize(
    ("method", "arguments", "expected"),
    [
        ("send_rates", ([RATE, 0, 0], 35000.5), "7c0b0000c8420000008000000000b88801"),
        ("send_rates", ([0, RATE, 0], 35000.5), "7c0b000000000000c8c200000000b88801"),
        ("send_rates", (np.float32([0, 0, 0]), 1e9), "7c0b00000000000000800000000060ea01"),
        ("send_rates", ([0, 0, RATE], 0), "7c0b00000000000000800000c842112701"),
        ("send_rates", ([1e39, 0, 0], 0), "7c0b0000fa440000008000000000112701"),
        ("send_level", (35000.5,), "7c0b000000000000008000000000b88800"),
        ("send_position", ([1, -2, 0.5], math.pi / 2), "7c070000803f000000c00000003f0000b442"),
        (
            "send_pose",
            (Pose(0, np.array([1, -2, 0.5]), np.array([0.8, 0, 0, 0.6])),),
            "6d080000803f000000c00000003f00000000000000009a99193fcdcc4c3f",
        ),
        ("send_tilt", (np.radians([10, 5]), 0.5), "7c09000020410000a0c0000000000000003f"),
        ("send_velocity", ([1, -2, 0.5], RATE), "7c080000803f000000c00000003f0000c842"),
        ("send_stop", (), "7c00"),
        ("send_arming", (np.True_,), "9d0101"),
        ("send_arming", (False,), "9d0100"),
        ("send_emergency_stop", (), "9d03"),
        ("feed_watchdog", (), "9d04"),
    ],
)
def test_link_encodes_command(recorded_link, method, arguments, expected):
    link, sent_packets, _ = recorded_link
    sent_packets.clear()
    getattr(link, method)(*arguments)
    # A pitch of 0 is negated too, to 00000080.
    assert wait_until(lambda: sent_packets) == [expected]


@pytest.mark.parametrize(
    ("method", "arguments", "expected"),
    [
        ("send_position", ([1, 3, 1.5], 0), (1, 0, 1, -90)),
        ("send_tilt", (np.radians([10, 5]), 1.5), (10, -5, 0, 1)),
        ("send_velocity", ([1, 3, 1.5],), (3, -1, 1.5, 0)),
        (
            "send_pose",
            (Pose(1, np.array([1, 3, 1.5]), np.array([1.0, 0, 0, 0])),),
            (1, 0, 1, 0, 0, -math.sqrt(0.5), math.sqrt(0.5)),
        ),
    ],
)
def test_link_sends_values_in_tracker_frame(
    recorded_link, monkeypatch, method, arguments, expected
):
    link, sent_packets, _ = recorded_link
    monkeypatch.setattr(link, "tracker_frame", TrackerFrame((1, 2, 0.5), math.pi / 2))
    sent_packets.clear()
    getattr(link, method)(*arguments)
    (packet,) = wait_until(lambda: sent_packets)
    values = struct.unpack(f"<{len(expected)}f", bytes.fromhex(packet)[2:])
    np.testing.assert_allclose(values, expected, atol=1e-6)


def test_link_decodes_state(recorded_link):
    link, _, outbox = recorded_link
    position, velocity, rates = "e80330f8f401", "640038ff2c01", "e803d007b80b"
    quaternion = (3 << 30 | 434).to_bytes(4, "little").hex()  # w is largest, and z is 0.6
    outbox.append(
        bytes.fromhex("5e01" + "563412" + position + velocity + rates + quaternion + "1a02")
    )
    wait_until(lambda: link.state.drone_ms == 0x123456)
    state = link.state
    np.testing.assert_allclose(state.position, (1, -2, 0.5))
    np.testing.assert_allclose(state.velocity_w, (0.1, -0.2, 0.3))
    np.testing.assert_allclose(state.rates_b, (1, -2, 3))
    np.testing.assert_allclose(state.quaternion, (0.8, 0, 0, 0.6), atol=1e-3)
    assert (
        SupervisorFlags.FLYING | SupervisorFlags.CAN_FLY | SupervisorFlags.ARMED in state.supervisor
    )
    assert (link.release, link.protocol) == ("2026.08", 12)
    assert link.get_parameter("pid_rate.yaw_kp") == 120


@pytest.mark.parametrize("non_finite", [math.nan, math.inf])
def test_link_rejects_non_finite_values_and_never_feeds_watchdog_implicitly(
    recorded_link, non_finite
):
    link, sent_packets, _ = recorded_link
    sent_packets.clear()
    for send, arguments in [
        (link.send_rates, ([0, 0, non_finite], 3e4)),
        (link.send_rates, ([0, 0, 0], non_finite)),
        (link.send_position, ([0, non_finite, 0], 0)),
        (link.send_velocity, ([0, 0, non_finite],)),
        (link.send_velocity, ([0, 0, 0], non_finite)),
        (link.send_pose, (Pose(0, np.zeros(3), np.full(4, non_finite)),)),
    ]:
        with pytest.raises(ValueError, match="not finite"):
            send(*arguments)
    time.sleep(0.3)
    assert not sent_packets


def test_link_limits_packet_rate_and_sends_latest_setpoint(recorded_link):
    link, sent_packets, _ = recorded_link
    sent_packets.clear()
    start = time.monotonic()
    while time.monotonic() - start < 0.5:
        link.send_position([0, 0, 1], 0)
        link.feed_watchdog()
    link.send_stop()
    wait_until(lambda: "7c00" in sent_packets)
    assert len(sent_packets) <= (time.monotonic() - start) * MAX_PACKETS_PER_SECOND + 10
    assert "9d04" in sent_packets


@pytest.mark.parametrize("listening", [True, False])
def test_connection_to_unresponsive_or_closed_port_fails_in_bounded_time(monkeypatch, listening):
    monkeypatch.setattr("pursuit_hardware.radio.connection._RESPONSE_TIMEOUT_SECONDS", 0.3)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        uri = f"udp://127.0.0.1:{peer.getsockname()[1]}"
        if not listening:
            peer.close()
        with pytest.raises(RunError, match=f"Crazyflie at {uri}"):
            Link(uri)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (usb.core.USBError("Access denied (insufficient permissions)", -3, 13), "udev rule"),
        (Exception("Cannot find a Crazyradio Dongle"), "is not plugged in"),
    ],
)
def test_unusable_dongle_is_not_reported_as_missing_drone(monkeypatch, error, message):
    def open_dongle():
        raise error

    install_dongle(monkeypatch, open_dongle)
    with pytest.raises(RunError, match=message):
        Link("radio://0/80/2M")
