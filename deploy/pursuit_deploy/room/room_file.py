"""A measured room as a scenario file, and the size that a flight needs."""

from dataclasses import dataclass

import numpy as np

from pursuit_sim.config.platforms import PLATFORMS
from pursuit_sim.config.room import Obstacle, Room
from pursuit_sim.config.scenario import Scenario, load_scenario
from pursuit_sim.scene.thrust_margin import get_start_offsets

_SEARCH_SIZES = (np.arange(10, 101) / 10).tolist()  # m


def get_parent_name(device_name: str) -> str:
    """Return the built-in scenario that describes this model of Crazyflie."""
    return "flight-random-plus" if device_name == PLATFORMS["2.1+"].device_name else "flight-random"


@dataclass(frozen=True)
class MeasuredRoom:
    """`room` has the margins of the built-in scenario `parent_name`."""

    parent_name: str
    room: Room
    obstacles: tuple[Obstacle, ...]

    def format_yaml(self) -> str:
        room = self.room
        settings = {
            f"size: {list(room.size)}": "along x, along y, and the height",
            f"ceiling: {str(room.ceiling).lower()}": "whether the camera sees one",
            f"wall_margin: {room.wall_margin}": "closer to a wall is out of bounds",
            f"tracker_origin: {list(room.tracker_origin)}": "the tracker's origin in the room",
            f"tracker_heading_deg: {room.tracker_heading_deg}": "anticlockwise, from the room's x",
        }
        width = max(map(len, settings))
        lines = [
            "# Written by `pursuit room measure`. Check any edit with `pursuit room show`.",
            "# Metres, from the centre of the floor, with z up. Measure again whenever the tracker",
            "# is recalibrated or an obstacle moves.",
            f"extends: {self.parent_name}  # the drone and the task; --room ignores them",
            "",
            "room:",
            *(f"  {setting:<{width}}  # {comment}" for setting, comment in settings.items()),
            "",
            f"obstacles:{'' if self.obstacles else ' []'}  # boxes along the room's axes",
            *(
                f"  - {{center: {list(obstacle.center)}, size: {list(obstacle.size)}}}  # {index}"
                for index, obstacle in enumerate(self.obstacles)
            ),
        ]
        return "\n".join(lines) + "\n"

    def find_space_problem(self) -> str | None:
        """Describe why no episode can start in this room, or return None."""
        parent = load_scenario(self.parent_name)
        parent = parent.with_room(parent)
        offsets = get_start_offsets(parent)

        def create_scenario(size: tuple[float, ...]) -> Scenario:
            room = self.room.model_copy(update={"size": size})
            return parent.model_copy(update={"room": room, "obstacles": ()})

        def is_sufficient(*size: float) -> bool:
            return create_scenario(size).find_spawn_error(offsets) is None

        if is_sufficient(*self.room.size):
            scenario = create_scenario(self.room.size)
            error = scenario.model_copy(update={"obstacles": self.obstacles}).find_spawn_error(
                offsets
            )
            return error and f"the room has no free position to start from: {error}"
        # 0.01 m is subtracted so that rounding cannot admit a start region of zero width.
        min_height = next(size for size in _SEARCH_SIZES if is_sufficient(10, 10, size - 0.01))
        height = max(min_height, self.room.size[2])
        min_side = next(size for size in _SEARCH_SIZES if is_sufficient(size - 0.01, size, height))
        return (
            "the room of {:g} x {:g} x {:g} m is too small to fly in: ".format(*self.room.size)
            + f"the margins need at least {min_side:g} x {min_side:g} m, and a height of "
            f"{min_height:g} m"
        )
