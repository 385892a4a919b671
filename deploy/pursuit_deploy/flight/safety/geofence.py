"""The geofence of a flight: the policy's scenario inside the operator's measured room."""

from pathlib import Path

import numpy as np

from pursuit_sim.config.loader import read_mapping
from pursuit_sim.config.room import Box
from pursuit_sim.config.scenario import SCENARIOS, Scenario
from pursuit_sim.config.sections import GuardConfig
from pursuit_sim.utils.errors import InputError


def _contains_box(outer: Box, inner: Box) -> bool:
    return bool((outer[0] <= inner[0] + 1e-9).all() and (inner[1] <= outer[1] + 1e-9).all())


def select_stricter_limits(first: GuardConfig, second: GuardConfig) -> GuardConfig:
    limits = {key: max(value, getattr(second, key)) for key, value in first}
    limits["max_tilt_deg"] = min(first.max_tilt_deg, second.max_tilt_deg)
    return first.model_copy(update=limits)


def build_guard_scenario(policy_scenario: Scenario, room_scenario: Scenario) -> Scenario:
    """Return `policy_scenario` with the surfaces and stricter guard limits of `room_scenario`.

    The tracker frame is always that of `room_scenario`.
    Raise InputError if the policy's flight volume does not fit in the room.
    """
    bounds = policy_scenario.room.bounds
    if not _contains_box(room_scenario.room.bounds, bounds):
        required, available = (
            f"{high[0] * 2:g} x {high[1] * 2:g} m, from {low[2]:g} to {high[2]:g} m high"
            for low, high in (bounds, room_scenario.room.bounds)
        )
        raise InputError(
            f"the policy's flight volume does not fit in {room_scenario.name}: it requires "
            f"{required}, and the room minus its margins leaves {available}. "
            "Fly flight-random, or train a policy for this room"
        )
    extra_obstacles = [
        obstacle
        for obstacle in room_scenario.obstacles
        if obstacle not in policy_scenario.obstacles
    ]
    for obstacle in extra_obstacles:
        low, high = (
            np.maximum(obstacle.solid[0], bounds[0]),
            np.minimum(obstacle.solid[1], bounds[1]),
        )
        known_zones = (known.zone for known in policy_scenario.obstacles)
        if (low < high).all() and not any(_contains_box(zone, (low, high)) for zone in known_zones):
            raise InputError(
                f"the policy's flight volume does not fit in {room_scenario.name}: the obstacle at "
                f"{list(obstacle.center)} is inside it, and the policy was not trained with it"
            )
    size = tuple(np.minimum(policy_scenario.room.size, room_scenario.room.size).tolist())
    room = policy_scenario.room.model_copy(
        update={
            "size": size,
            "tracker_origin": room_scenario.room.tracker_origin,
            "tracker_heading_deg": room_scenario.room.tracker_heading_deg,
        }
    )
    changes = {
        "room": room,
        "obstacles": (*policy_scenario.obstacles, *extra_obstacles),
        "guard": select_stricter_limits(policy_scenario.guard, room_scenario.guard),
    }
    return policy_scenario.model_copy(update=changes)


def is_measured_room(room_path: str) -> bool:
    """Return whether the file, or a user's file that it extends, sets `room.size`.

    A built-in scenario, or a file that only extends one, does not describe the operator's room.
    """
    if room_path in SCENARIOS.list_names():
        return False
    path = Path(room_path).expanduser()
    data = read_mapping(path)
    if "size" in (data.get("room") or {}):
        return True
    parent = data.get("extends", "open")
    return parent not in SCENARIOS.list_names() and is_measured_room(str(path.parent / parent))
