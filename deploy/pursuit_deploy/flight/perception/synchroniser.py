"""Pairing of depth and mask images by stamp, and decimation to the policy's rate."""

import math
from collections import deque

from pursuit_sim.constants import CONTROL_DT

_QUEUE_LENGTH = 16  # images, for a mask that arrives later than its depth image
_REWIND_SECONDS = 1.0  # a larger backward step means that a recording has restarted


class ApproximateTimeSynchroniser[T]:
    """Returns only the newest pair: completing a pair drops all older images."""

    def __init__(self, tolerance: float) -> None:
        """`tolerance` is the maximum difference between the stamps of a pair, in seconds."""
        self._tolerance = tolerance
        self._queues = {
            name: deque[tuple[float, T]](maxlen=_QUEUE_LENGTH) for name in ("depth", "mask")
        }
        self._latest_stamp = self._next_tick = -math.inf

    def restart(self) -> None:
        """Accept the next pair regardless of the rate limit."""
        self._next_tick = -math.inf

    def add(self, name: str, stamp: float, image: T) -> tuple[T, T] | None:
        """Add a "depth" or "mask" image. Return (depth, mask) if it completes a pair that is
        due.
        """
        if stamp < self._latest_stamp - _REWIND_SECONDS:
            self._latest_stamp = self._next_tick = -math.inf
        other_queue = self._queues["mask" if name == "depth" else "depth"]
        nearest = min(other_queue, key=lambda other: abs(other[0] - stamp), default=None)
        if nearest is None or abs(nearest[0] - stamp) > self._tolerance:
            self._queues[name].append((stamp, image))
            return None
        while other_queue.popleft() is not nearest:
            pass
        self._queues[name].clear()
        if not self._is_due(stamp):
            return None
        return (image, nearest[1]) if name == "depth" else (nearest[1], image)

    def _is_due(self, stamp: float) -> bool:
        """Return whether this is the nearest frame to the next tick of a 25 Hz clock."""
        if (gap := stamp - self._latest_stamp) <= 0:
            return False
        self._latest_stamp = stamp
        if stamp < self._next_tick - min(gap, CONTROL_DT) / 2:
            return False
        self._next_tick = (
            stamp if stamp - self._next_tick > CONTROL_DT / 2 else self._next_tick
        ) + CONTROL_DT
        return True
