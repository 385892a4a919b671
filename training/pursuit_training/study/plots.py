"""The learning curves and the outcome chart of a study's report."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pursuit_deploy.evaluation.metrics import FINAL_OUTCOMES, describe_outcome
from pursuit_training.study.scores import RunsByCritic, format_critic_name, get_scores
from pursuit_training.study.statistics import estimate_iqm_curve

_OUTCOME_COLOURS = ("#009e73", "#f0e442", "#e69f00", "#d55e00", "#56b4e9", "#000000", "#cc79a7")
_AXIS_LABELS = {
    "steps": "environment steps",
    "seconds": "seconds of training",
    "return": "return",
    "capture": "fraction captured",
    "follow_fraction": "follow fraction",
    "intervention_rate": "fraction of episodes with an intervention",
}


def plot_runs(runs_by_critic: RunsByCritic) -> Figure:
    """Plot return against steps and time and, for a pursuit task, its metrics and outcomes."""
    curve = next(runs[0]["curve"] for runs in runs_by_critic.values() if runs)
    metrics = [key for key in ("capture", "follow_fraction", "intervention_rate") if key in curve]
    names = ["steps", "seconds", *metrics, *(["outcomes"] if metrics else [])]
    if len(names) % 2:  # the last panel then spans its row
        names.append(names[-1])
    mosaic: Any = [names[index : index + 2] for index in range(0, len(names), 2)]
    figure = Figure(figsize=(11, 3.6 * len(mosaic)), layout="constrained")
    panels = figure.subplot_mosaic(mosaic)
    _plot_curves(panels["steps"], runs_by_critic, "steps", "return")
    _plot_curves(panels["seconds"], runs_by_critic, "seconds", "return")
    panels["steps"].legend()
    for metric in metrics:
        _plot_curves(panels[metric], runs_by_critic, "steps", metric)
    if metrics:
        task = "follow" if "follow_fraction" in curve else "capture"
        _plot_outcomes(panels["outcomes"], runs_by_critic, task)
    return figure


def _plot_curves(panel: Axes, runs_by_critic: RunsByCritic, x_key: str, y_key: str) -> None:
    for index, (critic, runs) in enumerate(runs_by_critic.items()):
        if runs:
            curves = [run["curve"] for run in runs]
            grid, (iqm, low, high) = estimate_iqm_curve(curves, x_key, y_key)
            panel.plot(grid, iqm, color=f"C{index}", label=format_critic_name(critic))
            panel.fill_between(grid, low, high, color=f"C{index}", alpha=0.18, lw=0)
    panel.set(xlabel=_AXIS_LABELS[x_key], ylabel=_AXIS_LABELS[y_key])


def _plot_outcomes(panel: Axes, runs_by_critic: RunsByCritic, task: str) -> None:
    bars = {format_critic_name(critic): runs for critic, runs in runs_by_critic.items() if runs}
    offsets = np.zeros(len(bars))
    names = (outcome.name.lower() for outcome in FINAL_OUTCOMES)
    colours = dict(zip(names, _OUTCOME_COLOURS, strict=True))
    if task == "follow":  # a timeout is this task's success
        colours["timeout"] = colours.pop("capture")
    for name, colour in colours.items():
        fractions = [np.mean(get_scores(runs, f"training_{name}")) for runs in bars.values()]
        percentages = 100 * np.array(fractions)
        if percentages.any():
            label = describe_outcome(name, task)
            panel.barh(list(bars), percentages, left=offsets, color=colour, label=label)
            offsets += percentages
    panel.set(xlabel="% of the last training episodes, mean over seeds", xlim=(0, 100))
    panel.invert_yaxis()
    panel.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
