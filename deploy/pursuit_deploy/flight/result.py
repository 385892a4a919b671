"""A flight's result as a JSON file, with everything that `pursuit hil` compares."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pydantic_core

from pursuit_deploy.flight.episodes.episode_result import EpisodeResult
from pursuit_deploy.flight.session import FlightSession
from pursuit_hardware.telemetry import State
from pursuit_sim.constants import Evader, GuardViolation, Outcome
from pursuit_sim.utils.files import write_atomically


def save_result(path: Path, result: dict[str, Any], session: FlightSession) -> None:
    details = {
        "traces": list(session.episode_runner.results),
        "latencies": list(session.log.latencies),
    }
    text = pydantic_core.to_json(
        result | details, inf_nan_mode="null", fallback=lambda value: value.tolist()
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(text)


def load_result(path: Path) -> tuple[dict[str, Any], list[EpisodeResult], list[float]]:
    """Return the flight's summary, its episode results, and its frame-to-packet latencies in s."""
    result = json.loads(path.read_bytes())
    episodes = [_parse_episode_result(fields) for fields in result.pop("traces")]
    return result, episodes, result.pop("latencies")


def _parse_state(fields: dict[str, Any]) -> State:
    arrays: dict[str, Any] = {k: np.array(v) for k, v in fields.items() if isinstance(v, list)}
    return State(**fields | arrays)


def _parse_episode_result(fields: dict[str, Any]) -> EpisodeResult:
    trace = np.array(fields["trace"], float).reshape(-1, 8)
    parsed_fields: dict[str, Any] = {
        "evader": None if fields["evader"] is None else Evader(fields["evader"]),
        "start": _parse_state(fields["start"]),
        "outcome": Outcome(fields["outcome"]),
        "trip": GuardViolation(fields["trip"]),
        "trace": trace,
        "evader_start": fields.get("evader_start") and _parse_state(fields["evader_start"]),
        "braking": np.array(fields.get("braking", [False] * len(trace)), bool),
    }
    return EpisodeResult(**fields | parsed_fields)
