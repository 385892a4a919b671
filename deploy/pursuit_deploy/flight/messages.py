"""Messages between the camera, the policy runner and the vehicle."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

IDLE = -1  # the `episode_index` of a frame between episodes


class Phase(StrEnum):
    """The phase of a flight. The values are logged and published."""

    GROUND = "on the ground"
    ARMING = "arming"
    TAKE_OFF = "taking off"
    SETTLE = "settling"
    HOLD = "holding"
    IDENTIFY = "identifying"
    TRANSIT = "repositioning"
    PURSUE = "pursuing"
    BRAKE = "braking"
    LAND = "landing"
    DESCEND = "descending blind"
    STOP = "stopping"
    DONE = "done"


@dataclass(frozen=True)
class Frame:
    stamp: float
    episode_index: int  # the policy's memory is reset when this changes
    depth: NDArray[np.float32]
    mask: NDArray[np.uint8]


@dataclass(frozen=True)
class Command:
    stamp: float  # of the frame from which the action was computed
    episode_index: int
    action: NDArray[np.float32]
