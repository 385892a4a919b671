"""The pursuit simulator. Importing it registers `Pursuit-v0` with Gymnasium."""

import os

import gymnasium

from pursuit_sim.config.scenario import Scenario, load_scenario
from pursuit_sim.utils.errors import InputError

__all__ = ["InputError", "Scenario", "load_scenario"]

# OpenMP reads this when Numba or torch loads it. By default its threads spin for milliseconds, and
# one other busy process then slows training many times over.
os.environ.setdefault("GOMP_SPINCOUNT", "1500")

gymnasium.register(
    "Pursuit-v0",
    entry_point="pursuit_sim.env:PursuitEnv",
    vector_entry_point="pursuit_sim.env:PursuitVectorEnv",
)
