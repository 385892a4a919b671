"""The episodes, interventions and events of a flight log. Times are in s, as in `Recording`."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pursuit_deploy.evaluation.metrics import find_min_separation
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.recording import Float64Array, Recording, sample_nearest

if TYPE_CHECKING:  # importing the simulator would load Numba
    from pursuit_sim.simulator import Role

UNFINISHED = (
    "unfinished"  # the outcome of an episode that a landing or the end of the log cut short
)


class Event(NamedTuple):
    time: float
    role: "Role"
    kind: str
    reason: str


@dataclass
class Intervention:
    reason: str  # the lower-case name of a `GuardViolation`
    start_time: float
    end_time: float


@dataclass
class LoggedEpisode:
    index: int
    outcome: str  # the lower-case name of an `Outcome`, or UNFINISHED
    frame_times: Float64Array
    frame_stamps: NDArray[np.int64]  # ns
    interventions: list[Intervention]
    min_separation: float | None  # m
    follow_fraction: float | None  # of a finished episode of the follow task

    @property
    def start_time(self) -> float:
        return float(self.frame_times[0])

    @property
    def end_time(self) -> float:
        return float(self.frame_times[-1])


@dataclass
class Timeline:
    episodes: list[LoggedEpisode]
    events: list[Event]  # of both drones, in time order

    @property
    def alarms(self) -> list[Event]:
        """The events that the operator did not request: violations, faults and contacts."""
        return [event for event in self.events if event.reason != schema.REQUESTED_REASON]

    @property
    def interventions(self) -> list[Intervention]:
        return [entry for episode in self.episodes for entry in episode.interventions]


def read_timeline(recording: Recording) -> Timeline:
    events = [
        Event(time, role, kind, reason)
        for role in recording.roles
        for time, kind, reason in recording.read_text_rows(schema.EVENT_TOPIC, role)
    ]
    return Timeline(_read_episodes(recording), sorted(events, key=lambda event: event.time))


def compute_separations(recording: Recording, times: Float64Array) -> Float64Array:
    """Return the distance in m between the centres at `times`, or NaN where a pose is missing."""
    pursuer_positions, evader_positions = (
        sample_nearest(recording.get_poses(role), "position", times) for role in schema.ROLES
    )
    return np.linalg.norm(pursuer_positions - evader_positions, axis=1)


def _read_interventions(recording: Recording) -> dict[str, list[Intervention]]:
    """Return the interventions by episode index, as text. An open one ends at infinity."""
    rows = recording.read_text_rows(schema.INTERVENTION_TOPIC)
    braking_flags = recording.read_optional_values(schema.INTERVENTION_TOPIC, schema.BRAKING_FIELD)
    interventions: dict[str, list[Intervention]] = defaultdict(list)
    for (time, episode, reason), is_braking in zip(rows, braking_flags, strict=True):
        if is_braking:
            interventions[episode].append(Intervention(reason, time, math.inf))
        elif interventions[episode]:
            interventions[episode][-1].end_time = time
    return interventions


def _read_episodes(recording: Recording) -> list[LoggedEpisode]:
    actions, interventions = (
        recording.get_series(schema.ACTION_TOPIC),
        _read_interventions(recording),
    )
    columns = (
        recording.read_text_rows(schema.EPISODE_TOPIC),
        recording.read_optional_values(schema.EPISODE_TOPIC, schema.MIN_SEPARATION_FIELD).tolist(),
        recording.read_optional_values(schema.EPISODE_TOPIC, schema.FOLLOW_FRACTION_FIELD).tolist(),
    )
    results = {
        episode: (outcome, min_separation, follow_fraction)
        for (_, episode, outcome), min_separation, follow_fraction in zip(*columns, strict=True)
    }
    separations = compute_separations(recording, actions["time"])
    episodes = []
    for rows in recording.split_episodes():
        index, times = int(actions[schema.EPISODE_INDEX_FIELD][rows[0]]), actions["time"][rows]
        outcome, min_separation, follow_fraction = results.get(
            str(index), (UNFINISHED, math.nan, math.nan)
        )
        for intervention in interventions[str(index)]:
            if math.isinf(intervention.end_time):
                intervention.end_time = max(intervention.start_time, float(times[-1]))
        if not math.isfinite(min_separation):
            min_separation = find_min_separation(separations[rows])
        episodes.append(
            LoggedEpisode(
                index,
                outcome,
                times,
                actions["stamp"][rows],
                interventions[str(index)],
                min_separation,
                follow_fraction if math.isfinite(follow_fraction) else None,
            )
        )
    return episodes
