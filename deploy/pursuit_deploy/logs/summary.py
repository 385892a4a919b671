"""`pursuit log show`: summarises a flight on one HTML page."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pursuit_deploy.evaluation.metrics import (
    compute_follow_fraction,
    describe_outcome,
    find_min_separation,
)
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.figures.chase import plot_chase
from pursuit_deploy.logs.figures.signals import (
    plot_episode,
    plot_flight_response,
    plot_latency_and_battery,
)
from pursuit_deploy.logs.pages import resolve_page_path
from pursuit_deploy.logs.recording import Float64Array, Recording
from pursuit_deploy.logs.timeline import (
    LoggedEpisode,
    Timeline,
    compute_separations,
    read_timeline,
)
from pursuit_deploy.reporting.html import format_figure, format_heading, format_table, write_page
from pursuit_sim.utils.errors import InputError

_MAX_PLOTTED_EPISODES = 4
_MAX_VIDEO_SECONDS = 20.0  # by default, no further episode starts after this much of the video
_MAX_TABLE_ROWS = 200
_MAX_PULSE_LANDING_DELAY = 2.0  # s from a violation in a test pulse to its landing event
_METADATA_KEYS = {
    "pursuer": (schema.DRONE_KEY, schema.URI_KEY),
    "evader": (schema.EVADER_DRONE_KEY, schema.EVADER_URI_KEY),
}


def show_log(
    source: str | Path,
    output_path: Path | None = None,
    video_path: Path | None = None,
    episode_indices: Sequence[int] = (),
) -> dict[str, Any]:
    """Write the page of a flight log, and return what `pursuit log show --json` prints.

    `video_path` names a .gif or .mp4 file. `episode_indices` select the episodes of the detailed
    plots and of the video. By default those are the worst and the first ones, respectively.
    """
    recording = Recording(source)
    page_path = resolve_page_path(recording.path, output_path, ".html")
    timeline = read_timeline(recording)
    requested_episodes = _find_episodes(recording, timeline, episode_indices)
    if video_path:
        from pursuit_deploy.logs.figures.video import write_episode_video  # loads Numba and PyAV

        video_path = video_path.expanduser()
        video_episodes = requested_episodes or _select_first_episodes(timeline)
        write_episode_video(recording, video_episodes, video_path)
    result = _build_result(recording, timeline)
    result |= {"page": str(page_path), "video": video_path and str(video_path)}
    check_rows = [
        ("ok" if passed else "FAILED", name, detail)
        for name, passed, detail in recording.preflight_checks
    ]
    write_page(
        page_path,
        f"Flight {recording.path.name}",
        *recording.list_warnings(),
        format_table(_build_summary_rows(recording, timeline, result)),
        format_figure(plot_chase(recording, timeline), "Paths, separation and height"),
        "Solid lines are episodes, and dashed lines are take-off, repositioning and landing. "
        "Purple bands are interventions, and red lines are other guard violations and faults.",
        *_format_episode_section(recording, timeline, requested_episodes),
        format_heading("Guard and events"),
        format_table(_build_event_rows(timeline), "time, s", "drone", "event", "reason"),
        format_heading("Commanded and measured"),
        "The pursuer's rates and thrust are commanded only in test pulses, episodes and the "
        "identification manoeuvre. Commanded thrust is divided by the scenario's weight.",
        format_figure(
            plot_flight_response(recording, timeline), "Commanded and measured rates and thrust"
        ),
        format_heading("Latency and battery"),
        format_figure(plot_latency_and_battery(recording, timeline), "Latency and battery"),
        format_heading("Preflight"),
        format_table(check_rows),
    )
    return result


def count_guard_violations(events: list[tuple[float, str, str]]) -> int:
    """Count the violations among (time, kind, reason) events.

    In a log of release 0.3.0, a violation in a test pulse appears only as a landing's reason.
    """
    violation_times = [time for time, kind, _ in events if kind == schema.GUARD_EVENT]
    for time, _, reason in events:
        if reason.startswith(schema.PULSE_VIOLATION_REASON) and all(
            abs(time - violation_time) > _MAX_PULSE_LANDING_DELAY
            for violation_time in violation_times
        ):
            violation_times.append(time)
    return len(violation_times)


def _reduce_finite(
    reduction: Callable[..., Any], values: Float64Array, *arguments: float
) -> float | None:
    """Apply `reduction` to the finite values, or return None if there are none."""
    values = values[np.isfinite(values)]
    return float(reduction(values, *arguments)) if len(values) else None


def _find_episodes(
    recording: Recording, timeline: Timeline, episode_indices: Sequence[int]
) -> list[LoggedEpisode]:
    episode_by_index = {episode.index: episode for episode in timeline.episodes}
    for index in episode_indices:
        if index not in episode_by_index:
            available = ", ".join(map(str, list(episode_by_index)[:_MAX_TABLE_ROWS])) or "none"
            raise InputError(f"{recording.path} has no episode {index}; its episodes: {available}")
    return [episode_by_index[index] for index in dict.fromkeys(episode_indices)]


def _select_first_episodes(timeline: Timeline) -> list[LoggedEpisode]:
    durations = [episode.end_time - episode.start_time for episode in timeline.episodes]
    return timeline.episodes[: np.searchsorted(np.cumsum([0, *durations]), _MAX_VIDEO_SECONDS)]


def _select_worst_episodes(timeline: Timeline, task: str) -> list[LoggedEpisode]:
    non_failures = ("timeout" if task == "follow" else "capture", "evader_crash")

    def get_rank(episode: LoggedEpisode) -> tuple[float, ...]:
        follow_fraction = episode.follow_fraction or 0.0
        return episode.outcome in non_failures, follow_fraction, -len(episode.interventions)

    return sorted(timeline.episodes, key=get_rank)[:_MAX_PLOTTED_EPISODES]


def _build_result(recording: Recording, timeline: Timeline) -> dict[str, Any]:
    latencies_ms = recording.get_series(schema.TIMING_TOPIC)["frame_to_packet_ms"]
    healths = [recording.get_series(schema.HEALTH_TOPIC, role) for role in recording.roles]
    battery_volts = np.concatenate([health["battery_volts"] for health in healths])
    separations = np.append(
        compute_separations(recording, recording.get_poses("evader")["time"]),
        np.array([episode.min_separation for episode in timeline.episodes], float),
    )
    follow_fractions = np.array([episode.follow_fraction for episode in timeline.episodes], float)
    return {
        "log": str(recording.path),
        "complete": recording.complete,
        "seconds": recording.seconds,
        "scenario": recording.scenario.name,
        "task": recording.episode_config.task,
        "drones": len(recording.roles),
        "trials": [
            {
                "episode": episode.index,
                "outcome": episode.outcome.replace("_", " "),
                "start": episode.start_time,
                "frames": len(episode.frame_times),
                "interventions": len(episode.interventions),
                "min_separation_m": episode.min_separation,
                "follow_fraction": episode.follow_fraction,
            }
            for episode in timeline.episodes
        ],
        "events": [
            {"time": time, "drone": role, "kind": kind, "reason": reason}
            for time, role, kind, reason in timeline.events
        ],
        "interventions": len(timeline.interventions),
        "intervention_events": [
            {
                "episode": episode.index,
                "start": intervention.start_time,
                "end": intervention.end_time,
                "reason": intervention.reason,
            }
            for episode in timeline.episodes
            for intervention in episode.interventions
        ],
        "guard_trips": sum(
            count_guard_violations(recording.read_text_rows(schema.EVENT_TOPIC, role))
            for role in recording.roles
        ),
        "min_separation_m": find_min_separation(separations),
        "follow_fraction": compute_follow_fraction(follow_fractions[~np.isnan(follow_fractions)]),
        "latency_p99_ms": _reduce_finite(np.percentile, latencies_ms, 99),
        "lowest_battery_volts": _reduce_finite(np.min, battery_volts),
    }


def _format_optional(value: float | None, template: str) -> str:
    return "" if value is None else template.format(value)


def _build_summary_rows(
    recording: Recording, timeline: Timeline, result: dict[str, Any]
) -> list[tuple[str, object]]:
    rows: dict[str, object] = {}
    for role in recording.roles:
        drone, uri = (recording.metadata.get(key) for key in _METADATA_KEYS[role])
        parts = [*(drone.values() if isinstance(drone, dict) else ()), uri]
        if phases := recording.read_text_rows(schema.PHASE_TOPIC, role):
            parts.append(f"last phase: {phases[-1][1]}")
        rows[role.capitalize()] = ", ".join(str(part) for part in parts if part)
    outcome_counts = Counter(
        describe_outcome(episode.outcome, result["task"]) for episode in timeline.episodes
    )
    rows |= {
        "Scenario": result["scenario"],
        "Duration": f"{recording.seconds:.1f} s",
        "Episodes": ", ".join(f"{count} {name}" for name, count in outcome_counts.items())
        or "none",
        "Follow fraction": _format_optional(result["follow_fraction"], "{:.1%}"),
        "Minimum separation": _format_optional(result["min_separation_m"], "{:.2f} m"),
        "Interventions": recording.is_pair and (result["interventions"] or "none"),
        "Other guard violations" if recording.is_pair else "Guard violations": (
            result["guard_trips"] or "none"
        ),
        "Frame to packet at p99": _format_optional(result["latency_p99_ms"], "{:.1f} ms"),
        "Lowest battery": _format_optional(result["lowest_battery_volts"], "{:.2f} V"),
    }
    return [(name, value) for name, value in rows.items() if value]


def _build_event_rows(timeline: Timeline) -> list[tuple[str, ...]]:
    """List events and interventions in time order. If rows are omitted, interventions go first."""
    rows: list[tuple[float, str, str, str]] = [*timeline.events]
    for entry in timeline.interventions:
        kind = f"intervention for {entry.end_time - entry.start_time:.1f} s"
        rows.append((entry.start_time, "both", kind, entry.reason.replace("_", " ")))
    rows = sorted(rows[:_MAX_TABLE_ROWS], key=lambda row: row[0])
    return [(f"{time:.2f}", *cells) for time, *cells in rows]


def _format_episode_section(
    recording: Recording, timeline: Timeline, requested_episodes: list[LoggedEpisode]
) -> list[str]:
    if not timeline.episodes:
        return []
    task = recording.episode_config.task
    figures = [
        format_figure(plot_episode(recording, timeline, episode), f"Episode {episode.index}")
        for episode in requested_episodes or _select_worst_episodes(timeline, task)
    ]
    episodes = timeline.episodes[:_MAX_TABLE_ROWS]
    columns: dict[str, list[Any]] = {
        "episode": [episode.index for episode in episodes],
        "outcome": [describe_outcome(episode.outcome, task) for episode in episodes],
        "start, s": [f"{episode.start_time:.1f}" for episode in episodes],
        "duration, s": [f"{episode.end_time - episode.start_time:.1f}" for episode in episodes],
        "minimum separation, m": [
            _format_optional(episode.min_separation, "{:.2f}") for episode in episodes
        ],
    }
    if recording.is_pair:
        columns["interventions"] = [len(episode.interventions) for episode in episodes]
    if task == "follow":
        columns["follow fraction"] = [
            _format_optional(episode.follow_fraction, "{:.1%}") for episode in episodes
        ]
    selection = "" if requested_episodes else ", the worst first (--episode selects others)"
    return [
        format_heading("Episodes"),
        format_table(zip(*columns.values(), strict=True), *columns),
        f"{len(figures)} of {len(timeline.episodes)} are plotted{selection}. In the actor's input "
        "frames, near surfaces are bright and the mask is orange.",
        *figures,
    ]
