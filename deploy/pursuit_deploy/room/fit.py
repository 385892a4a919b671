"""The fit of a rectangular room and its obstacles to measured points. Lengths are in m."""

import math
from dataclasses import dataclass

import numpy as np

from pursuit_hardware.frames import TrackerFrame
from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.platforms import REST_HEIGHT
from pursuit_sim.config.room import Obstacle

_OBSTACLE_PADDING = 0.02  # on every side, for the tracker's error
_ANGLE_OFFSETS = np.radians(np.linspace(-25, 25, 5001))  # from the mean direction of the walls


@dataclass(frozen=True)
class Footprint:
    """A rectangle on the floor and the tracker's frame in it, rounded as in a room file."""

    size: tuple[float, float]  # along x, which is the longer side, and along y
    tracker_origin: tuple[float, float, float]
    tracker_heading_deg: float  # -90 to 90
    floor_unevenness: float  # from the lowest measured point on the floor to the highest

    def to_room_position(self, position: Float64Array) -> Float64Array:
        frame = TrackerFrame(self.tracker_origin, math.radians(self.tracker_heading_deg))
        return frame.to_room_position(position)


def fit_footprint(corners: Float64Array, floor_heights: Float64Array) -> Footprint:
    """Return the largest rectangle whose sides each lie inside both corners of their wall.

    `corners` (4, 3) run anticlockwise round a convex quadrilateral, in the tracker frame.
    `floor_heights` are the z of the drone on the floor; the highest defines the floor.
    """
    points = corners[:, 0] + 1j * corners[:, 1]
    edges = np.roll(points, -1) - points
    angles = np.angle((edges / 1j ** np.arange(4)).sum()) + _ANGLE_OFFSETS
    # For each angle, corner 0 is at the lower left and corner 2 at the upper right.
    rotated = points * np.exp(-1j * angles)[:, None]
    low = np.array([rotated.real[:, [0, 3]].max(axis=1), rotated.imag[:, [0, 1]].max(axis=1)])
    high = np.array([rotated.real[:, [1, 2]].min(axis=1), rotated.imag[:, [2, 3]].min(axis=1)])
    best_index = (high - low).clip(min=0).prod(axis=0).argmax()
    low, high, angle = low[:, best_index], high[:, best_index], float(angles[best_index])
    centre = complex(*(low + high) / 2) * np.exp(1j * angle)
    length, width = (np.floor(100 * (high - low)) / 100).tolist()
    if width > length:
        length, width, angle = width, length, angle + math.pi / 2
    heading = math.remainder(-angle, math.pi)
    origin = -centre * np.exp(1j * heading)
    x, y, z = (
        np.round([origin.real, origin.imag, REST_HEIGHT - floor_heights.max()], 3) + 0
    ).tolist()
    heading_deg = round(math.degrees(heading), 2) + 0.0
    return Footprint((length, width), (x, y, z), heading_deg, float(np.ptp(floor_heights)))


def fit_obstacle(outline: Float64Array, bottom: float, top: float) -> Obstacle:
    """Return a box that contains the x and y of `outline` (count, 3), from `bottom` to `top`.

    All are in the room frame. The box is padded, except at the floor, and rounded outwards to cm.
    """
    low = np.append(outline[:, :2].min(axis=0), bottom) - _OBSTACLE_PADDING
    high = np.append(outline[:, :2].max(axis=0), top) + _OBSTACLE_PADDING
    low, high = np.floor(np.round(100 * low, 6)) / 100, np.ceil(np.round(100 * high, 6)) / 100
    low[2] = max(low[2], 0.0)
    center, size = np.round((low + high) / 2, 3) + 0, np.round(high - low, 2)
    return Obstacle(center=center.tolist(), size=size.tolist())
