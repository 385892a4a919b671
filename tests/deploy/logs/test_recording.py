"""Validation of a log's content, and the commands reconstructed from it."""

import numpy as np
import pytest

from helpers import run_pursuit
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.recording import Recording
from pursuit_deploy.logs.summary import show_log
from pursuit_deploy.logs.writer import FlightLog
from pursuit_sim.utils.errors import InputError
from support.flight_logs import STORED_LOG, rewrite_log


def test_invalid_log_is_rejected_with_its_cause(tmp_path):
    path = tmp_path / "invalid.mcap"
    for content, expected in (
        (b"", "is empty"),
        (b"<html>", "not an MCAP file"),
        (STORED_LOG.read_bytes()[:100], "truncated at its start"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=expected):
            Recording(path)
    with pytest.raises(InputError, match="format version 3"):
        Recording(rewrite_log(STORED_LOG, path, format=3))
    with pytest.raises(InputError, match="metadata is corrupt"):
        Recording(rewrite_log(STORED_LOG, path, room=7))
    with pytest.raises(InputError, match="is corrupt"):
        show_log(rewrite_log(STORED_LOG, path, lambda *_: {"action": "left"}))


def test_missing_log_is_an_input_error(tmp_path):
    process = run_pursuit("log", "show", tmp_path / "missing.mcap")
    assert process.returncode == 2
    assert process.stderr.startswith("Error: no flight log")


def test_other_setpoint_type_ends_rate_setpoint(tmp_path, flight_policy):
    log, path = FlightLog(), tmp_path / "flight.mcap"
    log.open(path, {schema.ROOM_KEY: flight_policy.scenario.model_dump(mode="json")}, None)
    log.add_message(schema.RATE_SETPOINT_TOPIC, 1.0, rates_b=np.ones(3), thrust_n=0.4)
    log.add_message(schema.TILT_SETPOINT_TOPIC, 1.1, roll_pitch=np.zeros(2), height=1.0)
    log.close()
    commands = Recording(path).get_commands(np.array([0.05, 0.15]))
    np.testing.assert_array_equal(commands, [[1, 1, 1, 0.4], [np.nan] * 4])
