"""Scenario files: inheritance, overrides, encodings and error messages."""

import re

import pytest

from helpers import LAB
from pursuit_sim import InputError, load_scenario
from pursuit_sim.config.loader import parse_overrides


def load_from_text(tmp_path, content):
    path = tmp_path / "lab.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_scenario(path)


def test_file_inherits_unspecified_values(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: wall\nairframe: {mass: 0.03}")
    scenario = load_from_text(
        tmp_path, "extends: base.yaml\nairframe: {motor_lag: 5e-2}\nreward:\n"
    )
    assert (scenario.name, len(scenario.obstacles)) == ("lab", 1)
    assert (scenario.airframe.mass, scenario.airframe.motor_lag) == (0.03, 0.05)
    assert scenario.reward == load_scenario("open").reward


def test_file_replaces_the_evader_mix_and_override_changes_one_weight(tmp_path):
    mix = load_from_text(tmp_path, "evader: {mix: {circle: 2}}").evader.mix
    assert [weight for _, weight in mix] == [0, 2, 0, 0, 0]
    mix = load_scenario("open", parse_overrides(["evader.mix.circle=2"])).evader.mix
    assert [weight for _, weight in mix] == [1, 2, 1, 1, 0]


def test_override_sets_a_list_element():
    assert load_scenario("wall", {"obstacles.0.size.1": 2}).obstacles[0].size == (0.05, 2, 2)


def test_scenario_round_trips_through_yaml(tmp_path):
    assert load_from_text(tmp_path, load_scenario(LAB).to_yaml()) == load_scenario(LAB)


@pytest.mark.parametrize(
    "convert",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: "---\n" + text.replace("0.031", '"0.031"').replace("true", "yes"),
        lambda text: text.replace("0.031", "31e-3").replace("0.4\n", ".4   \n"),
    ],
)
def test_equivalent_encodings_and_spellings_give_the_same_scenario(tmp_path, convert):
    assert load_from_text(tmp_path, convert(LAB.read_text())) == load_scenario(LAB)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("airframe: {mas: 0.03}", "unknown key `airframe.mas` (did you mean `mass`?)"),
        ("obstacles: [{centre: [0, 0, 1], size: [1, 1, 1]}]", "did you mean `center`?"),
        ("airframe: {mass: -1}", "`airframe.mass`: should be greater than or equal to 0.001"),
        ("airframe: {mass: .nan}", "`airframe.mass`: should be a finite number"),
        ("airframe: {mass: true}", "`airframe.mass`: must be a number"),
        ("airframe:\n  mass: 0,03", "(got '0,03')"),
        ("airframe: {mass: 0.3}", "cannot hover"),
        ("room: {size: 4}", "`room.size`: should be a list"),
        ("room: {size: [4, 4]}", "`room.size.2` is missing"),
        ("room: {size: [1.5, 4, 2]}", "no free position to spawn: along x"),
        (
            "episode: {capture_distance: 6}",
            "no free position to spawn: the drones start 6.2 m apart",
        ),
        (
            "obstacles: [{center: [0, 0, 1], size: [5, 4, 2]}]",
            "no free position to spawn: obstacles",
        ),
        ("obstacles: [{center: [5, 4, 1], size: [1, 1, 1]}]", "`obstacles.0` at [5.0, 4.0, 1.0]"),
        ("evader: {mix: {hover: 0}}", "`evader.mix`: needs a weight above 0"),
        ("camera: {near: 5, far: 4}", "must be less than far"),
        (
            "room: {ceiling: true}\nroom: {ceiling: false}",
            "line 2: not valid YAML: found duplicate",
        ),
        ("room:\n\tceiling: true", "line 2: not valid YAML"),
        ("room: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("room: " + "[" * 500, "not valid YAML"),
        ("# " + "x" * 300_000, "larger than the limit"),
        (b"\x80\x81", "not valid YAML"),
        ("", "is empty"),
        ("- open", "`key: value`"),
        ("extends: lab.yaml", "`extends` forms a circle"),
        ("extends: wal", "give a YAML file or one of"),
        ("format: 2", "format version 2"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_invalid_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_from_text(tmp_path, content)
