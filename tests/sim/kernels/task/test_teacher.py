"""The scripted teacher's capture rate."""

import numpy as np
import pytest

from helpers import (
    LAB,
    make_simulator,
)
from pursuit_sim.constants import Outcome


@pytest.mark.parametrize(
    ("scenario", "min_capture_rate"),
    [("open", 0.95), ("wall", 0.85), (LAB, 0.7), ("flight-random", 0.96), ("pair-random", 0.93)],
)
def test_teacher_captures_around_obstacles(scenario, min_capture_rate):
    sim = make_simulator(scenario, 200)
    actions, outcomes = np.zeros((200, 4), "f4"), np.zeros(200, int)
    while not outcomes.all():
        sim.write_teacher_actions(actions)
        sim.step(actions)
        outcomes = np.where(outcomes, outcomes, sim.env_states["outcome"])
        sim.restart_episodes(sim.env_states["outcome"] != Outcome.RUNNING)
    assert np.mean(outcomes == Outcome.CAPTURE) > min_capture_rate
