"""Collective operations of a run's workers. In a single process they do not communicate."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed

from pursuit_sim.utils.errors import RunError


@contextmanager
def _translate_distributed_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        reason = str(error).splitlines()[0]
        raise RunError(
            f"a worker process was lost; the last checkpoint is intact ({reason})"
        ) from None


@dataclass(frozen=True)
class ProcessGroup:
    """The workers of a run, led by rank 0. All must make the same calls in the same order."""

    rank: int = 0
    world_size: int = 1

    def all_reduce_mean(self, values: Tensor) -> Tensor:
        """Replace `values` in place with their mean over all workers, and return them."""
        if self.world_size > 1:
            with _translate_distributed_errors():
                distributed.all_reduce(values)
            values /= self.world_size
        return values

    def compute_moments(self, samples: Tensor) -> tuple[Tensor, Tensor, int]:
        """Return the mean, variance and count of all workers' rows. Each must have equally many."""
        samples, row_count = samples.double(), len(samples) * self.world_size
        mean, mean_square = self.all_reduce_mean(
            torch.stack((samples.mean(0), samples.square().mean(0)))
        )
        return (
            mean,
            (mean_square - mean * mean).clamp(min=0) * row_count / max(row_count - 1, 1),
            row_count,
        )

    def broadcast_object(self, value: Any) -> Any:
        """Return the leader's `value` on every worker."""
        objects = [value]
        if self.world_size > 1:
            with _translate_distributed_errors():
                distributed.broadcast_object_list(objects)
        return objects[0]


SINGLE_PROCESS = ProcessGroup()
