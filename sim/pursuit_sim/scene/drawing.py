"""Draws one picture of an episode: the room, beside the actor's depth and mask."""

import functools
import itertools
import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

from pursuit_sim.config.room import Box
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import CONTROL_DT, IMAGE_SIZE, Evader, Outcome
from pursuit_sim.kernels.core.vector_math import to_rotation_matrix
from pursuit_sim.simulator import Role, Simulator

_PANEL = 3 * IMAGE_SIZE
_PAD = 24
_SCENE_WIDTH = 600
WIDTH, HEIGHT = _SCENE_WIDTH + _PANEL + _PAD, 2 * _PANEL + 3 * _PAD + 8
_TRAIL_STEPS = 250
_SUPERSAMPLING = 2  # the room is drawn this much larger, then shrunk to smooth its lines

_BACKGROUND, _FLOOR, _GRID, _EDGE = (18, 21, 28), (31, 36, 47), (46, 53, 68), (92, 102, 124)
_TEXT, _PURSUER, _EVADER = (226, 230, 238), (86, 180, 255), (255, 166, 64)
_DRONE_COLOURS: dict[Role, tuple[int, ...]] = {"evader": _EVADER, "pursuer": _PURSUER}
_OBSTACLE, _SHADOW = (150, 160, 185, 70), (0, 0, 0, 110)
_ROTOR_CIRCLE = [(math.cos(a), math.sin(a), 0.0) for a in np.linspace(0, 2 * math.pi, 13)]


class EpisodeTrace:
    """What a picture shows of one episode: its latest finite step, and both drones' trails."""

    def __init__(self) -> None:
        self.trails = {role: deque[Any](maxlen=_TRAIL_STEPS + 1) for role in _DRONE_COLOURS}
        self.step_index, self.outcome = -1, Outcome.RUNNING

    def record_step(self, env_state: Any, depth: NDArray[Any], mask: NDArray[Any]) -> None:
        """`env_state` is the simulator's record of the environment."""
        self.outcome = Outcome(env_state["outcome"])
        if self.outcome != Outcome.NON_FINITE:
            self.env_state, self.depth, self.mask = env_state.copy(), depth.copy(), mask.copy()
            self.step_index += 1
            for name, trail in self.trails.items():
                trail.append(env_state[name]["position"].copy())

    def format_caption(self, scenario: Scenario) -> str:
        is_completed = scenario.is_follow and self.outcome == Outcome.TIMEOUT
        outcome_name = "COMPLETED" if is_completed else self.outcome.name.replace("_", " ")
        parts = (
            scenario.name,
            f"episode {self.env_state['episode'] + 1}",
            Evader(self.env_state["path"]["kind"]).name.lower().replace("_", " "),
            f"{self.step_index * CONTROL_DT:.1f} s",
            outcome_name if self.outcome else "",
        )
        return "   ".join(parts).rstrip()


@functools.cache  # not an attribute of Painter, because the font cannot be pickled
def _load_font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(15)


def create_palette() -> Image.Image:
    """256 colours that suit these pictures: greys, and blends from the background."""
    ends = [
        ((0, 0, 0), (255, 255, 255), 64),
        ((0, 0, 0), _FLOOR, 16),
        (_BACKGROUND, _OBSTACLE[:3], 64),
    ]
    ends += [(_FLOOR, _PURSUER, 40), (_FLOOR, _EVADER, 40), (_BACKGROUND, _TEXT, 32)]
    colours = Image.new("P", (1, 1))
    colours.putpalette(
        np.vstack([np.linspace(*blend) for blend in ends]).astype(np.uint8).tobytes()
    )
    return colours


def _get_corners(box: Box) -> NDArray[np.float64]:
    return np.array(list(itertools.product(*zip(*box, strict=True))))


def _get_faces(box: Box) -> list[NDArray[np.float64]]:
    loops = ([0, 1, 3, 2], [4, 5, 7, 6], [0, 1, 5, 4], [2, 3, 7, 6], [0, 2, 6, 4], [1, 3, 7, 5])
    return [_get_corners(box)[loop] for loop in loops]


class Painter:
    """Views the room from above one corner. Drones are drawn larger than they are."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._room = scenario, scenario.room.walls
        self._span = float(np.linalg.norm(scenario.room.size))
        azimuth, elevation = math.radians(-68), math.radians(36)
        outward = np.array([math.cos(azimuth), math.sin(azimuth), math.tan(elevation)])
        outward /= np.linalg.norm(outward)
        right = np.array([-math.sin(azimuth), math.cos(azimuth), 0.0])
        self._axes = np.stack([right, np.cross(right, outward), -outward])
        self._camera_position_w = np.mean(self._room, axis=0) + 2 * self._span * outward

        extent = self._project_points(_get_corners(self._room))
        space = _SUPERSAMPLING * np.array([_SCENE_WIDTH - _PAD, HEIGHT - 3 * _PAD])
        self._zoom = (space / np.ptp(extent, axis=0)).min()
        middle = (extent.min(axis=0) + extent.max(axis=0)) / 2
        self._shift = (
            _SUPERSAMPLING * np.array([_SCENE_WIDTH, HEIGHT + _PAD]) / 2 - self._zoom * middle
        )
        self._scenery = self._draw_scenery(scenario)

    def draw_frame(self, trace: EpisodeTrace) -> Image.Image:
        """Draw the latest step of `trace`, with the trails that lead to it."""
        quaternions = {role: trace.env_state[role]["quaternion"] for role in trace.trails}
        caption = trace.format_caption(self._scenario)
        return self.draw_picture(trace.trails, quaternions, trace.depth, trace.mask, caption)

    def draw_picture(
        self,
        trails: Mapping[Role, Sequence[Any]],
        quaternions: Mapping[Role, Any],
        depth: NDArray[Any],
        mask: NDArray[np.uint8],
        caption: str,
    ) -> Image.Image:
        """Draw each drone at the last position (m, world frame) of its trail. `depth` is in m."""
        scene_image, font = self._scenery.copy(), _load_font()
        draw = ImageDraw.Draw(scene_image, "RGBA")
        for role, colour in _DRONE_COLOURS.items():
            self._draw_drone(draw, trails[role], quaternions[role], colour)

        picture = Image.new("RGB", (WIDTH, HEIGHT), _BACKGROUND)
        picture.paste(scene_image.reduce(_SUPERSAMPLING))
        draw = ImageDraw.Draw(picture)
        draw.text((_PAD, 7), caption, _TEXT, font)
        draw.text((_PAD, HEIGHT - _PAD), "pursuer", _PURSUER, font)
        draw.text((_PAD + 70, HEIGHT - _PAD), "evader", _EVADER, font)
        brightness = 255 * np.clip(1 - depth / self._span, 0, 1) ** 1.5
        panels = {
            "depth": Image.fromarray(brightness.astype(np.uint8)),
            "mask": Image.fromarray(mask[..., None] * np.array(_EVADER, np.uint8)),
        }
        for row, (name, panel) in enumerate(panels.items()):
            left, top = _SCENE_WIDTH, _PAD + 4 + row * (_PANEL + _PAD + 4)
            picture.paste(panel.resize((_PANEL, _PANEL), Image.Resampling.NEAREST), (left, top))
            draw.rectangle((left - 1, top - 1, left + _PANEL, top + _PANEL), outline=_EDGE)
            draw.text((left, top - 21), name, _TEXT, font)
        return picture

    def _project_points(self, points: ArrayLike) -> NDArray[np.float64]:
        points_c = (np.asarray(points) - self._camera_position_w) @ self._axes.T
        return points_c[:, :2] / np.maximum(points_c[:, 2:], 1e-3)

    def _to_pixels(self, points: ArrayLike) -> list[float]:
        return (self._zoom * self._project_points(points) + self._shift).ravel().tolist()

    def _draw_scenery(self, scenario: Scenario) -> Image.Image:
        scenery = Image.new(
            "RGB", (_SUPERSAMPLING * _SCENE_WIDTH, _SUPERSAMPLING * HEIGHT), _BACKGROUND
        )
        draw = ImageDraw.Draw(scenery, "RGBA")
        (west, south, _), (east, north, _) = self._room
        draw.polygon(self._to_pixels(_get_faces(self._room)[4]), _FLOOR)
        for x in range(math.ceil(west), math.floor(east) + 1):  # a line each metre
            draw.line(self._to_pixels([(x, south, 0), (x, north, 0)]), _GRID, _SUPERSAMPLING)
        for y in range(math.ceil(south), math.floor(north) + 1):
            draw.line(self._to_pixels([(west, y, 0), (east, y, 0)]), _GRID, _SUPERSAMPLING)
        for face in _get_faces(self._room):
            draw.line(self._to_pixels([*face, face[0]]), _GRID, _SUPERSAMPLING)
        for obstacle in scenario.obstacles:
            for face in _get_faces(obstacle.solid):
                draw.polygon(self._to_pixels(face), _OBSTACLE)
                draw.line(self._to_pixels([*face, face[0]]), _EDGE, _SUPERSAMPLING)
        return scenery

    def _draw_drone(
        self,
        draw: ImageDraw.ImageDraw,
        trail: Sequence[Any],
        quaternion: Any,
        colour: tuple[int, ...],
    ) -> None:
        position, arm = trail[-1], self._span / 110
        below = position * (1, 1, 0)
        body_to_world = np.array(to_rotation_matrix(quaternion)).T
        draw.polygon(self._to_pixels(below + 1.4 * arm * np.array(_ROTOR_CIRCLE)), _SHADOW)
        draw.line(self._to_pixels([below, position]), (*colour, 60), _SUPERSAMPLING)
        draw.line(self._to_pixels(list(trail)), (*colour, 150), _SUPERSAMPLING + 1, joint="curve")
        for hub in arm * np.array([(1, 1, 0), (1, -1, 0), (-1, 1, 0), (-1, -1, 0)]):
            outline = [(0, 0, 0), *(hub + 0.6 * arm * np.array(_ROTOR_CIRCLE))]
            draw.line(
                self._to_pixels(position + outline @ body_to_world), colour, _SUPERSAMPLING + 1
            )
        draw.line(
            self._to_pixels([position, position + 2.5 * arm * body_to_world[0]]),
            _TEXT,
            _SUPERSAMPLING,
        )


class Renderer:
    """Follows a batch of environments, and draws each as an RGB array of (HEIGHT, WIDTH, 3)."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._episodes: dict[int, tuple[Scenario, EpisodeTrace]] = {}

    def record_step(self, depths: NDArray[Any], masks: NDArray[Any], start_mask: ArrayLike) -> None:
        """`start_mask` is true where the observation is the first of an episode."""
        env_states = self._simulator.env_states
        for index, is_start in enumerate(np.broadcast_to(start_mask, len(env_states))):
            if is_start or index not in self._episodes:
                self._episodes[index] = self._simulator.get_room_scenario(index), EpisodeTrace()
            self._episodes[index][1].record_step(env_states[index], depths[index], masks[index])

    def render_frames(self) -> list[NDArray[np.uint8]]:
        return [
            np.array(_get_painter(scenario).draw_frame(trace))
            for scenario, trace in self._episodes.values()
        ]


_get_painter = functools.lru_cache(maxsize=16)(Painter)
