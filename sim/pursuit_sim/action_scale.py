"""Conversion between actions, each in [-1, 1], and commands in rad/s and N."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def to_thrust(action: Any, min_thrust: float, max_thrust: float) -> Any:
    """Convert a thrust action to the unit of the limits. The kernels compile this function too."""
    return min_thrust + (max_thrust - min_thrust) * (action + 1.0) / 2


def to_thrust_action(thrust: Any, min_thrust: float, max_thrust: float) -> Any:
    """Invert `to_thrust`."""
    return 2 * (thrust - min_thrust) / (max_thrust - min_thrust) - 1


@dataclass(frozen=True)
class ActionScale:
    """Actions and commands are (..., 4): roll, pitch and yaw rate in the body frame, and thrust."""

    max_body_rate: tuple[float, float, float]  # rad/s
    thrust_range: tuple[float, float]  # N, for thrust actions of -1 and 1

    def to_command(self, action: ArrayLike, clip: bool = True) -> NDArray[np.float64]:
        values = np.array(action, np.float64)
        if clip:
            values.clip(-1.0, 1.0, out=values)
        values[..., :3] *= self.max_body_rate
        values[..., 3] = to_thrust(values[..., 3], *self.thrust_range)
        return values

    def to_action(self, command: ArrayLike, clip: bool = True) -> NDArray[np.float64]:
        values = np.array(command, np.float64)
        values[..., :3] /= self.max_body_rate
        values[..., 3] = to_thrust_action(values[..., 3], *self.thrust_range)
        return values.clip(-1.0, 1.0) if clip else values
