import numpy as np
import pytest

from pursuit_sim import InputError, Scenario, load_scenario, state_layout
from pursuit_sim.config.loader import read_mapping
from pursuit_sim.constants import CONTROL_DT, Evader
from pursuit_sim.simulator import Simulator

SQUARE = "x,y,z\n1,1,1\n-1,1,1.2\n-1,-1,1\n1,-1,0.8\n"
SQUARE_ROWS = ((1, 1, 1), (-1, 1, 1.2), (-1, -1, 1), (1, -1, 0.8))


def load_with_csv(directory, content, extra_lines="", base="flight-open"):
    (directory / "path.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    path = directory / "scenario.yaml"
    path.write_text(f"extends: {base}\nevader:\n  trajectory: path.csv\n{extra_lines}")
    return load_scenario(path)


def format_circle(rate_hz, seconds=12, start=1.8e9):
    times = np.arange(seconds * rate_hz) / rate_hz
    rows = np.column_stack((start + times, np.cos(times), np.sin(times), np.ones_like(times)))
    return "time (s),x,y,z\n" + "\n".join(",".join(f"{v:.4f}" for v in row) for row in rows)


@pytest.mark.parametrize("content", [SQUARE, format_circle(100)], ids=["waypoints", "recording"])
def test_evader_tracks_the_file(tmp_path, content):
    scenario = load_with_csv(tmp_path, content)
    simulator, expected = Simulator(scenario.to_nominal(), 1), scenario.sample_trajectory()
    simulator.reset(0)
    assert simulator.get_episode_status().evader == Evader.TRAJECTORY
    assert simulator.states[0, state_layout.EVADER_KIND].tolist() == [0, 0, 0, 0, 1]
    errors = []
    for position in expected[:-1]:
        errors.append(np.linalg.norm(simulator.get_drone_state("evader", 0).position - position))
        simulator.step_evader()
        simulator.advance_clock()
    assert errors[0] == 0
    assert max(errors[round(2 / CONTROL_DT) :]) < 0.08


def test_waypoints_loop_at_the_given_speed(tmp_path):
    scenario = load_with_csv(tmp_path, "x,y,z\n0,0,1\n2,0,1\n", "  waypoint_speed: 1\n")
    assert scenario.sample_trajectory(rate_hz=1)[:7, 0].tolist() == [0, 1, 2, 1, 0, 1, 2]


def test_recording_is_thinned_and_holds_its_last_position(tmp_path):
    scenario = load_with_csv(tmp_path, format_circle(100, seconds=2))
    assert len(scenario.evader.trajectory) == 50
    assert scenario.sample_trajectory()[-1].tolist() == list(scenario.evader.trajectory[-1][1:])


def test_stored_scenario_needs_no_csv_file(tmp_path):
    scenario = load_with_csv(tmp_path, format_circle(25, seconds=120))
    (tmp_path / "path.csv").unlink()
    (tmp_path / "stored.yaml").write_text(scenario.to_yaml())
    assert Scenario.model_validate(read_mapping(tmp_path / "stored.yaml")) == scenario
    assert Scenario.model_validate_json(scenario.model_dump_json()) == scenario


def test_stored_scenario_cannot_name_a_file():
    stored = load_scenario("open").model_dump()
    assert set(stored["evader"]) == {"mix", "size", "flee_speed", "tracked"}
    stored["evader"]["trajectory"] = "path.csv"
    with pytest.raises(ValueError, match="trajectory"):
        Scenario.model_validate(stored)


def test_override_names_a_file_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "path.csv").write_text(SQUARE)
    overrides = {"evader.mix.hover": 3, "evader.trajectory": "path.csv"}
    evader = load_scenario(load_scenario("open"), overrides).evader
    assert evader.trajectory == SQUARE_ROWS
    assert (evader.mix.trajectory, evader.mix.hover, evader.mix.circle) == (1, 3, 0)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + SQUARE.replace("\n", "\r\n"),
        SQUARE.replace(",", ";").replace(".", ","),
        SQUARE.replace(",", "\t") + "\t\t\n\n",
        "# a square\n" + SQUARE.replace("x,y,z", '"X (m)", Y [m] ,z_m'),
        "label,z,y,x\n\xe9,1,1,1\nb,1.2,1,-1\nc,1,-1,-1\nd,0.8,-1,1\n".encode("cp1252"),
    ],
)
def test_saved_variants_give_the_same_rows(tmp_path, content):
    assert load_with_csv(tmp_path, content).evader.trajectory == SQUARE_ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y,z\n", "no rows"),
        ("1,1,1\n", "must name the columns"),
        ("time_ms,x,y,z\n0,1,1,1\n", "must name the columns"),
        ("x,x,y,z\n", "two columns for `x`"),
        ("x,y,z\n1,1,nan\n", "line 2: `z` must be a number"),
        ("x,y,z\n1,1,1\n#N/A,1,1\n", "line 3: `x` must be a number"),
        ("x,y,z\n\n1,5,1,1\n", "line 3 has 4 values"),
        ("t,x,y,z\n0,1,1,1\n0,1,1,1\n", "line 3: the time must increase"),
        ("x,y,z\n1000,1000,1000\n", "leaves the bounds"),
        ("x,y,z\n1,0,1\n-1,0,1\n", "hits `obstacles.0`"),
        ("t,x,y,z\n0,1,-1,1\n0.1,1,1,1\n", "exceeds 3 m/s"),
        ("x,y,z\n" + "1,1,1\n" * 3001, "limit is 3,000"),
        (SQUARE.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_with_csv(tmp_path, content, base="flight-wall")


def test_mix_must_give_the_trajectory_a_weight(tmp_path):
    with pytest.raises(InputError, match="no weight"):
        load_with_csv(tmp_path, SQUARE, "  mix: {hover: 1}\n")
    with pytest.raises(InputError, match="names no CSV file"):
        load_scenario("open", {"evader.mix": {"trajectory": 1}})
