"""YAML forms that the parser library alone misreads or refuses."""

import re

import pytest

from pursuit_sim import InputError, load_scenario
from pursuit_sim.config.yaml_parser import parse_yaml


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a:\n  b: 0.03\t# kg\n", {"a": {"b": 0.03}}),
        ("a:\t1\t\r\nb\t: 'x'\t# c\r\n\t", {"a": 1, "b": "x"}),
        ("\t# c\na:\t# c\n  b: 1\n\t\n\t# c\n  c: [1,\t2]\t\n", {"a": {"b": 1, "c": [1, 2]}}),
        ("a:\n  -\t1\n  - [1,\n\t2]\n", {"a": [1, [1, 2]]}),
        ("a: x\ty\nb: 'x\ty'\n", {"a": "x\ty", "b": "x\ty"}),
        ("a: 2027-01-08\nb: =\n", {"a": "2027-01-08", "b": "="}),
        ("[&p {x: 1}, &q {<<: *p, x: 2}, {<<: [*q, *p]}]", [{"x": 1}, {"x": 2}, {"x": 2}]),
        ("[&p 1, &p 2, *p]", [1, 2, 2]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_parse_yaml_accepts_valid_forms(text, expected, encoding):
    assert parse_yaml(text.encode(encoding), "file") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "- &p {x: 1}\n- <<: *p\n  x: 2\n  x: 3\n",
            "line 4: not valid YAML: found duplicate key `x`",
        ),
        ("<<: {x: 1, x: 2}", "duplicate key `x`"),
        ("{<<: {}, <<: {}}", "duplicate key `<<`"),
        ("{1: a, '1': b}", "duplicate key `1`"),
        ("a:\n\tb: 1", "line 2: not valid YAML: the line is indented with a tab"),
        ("a:\n  b: 1\n \tc: 2", "line 3: not valid YAML: the line is indented with a tab"),
        ("a:\xa01\nb: 2", "line 1 has a non-breaking space"),
        ("a: !!bool maybe", "not valid YAML"),
        ("%YAML 1.3\n---\na: 1", "not valid YAML"),
    ],
)
def test_parse_yaml_refuses_invalid_forms(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_yaml(text, "file")


@pytest.mark.parametrize("version", ["1", "1.0", "'1'", "01", "1e0"])
def test_format_accepts_any_spelling_of_one(tmp_path, version):
    (path := tmp_path / "open.yaml").write_text(f"format: {version}")
    assert load_scenario(path) == load_scenario("open")


@pytest.mark.parametrize("version", ["", "0", "1.5", "true", "one", "[1]"])
def test_invalid_format_is_not_reported_as_a_newer_one(tmp_path, version):
    (path := tmp_path / "open.yaml").write_text(f"format: {version}")
    with pytest.raises(InputError, match="`format` must be a version number"):
        load_scenario(path)
