"""Validation and classification of Crazyflie URIs."""

import pytest
from cflib.crtp.radiodriver import RadioDriver

from pursuit_hardware.radio.link import Link
from pursuit_hardware.radio.uri import is_emulated, may_share_radio, validate_uri, validate_uri_pair
from pursuit_sim.utils.errors import InputError


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("radio://0/2M/60", "the channel must be 0 to 125, not '2M'"),
        ("radio://0/126/2M", "the channel must be"),
        ("radio://0", "it has no channel"),
        ("radio://80/2M", "the channel must be"),
        ("radio:///80/2M", "the dongle must be"),
        ("radio://0/80/1m", "the data rate must be"),
        ("radio://0/80/E7E7E7E7E7", "the data rate must be"),
        ("radio://0/80/2M/0xE7E7E7E7E7", "the address must be"),
        ("radio://0/80/2M/E7E7E7E7E7/1", "it has 5 parts"),
        ("radio://0/80/2M?safelink=0", "the only option"),
        ("radoi://0/80/2M", "is not a Crazyflie URI"),
        ("udp://127.0.0.1:70000", "is not a Crazyflie URI"),
        ("usb://first", "is not a Crazyflie URI"),
    ],
)
def test_mistyped_uri_is_rejected_with_cause(uri, message):
    with pytest.raises(InputError, match=message):
        Link(uri)


@pytest.mark.parametrize(
    ("uri", "channel"),
    [
        ("radio://0/80", 80),
        ("radio://1/0/250K/", 0),
        ("radio://0/125/1M/e7e7e7e701?rate_limit=400", 125),
    ],
)
def test_valid_radio_uri_is_parsed_by_cflib(uri, channel):
    validate_uri(uri)
    assert RadioDriver.parse_uri(uri)[1] == channel


@pytest.mark.parametrize(
    ("uri", "peer_uri", "message"),
    [
        ("radio://0/80", "radio://00/080/2m/e7e7e7e7e7/", "the same drone"),
        ("radio://0/80/2M/01", "radio://1/80/2M/0000000001", "the same drone"),
        ("udp://localhost:9", "udp://127.0.0.1:09/", "the same drone"),
        ("usb://0", "usb://00", "the same drone"),
        ("radio://0/80/2M/01", "radio://0/90/2M/02", "only on one channel and at 2M"),
        ("radio://0/80/2M/01", "radio://0/80/1M/02", "only on one channel and at 2M"),
        ("radio://0/80/250K/01", "radio://0/80/250K/02", "only on one channel and at 2M"),
        ("radio://0/80/2M/01", "radio://1/81/2M/02", "interfere on channels 80 and 81"),
        ("radio://0/80/2M", "radio://E7C4F15A20/90/2M", "both by serial number"),
        ("radio://0/80/2M", "udp://127.0.0.1:9", "only one is emulated"),
        ("radio://0/80/2M", "radio://0/80/E7E7E7E7E8", "the data rate must be"),
    ],
)
def test_invalid_uri_pair_is_rejected_with_cause(uri, peer_uri, message):
    with pytest.raises(InputError, match=message):
        validate_uri_pair(uri, peer_uri)


@pytest.mark.parametrize(
    ("uri", "peer_uri", "expected"),
    [
        ("radio://0/80", "radio://00/80/2M/E7E7E7E7E8", True),
        ("radio://e7c4f15a20/80/2M/01", "radio://E7C4F15A20/80/2M/02", True),
        ("radio://0/80/2M", "radio://1/90/1M", False),
        ("udp://127.0.0.1:9", "udp://127.0.0.1:10", True),
    ],
)
def test_valid_uri_pair_shares_radio_unless_dongles_differ(uri, peer_uri, expected):
    validate_uri_pair(uri, peer_uri)
    assert may_share_radio(uri, peer_uri) is expected


def test_only_loopback_udp_is_emulated():
    assert all(map(is_emulated, ["udp://127.0.0.1:19850", "udp://localhost:1"]))
    other_uris = [
        "radio://0/80/2M",
        "usb://0",
        "udp://192.0.2.1:2390",
        "udp://127.0.0.1.example:1",
        "udp://[",
    ]
    assert not any(map(is_emulated, other_uris))
