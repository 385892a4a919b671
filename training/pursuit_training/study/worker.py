"""Training and evaluation of one cell of a study, in a Ray worker."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pursuit_deploy.evaluation.episodes import evaluate
from pursuit_deploy.evaluation.metrics import FINAL_OUTCOMES, get_score_key
from pursuit_deploy.policy import Policy
from pursuit_sim.utils.errors import RunError
from pursuit_training.artifacts.run_directory import Budget, RunDirectory, RunSettings
from pursuit_training.distributed.resources import choose_compute
from pursuit_training.pomdp import Agent
from pursuit_training.run import train
from pursuit_training.study.grid import Cell
from pursuit_training.task.episode_statistics import FOLLOW_FRACTION, INTERVENTION_RATE, RETURN

# A run's training scores average this final fraction of its steps, as in the paper.
_SCORED_FRACTION = 0.05
_NO_EPISODE_MESSAGE = "no episode ended in training: raise `steps`"

Curve = dict[str, list[float]]


def run_cell(cell: Cell, runs_directory: Path) -> tuple[dict[str, Any], bytes | None]:
    """Return the run's result and, for a pursuit task, the contents of its policy file.

    An interrupted run resumes if `runs_directory` exists on this node.
    """
    if cell.scenario is None:
        return _run_gymnasium_cell(cell), None
    if runs_directory.is_dir():
        return _run_pursuit_cell(cell, RunDirectory(runs_directory / cell.key))
    with tempfile.TemporaryDirectory() as temporary_directory:
        return _run_pursuit_cell(cell, RunDirectory(temporary_directory))


def _run_gymnasium_cell(cell: Cell) -> dict[str, Any]:
    agent = Agent(cell.task, recipe=cell.recipe, seed=cell.seed)
    if not (points := agent.learn()):
        raise RunError(_NO_EPISODE_MESSAGE)
    curve = {name: [point[name] for point in points] for name in points[0]}
    return _build_result(curve, {"evaluation_return": agent.evaluate(cell.evaluation_episodes)})


def _run_pursuit_cell(cell: Cell, run_directory: RunDirectory) -> tuple[dict[str, Any], bytes]:
    assert cell.scenario
    budget = Budget(steps=cell.recipe.steps)
    settings = RunSettings(
        seed=cell.seed, budget=budget, scenario=cell.scenario, recipe=cell.recipe
    )
    compute = choose_compute(cell.recipe.learner, workers=1)
    resume = run_directory.settings_file.exists()
    if train(settings, run_directory.path, resume, compute=compute)["interrupted"]:
        raise RunError("the run was interrupted by a signal")
    curve = _read_curve(run_directory)
    evaluation = evaluate(Policy(run_directory.path), episodes=cell.evaluation_episodes)
    pair_keys = ("intervention_rate", "contacts") if cell.scenario.is_pair else ()
    keys = (get_score_key(evaluation["task"]), *pair_keys)
    scores = {f"evaluation_{key}": evaluation[key] or 0.0 for key in keys}
    scores |= {f"evaluation_{name}": fraction for name, fraction in evaluation["outcomes"].items()}
    return _build_result(curve, scores), run_directory.policy_file.read_bytes()


def _read_curve(run_directory: RunDirectory) -> Curve:
    """Read the TensorBoard scalars at the steps where all of them were logged."""
    events = EventAccumulator(str(run_directory.curves_directory), {"scalars": 0}).Reload()
    logged_tags = events.Tags()["scalars"]
    if RETURN not in logged_tags:
        raise RunError(_NO_EPISODE_MESSAGE)
    outcome_names = [outcome.name.lower() for outcome in FINAL_OUTCOMES]
    tags = {"seconds": "Time / Seconds", "return": RETURN}
    tags |= {name: f"Outcome / {name}" for name in outcome_names}
    tags |= {"follow_fraction": FOLLOW_FRACTION, "intervention_rate": INTERVENTION_RATE}
    if FOLLOW_FRACTION in logged_tags:
        del tags["capture"]
    series = {
        name: {event.step: event.value for event in events.Scalars(tag)}
        for name, tag in tags.items()
        if tag in logged_tags
    }
    steps = sorted(set.intersection(*map(set, series.values())))
    values = {name: [by_step[step] for step in steps] for name, by_step in series.items()}
    return {"steps": steps, **values}


def _build_result(curve: Curve, evaluation_scores: dict[str, float]) -> dict[str, Any]:
    steps = np.array(curve["steps"])
    scored_mask = steps >= (1 - _SCORED_FRACTION) * steps[-1]
    totals = {"steps": curve["steps"][-1], "seconds": curve["seconds"][-1]}
    training_scores = {
        f"training_{name}": float(np.array(values)[scored_mask].mean())
        for name, values in curve.items()
        if name not in totals
    }
    return {"scores": totals | training_scores | evaluation_scores, "curve": curve}
