"""Matplotlib helpers for time series in HTML reports."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure, SubFigure
from numpy.typing import NDArray

RESPONSE_LABELS = ("roll, rad/s", "pitch, rad/s", "yaw, rad/s", "thrust, g")


class Line(NamedTuple):
    label: str
    colour: str
    times: NDArray[Any]  # s
    values: NDArray[Any]  # (len(times), panel_count)
    style: str = "-"  # use "--" for a line that may cover another


def create_figure(height_inches: float) -> Figure:
    return Figure(figsize=(11, height_inches), layout="constrained")


def split_figure(figure: Figure, height_ratio: float) -> Any:
    """Return an upper subfigure, and a lower one that is `height_ratio` times as high."""
    return figure.subfigures(2, height_ratios=(1, height_ratio))


def draw_lines(figure: Figure | SubFigure, labels: Sequence[str], lines: Sequence[Line]) -> Any:
    """Draw one panel for each label, on a shared time axis, and return the panels."""
    panels = figure.subplots(len(labels), sharex=True)
    for column, (panel, label) in enumerate(zip(panels, labels, strict=True)):
        for line in lines:
            values = line.values[:, column]
            panel.plot(line.times, values, line.style, color=line.colour, lw=1.3, label=line.label)
        panel.set_ylabel(label)
        panel.margins(x=0)
    panels[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderpad=0)
    panels[-1].set_xlabel("s")
    return panels


def shade_ranges(panels: Any, ranges: Sequence[tuple[float, float]], colour: str) -> None:
    """Shade each (start, end) range of x in every panel, without changing the axis limits."""
    bars = [(start, end - start) for start, end in ranges]
    for panel in np.ravel(panels):
        limits = {"xlim": panel.get_xlim(), "ylim": panel.get_ylim()}
        panel.broken_barh(
            bars, (0, 1), transform=panel.get_xaxis_transform(), fc=colour, alpha=0.18
        )
        panel.set(**limits)
