"""A video of a log's episodes: both drones in the room, beside the policy's depth and mask."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from pursuit_deploy.evaluation.metrics import describe_outcome
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.recording import Float64Array, Recording, sample_nearest
from pursuit_deploy.logs.timeline import LoggedEpisode, compute_separations
from pursuit_deploy.reporting.video import write_video
from pursuit_sim.constants import CONTROL_HZ
from pursuit_sim.scene.drawing import Painter
from pursuit_sim.utils.errors import InputError

_TRAIL_FRAME_COUNT = 4 * CONTROL_HZ
_OUTCOME_FRAME_COUNT = 20  # copies of an episode's last frame, so that its outcome is readable


def write_episode_video(recording: Recording, episodes: list[LoggedEpisode], path: Path) -> None:
    """Write `episodes` at real-time speed. A frame that lacks an image or a pose is omitted."""
    room = {"room": recording.room, "obstacles": tuple(recording.obstacles)}
    painter = Painter(recording.scenario.model_copy(update=room))

    def draw_images() -> Iterator[Image.Image]:
        image = None
        for episode in episodes:
            for image in _draw_episode(painter, recording, episode):
                yield image
            if image:
                yield from [image] * _OUTCOME_FRAME_COUNT
        if image is None:
            raise InputError(f"{recording.path} has no episode with frames and poses for --video")

    write_video(draw_images(), path)


def _draw_episode(
    painter: Painter, recording: Recording, episode: LoggedEpisode
) -> Iterator[Image.Image]:
    positions, quaternions = (
        {
            role: sample_nearest(recording.get_poses(role), name, episode.frame_times)
            for role in schema.ROLES
        }
        for name in ("position", "quaternion")
    )
    has_poses = np.isfinite(np.hstack([*positions.values(), *quaternions.values()])).all(axis=1)
    row_by_stamp = {int(episode.frame_stamps[row]): row for row in np.flatnonzero(has_poses)}
    separations = compute_separations(recording, episode.frame_times)
    trails = {role: deque[Float64Array](maxlen=_TRAIL_FRAME_COUNT) for role in schema.ROLES}
    for stamp, depth, mask in recording.iter_frames(row_by_stamp):
        row = row_by_stamp[stamp]
        for role, trail in trails.items():
            trail.append(positions[role][row])
        yield painter.draw_picture(
            trails,
            {role: values[row] for role, values in quaternions.items()},
            np.nan_to_num(depth),
            mask.astype(np.uint8),
            _format_caption(recording, episode, episode.frame_times[row], separations[row]),
        )


def _format_caption(
    recording: Recording, episode: LoggedEpisode, time: float, separation: float
) -> str:
    parts = [
        recording.scenario.name,
        f"episode {episode.index}",
        f"{time - episode.start_time:.1f} s",
        f"{separation:.1f} m apart",
    ]
    if time == episode.end_time:
        parts.append(describe_outcome(episode.outcome, recording.episode_config.task).upper())
    elif any(entry.start_time <= time < entry.end_time for entry in episode.interventions):
        parts.append("INTERVENTION")
    return "   ".join(parts)
