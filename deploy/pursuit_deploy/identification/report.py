"""The HTML report of an identification."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pursuit_deploy.identification.fit import FitResult
from pursuit_deploy.identification.model import extract_response_axes
from pursuit_deploy.identification.segments import TELEMETRY_DT, Segment, find_true_ranges
from pursuit_deploy.reporting import plots
from pursuit_deploy.reporting.html import (
    EXPECTED_COLOUR,
    MEASURED_COLOUR,
    Html,
    format_figure,
    format_heading,
    format_list,
    format_table,
    write_page,
)

_PLOTTED_SAMPLES = round(8.0 / TELEMETRY_DT)


def write_report(
    result: dict[str, Any],
    parameter_table: Html,
    segment: Segment,
    fit: FitResult,
    overrides: dict[str, Any],
) -> None:
    """Write the HTML page at `result["report"]`."""
    error_rows = [
        (axis, f"{fit.nominal_errors[axis]:.0%}", f"{error:.0%}")
        for axis, error in fit.errors.items()
    ]
    write_page(
        Path(result["report"]),
        f"Airframe identified from {', '.join(Path(log).name for log in result['logs'])}",
        format_list(result["notes"]),
        parameter_table,
        format_heading("Error on held-out data"),
        "Every fourth second is held out of the fit, and is grey below. Each value is the RMS "
        "error as a fraction of that axis's motion.",
        format_table(error_rows, "axis", "assumed", "fitted"),
        format_figure(_plot_responses(segment, fit), "Measured, assumed and fitted response"),
        format_heading(f"Settings in {Path(result['scenario']).name}"),
        format_table(overrides.items()),
    )


def _plot_responses(segment: Segment, fit: FitResult) -> Figure:
    """Plot the window that has the most samples in rate mode."""
    totals = np.cumsum(fit.response.in_rate_mode)
    window_counts: Any = totals - np.pad(totals, (_PLOTTED_SAMPLES, 0))[: len(totals)]
    end = max(int(window_counts.argmax()), _PLOTTED_SAMPLES)
    rows = slice(end - _PLOTTED_SAMPLES, end)
    measured = extract_response_axes(segment.imu)[rows]
    times = TELEMETRY_DT * np.arange(len(measured))
    lines = [plots.Line("measured", MEASURED_COLOUR, times, measured)]
    for label, colour, style, response in (
        ("assumed", "0.6", "-", fit.nominal_response),
        ("fitted", EXPECTED_COLOUR, "--", fit.response),
    ):
        simulated = extract_response_axes(response.imu)[rows]
        simulated[~response.in_rate_mode[rows], :3] = np.nan
        lines.append(plots.Line(label, colour, times, simulated, style))
    figure = plots.create_figure(7)
    held_out_ranges = [
        (first * TELEMETRY_DT, last * TELEMETRY_DT)
        for first, last in find_true_ranges(fit.is_held_out[rows])
    ]
    panels = plots.draw_lines(figure, plots.RESPONSE_LABELS, lines)
    plots.shade_ranges(panels, held_out_ranges, "0.4")
    return figure
