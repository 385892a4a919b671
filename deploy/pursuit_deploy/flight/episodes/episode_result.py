"""The result of each episode of a flight, and their summary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pursuit_deploy.evaluation.metrics import (
    describe_outcome,
    get_intervention_counts,
    summarise_task,
)
from pursuit_hardware.telemetry import Float64Array, State
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import CONTROL_DT, Evader, GuardViolation, Outcome


@dataclass
class EpisodeResult:
    """The field names are stored in result files. `trip` is the violation that ended it, if any."""

    episode: int
    evader: Evader | None  # None for an evader that someone else flies
    start: State
    outcome: Outcome = Outcome.RUNNING
    trip: GuardViolation = GuardViolation.NONE
    # One row for each frame: the action, then the body rates and thrust (g) measured before it.
    trace: Float64Array = field(default_factory=lambda: np.empty((0, 8)))
    evader_start: State | None = None  # in a pair
    intervention_count: int = 0
    min_separation: float | None = None  # m
    follow_fraction: float | None = None  # None in a capture task
    # For each row of `trace`, whether an intervention replaced the action.
    braking: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, bool))

    @property
    def seconds(self) -> float:
        return len(self.trace) * CONTROL_DT

    def to_summary(self) -> dict[str, Any]:
        return {
            "episode": self.episode,
            "evader": "tracked" if self.evader is None else self.evader.name.lower(),
            "outcome": self.outcome.name.lower(),
            "guard": self.trip.name.lower() if self.trip else None,
            "seconds": round(self.seconds, 2),
            "interventions": self.intervention_count,
            "min_separation_m": self.min_separation,
            "follow_fraction": self.follow_fraction,
        }

    def __str__(self) -> str:
        task = "capture" if self.follow_fraction is None else "follow"
        suffix = f" ({self.trip.name.lower()})" if self.trip else ""
        outcome = describe_outcome(self.outcome.name.lower(), task)
        parts = [f"{outcome}{suffix} after {self.seconds:.1f} s"]
        if self.follow_fraction is not None:
            parts.append(f"following {self.follow_fraction:.0%} of the time")
        if self.evader_start and self.min_separation is not None:
            parts.append(f"minimum separation {self.min_separation:.2f} m")
        if count := self.intervention_count:
            parts.append(f"{count} intervention{'s' * (count > 1)}")
        return ", ".join(parts)


def summarise_episodes(scenario: Scenario, results: Sequence[EpisodeResult]) -> dict[str, Any]:
    """Return the keys of `summarise_task`, with `trials` and the total of `interventions`."""
    outcomes = np.array([result.outcome for result in results], int)
    intervention_counts = np.array([result.intervention_count for result in results], int)
    summary = summarise_task(
        scenario,
        outcomes,
        np.array([math.inf if r.min_separation is None else r.min_separation for r in results]),
        intervention_counts,
        np.array([result.follow_fraction or 0.0 for result in results]),
    )
    trials = [result.to_summary() for result in results]
    total = int(get_intervention_counts(outcomes, intervention_counts).sum())
    return {"trials": trials, **summary, "interventions": total}
