"""Figures of the chase: both drones' paths from above, and their separation over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from pursuit_deploy.logs import schema
from pursuit_deploy.logs.recording import Float64Array, Recording, sample_nearest
from pursuit_deploy.logs.timeline import LoggedEpisode, Timeline, compute_separations
from pursuit_deploy.reporting import plots
from pursuit_deploy.reporting.html import ALARM_COLOUR, EXPECTED_COLOUR, MEASURED_COLOUR
from pursuit_sim.config.platforms import CONTACT_DISTANCE

COLOURS = {"pursuer": MEASURED_COLOUR, "evader": EXPECTED_COLOUR}
_SUCCESS_COLOUR, _INTERVENTION_COLOUR, _NEUTRAL_COLOUR = "#2ca02c", "#9467bd", "0.25"
_PURSUIT_STYLE: dict[str, Any] = {"lw": 1.8}
_REPOSITIONING_STYLE: dict[str, Any] = {"lw": 0.8, "ls": (0, (3, 2)), "alpha": 0.55}
_SIGHT_LINE_STYLE: dict[str, Any] = {"color": "0.75", "lw": 0.6, "zorder": 1.5}
# A marker without a colour takes that of its drone.
_MARKER_STYLES: dict[str, dict[str, Any]] = {
    "start": {"marker": "o", "mfc": "white", "mew": 1.5},
    "end": {"marker": "s", "ms": 5},
    "capture": {"marker": "*", "ms": 14, "color": _SUCCESS_COLOUR, "mec": "white", "mew": 0.5},
    "intervention": {"marker": "^", "ms": 9, "color": _INTERVENTION_COLOUR, "mec": "white"},
    "violation or fault": {"marker": "x", "ms": 8, "color": ALARM_COLOUR, "mew": 2},
}
_MAX_JOINED_GAP = 0.2  # s between two samples that a line connects
_MIN_PLOTTED_SECONDS = 0.1
_SIGHT_LINE_COUNT = 12
_VIEW_MARGIN = 0.7  # m around the paths of one episode

TimeRange = tuple[float, float]  # s


def plot_chase(recording: Recording, timeline: Timeline) -> Figure:
    """Plot the whole flight: the paths from above, and separation and height against time."""
    figure = plots.create_figure(5.8)
    subfigures: Any = figure.subfigures(1, 2)
    left, right = subfigures
    time_range = get_flight_range(recording)
    _draw_paths(left.subplots(), recording, timeline, time_range)
    separation_panel, height_panel = panels = right.subplots(2, sharex=True, height_ratios=(3, 2))
    draw_separation(separation_panel, recording, timeline, time_range)
    for role in schema.ROLES:
        poses = recording.get_poses(role)
        points = np.column_stack((poses["time"], poses["position"][:, 2]))
        _draw_phases(height_panel, poses["time"], points, timeline, COLOURS[role])
    height_panel.set(xlabel="s", ylabel="height, m", ylim=(0, None))
    mark_timeline(panels, timeline)
    return figure


def draw_episode_paths(
    panel: Any, recording: Recording, timeline: Timeline, episode: LoggedEpisode
) -> None:
    """Draw one episode from above, with lines between simultaneous positions."""
    times = np.linspace(episode.start_time, episode.end_time, _SIGHT_LINE_COUNT)
    ends = [sample_nearest(recording.get_poses(role), "position", times) for role in schema.ROLES]
    x, y, _ = np.moveaxis(np.array(ends), -1, 0)
    panel.plot(x, y, **_SIGHT_LINE_STYLE)[0].set_label("same instant")
    _draw_paths(panel, recording, timeline, (episode.start_time, episode.end_time))
    positions = np.vstack(
        [
            sample_nearest(recording.get_poses(role), "position", episode.frame_times)[:, :2]
            for role in schema.ROLES
        ]
    )
    if len(positions := positions[np.isfinite(positions).all(axis=1)]):
        centre = (positions.min(axis=0) + positions.max(axis=0)) / 2
        half_width = np.ptp(positions, axis=0).max() / 2 + _VIEW_MARGIN
        x_limits, y_limits = np.column_stack((centre - half_width, centre + half_width))
        panel.set(xlim=x_limits, ylim=y_limits)


def draw_separation(
    panel: Any, recording: Recording, timeline: Timeline, time_range: TimeRange
) -> None:
    """Draw the distance between the drones, and the distances at which the task and contact lie."""
    times = recording.get_poses("evader")["time"]
    times = times[_is_within(times, [time_range])]
    points = np.column_stack((times, compute_separations(recording, times)))
    _draw_phases(panel, times, points, timeline, _NEUTRAL_COLOUR)
    for label, marker_times in _list_marker_times(timeline, "pursuer").items():
        marker_times = marker_times[_is_within(marker_times, [time_range])]
        if len(marker_times) and label != "violation or fault":  # `mark_timeline` shows those
            style = _get_marker_style(label, _NEUTRAL_COLOUR)
            panel.plot(marker_times, compute_separations(recording, marker_times), **style)
    config = recording.episode_config
    if config.task == "follow":
        panel.axhspan(*config.follow_range, fc=_SUCCESS_COLOUR, alpha=0.15, label="follow range")
    else:
        panel.axhline(config.capture_distance, c=_SUCCESS_COLOUR, lw=1, label="capture distance")
    if recording.is_pair:
        panel.axhspan(0, CONTACT_DISTANCE, fc=ALARM_COLOUR, alpha=0.25, label="contact")
    panel.margins(y=0.1)
    panel.set(ylabel="separation, m", xlim=time_range, ylim=(0, None))
    panel.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)


def mark_timeline(panels: Any, timeline: Timeline) -> None:
    """Shade the interventions, and draw a line at each alarm, in panels whose x is time."""
    ranges = [(entry.start_time, entry.end_time) for entry in timeline.interventions]
    if ranges:
        plots.shade_ranges(panels, ranges, _INTERVENTION_COLOUR)
    for panel in panels:
        start, end = panel.get_xlim()
        times = [event.time for event in timeline.alarms if start <= event.time <= end]
        panel.vlines(times, 0, 1, ALARM_COLOUR, lw=1, transform=panel.get_xaxis_transform())


def get_flight_range(recording: Recording) -> TimeRange:
    return 0.0, max(recording.seconds, _MIN_PLOTTED_SECONDS)


def mask_gaps(times: Float64Array, values: Float64Array) -> Float64Array:
    """Replace the row after each gap with NaN, so that no line is drawn across the gap."""
    follows_gap = np.diff(times, prepend=times[:1]) > _MAX_JOINED_GAP
    return np.where(follows_gap[:, None], np.nan, values)


def _is_within(times: Float64Array, time_ranges: Sequence[TimeRange]) -> NDArray[np.bool_]:
    """Return whether each of `times` lies in any of the closed `time_ranges`."""
    starts, ends = np.sort(np.reshape(time_ranges, (-1, 2)), axis=0).T
    return np.searchsorted(starts, times, "right") > np.searchsorted(ends, times, "left")


def _draw_phases(
    panel: Any, times: Float64Array, points: Float64Array, timeline: Timeline, colour: str
) -> bool:
    """Draw (x, y) `points` solid in episodes and dashed elsewhere. Return whether any is dashed."""
    in_episode = _is_within(
        times, [(entry.start_time, entry.end_time) for entry in timeline.episodes]
    )
    for is_drawn, style in ((~in_episode, _REPOSITIONING_STYLE), (in_episode, _PURSUIT_STYLE)):
        line = mask_gaps(times, np.where(is_drawn[:, None], points, np.nan))
        panel.plot(*line.T, color=colour, **style)
    return not in_episode.all()


def _list_marker_times(timeline: Timeline, role: str) -> dict[str, Float64Array]:
    """Return the times of each kind of marker on the path of the drone with `role`."""
    times: dict[str, list[float]] = {label: [] for label in _MARKER_STYLES}
    for episode in timeline.episodes:
        times["start"].append(episode.start_time)
        is_capture = episode.outcome == "capture" and role == "pursuer"
        times["capture" if is_capture else "end"].append(episode.end_time)
    times["intervention"] = [entry.start_time for entry in timeline.interventions]
    times["violation or fault"] = [event.time for event in timeline.alarms if event.role == role]
    return {label: np.array(values) for label, values in times.items()}


def _get_marker_style(label: str, default_colour: str) -> dict[str, Any]:
    return {"ls": "none", "color": default_colour, "zorder": 3} | _MARKER_STYLES[label]


def _draw_paths(
    panel: Any, recording: Recording, timeline: Timeline, time_range: TimeRange
) -> None:
    boxes = [(recording.room.walls, "none")]
    boxes += [(obstacle.solid, "0.85") for obstacle in recording.obstacles]
    for (low, high), fill in boxes:
        panel.add_patch(Rectangle((low[0], low[1]), *(high - low)[:2], fc=fill, ec="0.3"))
    drone_legend, style_legend, marker_legend = {}, {}, {}
    for role in schema.ROLES:
        poses, colour = recording.get_poses(role), COLOURS[role]
        if not (rows := _is_within(poses["time"], [time_range])).any():
            continue
        drone_legend[role] = _PURSUIT_STYLE | {"color": colour}
        if _draw_phases(panel, poses["time"][rows], poses["position"][rows, :2], timeline, colour):
            style_legend["repositioning"] = _REPOSITIONING_STYLE | {"color": _NEUTRAL_COLOUR}
        for label, times in _list_marker_times(timeline, role).items():
            # The event that ends an episode is logged just after its last frame.
            is_visible = _is_within(times, [(time_range[0], time_range[1] + _MAX_JOINED_GAP)])
            if is_visible.any():
                x, y, _ = sample_nearest(poses, "position", times[is_visible]).T
                panel.plot(x, y, **_get_marker_style(label, colour))
                marker_legend[label] = _get_marker_style(label, _NEUTRAL_COLOUR)
    entries = drone_legend | style_legend | marker_legend
    handles = [Line2D([], [], label=label, **style) for label, style in entries.items()]
    if handles := handles + panel.get_legend_handles_labels()[0]:
        options = {"ncols": 3, "frameon": False, "columnspacing": 1, "handletextpad": 0.4}
        panel.legend(handles=handles, loc="lower center", bbox_to_anchor=(0.5, 1), **options)
    panel.set(xlabel="x, m", ylabel="y, m", aspect="equal")
    panel.autoscale()
