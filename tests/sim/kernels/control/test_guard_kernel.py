"""The guard in the flight scenarios: start states, violations and adversarial actions."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from helpers import DATA, get_attitude, make_simulator
from pursuit_sim import InputError, load_scenario
from pursuit_sim.config.platforms import RADIUS
from pursuit_sim.config.scenario import get_scenario_clearance
from pursuit_sim.constants import GuardViolation, Mode, Outcome, Vertical
from pursuit_sim.kernels.adapters.emulator import step_emulator
from pursuit_sim.kernels.control.forecast import is_within_margin
from pursuit_sim.kernels.core.dtypes import OBSTACLE, ONBOARD
from support.simulation import make_hover_actions


@pytest.mark.parametrize("scenario", ["flight-open", "flight-wall", "flight-open-plus"])
@pytest.mark.parametrize("tracked", [False, True])
def test_episodes_start_from_a_hover_clear_of_capture_and_the_guard(scenario, tracked):
    sim = make_simulator(scenario, 2000, overrides={"evader.tracked": tracked})
    pursuer, evader = sim.env_states["pursuer"], sim.env_states["evader"]
    assert np.linalg.norm(pursuer["position"] - evader["position"], axis=1).min() > 0.6
    assert get_scenario_clearance(sim.scenario, pursuer["position"]).min() >= 0.5
    sim.step(make_hover_actions(sim))
    assert not sim.env_states["violation"].any()
    assert np.abs(pursuer["velocity_w"]).max() < 0.15


@pytest.mark.parametrize(
    ("state", "violation"),
    [
        ({}, GuardViolation.NONE),
        ({"velocity_w": (1, 0, 0)}, GuardViolation.NONE),
        ({"velocity_w": (3, 0, 0)}, GuardViolation.ROOM),
        ({"velocity_w": (0, 0, -2.5)}, GuardViolation.ROOM),
        ({"velocity_w": (-2.5, 0, 0)}, GuardViolation.OBSTACLE),
        ({"velocity_w": (0, 1.2, 0)}, GuardViolation.EVADER),
        ({"position": (2.72, 0, 1)}, GuardViolation.NONE),
        ({"position": (2.72, 0, 1), "pitch": 30}, GuardViolation.ROOM),
        ({"position": (2.72, 0, 1), "rates_b": (0, 9, 0)}, GuardViolation.ROOM),
        ({"pitch": 42}, GuardViolation.TILT),
        ({"rates_b": (np.nan, 0, 0)}, GuardViolation.NON_FINITE),
    ],
)
def test_guard_violation_ends_the_episode_as_a_failure(state, violation):
    sim = make_simulator("flight-wall", evader="hover", overrides={"evader.tracked": True})
    pursuer = sim.env_states["pursuer"]
    state = {"position": (1.4, 0, 1)} | state
    tilt = Rotation.from_euler("y", state.pop("pitch", 0), degrees=True)
    pursuer["quaternion"] = tilt.as_quat(scalar_first=True)
    sim.env_states["evader"]["position"] = (1.4, 0.8, 1)
    for name, value in state.items():
        pursuer[name] = value
    sim.step(make_hover_actions(sim))
    assert sim.env_states["violation"][0] == violation
    if violation not in (GuardViolation.NONE, GuardViolation.NON_FINITE):
        assert sim.env_states["outcome"][0] == Outcome.GUARD
        assert sim.env_states["reward"][0] < -9


@pytest.mark.parametrize(
    "overrides", [{"guard.margin": 0.1}, {"guard.max_tilt_deg": 60}, {"action.max_body_rate": 6}]
)
def test_scenario_refuses_guard_limits_outside_the_prediction_range(overrides):
    with pytest.raises(InputError, match=next(iter(overrides))):
        load_scenario("flight-open", overrides)


def generate_adversarial_actions(rng, num_envs, hover_actions):
    """Yield uniform, saturated, single-axis or near-hover actions, held for a step to seconds."""
    strategy = rng.integers(0, 4, (num_envs, 1))
    change_probability = rng.choice([1, 0.3, 0.1, 0.02], num_envs)
    amplitude = rng.uniform(0.03, 0.4, (num_envs, 1))
    actions = np.zeros((num_envs, 4), np.float32)
    while True:
        sample = rng.uniform(-1, 1, (num_envs, 4))
        near_hover = hover_actions + amplitude * sample
        candidates = np.choose(
            strategy, [sample, np.sign(sample), np.round(0.8 * sample), near_hover]
        )
        env_mask = (rng.random(num_envs) < change_probability) | ~actions.any(axis=1)
        actions[env_mask] = candidates[env_mask]
        yield actions


@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        ("flight-open", {}),
        ("flight-wall", {}),
        ("flight-open-plus", {}),
        # The heaviest drones that `require_thrust_margin` accepts.
        (DATA / "room-heavy-plus.yaml", {"airframe.mass": 0.0375}),
        ("flight-open", {"airframe.mass": 0.0625}),
    ],
)
def test_guard_prevents_contact_in_1000_adversarial_episodes(scenario, overrides):
    """The guard checks each action. The first violation starts the firmware's position hold."""
    num_envs, rng = 1000, np.random.default_rng(0)
    overrides = overrides | {"evader.tracked": True}
    sim = make_simulator(scenario, num_envs, evader="hover", overrides=overrides)
    env_states, pursuer, evader = (
        sim.env_states,
        sim.env_states["pursuer"],
        sim.env_states["evader"],
    )
    to_thrust_field = sim.scenario.airframe.platform.to_thrust_field
    onboard_states, setpoints = np.zeros((2, num_envs), ONBOARD)
    onboard_states["motors_allowed"], setpoints["mode"] = True, Mode.RATE
    setpoints["target"][:, 2] = to_thrust_field(sim.scenario.airframe.mass * 9.81)
    setpoint_queue = [setpoints.copy()] * 3  # newest first
    min_clearance = min_separation = np.inf
    action_source = generate_adversarial_actions(rng, num_envs, make_hover_actions(sim))

    for step, actions in zip(range(220), action_source, strict=False):
        env_states["pursuer"]["position_error"] = rng.normal(0, 0.005, (num_envs, 3))
        sim.check_pair(actions, 0.0, False)
        rate_mask, command = setpoints["mode"] == Mode.RATE, env_states["pursuer"]["commands"][:, 0]
        targets = np.c_[np.degrees(command[:, :2]), to_thrust_field(command[:, 3])]
        setpoints["target"][rate_mask] = targets[rate_mask]
        setpoints["yaw"][rate_mask] = np.degrees(command[rate_mask, 2])

        hold_mask = rate_mask & ((env_states["violation"] != GuardViolation.NONE) | (step == 125))
        yaw_deg = get_attitude(pursuer).as_euler("xyz", True)[:, 2]
        setpoints["mode"][hold_mask] = Mode.POSITION
        setpoints["vertical"][hold_mask] = Vertical.HEIGHT
        setpoints["target"][hold_mask] = pursuer["position"][hold_mask]
        setpoints["yaw"][hold_mask] = yaw_deg[hold_mask]
        setpoint_queue = [setpoints.copy(), *setpoint_queue[:2]]

        for substep in range(0, 20, 5):
            queue_index = np.maximum(0, (env_states["pursuer"]["delay"] - substep + 19) // 20)
            for name in ("mode", "vertical", "target", "yaw"):
                queued = np.stack([entry[name] for entry in setpoint_queue])
                onboard_states[name] = queued[queue_index, np.arange(num_envs)]
            sim.run_kernel(step_emulator, onboard_states, 5)
            clearance = get_scenario_clearance(sim.scenario, pursuer["position"])
            separation = np.linalg.norm(pursuer["position"] - evader["position"], axis=1)
            min_clearance = np.minimum(min_clearance, clearance.min())
            min_separation = np.minimum(min_separation, separation.min())

    assert np.linalg.norm(pursuer["velocity_w"], axis=1).max() < 0.05  # all are at rest
    assert min_clearance > RADIUS
    assert min_separation > 2 * RADIUS
    assert min_clearance < 0.35  # the actions did approach a surface


def test_guard_finds_a_thin_obstacle_between_the_weakest_and_the_strongest_drone():
    table_top = np.array([(((-1, -1, 0.99), (1, 1, 1.0)),) * 3], OBSTACLE).view(np.recarray)[0]
    assert is_within_margin(table_top.solid, (0, 0, 0.6), (0, 0, 1.4), 0.2)
    assert not is_within_margin(table_top.solid, (0, 0, 0.6), (0, 0, 0.75), 0.2)
