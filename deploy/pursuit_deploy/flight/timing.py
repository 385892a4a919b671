"""Timing utilities of the real-time loops."""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

TICK = 0.02  # s, the period of the vehicle's control loop


def iterate_for(seconds: float) -> Iterator[float]:
    """Yield the elapsed time until it reaches `seconds`."""
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        yield elapsed


def sleep_until(deadline: float) -> float:
    """Return the later of `deadline` and the current time, so a late loop does not catch up."""
    now = time.monotonic()
    time.sleep(max(0.0, deadline - now))
    return max(deadline, now)


@contextmanager
def reduce_interpreter_latency() -> Iterator[None]:
    """Shorten the thread switch interval, and exclude existing objects from garbage collection."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0005)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(interval)
