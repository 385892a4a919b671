"""Validation of a flight's options, before any connection."""

import pytest

from helpers import LAB, run_pursuit
from pursuit_deploy.flight.remote_session import RemoteFlightSession
from pursuit_deploy.flight.session import FlightSession
from pursuit_deploy.policy import Policy
from pursuit_sim import InputError

EMULATOR, RADIO = "udp://127.0.0.1:19850", "radio://0/80/2M"
EVADER = "udp://127.0.0.1:19851"


@pytest.mark.parametrize(
    ("room", "options", "message"),
    [
        (None, {"uri": RADIO}, "needs --room"),
        ("extends: wall\nobstacles: []", {"uri": RADIO}, "states your own `room.size`"),
        ("room: {size: [4, 4, 2.5]}", {}, "does not fit in room: it requires 5 x 4 m"),
        ("room: {size: [6, 5, 1.9]}", {}, "does not fit"),
        ("obstacles: [{center: [1, 1, 0.4], size: [1, 1, 0.8]}]", {}, "was not trained with it"),
        (None, {"mocap": "emulator", "evader_body": "e"}, "trained with a virtual evader"),
        (None, {"body": "cf"}, "--mocap goes with --body"),
        (None, {"given_poses": (False, True)}, "trained with a virtual evader"),
        (None, {"scenario": "wall"}, "on the benchmark's drone"),
        (
            "room: {size: [7, 6, 3]}",
            {"uri": RADIO, "scenario": "flight-wall"},
            "its policy's scenario",
        ),
        (None, {"policy": "flight-random", "uri": RADIO}, "needs --room"),
        ("room: {size: [7, 6, 3], tracker_origin: [30, 0, 0]}", {}, "extends 33.0 m from"),
        (None, {"policy": "wall"}, "trained in `wall`, on the benchmark's drone"),
    ],
)
def test_session_rejects_unsafe_options(tmp_path, room, options, message):
    (tmp_path / "room.yaml").write_text(room or "")
    options = {"uri": EMULATOR, "room": room and tmp_path / "room.yaml"} | options
    with pytest.raises(InputError, match=message):
        FlightSession(Policy(options.pop("policy", "flight-open")), **options)


@pytest.mark.parametrize(
    ("is_pair_policy", "options", "message"),
    [
        (True, {}, "has two drones: give --evader-uri"),
        (True, {"evader_uri": EMULATOR}, "same"),
        (True, {"evader_uri": EVADER, "mocap": "emulator", "body": "cf"}, "same positioning"),
        (True, {"evader_uri": EVADER, "given_poses": (False, True)}, "same positioning"),
        (True, {"evader_uri": EVADER, "identify": True}, "--identify flies one drone"),
        (True, {"evader_uri": EVADER, "scenario": "flight-open"}, "needs a pair scenario"),
        (True, {"evader_uri": EVADER, "evader": "zigzag"}, "no evader 'zigzag'"),
        (False, {"evader_uri": EVADER}, "needs a pair scenario"),
        (False, {"scenario": "pair-open"}, "has two drones"),
    ],
)
def test_session_rejects_invalid_pair(flight_policy, pair_policy, is_pair_policy, options, message):
    with pytest.raises(InputError, match=message):
        FlightSession(pair_policy if is_pair_policy else flight_policy, EMULATOR, **options)


def test_real_flight_requires_go(flight_policy, tmp_path):
    (tmp_path / "room.yaml").write_text("room: {size: [7, 6, 3]}")
    with pytest.raises(InputError, match="operator's go"):
        FlightSession(flight_policy, RADIO, tmp_path / "room.yaml").run_flight(
            1, tmp_path / "log.mcap"
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"autostart": True}, "never starts by itself"),
        ({"log_path": None}, "always recorded"),
        ({"log_path": LAB}, "never overwritten"),
        ({"external_camera": True}, "would fly into the evader"),
        ({"room": "flight-open"}, "states your own"),
    ],
)
def test_remote_session_rejects_unsafe_options_for_real_drone(
    flight_policy, tmp_path, options, message
):
    (tmp_path / "room.yaml").write_text("room: {size: [7, 6, 3]}")
    options = {"room": tmp_path / "room.yaml", "log_path": tmp_path / "log.mcap"} | options
    with pytest.raises(InputError, match=message):
        RemoteFlightSession(flight_policy, RADIO, print, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["hil", "flight-open", "--set", "camera.far=3"], "`camera.far` has no effect"),
        (["check", "flight-open", "--uri", "radio://0/2M/60"], "the channel must be"),
        (["check", "flight-open", "--uri", "udp://127.0.0.1:1", "--up-axis", "x"], "z or y"),
        (["check", "flight-open", "--uri", "udp://127.0.0.1:1", "--up-axis", "y"], "needs --mocap"),
        (
            ["fly", "flight-open", "--uri", EMULATOR, "--evader-body", "e", "--evader", "hover"],
            "--evader has no effect",
        ),
    ],
)
def test_invalid_flight_option_exits_with_status_2(arguments, message):
    process = run_pursuit(*arguments)
    assert (process.returncode, message in process.stderr) == (2, True)
