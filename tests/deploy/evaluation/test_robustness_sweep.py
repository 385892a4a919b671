import numpy as np
import pytest
from PIL import Image

from pursuit_deploy.evaluation.robustness_sweep import (
    AXES,
    Axis,
    create_perturbed_env,
    find_margin,
    run_sweep,
)
from pursuit_sim import load_scenario
from pursuit_sim.config.sections import CameraErrors
from pursuit_sim.simulator import Simulator
from pursuit_sim.utils.errors import InputError

POLICY_SCENARIO = load_scenario("flight-open")


def test_every_episode_is_perturbed_and_guard_model_is_unchanged():
    scenario = load_scenario(POLICY_SCENARIO, {"airframe.mass": 0.05, "randomisation.delay": 0.1})
    env = create_perturbed_env(POLICY_SCENARIO, scenario, 8, "mass", 1.2)
    env.reset(seed=0)
    for _ in range(40):
        env.step(np.ones((8, 4), np.float32))
    env_states, params = env.simulator.env_states, env.simulator.params
    assert env_states["episode"].min() >= 8
    assert env_states["pursuer"]["airframe"]["mass"] == pytest.approx(0.06)
    assert (env_states["pursuer"]["delay"] == 50).all()
    assert params["guard"] == Simulator(POLICY_SCENARIO, 8).params["guard"]
    assert params["thrust_command"][0] == pytest.approx(scenario.thrust_command)


@pytest.mark.parametrize(
    ("axis_name", "value", "read_value", "expected"),
    [
        ("delay", 0.16, lambda sim: sim.env_states["pursuer"]["delay"], 80),
        ("thrust", 0.7, lambda sim: sim.env_states["pursuer"]["airframe"]["rotor_strength"], 0.7),
        ("pose_noise", 0.04, lambda sim: sim.env_states["pursuer"]["position_error"].std(), 0.04),
        ("depth_noise", 0.2, lambda sim: sim.params["depth_noise"], 0.2),
        ("lost_masks", 0.8, lambda sim: sim.env_states["mask_dropped"].mean(), 0.8),
    ],
)
def test_axis_sets_its_parameter(axis_name, value, read_value, expected):
    env = create_perturbed_env(POLICY_SCENARIO, POLICY_SCENARIO, 1000, axis_name, value)
    env.simulator.reset(0)
    assert read_value(env.simulator) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("axis_name", "value", "key"),
    [
        ("invalid_pixels", 0.5, "invalid_pixels"),
        ("invalid_patches", 6, "invalid_patches"),
        ("range", 4, "max_range"),
        ("mounting_angle", 10, "mounting_deg"),
        ("field_of_view", 0.2, "focal_length"),
    ],
)
def test_camera_axis_replaces_only_its_own_range(axis_name, value, key):
    for scenario in (POLICY_SCENARIO, load_scenario("flight-random")):
        env = create_perturbed_env(scenario, scenario, 1, axis_name, value)
        expected = CameraErrors(**dict(scenario.camera_errors or {}) | {key: value})
        assert env.simulator.scenario.camera_errors == expected


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ((1.0, 0.5, 0.96, 1.0, 0.95, 0.9, 1.0), (2, 4)),
        ((0.9, 0.9, 0.9, 0.9, 0.9), (0, 4)),
        ((0.0, 0.0, 0.0, None, 0.0), None),
    ],
)
def test_margin_ends_before_first_failed_point_on_each_side(rates, expected):
    points = [{"value": value, "capture_rate": rate} for value, rate in enumerate(rates)]
    assert find_margin(points, (2, 4), "capture") == expected


def test_sweep_detects_capture_loss_and_writes_plot(flight_policy, tmp_path, monkeypatch):
    for name, axis in AXES.items():
        values = (0.7, 1.0) if name == "mass" else (axis.values[0], axis.values[-1])
        monkeypatch.setitem(AXES, name, Axis(axis.label, values))
    result = run_sweep(flight_policy, tmp_path / "sweep.png", episodes=4)
    rates = {point["value"]: point["capture_rate"] for point in result["sweep"]["mass"]["points"]}
    assert rates[1.0] > rates[0.7]
    assert result["sweep"]["delay"]["trained"] == flight_policy.scenario.randomisation.delay
    assert result["sweep"]["invalid_pixels"]["trained"] == (0, 0)
    assert result["sweep"]["range"]["trained"] == (flight_policy.scenario.camera.far,) * 2
    assert Image.open(result["plot"]).width > 1000
    with pytest.raises(InputError, match=r"\.png"):
        run_sweep(flight_policy, tmp_path / "policy.onnx")
