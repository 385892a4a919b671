"""Reuses memory for new arrays: page faults cost more than rendering a frame."""

import math
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_CACHE_LINE = 64  # bytes; a vector that straddles two costs twice as much to store
_MAX_FREE_BUFFERS = 2


class BufferPool:
    """Makes unfilled arrays of one shape. Memory is used again only once nothing refers to it."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._shape, self._dtype = shape, np.dtype(dtype)
        self._free_buffers: deque[memoryview] = deque(maxlen=_MAX_FREE_BUFFERS)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with no spare memory, since a memoryview cannot be pickled."""
        return type(self), (self._shape, self._dtype)

    def __call__(self) -> NDArray[Any]:
        memory = self._free_buffers.pop() if self._free_buffers else self._allocate_buffer()
        # Every view of this array refers to it, as it is the first whose base is not an array.
        array = np.frombuffer(memory, self._dtype)
        weakref.finalize(array, self._free_buffers.append, memory)
        return array.reshape(self._shape)

    def _allocate_buffer(self) -> memoryview:
        size = math.prod(self._shape) * self._dtype.itemsize
        raw = np.empty(size + _CACHE_LINE, np.uint8)
        return raw[-raw.ctypes.data % _CACHE_LINE :][:size].data
