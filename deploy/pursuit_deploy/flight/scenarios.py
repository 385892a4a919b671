"""The scenarios of a flight: a policy's scenario, combined with the operator's room file."""

from typing import NamedTuple

import numpy as np

from pursuit_deploy.flight.safety.geofence import build_guard_scenario, select_stricter_limits
from pursuit_sim.config.room import stack_solids
from pursuit_sim.config.scenario import Scenario, load_scenario
from pursuit_sim.utils.errors import InputError

_MARGINS = ("wall_margin", "floor_margin", "ceiling_margin")
_SURFACE_TOLERANCE = 0.1  # m between two measurements of one surface


class FlightScenarios(NamedTuple):
    """Neither has `random_rooms`."""

    policy_scenario: Scenario  # of the camera and the episodes
    guard_scenario: Scenario  # with all surfaces of the measured room, and its tracker frame


def apply_room(scenario: Scenario, room_scenario: Scenario) -> Scenario:
    """Return `scenario` in that room, with the stricter margins and guard limits of the two."""
    rooms = scenario.room, room_scenario.room
    overrides = {f"room.{key}": max(getattr(room, key) for room in rooms) for key in _MARGINS}
    guard = select_stricter_limits(scenario.guard, room_scenario.guard)
    return load_scenario(
        scenario.with_room(room_scenario), overrides | {"guard": guard.model_dump()}
    )


def to_external_evader(scenario: Scenario) -> Scenario:
    """Return `scenario` with an evader that Pursuit does not fly: the guard's cautious rule."""
    evader = scenario.evader.model_copy(update={"controlled": False})
    return scenario.model_copy(update={"evader": evader})


def resolve_flight_scenarios(scenario: Scenario, room_scenario: Scenario | None) -> FlightScenarios:
    """With `random_rooms`, fly in `room_scenario`, or else in the default room of `scenario`.

    A fixed `scenario` keeps its own room, which must fit in `room_scenario`.
    """
    if scenario.random_rooms:
        scenario = apply_room(scenario, room_scenario or scenario)
    elif room_scenario:
        return FlightScenarios(scenario, build_guard_scenario(scenario, room_scenario))
    return FlightScenarios(scenario, scenario)


def find_room_difference(expected: Scenario, actual: Scenario) -> str | None:
    """Describe a difference that a camera sees between two fixed rooms, or return None."""
    if np.abs(np.subtract(expected.room.size, actual.room.size)).max() > _SURFACE_TOLERANCE:
        return f"`room.size` is {list(actual.room.size)}, not {list(expected.room.size)}"
    if expected.room.ceiling != actual.room.ceiling:
        return "it has a ceiling" if actual.room.ceiling else "it has no ceiling"
    expected_corners, actual_corners = (
        np.hstack(stack_solids(scenario.obstacles)) for scenario in (expected, actual)
    )
    matches = np.abs(expected_corners[:, None] - actual_corners).max(axis=-1) <= _SURFACE_TOLERANCE
    for scenario, axis, label in ((actual, 0, "an additional"), (expected, 1, "no")):
        for obstacle, is_matched in zip(scenario.obstacles, matches.any(axis=axis), strict=True):
            if not is_matched:
                return f"it has {label} obstacle at {list(obstacle.center)}"
    return None


def require_trained_room(trained_scenario: Scenario, room_scenario: Scenario) -> None:
    """Raise InputError if an external camera would show a one-room policy another room."""
    if trained_scenario.random_rooms:
        return
    if difference := find_room_difference(trained_scenario, room_scenario):
        raise InputError(
            f"this policy was trained in one room, and an external camera would show it another: "
            f"in {room_scenario.name}, {difference}. Fly a policy that was trained in random "
            "rooms, such as flight-random, or fine-tune this one: "
            "pursuit train --from POLICY --room FILE"
        )
