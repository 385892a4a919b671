"""The per-episode results of an evaluation."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class EpisodeRecords:
    """Arrays of shape (episode_count,), indexed by episode."""

    outcomes: NDArray[np.int8]  # values of `Outcome`
    evaders: NDArray[np.int8]  # values of `Evader`
    seconds: NDArray[np.float64]  # simulated duration
    min_separations: NDArray[np.float64]  # m between the centres of the two drones
    returns: NDArray[np.float64]  # undiscounted sum of the scenario's rewards
    intervention_counts: NDArray[np.int64]
    follow_fractions: NDArray[np.float64]  # meaningful in a follow scenario only

    @classmethod
    def create_empty(cls, episode_count: int) -> Self:
        return cls(
            outcomes=np.zeros(episode_count, np.int8),
            evaders=np.zeros(episode_count, np.int8),
            seconds=np.zeros(episode_count),
            min_separations=np.zeros(episode_count),
            returns=np.zeros(episode_count),
            intervention_counts=np.zeros(episode_count, np.int64),
            follow_fractions=np.zeros(episode_count),
        )

    def select_episodes(self, selection: NDArray[Any] | list[int]) -> Self:
        """Return the episodes of `selection`, which is a boolean mask or a list of indices."""
        return type(self)(**{name: values[selection] for name, values in vars(self).items()})
