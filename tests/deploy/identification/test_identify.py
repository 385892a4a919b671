"""Identification and command replay, on drones whose true parameters are known."""

import numpy as np
import pytest

from pursuit_deploy.flight.safety.preflight import HOST_DELAY, require_flyable
from pursuit_deploy.identification.identify import identify_airframe
from pursuit_deploy.identification.scenario_file import format_scenario_yaml
from pursuit_deploy.logs.replay import replay_log
from pursuit_sim import load_scenario
from pursuit_sim.utils.errors import InputError
from support.flight_logs import NOMINAL_SCENARIO, STORED_LOG, rewrite_log, write_identification_log
from support.flight_testing import TURNED_ROOM

TRUE_AIRFRAME = {
    "mass": 0.05,
    "motor_lag": 0.09,
    "inertia": (30e-6, 26e-6, 58e-6),
    "drag": (5e-6,) * 3,
}
TRUE_SCENARIO = load_scenario(
    NOMINAL_SCENARIO, {f"airframe.{key}": value for key, value in TRUE_AIRFRAME.items()}
)
TRUE_DELAY = 0.084


@pytest.fixture(scope="module")
def log_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("identification") / "flight.mcap"
    return write_identification_log(
        path, TRUE_SCENARIO, TRUE_DELAY, rotor_strengths=(1.03, 0.99, 0.97, 1.01)
    )


@pytest.fixture(scope="module")
def identification(log_path):
    return identify_airframe([log_path, log_path])


def test_fit_recovers_true_parameters_despite_noise_and_loss(identification):
    for name, expected, tolerance in (
        ("thrust_to_weight", 0.7324 / 9.81 / 0.05, 0.01),
        ("motor_lag", 0.09, 0.06),
        ("delay", TRUE_DELAY, 0.04),
        ("inertia_roll", 30e-6, 0.06),
        ("inertia_pitch", 26e-6, 0.06),
        ("inertia_yaw", 58e-6, 0.06),
        ("drag_xy", 5e-6, 0.3),
    ):
        entry = identification["parameters"][name]
        assert entry["value"] == pytest.approx(expected, rel=tolerance), name
        assert entry["interval"][0] < expected < entry["interval"][1], name
    assert len(identification["logs"]) == 1
    assert max(identification["held_out_error"].values()) < 0.25
    assert min(identification["held_out_error_before"].values()) > 0.5


def test_fitted_scenario_covers_true_drone_and_is_flyable(identification):
    scenario = load_scenario(identification["scenario"])
    require_flyable(scenario, tracked_evader=False)
    airframe, randomisation = scenario.airframe, scenario.randomisation
    for name in ("mass", "motor_lag", "inertia"):
        relative_errors = np.abs(np.divide(TRUE_AIRFRAME[name], getattr(airframe, name)) - 1)
        assert relative_errors.max() < getattr(randomisation, name)
    assert randomisation.delay[0] < TRUE_DELAY < randomisation.delay[1] - HOST_DELAY
    assert randomisation.motor_lag < NOMINAL_SCENARIO.randomisation.motor_lag
    assert randomisation.rotor_imbalance == pytest.approx(0.03, abs=0.005)
    assert airframe.platform.to_thrust_field(scenario.thrust_command[1]) <= 60000


@pytest.mark.parametrize(
    ("source", "room_path", "overrides"),
    [
        ("flight-open", TURNED_ROOM, {}),
        ("flight-random", None, {}),
        ("flight-random", None, {"room.wall_margin": 0.6, "camera_errors": None}),
        ("flight-random", "flight-random", {}),
        ("flight-random", TURNED_ROOM, {}),
    ],
)
def test_scenario_file_preserves_rooms_and_tracker_frame(tmp_path, source, room_path, overrides):
    expected = load_scenario(source, overrides | {"airframe.mass": 0.041})
    if room_path:
        expected = expected.with_room(load_scenario(room_path))
    (path := tmp_path / f"{source}.yaml").write_text(format_scenario_yaml(expected, []))
    assert load_scenario(path) == expected


def test_replay_diverges_with_nominal_airframe_but_not_with_fitted(log_path, identification):
    nominal = replay_log(log_path)["model"]
    assert nominal["share_away"] > 0.9
    assert nominal["departures"][0]["start"] == pytest.approx(3.0 + TRUE_DELAY, abs=0.02)
    assert "outside the scenario's range of 0 to 80 ms" in nominal["verdict"]
    fitted = replay_log(log_path, scenario=load_scenario(identification["scenario"]))["model"]
    assert fitted["share_away"] < 0.1
    assert fitted["delay"] == pytest.approx(TRUE_DELAY, abs=0.005)


def test_hover_determines_only_mass_and_keeps_other_ranges(tmp_path):
    # The file name is written in a YAML comment, and must not be parsed as a setting.
    path = tmp_path / "a\nextends: wall.mcap"
    write_identification_log(path, TRUE_SCENARIO, TRUE_DELAY, excite=False)
    hover_path = rewrite_log(
        path, path.with_suffix(".x"), lambda _, index, message: message if index > 60 else None
    )
    base = load_scenario("flight-wall", {"evader.mix": {"circle": 1}, "room.ceiling": True})
    result = identify_airframe([hover_path], base)
    assert result["parameters"]["mass"]["value"] == pytest.approx(0.05, rel=0.01)
    assert {"delay", "inertia_roll", "inertia_yaw", "drag_xy"} <= set(result["undetermined"])
    assert "Not determined" in result["notes"][-1]
    scenario = load_scenario(result["scenario"])
    assert scenario.airframe.inertia == base.airframe.inertia
    for section in ("room", "obstacles", "evader", "camera"):
        assert getattr(scenario, section) == getattr(base, section)
    for name in ("delay", "inertia"):
        assert getattr(scenario.randomisation, name) == getattr(base.randomisation, name)


def test_unexplained_axis_is_reported_and_left_undetermined(tmp_path):
    path = tmp_path / "flight.mcap"
    write_identification_log(path, NOMINAL_SCENARIO, 0.02, logged_signs=(1, 1, -1))
    result = identify_airframe([path])
    assert "does not explain the yaw response" in result["notes"][0]
    assert "inertia_yaw" in result["undetermined"]


def test_identify_overwrites_neither_edited_scenario_nor_log(log_path, tmp_path):
    copied_log, edited_scenario = tmp_path / "flight.mcap", tmp_path / "flight-identified.yaml"
    copied_log.write_bytes(log_path.read_bytes())
    edited_scenario.write_text("# edited")
    with pytest.raises(InputError, match="exists and differs"):
        identify_airframe([copied_log])
    with pytest.raises(InputError, match=r"must be a \.yaml"):
        identify_airframe([copied_log], output_path=copied_log)
    assert edited_scenario.read_text() == "# edited"


def test_short_flight_or_other_firmware_is_rejected(tmp_path):
    output_path = tmp_path / "fitted.yaml"
    with pytest.raises(InputError, match=r"nothing can be determined from 2\.\d s"):
        identify_airframe([STORED_LOG], output_path=output_path)
    with pytest.raises(InputError, match="is a flight of a brushless"):
        identify_airframe([STORED_LOG], load_scenario("flight-open-plus"), output_path)
    assert not output_path.exists()
