"""Figures of a flight's signals: frames, body rates, thrust, latency and battery voltage."""

import itertools
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pursuit_deploy.evaluation.metrics import describe_outcome
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.figures import chase
from pursuit_deploy.logs.recording import Recording
from pursuit_deploy.logs.timeline import LoggedEpisode, Timeline
from pursuit_deploy.logs.timing import estimate_telemetry_jitter
from pursuit_deploy.reporting import plots
from pursuit_deploy.reporting.html import MEASURED_COLOUR
from pursuit_sim.constants import GRAVITY, IMAGE_SIZE

_FRAMES_PER_EPISODE = 10
_COMMAND_POINTS_PER_SECOND, _MAX_COMMAND_POINTS = 200, 60_000
_COMMAND_COLOUR = "0.55"  # not orange, which is the evader's
_MASK_COLOUR = (1.0, 0.5, 0.0)


def plot_latency_and_battery(recording: Recording, timeline: Timeline) -> Figure:
    figure = plots.create_figure(2.8)
    latency_panel, battery_panel = panels = figure.subplots(1, 2)
    _draw_latency(latency_panel, recording)
    for role in recording.roles:
        health = recording.get_series(schema.HEALTH_TOPIC, role)
        battery_panel.plot(
            health["time"], health["battery_volts"], color=chase.COLOURS[role], label=role
        )
    for panel, label in zip(panels, ("latency, ms", "battery, V"), strict=True):
        panel.set(xlabel="s", ylabel=label, xlim=chase.get_flight_range(recording))
        panel.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)
    chase.mark_timeline(panels, timeline)
    return figure


def plot_flight_response(recording: Recording, timeline: Timeline) -> Figure:
    """Plot the pursuer's commanded and measured body rates and thrust for the whole flight."""
    figure = plots.create_figure(6)
    lines = _build_response_lines(recording, *chase.get_flight_range(recording))
    chase.mark_timeline(plots.draw_lines(figure, plots.RESPONSE_LABELS, lines), timeline)
    return figure


def plot_episode(recording: Recording, timeline: Timeline, episode: LoggedEpisode) -> Figure:
    """Plot an episode's frames, both paths, the separation, and the pursuer's rates and thrust."""
    figure = plots.create_figure(7.5)
    outcome = describe_outcome(episode.outcome, recording.episode_config.task)
    figure.suptitle(f"Episode {episode.index}: {outcome}", parse_math=False)
    top, bottom = plots.split_figure(figure, 4.6)
    _draw_frames(top.subplots(), recording, episode)
    left, right = bottom.subfigures(1, 2, width_ratios=(1, 1.15))
    chase.draw_episode_paths(left.subplots(), recording, timeline, episode)
    upper_right, lower_right = plots.split_figure(right, 2.6)
    time_range = episode.start_time - 0.1, episode.end_time + 0.4
    separation_panel = upper_right.subplots()
    chase.draw_separation(separation_panel, recording, timeline, time_range)
    lines = _build_response_lines(recording, *time_range)
    response_panels = plots.draw_lines(lower_right, plots.RESPONSE_LABELS, lines)
    chase.mark_timeline([separation_panel, *response_panels], timeline)
    return figure


def _draw_latency(panel: Any, recording: Recording) -> None:
    telemetry = estimate_telemetry_jitter(recording)
    timing = recording.get_series(schema.TIMING_TOPIC)
    jitter_ms = 1000 * telemetry["jitter"].clip(0)
    panel.plot(telemetry["time"], jitter_ms, "0.7", lw=0.7, label="telemetry jitter")
    panel.plot(timing["time"], timing["frame_to_packet_ms"], ".", ms=3, label="frame to packet")


def _draw_frames(panel: Any, recording: Recording, episode: LoggedEpisode) -> None:
    last_row = len(episode.frame_stamps) - 1
    rows = np.unique(np.linspace(0, last_row, _FRAMES_PER_EPISODE).round().astype(int))
    time_by_stamp = dict(
        zip(episode.frame_stamps[rows].tolist(), episode.frame_times[rows], strict=True)
    )
    room_diagonal, column_stride = np.linalg.norm(recording.room.size), IMAGE_SIZE + 3
    canvas, labels = np.ones((IMAGE_SIZE, _FRAMES_PER_EPISODE * column_stride, 3)), []
    frames = itertools.islice(recording.iter_frames(time_by_stamp), _FRAMES_PER_EPISODE)
    for index, (stamp, depth, mask) in enumerate(frames):
        brightness = np.nan_to_num(1 - depth / room_diagonal).clip(0, 1)[..., None] ** 1.5
        left = index * column_stride
        canvas[:, left : left + IMAGE_SIZE] = np.where(mask[..., None], _MASK_COLOUR, brightness)
        labels.append(f"{time_by_stamp[stamp]:.2f} s")
    panel.imshow(canvas, interpolation="nearest")
    panel.set(yticks=(), frame_on=False)
    panel.set_xticks(column_stride * np.arange(len(labels)) + IMAGE_SIZE / 2, labels)


def _build_response_lines(
    recording: Recording, start_time: float, end_time: float
) -> list[plots.Line]:
    state = recording.get_series(schema.STATE_TOPIC)
    actuation = recording.get_series(schema.ACTUATION_TOPIC)
    rows = (start_time <= state["time"]) & (state["time"] <= end_time)
    times, thrust_g = state["time"][rows], np.full(rows.sum(), np.nan)
    if len(actuation["time"]):
        thrust_g = np.interp(times, actuation["time"], actuation["acceleration_g"][:, 2])
    measured = chase.mask_gaps(times, np.column_stack((state["rates_b"][rows], thrust_g)))
    # Commands have a time axis of their own, because they continue while telemetry is lost.
    point_count = int((end_time - start_time) * _COMMAND_POINTS_PER_SECOND) + 2
    command_times = np.linspace(start_time, end_time, min(point_count, _MAX_COMMAND_POINTS))
    weight = recording.scenario.airframe.mass * GRAVITY
    commanded = recording.get_commands(command_times) / (1, 1, 1, weight)
    return [
        plots.Line("commanded", _COMMAND_COLOUR, command_times, commanded),
        plots.Line("measured", MEASURED_COLOUR, times, measured),
    ]
