"""`pursuit log identify`: fits an airframe to flight logs, and writes it as a scenario."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pursuit_deploy.evaluation.response_error import MAX_RESPONSE_ERROR
from pursuit_deploy.flight.safety.preflight import HOST_DELAY
from pursuit_deploy.identification.fit import ROTATION_AXES, FitResult, fit_airframe
from pursuit_deploy.identification.model import ReplayModel
from pursuit_deploy.identification.report import write_report
from pursuit_deploy.identification.scenario_file import (
    build_overrides,
    format_scenario_yaml,
    get_max_thrust_to_weight,
)
from pursuit_deploy.identification.segments import (
    Segment,
    concatenate_segments,
    extract_airborne_segments,
)
from pursuit_deploy.logs.recording import Recording
from pursuit_deploy.logs.timing import estimate_telemetry_jitter
from pursuit_deploy.reporting.html import SIGNATURE, format_table
from pursuit_sim.config.scenario import Scenario, load_scenario
from pursuit_sim.config.sections import Airframe
from pursuit_sim.constants import MAX_DELAY
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.files import choose_output_path, write_atomically

MAX_FLIGHTS = 100
_MIN_AIRBORNE_SECONDS = 4.0
_MAX_SEGMENT_SECONDS = 60.0
_TARGET_FIT_SECONDS = 150.0  # segments are added until their total reaches this
_MIN_THRUST_TO_WEIGHT = 1.05
_MORE_DATA_HINT = "record a suitable flight with `pursuit fly --identify`"
PARAMETER_HEADERS = ("", "assumed", "fitted", "95% interval")
# The label of each reported parameter, and the factor from SI to the label's unit.
_LABELS = {
    "thrust_to_weight": ("maximum thrust-to-weight ratio", 1),
    "mass": ("mass at nominal thrust, g", 1e3),
    "motor_lag": ("motor lag, ms", 1e3),
    "delay": ("delay, ms", 1e3),
    **{f"inertia_{axis}": (f"{axis} response: inertia, g cm²", 1e7) for axis in ROTATION_AXES},
    "drag_xy": ("lateral drag, mg", 1e6),
    "drag_z": ("vertical drag, mg", 1e6),
}


@dataclass
class _Dataset:
    base_scenario: Scenario
    log_paths: list[Path]
    segment: Segment  # the parts of all logs with the highest fraction of rate setpoints
    jitter: float  # s, the largest 95th percentile of any log
    warnings: list[str]


def identify_airframe(
    sources: Sequence[str | Path],
    scenario: Scenario | None = None,
    output_path: Path | None = None,
) -> dict[str, Any]:
    """Write the fitted scenario and a report, and return what `pursuit log identify --json` prints.

    `scenario` gives the nominal airframe, and defaults to that of the first log.
    """
    if not 1 <= len(sources) <= MAX_FLIGHTS:
        raise InputError(f"specify 1 to {MAX_FLIGHTS} flight logs, not {len(sources):,}")
    if output_path and output_path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"--out must be a .yaml file, not {output_path}")
    dataset = _load_dataset(sources, scenario)
    base_scenario = dataset.base_scenario
    nominal_delay = float(np.mean(base_scenario.randomisation.delay))
    fit = fit_airframe(ReplayModel(base_scenario, dataset.segment), nominal_delay)

    parameters = _summarise_parameters(base_scenario.airframe, nominal_delay, fit)
    undetermined = [name for name, entry in parameters.items() if entry["value"] is None]
    notes = dataset.warnings + _list_fit_warnings(fit, undetermined)
    if len(undetermined) == len(parameters):
        raise InputError(" ".join(["Nothing was identified, and no scenario is written.", *notes]))
    if (thrust_to_weight := get_max_thrust_to_weight(fit.airframe)) < _MIN_THRUST_TO_WEIGHT:
        raise InputError(
            f"the fitted mass of {1e3 * fit.airframe.mass:.1f} g gives a maximum thrust-to-weight "
            f"ratio of {thrust_to_weight:.2f} (minimum {_MIN_THRUST_TO_WEIGHT:g}), so no scenario "
            "is written"
        )

    overrides = build_overrides(base_scenario, fit, dataset.jitter)
    log_names = ", ".join(path.name for path in dataset.log_paths)
    comments = [f"{base_scenario.name} with the drone of {log_names}.", *notes]
    text = format_scenario_yaml(load_scenario(base_scenario, overrides), comments)
    scenario_path = _write_scenario(text, output_path, dataset.log_paths[0])
    report_path = scenario_path.with_name(f"{scenario_path.name}.html")
    result = {
        "logs": [str(path) for path in dataset.log_paths],
        "seconds_of_flight": dataset.segment.seconds,
        "parameters": parameters,
        "undetermined": undetermined,
        "held_out_error": fit.errors,
        "held_out_error_before": fit.nominal_errors,
        "notes": notes,
        "scenario": str(scenario_path),
        "report": str(choose_output_path(report_path, SIGNATURE)),
    }
    parameter_table = format_table(format_parameter_rows(parameters), *PARAMETER_HEADERS)
    write_report(result, parameter_table, dataset.segment, fit, overrides)
    return result


def format_parameter_rows(parameters: dict[str, Any]) -> list[tuple[str, ...]]:
    """Format the result's `parameters` as table rows under PARAMETER_HEADERS."""
    rows: list[tuple[str, ...]] = []
    for name, entry in parameters.items():
        label, factor = _LABELS[name]
        digits = 2 if factor * entry["assumed"] < 10 and name != "delay" else 1
        assumed = f"{factor * entry['assumed']:.{digits}f}"
        if entry["value"] is None:
            rows.append((label, assumed, "not determined", ""))
        else:
            interval = " to ".join(f"{factor * limit:.{digits}f}" for limit in entry["interval"])
            rows.append((label, assumed, f"{factor * entry['value']:.{digits}f}", interval))
    return rows


def _load_dataset(sources: Sequence[str | Path], base_scenario: Scenario | None) -> _Dataset:
    log_paths: dict[Path, Path] = {}  # by resolved path
    segments: list[Segment] = []
    jitter, warnings = 0.0, []
    for source in sources:
        recording = Recording(source)
        if recording.path.resolve() in log_paths:  # duplicate data would narrow the intervals
            continue
        log_paths[recording.path.resolve()] = recording.path
        base_scenario = base_scenario or recording.scenario
        firmware = recording.scenario.airframe.firmware
        if firmware != base_scenario.airframe.firmware:
            raise InputError(
                f"{recording.path} is a flight of a {firmware}, but the `airframe.firmware` of "
                f"{base_scenario.name} is {base_scenario.airframe.firmware}"
            )
        if recording.shares_radio:
            raise InputError(
                f"{recording.path} is a flight of two drones on one radio, which samples the motor "
                f"commands and the thrust too slowly for a fit: {_MORE_DATA_HINT}, for one drone"
            )
        warnings += recording.list_warnings()
        if recording.is_pair:
            warnings.append(
                f"{recording.path} is a flight of two drones; only the pursuer is fitted."
            )
        if new_segments := extract_airborne_segments(recording, _MAX_SEGMENT_SECONDS):
            log_jitter = np.percentile(estimate_telemetry_jitter(recording)["jitter"], 95)
            jitter = max(jitter, float(log_jitter))
        else:
            warnings.append(f"{recording.path} contains no airborne segment.")
        segments = _select_segments(segments + new_segments)
    if (seconds := sum(segment.seconds for segment in segments)) < _MIN_AIRBORNE_SECONDS:
        raise InputError(
            f"nothing can be determined from {seconds:.1f} s of airborne data (minimum "
            f"{_MIN_AIRBORNE_SECONDS:g} s): {_MORE_DATA_HINT}"
        )
    assert base_scenario
    return _Dataset(
        base_scenario, list(log_paths.values()), concatenate_segments(segments), jitter, warnings
    )


def _select_segments(segments: list[Segment]) -> list[Segment]:
    """Return the segments with the most rate setpoints, up to _TARGET_FIT_SECONDS in total."""
    segments = sorted(segments, key=lambda segment: -segment.rate_setpoint_fraction)
    preceding_seconds = np.cumsum([0.0, *(segment.seconds for segment in segments)])
    return segments[: np.searchsorted(preceding_seconds, _TARGET_FIT_SECONDS)]


def _get_reported_values(airframe: Airframe, delay: float) -> dict[str, float]:
    inertias = zip(ROTATION_AXES, airframe.inertia, strict=True)
    return {
        "thrust_to_weight": get_max_thrust_to_weight(airframe),
        "mass": airframe.mass,
        "motor_lag": airframe.motor_lag,
        "delay": delay,
        **{f"inertia_{axis}": inertia for axis, inertia in inertias},
        "drag_xy": airframe.drag[1],
        "drag_z": airframe.drag[2],
    }


def _summarise_parameters(
    nominal_airframe: Airframe, nominal_delay: float, fit: FitResult
) -> dict[str, dict[str, Any]]:
    """Return each parameter's assumed value, fitted value and 95% interval, in SI units."""
    assumed_values = _get_reported_values(nominal_airframe, nominal_delay)
    parameters: dict[str, dict[str, Any]] = {}
    for name, value in _get_reported_values(fit.airframe, fit.values["delay"]).items():
        parameters[name] = {"assumed": assumed_values[name], "value": None, "interval": None}
        half_width = fit.half_widths.get("mass" if name == "thrust_to_weight" else name)
        if half_width is not None:
            half_width *= 1.0 if name == "delay" else value  # all others are relative
            interval = (max(value - half_width, 0.0), value + half_width)
            parameters[name] |= {"value": value, "interval": interval}
    return parameters


def _list_fit_warnings(fit: FitResult, undetermined: list[str]) -> list[str]:
    warnings = [
        f"The model does not explain the {axis} response: its error is {error:.0%} of the motion."
        for axis, error in fit.errors.items()
        if error > MAX_RESPONSE_ERROR
    ]
    if undetermined:
        hint = "" if warnings else f"; {_MORE_DATA_HINT}"
        warnings.append(f"Not determined, and left as assumed: {', '.join(undetermined)}{hint}.")
    if fit.values["delay"] + HOST_DELAY > MAX_DELAY and "delay" not in undetermined:
        warnings.append(
            f"The delay of {1e3 * fit.values['delay']:.0f} ms exceeds the "
            f"{1e3 * (MAX_DELAY - HOST_DELAY):.0f} ms with which any policy can pass the "
            "preflight: reduce the link's latency."
        )
    return warnings


def _write_scenario(text: str, output_path: Path | None, first_log_path: Path) -> Path:
    """Write `text`, and return the path. Only `output_path` may replace a file that differs."""
    if output_path:
        path = output_path.expanduser()
    else:
        path = first_log_path.with_name(f"{first_log_path.stem}-identified.yaml")
        if path.is_file() and path.read_bytes() != text.encode():
            raise InputError(
                f"{path} exists and differs: specify another file with --out, or this one to "
                "replace it"
            )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
    return path
