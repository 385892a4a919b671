"""Converts a fit to a scenario: the fitted airframe, randomised to cover its uncertainty."""

import io
import math
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from pursuit_deploy.flight.safety.preflight import HOST_DELAY, MIN_DELAY, MIN_LIFT_RANGE
from pursuit_deploy.identification.fit import FitResult
from pursuit_sim.config.platforms import FULL_SCALE, THRUST_FIELD_RANGE
from pursuit_sim.config.scenario import SCENARIOS, Scenario, load_scenario
from pursuit_sim.config.sections import Airframe
from pursuit_sim.constants import GRAVITY, MAX_DELAY

_COVERAGE_FACTOR = 1.5  # times the 95% half-width, which gives three standard deviations
# Lower bounds, because the next flight has another battery and warmer motors.
_MIN_RELATIVE_RANGES = {"mass": 0.04, "motor_lag": 0.1, "inertia": 0.1}
_MIN_DELAY_HALF_WIDTH = 0.015  # s
_MAX_RELATIVE_RANGE = 0.5
_CRASH_THRUST_TO_WEIGHT = 0.51  # below this, the firmware detects a crash


def get_max_thrust_to_weight(airframe: Airframe) -> float:
    """Return the thrust-to-weight ratio at the highest thrust that the link can send."""
    assert airframe.platform
    newtons = 4 * airframe.platform.max_motor_thrust * THRUST_FIELD_RANGE[1] / FULL_SCALE
    return newtons / (airframe.mass * GRAVITY)


def _round_setting(value: Any) -> Any:
    return [_round_setting(item) for item in value] if np.ndim(value) else float(f"{value:.4g}")


def _compute_delay_range(fit: FitResult, jitter: float) -> tuple[float, float]:
    delay = fit.values["delay"]
    margin = max(_COVERAGE_FACTOR * fit.half_widths["delay"], _MIN_DELAY_HALF_WIDTH) + 2 * jitter
    max_delay = min(max(delay + margin + HOST_DELAY, MIN_DELAY), MAX_DELAY)
    return min(max(delay - margin - HOST_DELAY, 0.0), max_delay), max_delay


def build_overrides(base_scenario: Scenario, fit: FitResult, jitter: float) -> dict[str, Any]:
    """Return overrides by dotted key. An undetermined parameter keeps its value and its range.

    `jitter` is the 95th percentile of the telemetry jitter, in s.
    """
    randomisation, action = base_scenario.randomisation, base_scenario.action
    overrides: dict[str, Any] = {
        f"airframe.{name}": getattr(fit.airframe, name)
        for name in ("mass", "inertia", "motor_lag", "drag")
    }
    for name, min_range in _MIN_RELATIVE_RANGES.items():
        ranges = [
            _COVERAGE_FACTOR * fit.half_widths[parameter]
            if parameter in fit.half_widths
            else getattr(randomisation, name)
            for parameter in fit.values
            if parameter.startswith(name)
        ]
        overrides[f"randomisation.{name}"] = min(max(min_range, *ranges), _MAX_RELATIVE_RANGE)
    overrides["randomisation.thrust"] = thrust_range = max(randomisation.thrust, MIN_LIFT_RANGE)
    if "delay" in fit.half_widths:
        overrides["randomisation.delay"] = np.round(_compute_delay_range(fit, jitter), 3)
        imbalance = min(np.abs(fit.rotor_strengths - 1).max(), _MAX_RELATIVE_RANGE)
        overrides["randomisation.rotor_imbalance"] = max(randomisation.rotor_imbalance, imbalance)

    # The guard assumes that a command is executed, so none may exceed what the link can send.
    link_limit = math.floor(100 * get_max_thrust_to_weight(fit.airframe)) / 100
    min_lift = (1 - thrust_range) / (1 + overrides["randomisation.mass"])
    overrides["action.max_thrust_to_weight"] = min(action.max_thrust_to_weight, link_limit)
    overrides["action.min_thrust_to_weight"] = max(
        action.min_thrust_to_weight, _CRASH_THRUST_TO_WEIGHT / min_lift
    )
    return {key: _round_setting(value) for key, value in overrides.items()}


def _find_differences(scenario: Scenario, parent: Scenario) -> dict[str, Any]:
    """Return the keys with which a file that extends the built-in `parent` gives `scenario`."""
    all_settings, parent_settings = (s.model_dump(mode="json") for s in (scenario, parent))
    differences = {}
    for section, field in Scenario.model_fields.items():
        # A dump omits the optional keys that have their defaults.
        settings = all_settings.get(section, field.default)
        inherited = parent_settings.get(section, field.default)
        if section == "name" or settings == inherited:
            continue
        if isinstance(settings, dict) and inherited:
            settings = {
                key: value
                for key, value in settings.items()
                if key not in inherited or value != inherited[key]
            }
        differences[section] = settings
    if scenario.random_rooms and ("room" in differences or "obstacles" in differences):
        differences["random_rooms"] = all_settings["random_rooms"]  # or the room would replace it
    return differences


def format_scenario_yaml(scenario: Scenario, comments: list[str]) -> str:
    """Return YAML that extends the most similar built-in scenario, and so needs no other file."""
    differences_by_parent = {
        name: _find_differences(scenario, load_scenario(name)) for name in SCENARIOS.list_names()
    }
    parent, differences = min(differences_by_parent.items(), key=lambda item: len(str(item[1])))
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump({"format": scenario.format, "extends": parent, **differences}, stream)
    # A file name may contain a line break, which would end its comment.
    lines = ("".join(char if char.isprintable() else "?" for char in line) for line in comments)
    return "".join(f"# {line}\n" for line in lines) + stream.getvalue()
