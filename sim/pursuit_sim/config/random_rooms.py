"""A distribution of rooms, and the sampler that draws many of them at once. World frame, in m."""

from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, model_validator

from pursuit_sim.config.room import DEFAULT_CLEARANCE, Length, get_walls
from pursuit_sim.config.schema import (
    Integer,
    NonNegative,
    Number,
    Settings,
    broadcast_scalar,
    require_ascending,
)

MAX_RANDOM_OBSTACLES = 32
_PROBE_COUNT = 64  # random start positions with which a room is tested
_MIN_FREE_PROBES = 6
_MAX_SPAN_FRACTION = 0.6  # of the room's side, so that one obstacle cannot divide the room

Floats = NDArray[np.float64]
LengthRange = Annotated[
    tuple[Length, Length], broadcast_scalar(2), AfterValidator(require_ascending)
]
ObstacleCount = Annotated[Integer, Field(ge=0, le=MAX_RANDOM_OBSTACLES)]


class _Shape(NamedTuple):
    width: tuple[float, float]
    length: tuple[float, float]
    top: tuple[float, float]  # above the floor
    full_height_probability: float
    wall_probability: float  # of standing against a wall


_SHAPES = {
    "pillar": _Shape((0.1, 0.7), (0.1, 0.7), (0.8, 2.0), 0.8, 0.1),
    "partition": _Shape((0.03, 0.15), (0.8, 3.0), (1.3, 2.2), 0.4, 0.0),
    "table": _Shape((0.5, 1.2), (0.7, 2.2), (0.45, 1.1), 0.0, 0.3),
    "shelf": _Shape((0.3, 0.7), (0.7, 2.2), (1.2, 2.3), 0.0, 0.6),
    "hanging_box": _Shape((0.2, 1.0), (0.3, 1.5), (1.4, 3.0), 0.5, 0.0),
}
_TABLE_TOP_THICKNESS = 0.05  # of the tables that are open below, which are half of them
_HANGING_BOTTOM = (1.1, 2.4)
_MIN_HANGING_HEIGHT = 0.15


class ObstacleMix(Settings):
    pillar: NonNegative = 0.0
    partition: NonNegative = 0.0
    table: NonNegative = 0.0
    shelf: NonNegative = 0.0
    hanging_box: NonNegative = 0.0

    @model_validator(mode="after")
    def _validate_weights(self) -> Self:
        if not any(weight for _, weight in self):
            raise ValueError("needs a weight above 0; a kind that the mix omits has a weight of 0")
        return self


class RandomRooms(Settings):
    """scenarios/flight-random.yaml explains each key."""

    side: LengthRange = (3.5, 10.0)
    height: LengthRange = (2.0, 4.0)
    ceiling_probability: Annotated[Number, Field(ge=0, le=1)] = 0.7
    obstacle_count: Annotated[
        tuple[ObstacleCount, ObstacleCount], broadcast_scalar(2), AfterValidator(require_ascending)
    ] = (0, 12)
    min_area_per_obstacle: NonNegative = 3.0
    mix: ObstacleMix = ObstacleMix(**dict.fromkeys(_SHAPES, 1.0))
    pool_size: Annotated[Integer, Field(ge=1, le=16384)] = 2048

    @property
    def min_size(self) -> tuple[float, float, float]:
        return self.side[0], self.side[0], self.height[0]


class RoomBatch(NamedTuple):
    """Room k has the first `obstacle_counts[k]` boxes of its row in `lows` and `highs`."""

    sizes: Floats  # (room_count, 3)
    ceilings: NDArray[np.bool_]
    obstacle_counts: NDArray[np.intp]
    lows: Floats  # (room_count, max_obstacle_count, 3)
    highs: Floats


def sample_rooms(
    config: RandomRooms, seed: int, start_insets: Floats, start_clearance: float
) -> RoomBatch:
    """Draw `config.pool_size` rooms, in each of which the pursuer has space to start.

    `start_insets` (2, 3) go from the walls' two corners to those of the start region, and
    `start_clearance` is the distance that a start needs from any obstacle.
    """
    generator, room_count = np.random.default_rng(seed), config.pool_size
    low_size, high_size = np.array([config.side, config.side, config.height]).T
    sizes = generator.uniform(low_size, high_size, (room_count, 3)).round(2)
    sizes = sizes.clip(low_size, high_size)
    ceilings = generator.random(room_count) < config.ceiling_probability
    min_count, max_count = config.obstacle_count
    areas = sizes[:, 0] * sizes[:, 1]
    capacities = (areas / max(config.min_area_per_obstacle, 1e-3)).clip(min_count, max_count)
    counts = generator.integers(min_count, capacities.astype(int), endpoint=True)
    lows, highs = _sample_boxes(generator, config.mix, sizes[:, None], (room_count, max_count))

    # The last obstacles of a room are dropped until enough start positions are free.
    low, high = np.add(get_walls(sizes), start_insets[:, None])
    probes = generator.uniform(low, high, (_PROBE_COUNT, room_count, 3)).astype(np.float32)
    clearance = max(start_clearance, 3**0.5 * DEFAULT_CLEARANCE)
    is_free = np.ones((_PROBE_COUNT, room_count), bool)
    for index in range(max_count):
        low, high = (corners[:, index].astype(np.float32) for corners in (lows, highs))
        offsets = probes - np.minimum(np.maximum(probes, low), high)
        is_free &= np.einsum("ijk,ijk->ij", offsets, offsets) > clearance**2
        is_full = is_free.sum(axis=0) < _MIN_FREE_PROBES
        counts[is_full] = np.minimum(counts[is_full], index)
    return RoomBatch(sizes, ceilings, counts, lows, highs)


def _sample_boxes(
    generator: np.random.Generator, mix: ObstacleMix, sizes: Floats, shape: tuple[int, int]
) -> tuple[Floats, Floats]:
    """Return the lowest and highest corners, each `shape` + (3,). Boxes may overlap."""
    names, weights = list(_SHAPES), np.array([getattr(mix, name) for name in _SHAPES])
    kinds = generator.choice(len(names), shape, p=weights / weights.sum())
    widths, lengths, tops, full_height_probabilities, wall_probabilities = (
        np.array(column)[kinds] for column in zip(*_SHAPES.values(), strict=True)
    )

    def draw_between(ranges: Floats) -> Floats:
        return generator.uniform(ranges[..., 0], ranges[..., 1])

    def draw_events(probabilities: Floats | float) -> NDArray[np.bool_]:
        return generator.random(shape) < probabilities

    # The long side runs along x or y, and so does a wall that the box stands against.
    is_thin_axis = draw_events(0.5)[..., None] == (True, False)
    extents = np.where(is_thin_axis, *(draw_between(r)[..., None] for r in (widths, lengths)))
    extents = np.minimum(extents, _MAX_SPAN_FRACTION * sizes[..., :2])
    offsets = generator.uniform(-1, 1, (*shape, 2))
    is_at_wall = is_thin_axis & draw_events(wall_probabilities)[..., None]
    centres = np.where(is_at_wall, np.sign(offsets), offsets) * (sizes[..., :2] - extents) / 2

    heights = sizes[..., 2]
    top = np.where(draw_events(full_height_probabilities), heights, draw_between(tops))
    top = np.minimum(top, heights)
    is_open_table = (kinds == names.index("table")) & draw_events(0.5)
    bottom = np.where(is_open_table, top - _TABLE_TOP_THICKNESS, 0.0)
    hanging = np.minimum(generator.uniform(*_HANGING_BOTTOM, shape), top - _MIN_HANGING_HEIGHT)
    bottom = np.where(kinds == names.index("hanging_box"), hanging, bottom)
    return np.dstack((centres - extents / 2, bottom)), np.dstack((centres + extents / 2, top))
