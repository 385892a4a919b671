"""The score as a function of each mismatch between training and the real drones or camera.

The score is the capture rate or, in a follow scenario, the follow fraction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pursuit_deploy.evaluation.episodes import MAX_EPISODES, run_episodes
from pursuit_deploy.evaluation.metrics import (
    ACTION_MODE,
    get_score_interval_key,
    get_score_key,
    summarise_episodes,
)
from pursuit_deploy.pilot import Pilot
from pursuit_deploy.policy import Policy
from pursuit_deploy.reporting.html import ALARM_COLOUR, MEASURED_COLOUR
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.config.sections import CameraErrors
from pursuit_sim.env import PursuitVectorEnv
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.files import write_atomically
from pursuit_sim.utils.seeds import get_evaluation_seed

DEFAULT_EPISODES = 200  # for each point
_MAX_ENVS = 32  # a point ends with its longest episode, and the other environments idle until then
_MAX_SCORE_LOSS = 0.05  # within the margin
_DEGREES_PER_METRE = 100  # attitude noise per position noise, as in the flight scenarios
_POINT_KEYS = ("intervention_rate", "contacts", "min_separation_m", "outcomes")  # after the score

Range = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    label: str
    values: tuple[float, ...]


AXES = {
    "delay": Axis("delay, s", (0, 0.04, 0.08, 0.1, 0.12, 0.14, 0.16, 0.2)),
    "mass": Axis("mass / nominal mass", (0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.3, 1.4)),
    "thrust": Axis("thrust / nominal thrust", (0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.3)),
    "pose_noise": Axis("pose noise, m (and 1° for each cm)", (0, 0.005, 0.01, 0.02, 0.04, 0.08)),
    "depth_noise": Axis("depth noise, fraction of depth", (0, 0.01, 0.05, 0.1, 0.2, 0.3)),
    "lost_masks": Axis("lost masks, fraction of frames", (0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.9)),
    "invalid_pixels": Axis("invalid pixels, fraction of a frame", (0, 0.1, 0.2, 0.3, 0.5, 0.7)),
    "invalid_patches": Axis("invalid patches in a frame", (0, 1, 3, 6, 12, 24)),
    "range": Axis("camera range, m", (1.5, 2, 3, 4, 6, 10, 20)),
    "mounting_angle": Axis("mounting error, up to ° about each axis", (0, 1.5, 3, 6, 10, 15)),
    "field_of_view": Axis(
        "field of view, largest focal length error", (0, 0.025, 0.05, 0.1, 0.2, 0.3)
    ),
}


def _get_training_ranges(policy_scenario: Scenario, scenario: Scenario) -> dict[str, Range]:
    """Return each axis's range in training. The nominal mass is that of `scenario`."""
    ranges, noise = policy_scenario.randomisation, policy_scenario.noise
    mass_ratio = policy_scenario.airframe.mass / scenario.airframe.mass
    errors, far = policy_scenario.camera_errors or CameraErrors(), policy_scenario.camera.far
    return {
        "delay": ranges.delay,
        "mass": (mass_ratio * (1 - ranges.mass), mass_ratio * (1 + ranges.mass)),
        "thrust": (1 - ranges.thrust, 1 + ranges.thrust),
        "pose_noise": (noise.position, noise.position),
        "depth_noise": (noise.depth, noise.depth),
        "lost_masks": (noise.mask_dropout, noise.mask_dropout),
        "invalid_pixels": errors.invalid_pixels,
        "invalid_patches": errors.invalid_patches,
        "range": (min(errors.max_range[0], far), min(errors.max_range[1], far)),
        "mounting_angle": (0.0, errors.mounting_deg),
        "field_of_view": (0.0, errors.focal_length),
    }


def _fix_axis(scenario: Scenario, axis_name: str, value: float) -> Scenario:
    """Replace the range of one axis by `value`; for mass and thrust, by the nominal value.

    For the mounting angle and the field of view, `value` is the limit of each episode's error.
    """
    updates: dict[str, tuple[str, dict[str, Any]]] = {
        "delay": ("randomisation", {"delay": (value, value)}),
        "mass": ("randomisation", {"mass": 0.0}),
        "thrust": ("randomisation", {"thrust": 0.0}),
        "pose_noise": ("noise", {"position": value, "attitude_deg": _DEGREES_PER_METRE * value}),
        "depth_noise": ("noise", {"depth": value}),
        "lost_masks": ("noise", {"mask_dropout": value}),
        "invalid_pixels": ("camera_errors", {"invalid_pixels": (value, value)}),
        "invalid_patches": ("camera_errors", {"invalid_patches": (int(value), int(value))}),
        "range": ("camera_errors", {"max_range": (value, value)}),
        "mounting_angle": ("camera_errors", {"mounting_deg": value}),
        "field_of_view": ("camera_errors", {"focal_length": value}),
    }
    section_name, fields = updates[axis_name]
    section = (getattr(scenario, section_name) or CameraErrors()).model_copy(update=fields)
    return scenario.model_copy(update={section_name: section})


def create_perturbed_env(
    policy_scenario: Scenario, scenario: Scenario, num_envs: int, axis_name: str, value: float
) -> PursuitVectorEnv:
    """Create environments with one axis at `value`, and unchanged action scale and guard model.

    In a pair, the delay, mass and thrust apply to both drones.
    """
    has_same_firmware = policy_scenario.airframe.firmware == scenario.airframe.firmware
    env = PursuitVectorEnv(
        num_envs,
        _fix_axis(scenario, axis_name, value),
        guard_scenario=policy_scenario if has_same_firmware else scenario,
    )
    airframe = scenario.airframe
    if axis_name == "mass":
        env.simulator.set_airframe(airframe.model_copy(update={"mass": airframe.mass * value}))
    elif axis_name == "thrust":
        env.simulator.set_airframe(airframe, rotor_strength=value)
    return env


def _evaluate_point(
    policy: Policy, scenario: Scenario, axis_name: str, value: float, episodes: int, seed: int
) -> dict[str, Any]:
    num_envs = min(episodes, _MAX_ENVS)
    env = create_perturbed_env(policy.scenario, scenario, num_envs, axis_name, value)
    records = run_episodes(Pilot(policy, num_envs), env, episodes, seed)
    summary, task = summarise_episodes(scenario, records), scenario.episode.task
    keys = (get_score_key(task), get_score_interval_key(task), *_POINT_KEYS)
    return {"value": value, **{key: summary[key] for key in keys}}


def find_margin(points: list[dict[str, Any]], training_range: Range, task: str) -> Range | None:
    """Return the contiguous range of values in which the score falls by at most 5 points.

    The reference is the point nearest the centre of `training_range`. Return None if its score is
    5% or less.
    """
    values = np.array([point["value"] for point in points])
    scores = np.array([point[get_score_key(task)] or 0.0 for point in points])
    centre_index = int(np.abs(values - np.mean(training_range)).argmin())
    if scores[centre_index] <= _MAX_SCORE_LOSS:
        return None
    failed_indices = np.flatnonzero(scores < scores[centre_index] - _MAX_SCORE_LOSS - 1e-9)
    first_index = max(failed_indices[failed_indices < centre_index], default=-1) + 1
    last_index = min(failed_indices[failed_indices > centre_index], default=len(points)) - 1
    return float(values[first_index]), float(values[last_index])


def run_sweep(
    policy: Policy,
    plot_path: Path,
    scenario: Scenario | None = None,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    on_progress: Callable[[float, str], None] = lambda fraction, description: None,
) -> dict[str, Any]:
    """Sweep every axis, write the plot, and return what `pursuit eval --sweep --json` prints.

    `scenario` is a result of `policy.resolve_scenario`, and defaults to the policy's scenario.
    """
    point_count = sum(len(axis.values) for axis in AXES.values())
    max_episodes = MAX_EPISODES // point_count
    if not 1 <= episodes <= max_episodes:
        raise InputError(
            f"episodes must be between 1 and {max_episodes:,} for each point, not {episodes:,}"
        )
    if plot_path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"the plot must be a .png, .svg or .pdf file, not {plot_path}")
    scenario, simulator_seed = scenario or policy.scenario, get_evaluation_seed(seed)
    training_ranges = _get_training_ranges(policy.scenario, scenario)
    results, completed_count, task = {}, 0, scenario.episode.task
    with write_atomically(plot_path) as temporary_path:
        for name, axis in AXES.items():
            points = []
            for value in axis.values:
                on_progress(completed_count / point_count, f"{name.replace('_', ' ')} {value:g}")
                points.append(
                    _evaluate_point(policy, scenario, name, value, episodes, simulator_seed)
                )
                completed_count += 1
            margin = find_margin(points, training_ranges[name], task)
            results[name] = {"trained": training_ranges[name], "margin": margin, "points": points}
        title = f"{policy.path.name} in {scenario.name}, {episodes:,} episodes for each point"
        _plot_sweep(title, results, task).savefig(temporary_path, dpi=110)
    return {
        "policy": str(policy.path),
        "scenario": scenario.name,
        "task": task,
        "seed": seed,
        "episodes": episodes,
        "action_mode": ACTION_MODE,
        "sweep": results,
        "plot": str(plot_path),
    }


def _plot_sweep(title: str, results: dict[str, Any], task: str) -> Figure:
    score_key, interval_key = get_score_key(task), get_score_interval_key(task)
    score_label = f"{score_key.replace('_', ' ')}, with its 95% interval"
    figure = Figure(figsize=(15, 10), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(3, 4, sharey=True)
    for panel in panels.flat[len(results) :]:
        panel.set_axis_off()
    for panel, (name, result) in zip(panels.flat, results.items(), strict=False):
        values, points = AXES[name].values, result["points"]
        panel.axvspan(*result["trained"], color="0.85", lw=4, label="training range")
        scores = 100 * np.array([point[score_key] for point in points], float)
        panel.plot(values, scores, "o-", color=MEASURED_COLOUR, label=score_label)
        bounds = 100 * np.transpose([point[interval_key] for point in points])
        panel.fill_between(values, *bounds, color=MEASURED_COLOUR, alpha=0.2, lw=0)
        rates = [100 * point["intervention_rate"] for point in points]
        panel.plot(values, rates, ".--", color=ALARM_COLOUR, label="episodes with an intervention")
        panel.set(xlabel=AXES[name].label, ylim=(-2, 102))
    for panel in panels[:, 0]:
        panel.set_ylabel("%")
    legend = panels[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, frameon=False)
    return figure
