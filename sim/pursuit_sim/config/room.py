"""A room and its obstacles as boxes, and distances to them. World frame, in m."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from pursuit_sim.config.schema import Number, Settings, broadcast_scalar
from pursuit_sim.constants import SPAWN_INSET

DEFAULT_CLEARANCE = 0.15  # m
_MAX_PAIRS_PER_BATCH = 2**15  # of a point and a box: the temporary arrays stay in the CPU's cache

Coordinate = Annotated[Number, Field(ge=-100, le=100)]
Length = Annotated[Number, Field(gt=0, le=100)]
Margin = Annotated[Number, Field(ge=0, le=100)]
Box = tuple[NDArray[np.float64], NDArray[np.float64]]  # lowest and highest corner


def get_walls(sizes: ArrayLike) -> Box:
    """Return the corners of rooms of `sizes` (..., 3), whose origin is the centre of the floor."""
    return np.multiply(sizes, (-0.5, -0.5, 0)), np.multiply(sizes, (0.5, 0.5, 1))


class Room(Settings):
    size: tuple[Length, Length, Length]
    ceiling: bool
    wall_margin: Margin
    floor_margin: Margin
    ceiling_margin: Margin
    # The tracker's frame, in the room's: its origin, and the angle from the room's x axis to its
    # own, anticlockwise. Only flight reads them.
    tracker_origin: tuple[Coordinate, Coordinate, Coordinate] = Field(
        (0.0, 0.0, 0.0), exclude_if=lambda origin: not any(origin)
    )
    tracker_heading_deg: Annotated[Number, Field(ge=-360, le=360)] = Field(
        0.0, exclude_if=lambda heading: heading == 0
    )

    @property
    def walls(self) -> Box:
        return get_walls(self.size)

    @property
    def bounds(self) -> Box:
        """Where the centre of a drone may be."""
        low, high = self.walls
        side = self.wall_margin
        return low + np.array([side, side, self.floor_margin]), high - np.array(
            [side, side, self.ceiling_margin]
        )

    @property
    def spawn_region(self) -> Box:
        low, high = self.bounds
        return low + SPAWN_INSET, high - SPAWN_INSET


class Obstacle(Settings):
    """A box whose edges run along the room's axes."""

    center: tuple[Coordinate, Coordinate, Coordinate]
    size: tuple[Length, Length, Length]
    clearance: Annotated[tuple[Margin, Margin, Margin], broadcast_scalar(3)] = (
        DEFAULT_CLEARANCE,
    ) * 3

    @property
    def solid(self) -> Box:
        center, half = np.array(self.center), np.array(self.size) / 2
        return center - half, center + half

    @property
    def zone(self) -> Box:
        """Where the centre of a drone counts as a collision."""
        low, high = self.solid
        return low - self.clearance, high + self.clearance


def stack_solids(obstacles: Sequence[Obstacle]) -> Box:
    """The lowest and the highest corner of every obstacle's `solid`, each (count, 3)."""
    values = np.array([(*obstacle.center, *obstacle.size) for obstacle in obstacles]).reshape(-1, 6)
    centers, half_sizes = values[:, :3], values[:, 3:] / 2
    return centers - half_sizes, centers + half_sizes


def get_distance_to_box(box: Box, points: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.linalg.norm(points - points.clip(*box), axis=-1)


def get_box_distance(boxes: Box, points: NDArray[np.float64]) -> NDArray[np.float64]:
    """The distance in m from each point (..., 3) to the nearest of `boxes`, each corner (count, 3).

    It is infinite without a box.
    """
    (low, high), flat = boxes, np.reshape(points, (-1, 3))
    squares = np.empty(len(flat))
    batch_size = _MAX_PAIRS_PER_BATCH // max(len(low), 1) + 1
    for start in range(0, len(flat), batch_size):
        batch = flat[start : start + batch_size]
        total = np.zeros((len(batch), len(low)))
        for axis in range(3):
            values = batch[:, axis, None]
            total += (values - np.minimum(np.maximum(values, low[:, axis]), high[:, axis])) ** 2
        squares[start : start + batch_size] = total.min(axis=1, initial=np.inf)
    return np.sqrt(squares).reshape(np.shape(points)[:-1])


def get_clearance(
    room: Room, solids: Box, points: NDArray[np.float64], floor_and_ceiling: bool
) -> NDArray[np.float64]:
    """Return each point's distance to the nearest wall or box; it is negative outside the room."""
    low, high = room.walls
    gaps = np.minimum(points - low, high - points)[..., : 3 if floor_and_ceiling else 2]
    return np.minimum(gaps.min(axis=-1), get_box_distance(solids, points))
