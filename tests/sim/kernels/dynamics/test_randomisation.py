"""Domain randomisation, frame loss and sensor noise."""

import numpy as np
import pytest

from helpers import make_simulator
from pursuit_sim.constants import GuardViolation
from support.simulation import make_hover_actions


def test_each_episode_randomises_the_drone_but_not_the_action_scale():
    sim = make_simulator("flight-open", 2000)
    airframe = sim.env_states["pursuer"]["airframe"]
    for values, low, high in [
        (airframe["mass"] / 0.0434, 0.92, 1.08),
        (airframe["inertia"] / (25e-6, 28e-6, 49e-6), 0.8, 1.2),
        (airframe["motor_lag"] / 0.065, 0.75, 1.25),
        (airframe["rotor_strength"], 0.95 * 0.98, 1.05 * 1.02),
        (sim.env_states["pursuer"]["firmware"]["battery_volts"], 3.3, 4.1),
        (sim.env_states["pursuer"]["delay"] * 0.002, 0, 0.08),
    ]:
        assert (values.min(), values.max()) == pytest.approx((low, high), abs=0.005)
    sim.step(make_hover_actions(sim))
    np.testing.assert_allclose(
        sim.env_states["pursuer"]["commands"][:, 0, 3], 0.0434 * 9.81, rtol=1e-6
    )


def test_lost_frame_holds_the_command_and_skips_the_policy():
    sim = make_simulator("flight-open", 4000, overrides={"noise.frame_loss": 0.3})
    sim.step(make_hover_actions(sim) + np.float32([0, 0, 0.1, 0]))
    steps = sim.env_states["step"]
    assert (steps == 1).mean() == pytest.approx(0.7, abs=0.03)
    assert (sim.env_states["pursuer"]["commands"][steps == 3, :3, 2] > 0).all()
    assert ((sim.env_states["violation"] == GuardViolation.STALE_FRAME) == (steps == 5)).all()


def test_frame_noise_matches_the_scenario():
    def render_frames(**noise):
        zero_noise = {
            "position": 0,
            "attitude_deg": 0,
            "depth": 0,
            "mask_dropout": 0,
            "frame_loss": 0,
        }
        overrides = {"noise": zero_noise | noise, "evader.size": [0.5, 0.5, 0.5]}
        sim = make_simulator("flight-open", 1000, overrides=overrides)
        return sim.env_states, *sim.render()

    _, depth, mask = render_frames()
    error = (render_frames(depth=0.02)[1] / depth - 1)[depth < 19]
    assert (error.mean(), error.std()) == pytest.approx((0, 0.02), abs=1e-3)
    dropped = mask.any((1, 2)) & ~render_frames(mask_dropout=0.3)[2].any((1, 2))
    assert dropped.mean() == pytest.approx(0.3, abs=0.05)
    env_states, noisy_depth, _ = render_frames(position=0.01, attitude_deg=1)
    assert env_states["pursuer"]["position_error"].std() == pytest.approx(0.01, rel=0.05)
    assert np.degrees(env_states["pursuer"]["attitude_error_b"].std()) == pytest.approx(1, rel=0.05)
    assert (noisy_depth != depth).any((1, 2)).all()
