"""The positions on the floor at which emulated drones are switched on, in the room frame."""

import numpy as np

from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.platforms import RADIUS, REST_HEIGHT
from pursuit_sim.config.scenario import Scenario, get_scenario_clearance
from pursuit_sim.utils.errors import InputError

_GRID_SIZE = 21  # points along x and along y
_CENTRE_WEIGHT = 1e-3  # of the distance from the room's centre, which breaks ties in clearance
_PAIR_SEPARATIONS = (2.0, 1.5, 1.05)  # m, in order of preference
_SUFFICIENT_CLEARANCE = 0.8  # m, above the preflight's requirement


def _score_floor_grid(
    scenario: Scenario, low: Float64Array, high: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Return floor positions from `low` to `high`, and the clearance (m) of a climb from each."""
    heights = np.linspace(0.2, scenario.start_region[1][2], 5)
    grid = np.meshgrid(*np.linspace(low[:2], high[:2], _GRID_SIZE).T, heights)
    points = np.stack(grid, axis=-1).reshape(-1, len(heights), 3)
    clearances = get_scenario_clearance(scenario, points, floor_and_ceiling=False).min(axis=1)
    positions = points[:, 0]
    scores = clearances - _CENTRE_WEIGHT * np.linalg.norm(positions, axis=1)
    positions[:, 2] = REST_HEIGHT
    return positions, scores


def find_start_position(scenario: Scenario) -> Float64Array:
    """Return the position with the most clearance from walls and obstacles."""
    positions, scores = _score_floor_grid(scenario, *scenario.start_region)
    return positions[scores.argmax()]


def find_pair_start_positions(scenario: Scenario) -> Float64Array:
    """Return the pursuer's and the evader's positions, shape (2, 3). The pursuer has the lower x.

    Their separation is reduced only if either would otherwise be too close to a surface.
    """
    low, high = scenario.room.walls
    # The inset puts grid points at the sufficient clearance, also in a small room.
    inset = np.minimum(_SUFFICIENT_CLEARANCE + 0.01, (high - low) / 4)
    positions, scores = _score_floor_grid(scenario, low + inset, high - inset)
    distances = np.linalg.norm(positions[:, None] - positions, axis=-1)
    for separation in _PAIR_SEPARATIONS:
        pair_scores = np.where(distances >= separation, np.minimum.outer(scores, scores), -np.inf)
        if pair_scores.max() >= _SUFFICIENT_CLEARANCE:
            break
    if pair_scores.max() <= RADIUS:
        raise InputError(
            f"the room of {scenario.name} has no two free positions on the floor that are "
            f"{separation:g} m apart: enlarge `room.size`, or remove `obstacles`"
        )
    pair = positions[list(np.unravel_index(pair_scores.argmax(), pair_scores.shape))]
    return pair[pair[:, 0].argsort()]


def find_hover_position(scenario: Scenario, pursuer_position: Float64Array) -> Float64Array:
    """Return the corner of the start region furthest from `pursuer_position`, at mid-height."""
    corners = np.array(scenario.start_region)
    corner_indices = np.abs(corners - pursuer_position).argmax(axis=0)[:2]
    return np.array([*corners[corner_indices, [0, 1]], corners[:, 2].mean()])
