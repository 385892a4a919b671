"""The combination of a policy's scenario with a room file, and the offline check in that room."""

import pytest

from pursuit_deploy.flight.offline_check import run_offline_check
from pursuit_deploy.flight.remote_session import RemoteFlightSession
from pursuit_deploy.flight.scenarios import find_room_difference, resolve_flight_scenarios
from pursuit_deploy.flight.session import FlightSession
from pursuit_deploy.policy import Policy
from pursuit_sim import InputError, load_scenario
from support.flight_testing import TURNED_ROOM

EMULATOR = "udp://127.0.0.1:19850"


def test_random_room_policy_uses_measured_room_with_stricter_limits(tmp_path):
    (tmp_path / "room.yaml").write_text(
        f"extends: {TURNED_ROOM}\nroom: {{wall_margin: 0.3, ceiling_margin: 0.25}}\n"
        "guard: {margin: 0.25, max_tilt_deg: 60}"
    )
    config = FlightSession(Policy("flight-random"), EMULATOR, tmp_path / "room.yaml").config
    scenario, measured = config.policy_scenario, load_scenario(tmp_path / "room.yaml")
    assert scenario == config.guard_scenario
    assert (scenario.random_rooms, scenario.obstacles) == (None, measured.obstacles)
    assert scenario.room == measured.room.model_copy(update={"wall_margin": 0.5})
    assert (scenario.guard.margin, scenario.guard.max_tilt_deg) == (0.25, 40)


def test_random_room_policy_without_room_file_uses_default_room():
    policy = Policy("flight-random")
    scenario = FlightSession(policy, EMULATOR).config.guard_scenario
    assert scenario == policy.scenario.model_copy(update={"random_rooms": None})


def test_room_file_replaces_tracker_frame_of_one_room_policy():
    trained = load_scenario("flight-random").with_room(load_scenario(TURNED_ROOM))
    recalibrated = load_scenario(
        TURNED_ROOM, {"room.tracker_origin": [0, 0, 0], "room.tracker_heading_deg": 0}
    )
    policy_scenario, guard_scenario = resolve_flight_scenarios(trained, recalibrated)
    assert (policy_scenario, guard_scenario.room) == (trained, recalibrated.room)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"room.size": [7.05, 5.5, 2.7], "obstacles.0.center": [1.95, -1.3, 1.35]}, None),
        ({"room.wall_margin": 0.3, "room.tracker_heading_deg": 0}, None),
        ({"room.size": [7.5, 5.5, 2.7]}, "`room.size` is [7.5, 5.5, 2.7], not [7.0, 5.5, 2.7]"),
        ({"room.ceiling": False}, "it has no ceiling"),
        ({"obstacles": []}, "it has no obstacle at [1.9, -1.3, 1.35]"),
        ({"obstacles.0.center": [0, 0, 1]}, "it has an additional obstacle at [0.0, 0.0, 1.0]"),
    ],
)
def test_room_difference_ignores_measurement_error_and_margins(overrides, expected):
    actual = load_scenario(TURNED_ROOM, overrides)
    assert find_room_difference(load_scenario(TURNED_ROOM), actual) == expected


@pytest.mark.parametrize(
    ("policy_name", "external_camera", "has_ceiling", "is_refused"),
    [
        ("flight-open", True, True, True),
        ("flight-open", True, False, False),
        ("flight-open", False, True, False),
        ("flight-random", True, True, False),
    ],
)
def test_external_camera_requires_trained_room_of_one_room_policy(
    tmp_path, policy_name, external_camera, has_ceiling, is_refused
):
    room_path = tmp_path / "room.yaml"
    room_path.write_text(f"room: {{size: [6, 5, 2], ceiling: {str(has_ceiling).lower()}}}")
    arguments = Policy(policy_name), EMULATOR, print, None
    options = {"room": room_path, "external_camera": external_camera}
    if is_refused:
        with pytest.raises(InputError, match=r"it has a ceiling.*--from POLICY --room FILE"):
            RemoteFlightSession(*arguments, **options)
    else:
        session = RemoteFlightSession(*arguments, **options)
        assert session.config.policy_scenario.room.ceiling == (policy_name == "flight-random")


def test_offline_check_fails_poor_capture_rate_and_names_remedy(monkeypatch):
    monkeypatch.setattr("pursuit_deploy.flight.offline_check.EPISODE_COUNT", 16)
    policy = Policy("flight-random")
    scenario = load_scenario(
        policy.scenario.with_room(load_scenario(TURNED_ROOM)), {"episode.seconds": 0.4}
    )
    check = run_offline_check(policy, scenario, "my lab.yaml")
    assert not check.passed
    assert "% capture in 16 simulated episodes" in check.detail
    assert f"`pursuit train --from {policy.path} --room 'my lab.yaml'`" in check.detail
