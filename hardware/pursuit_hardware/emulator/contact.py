"""Contact detection for the emulated drone. A soft landing is not a contact."""

import numpy as np

from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.room import get_distance_to_box
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.onboard import OnboardSimulator

MAX_TOUCHDOWN_SPEED = 1.5  # m/s


def describe_contact(target: str, position: Float64Array) -> str:
    return "{} at ({:.2f}, {:.2f}, {:.2f}) m".format(target, *position)


def describe_surface_contact(scenario: Scenario, onboard: OnboardSimulator) -> str | None:
    """Return the surface that the drone has touched and where, or None. Call it at each step."""
    position = onboard.position
    if onboard.max_touchdown_speed > MAX_TOUCHDOWN_SPEED:
        surface = f"the floor ({onboard.max_touchdown_speed:.1f} m/s)"
    elif onboard.has_touched:
        low, high = scenario.room.walls
        distances = {"a wall": np.minimum(position - low, high - position)[:2].min()}
        if scenario.room.ceiling:
            distances["the ceiling"] = high[2] - position[2]
        for index, obstacle in enumerate(scenario.obstacles):
            distances[f"obstacle {index}"] = get_distance_to_box(obstacle.solid, position)
        surface = min(distances, key=distances.__getitem__)
    else:
        return None
    return describe_contact(surface, position)
