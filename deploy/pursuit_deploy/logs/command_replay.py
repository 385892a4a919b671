"""Replays a log's rate setpoints through the simulator, and finds where the two diverge."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter1d

from pursuit_deploy.evaluation.response_error import compute_response_errors
from pursuit_deploy.identification.model import ReplayModel, extract_response_axes
from pursuit_deploy.identification.segments import (
    TELEMETRY_DT,
    concatenate_segments,
    extract_airborne_segments,
    find_true_ranges,
)
from pursuit_deploy.logs.recording import Float64Array, Recording
from pursuit_deploy.reporting import plots
from pursuit_deploy.reporting.html import (
    ALARM_COLOUR,
    EXPECTED_COLOUR,
    MEASURED_COLOUR,
    format_figure,
    format_table,
)
from pursuit_sim.config.scenario import Scenario

_POSITION_HORIZON = 1.0  # s over which the position is predicted
_RMS_WINDOW = round(0.3 / TELEMETRY_DT)  # telemetry samples
# The model diverges where an error exceeds its limit. Rates and thrust are RMS over _RMS_WINDOW.
_ERROR_LIMITS = {"roll": 0.3, "pitch": 0.3, "yaw": 0.3, "thrust": 0.08, "position": 0.2}
_ERROR_UNITS = {"roll": "rad/s", "pitch": "rad/s", "yaw": "rad/s", "thrust": "g", "position": "m"}
_DELAY_TOLERANCE = 0.005  # s outside the scenario's range that are not reported
_PLOTTED_SECONDS = 8.0
_MAX_TABLE_ROWS = 20


def replay_commands(recording: Recording, scenario: Scenario) -> tuple[dict[str, Any], list[str]]:
    """Return the `model` entry of the replay result, and the HTML elements of its section."""
    result: dict[str, Any] = {"scenario": scenario.name, "errors": {}, "departures": []}
    segments = extract_airborne_segments(recording)
    model = ReplayModel(scenario, concatenate_segments(segments)) if segments else None
    if model is None or (estimated_delay := model.estimate_delay()) is None:
        return result | {"verdict": "The drone flew no rate setpoints to replay."}, []
    # Use the delay within the scenario's range that is nearest to the flight's.
    min_delay, max_delay = scenario.randomisation.delay
    delay, segment = min(max(estimated_delay, min_delay), max_delay), model.segment
    response = model.simulate_response(scenario.airframe, delay)
    prediction = model.simulate_response(scenario.airframe, delay, horizon=_POSITION_HORIZON)

    measured, simulated = extract_response_axes(segment.imu), extract_response_axes(response.imu)
    mean_squares = uniform_filter1d((measured - simulated) ** 2, _RMS_WINDOW, axis=0)
    position_errors = np.linalg.norm(prediction.position - segment.position, axis=1)
    errors = np.column_stack((np.sqrt(mean_squares.clip(0)), position_errors))
    in_rate_mode = response.in_rate_mode
    error_ratios = errors / list(_ERROR_LIMITS.values()) * in_rate_mode[:, None]
    is_diverged = error_ratios.max(axis=1) > 1
    diverged_fraction = float(is_diverged.sum() / in_rate_mode.sum())
    divergences = [
        _describe_divergence(segment.time[start:end], error_ratios[start:end])
        for start, end in find_true_ranges(is_diverged)
    ]

    if divergences:
        verdict = (
            f"The model of {scenario.name} first diverges from the flight at "
            f"{divergences[0]['start']:.2f} s, in {divergences[0]['channel']}, and exceeds an "
            f"error limit for {diverged_fraction:.0%} of the time"
        )
    else:
        verdict = f"The model of {scenario.name} matches the flight"
    verdict += f" ({in_rate_mode.sum() * TELEMETRY_DT:.0f} s of rate setpoints)."
    if abs(estimated_delay - delay) > _DELAY_TOLERANCE:
        verdict += (
            f" The flight's delay is about {1000 * estimated_delay:.0f} ms, outside the scenario's "
            f"range of {1000 * min_delay:.0f} to {1000 * max_delay:.0f} ms."
        )
    result |= {
        "delay": delay,
        "errors": compute_response_errors(measured[in_rate_mode], simulated[in_rate_mode]),
        "share_away": diverged_fraction,
        "departures": divergences,
        "verdict": verdict,
    }
    figure = _plot_responses(
        segment.time,
        np.column_stack((measured, np.full(len(measured), np.nan))),
        np.where(in_rate_mode[:, None], np.column_stack((simulated, position_errors)), np.nan),
        error_ratios.max(axis=1),
    )
    ranges = [(divergence["start"], divergence["end"]) for divergence in divergences]
    plots.shade_ranges(figure.axes, ranges, ALARM_COLOUR)
    return result, _format_section(result["errors"], divergences, figure)


def _describe_divergence(times: Float64Array, error_ratios: Float64Array) -> dict[str, Any]:
    channel = list(_ERROR_LIMITS)[int(error_ratios.max(axis=0).argmax())]
    error = float(error_ratios.max()) * _ERROR_LIMITS[channel]
    return {"start": float(times[0]), "end": float(times[-1]), "channel": channel, "error": error}


def _format_section(
    response_errors: dict[str, float], divergences: list[dict[str, Any]], figure: Figure
) -> list[str]:
    largest_first = sorted(
        divergences, key=lambda entry: -entry["error"] / _ERROR_LIMITS[entry["channel"]]
    )
    rows = [
        (
            f"{entry['start']:.2f} to {entry['end']:.2f}",
            entry["channel"],
            f"{entry['error']:.2f} {_ERROR_UNITS[entry['channel']]}",
        )
        for entry in largest_first[:_MAX_TABLE_ROWS]
    ]
    return [
        format_table([[f"{error:.0%}" for error in response_errors.values()]], *response_errors),
        "Each value is the RMS error as a fraction of that axis's motion. The position is "
        f"predicted for {_POSITION_HORIZON:g} s at a time. Red marks where the model diverges.",
        format_figure(figure, "Measured and simulated response"),
        *([format_table(rows, "largest divergences, s", "channel", "error")] if rows else []),
    ]


def _plot_responses(
    times: Float64Array, measured: Float64Array, simulated: Float64Array, max_ratios: Float64Array
) -> Figure:
    """Plot one column for each error limit. `simulated` is NaN outside rate mode."""
    figure = plots.create_figure(9)
    top, bottom = plots.split_figure(figure, 4)
    overview = top.subplots()
    plotted_ratios = np.where(np.isnan(simulated[:, -1]), np.nan, max_ratios)
    overview.plot(times, plotted_ratios, color=MEASURED_COLOUR, lw=1)
    overview.axhline(1, color=ALARM_COLOUR, lw=1)
    overview.set(ylabel="error / limit", title="The whole flight", xlabel="s", ylim=(0, None))
    rows = np.abs(times - times[max_ratios.argmax()]) < _PLOTTED_SECONDS / 2
    lines = [
        plots.Line("measured", MEASURED_COLOUR, times[rows], measured[rows]),
        plots.Line("simulated", EXPECTED_COLOUR, times[rows], simulated[rows], "--"),
    ]
    panels = plots.draw_lines(bottom, (*plots.RESPONSE_LABELS, "position error, m"), lines)
    panels[0].set_title("Around the largest error", loc="left")
    return figure
