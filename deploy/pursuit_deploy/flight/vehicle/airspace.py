"""The space that a drone reserves on its way to the floor. Positions are in m in the room frame."""

import numpy as np

from pursuit_deploy.flight.safety.guard import Guard
from pursuit_deploy.flight.safety.route_planner import (
    MIN_SEPARATION,
    find_clear_position,
    find_landing_position,
)
from pursuit_deploy.flight.vehicle.descent import Descent, plan_descent
from pursuit_hardware.telemetry import Float64Array, State
from pursuit_sim.config.scenario import Scenario

_UNCERTAIN_SEPARATION = 1.0  # m, preferred from a drone without a valid position
# Multiplied by the velocity, these give the distance to rest when braking, and under drag alone.
_BRAKING_SECONDS, _COASTING_SECONDS = 0.6, 2.0
_PATH_SAMPLE_COUNT = 12


class Airspace:
    """A reservation is a horizontal line at every height, so it also excludes the downwash.

    In a pair, each drone plans clear of the `other` drone's reservation, and then reserves its own
    line to `destination`. A single drone plans clear of the guard's tracked evader.
    """

    def __init__(self, scenario: Scenario, guard: Guard, state: State) -> None:
        self.scenario, self._guard = scenario, guard
        self.other: Airspace | None = None
        self.destination: Float64Array | None = None
        self.is_manoeuvring = False  # the drone moves along a path that it has not reserved
        self.is_uncertain = False  # it has no valid position, or no control
        self.update_motion(state.position, state.velocity_w)

    def update_motion(self, position: Float64Array, velocity_w: Float64Array) -> None:
        self._position, self._velocity_w = position, velocity_w

    def try_reserve_landing(self, start: Float64Array) -> Float64Array | None:
        """Return the point from which to descend, or None while the other drone prevents it."""
        assert self.other
        if self.other.is_manoeuvring:
            return None
        occupied = self._get_occupied_positions()
        preferred = [_UNCERTAIN_SEPARATION] if self.other.is_uncertain else []
        for separation in (*preferred, MIN_SEPARATION):
            self.destination = find_clear_position(self.scenario, start, occupied, separation)
            if self.destination is not None:
                break
        return self.destination

    def reserve_landing(self, start: Float64Array) -> Float64Array:
        """Return the best point from which to descend, without waiting for the other drone."""
        occupied = self._get_occupied_positions()
        self.destination = find_landing_position(self.scenario, start, occupied)
        return self.destination

    def reserve_descent(self, start: Float64Array, floor_height: float) -> Descent:
        descent = plan_descent(self.scenario, start, floor_height, self._get_occupied_positions())
        self.destination = start + np.append(descent.offset, 0.0)
        return descent

    def reserve_blind_descent(self, state: State) -> None:
        """Reserve the line along which a level drone coasts from `state`."""
        self.update_motion(state.position, state.velocity_w)
        self.destination = state.position + _COASTING_SECONDS * state.velocity_w

    def _get_occupied_positions(self) -> Float64Array | None:
        if not (other := self.other):
            return self._guard.evader_position
        end = other.destination
        if end is None:
            end = other._position + _BRAKING_SECONDS * other._velocity_w
        return np.linspace(other._position, end, _PATH_SAMPLE_COUNT)
