"""The interventions and the following time of an episode, drawn on each frame of its video."""

import math

from PIL import Image, ImageDraw, ImageFont

from pursuit_sim.constants import CONTROL_DT, FOLLOW_GRACE_STEPS
from pursuit_sim.scene.drawing import HEIGHT
from pursuit_sim.simulator import Simulator

_LINE_POSITION, _BADGE_POSITION = (170, HEIGHT - 24), (30, 40)  # px
_BADGE_PADDING = 5  # px
# These colours are in the palette of a GIF.
_TEXT_COLOUR, _BADGE_TEXT_COLOUR = (226, 230, 238), (0, 0, 0)
_BADGE_COLOURS = {"INTERVENTION": (255, 166, 64), "FOLLOWING": (86, 180, 255)}


class StatusOverlay:
    """Annotates the frames of environment 0. Call `draw_status` once for each step."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._font = simulator, ImageFont.load_default(15)
        self._follow_fraction = 0.0

    def draw_status(self, image: Image.Image) -> Image.Image:
        """Draw on `image` and return it. Nothing is drawn unless the task is pair or follow."""
        scenario, status = self._simulator.scenario, self._simulator.get_episode_status()
        if not (scenario.is_pair or scenario.is_follow):
            return image
        is_following = scenario.is_follow and status.follow_fraction > self._follow_fraction
        self._follow_fraction = status.follow_fraction
        draw = ImageDraw.Draw(image)
        draw.text(_LINE_POSITION, self._format_status_line(), _TEXT_COLOUR, self._font)
        if status.is_braking or is_following:
            badge = "INTERVENTION" if status.is_braking else "FOLLOWING"
            left, top, right, bottom = draw.textbbox(_BADGE_POSITION, badge, self._font)
            padding = _BADGE_PADDING
            box = (left - padding, top - padding, right + padding, bottom + padding)
            draw.rectangle(box, _BADGE_COLOURS[badge])
            draw.text(_BADGE_POSITION, badge, _BADGE_TEXT_COLOUR, self._font)
        return image

    def _format_status_line(self) -> str:
        simulator = self._simulator
        scenario, status = simulator.scenario, simulator.get_episode_status()
        separation = math.dist(
            simulator.get_drone_state("pursuer", 0).position,
            simulator.get_drone_state("evader", 0).position,
        )
        parts = [f"{separation:.2f} m apart"]
        if scenario.is_pair:
            parts.append(f"interventions: {status.intervention_count}")
        if scenario.is_follow:
            scored_seconds = (scenario.episode.steps - FOLLOW_GRACE_STEPS) * CONTROL_DT
            follow_seconds = status.follow_fraction * scored_seconds
            parts.append(f"followed: {follow_seconds:.1f} of {scored_seconds:g} s")
        return "    ".join(parts)
