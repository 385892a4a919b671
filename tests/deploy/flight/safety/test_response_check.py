"""Test pulses of a drone with a small thrust margin."""

import numpy as np
import pytest

from helpers import make_simulator
from pursuit_deploy.flight.safety.response_check import build_pulse_actions
from pursuit_sim.constants import GuardViolation
from pursuit_sim.scene.thrust_margin import get_hover_height
from support.flight_testing import HEAVY_PLUS

SETTLING_TOLERANCE = 0.1  # m from the hover height, within which a pulse starts


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        (HEAVY_PLUS, {}),
        (HEAVY_PLUS, {"airframe.mass": 0.0375}),
        ("flight-open-plus", {"airframe.mass": 0.037}),
        ("flight-open", {"airframe.mass": 0.0625, "room.size.2": 2.4}),
    ],
)
def test_guard_accepts_pulses_of_randomised_drones_at_hover_height(scenario, overrides, axis):
    sim = make_simulator(scenario, 300, overrides=overrides | {"noise.frame_loss": 0})
    sim.env_states["pursuer"]["position"] = -0.8, -0.3, get_hover_height(sim.scenario)
    sim.env_states["pursuer"]["position"][:, 2] += np.linspace(-1, 1, 300) * SETTLING_TOLERANCE
    for action in build_pulse_actions(sim.scenario, axis):
        sim.step(np.tile(np.float32(action), (300, 1)))
        violations = sim.env_states["violation"]
        assert not violations.any(), GuardViolation(violations.max())
