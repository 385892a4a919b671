"""Distributes indexed tasks over threads, so that none waits long for a slower one.

Each thread first takes the tasks of its range, whose data it has cached, and then steals others.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable

from pursuit_sim.kernels.core.jit import Array, kernel

_NEXT, _END = range(2)
_PADDED_WORDS = 16  # words, so that no two threads' counts share a cache line


@register_jitable
def partition_tasks(task_count: int, thread_count: int) -> Array:
    task_ranges = np.empty((thread_count, _PADDED_WORDS), np.int64)
    for thread in range(thread_count):
        task_ranges[thread, _NEXT] = task_count * thread // thread_count
        task_ranges[thread, _END] = task_count * (thread + 1) // thread_count
    return task_ranges


@intrinsic
def _fetch_and_increment(_: Any, task_range: Any) -> Any:
    """Atomically add 1 to the first item, and give its old value."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(task_range)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", first, first.type.pointee(1), "monotonic")

    return types.int64(task_range), generate_code


@kernel
def acquire_task(task_ranges: Array, thread: np.int64) -> int:
    """Return the index of a task that no thread has acquired, or -1."""
    for offset in range(len(task_ranges)):
        task_range = task_ranges[(thread + offset) % len(task_ranges)]
        task = _fetch_and_increment(task_range)
        if task < task_range[_END]:
            return task
    return -1
