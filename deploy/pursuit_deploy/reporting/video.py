"""Videos of a policy's episodes, as MP4 or GIF at real-time speed."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import av
from PIL import Image

from pursuit_deploy.pilot import Pilot
from pursuit_deploy.policy import Policy
from pursuit_deploy.reporting.video_status import StatusOverlay
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import CONTROL_HZ
from pursuit_sim.env import PursuitEnv
from pursuit_sim.scene.drawing import HEIGHT, WIDTH, create_palette
from pursuit_sim.simulator import EpisodeStatus
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.files import write_atomically
from pursuit_sim.utils.seeds import get_evaluation_seed

MAX_EPISODES = 100
SIGNATURE = "Written by pursuit render"  # stored as each file's comment
_OUTCOME_FRAME_COUNT = 16  # copies of an episode's last frame, so that its outcome is readable


def _write_mp4(images: Iterable[Image.Image], path: Path) -> None:
    with av.open(str(path), "w", format="mp4") as container:
        container.metadata["comment"] = SIGNATURE
        stream: Any = container.add_stream("libx264", CONTROL_HZ, {"preset": "veryfast"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def _write_gif(images: Iterable[Image.Image], path: Path) -> None:
    palette = create_palette()  # shared by all frames, so that each stores only changed pixels
    frames = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    next(frames).save(
        path, "GIF", save_all=True, append_images=frames, duration=40, loop=0, comment=SIGNATURE
    )


_WRITERS = {".mp4": _write_mp4, ".gif": _write_gif}


def validate_video_path(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"cannot write {path}: the name must end in .mp4 or .gif")


def write_video(images: Iterable[Image.Image], path: Path) -> None:
    """Write one image of WIDTH x HEIGHT pixels for each control step, as .mp4 or .gif."""
    validate_video_path(path)
    with write_atomically(path) as temporary_path:
        _WRITERS[path.suffix.lower()](images, temporary_path)


def render_video(
    policy: Policy, path: Path, scenario: Scenario | None = None, episodes: int = 4, seed: int = 0
) -> list[EpisodeStatus]:
    """Write a video of the first episodes of `evaluate` for `seed`, and return how each ended."""
    validate_video_path(path)
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"episodes must be between 1 and {MAX_EPISODES}, not {episodes:,}")
    scenario, simulator_seed = scenario or policy.scenario, get_evaluation_seed(seed)
    pilot, env = Pilot(policy), PursuitEnv(scenario, render_mode="rgb_array")
    overlay, statuses = StatusOverlay(env.simulator), []

    def render_images() -> Iterator[Image.Image]:
        for episode in range(episodes):
            observation, info = env.reset(seed=None if episode else simulator_seed)
            pilot.forget()
            while not info["outcome"]:
                yield overlay.draw_status(Image.fromarray(env.render()))
                action = pilot.act(observation["depth"][None], observation["mask"][None])[0]
                observation, *_, info = env.step(action)
            statuses.append(env.simulator.get_episode_status())
            yield from [overlay.draw_status(Image.fromarray(env.render()))] * _OUTCOME_FRAME_COUNT

    write_video(render_images(), path)
    return statuses
