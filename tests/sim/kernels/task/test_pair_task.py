"""The rules of a pair: two Crazyflies, interventions, downwash, the evader's script, following."""

import numpy as np
import pytest

from helpers import make_simulator
from pursuit_sim import InputError, load_scenario
from pursuit_sim.config.scenario import get_scenario_clearance, require_reachable_capture
from pursuit_sim.constants import Evader, GuardViolation, Outcome
from pursuit_sim.kernels.dynamics.downwash import get_wake_loss
from support.simulation import make_hover_actions

WEIGHT = 0.043 * 9.81
FOLLOW = {"episode.task": "follow", "episode.seconds": 5}


def make_nominal_pair(pursuer, evader, overrides=None):
    """Return a simulator whose two drones hover, the pursuer facing along x."""
    overrides = {"evader.mix": {"hover": 1}} | (overrides or {})
    sim = make_simulator(load_scenario("pair-open", overrides).to_nominal())
    sim.set_drone_state("pursuer", position=pursuer, quaternion=(1, 0, 0, 0))
    sim.set_drone_state("evader", position=evader)
    sim.env_states["path"]["center"] = evader
    sim.reset_heading_targets()
    return sim


@pytest.mark.parametrize(
    ("depth", "radius", "expected"), [(0.4, 0.05, 0.22), (1, 0.05, 0.17), (0.4, 0.25, 0.004)]
)
def test_wake_loss_matches_the_published_jet(depth, radius, expected):
    assert get_wake_loss(depth, radius**2, WEIGHT) == pytest.approx(expected, abs=0.008)
    assert get_wake_loss(-depth, radius**2, WEIGHT) == 0


@pytest.mark.parametrize(("lower", "upper"), [("pursuer", "evader"), ("evader", "pursuer")])
def test_only_the_lower_drone_sinks_in_the_wake(lower, upper):
    sim = make_nominal_pair(**{lower: (0, 0, 0.6), upper: (0, 0, 1.6)})
    for _ in range(3):
        sim.step(make_hover_actions(sim))
    assert sim.get_drone_state(lower, 0).velocity_w[2] < -0.1
    assert not sim.env_states[upper]["wake_loss"].any()


@pytest.mark.parametrize("scenario", ["pair-open", "pair-random"])
def test_both_drones_are_randomised_and_start_clear_of_the_guard(scenario):
    sim = make_simulator(scenario, 500)
    pursuer, evader = sim.env_states["pursuer"], sim.env_states["evader"]
    assert np.linalg.norm((pursuer["position"] - evader["position"])[:, :2], axis=1).min() > 0.8
    for read_value in (
        lambda drone: drone["airframe"]["mass"],
        lambda drone: drone["delay"],
        lambda drone: drone["firmware"]["battery_volts"],
    ):
        assert read_value(evader).std() == pytest.approx(read_value(pursuer).std(), rel=0.15)
        assert abs(np.corrcoef(read_value(pursuer), read_value(evader))[0, 1]) < 0.15
    sim.step(make_hover_actions(sim))
    assert not sim.env_states["violation"].any()


@pytest.mark.parametrize(
    ("offset", "expected"),
    [
        ((0.28, 0, 0), GuardViolation.EVADER),
        ((0.36, 0, 0), GuardViolation.NONE),
        ((0.1, 0, 0.7), GuardViolation.EVADER),
        ((0.1, 0, -0.7), GuardViolation.EVADER),
        ((0.1, 0, 1.5), GuardViolation.NONE),
        ((2.85, 0, 0), GuardViolation.ROOM),
    ],
)
def test_guard_keeps_the_evader_from_the_wake_and_the_walls(offset, expected):
    sim = make_nominal_pair((0, 0, 2), np.add((0, 0, 2), offset), {"room.size": [6, 5, 4]})
    command = sim.check_pair(make_hover_actions(sim)[0], (0, 0, 0), True)
    assert (command.violation, command.is_braking) == (expected, bool(expected))


def test_intervention_brakes_both_drones_then_hands_back_at_a_cost():
    sim = make_nominal_pair((-0.4, 0, 1), (0.5, 0, 1))
    sim.step(make_hover_actions(sim))
    sim.set_drone_state("pursuer", velocity_w=(1.1, 0, 0))
    sim.set_drone_state("evader", velocity_w=(-0.8, 0, 0))
    statuses, rewards = [], []
    while len(statuses) < 2 or statuses[-1].is_braking:
        sim.step(make_hover_actions(sim))
        statuses.append(sim.get_episode_status())
        rewards.append(sim.report[0, 0])
    assert rewards[0] == pytest.approx(-10, abs=0.5)
    assert min(rewards[1:]) > -0.5
    assert 10 < len(statuses) < 75
    # The drones passed within the capture distance, which does not count while braking.
    assert 0.25 < statuses[-1].min_separation < 0.6
    assert {status.outcome for status in statuses} == {Outcome.RUNNING}
    assert statuses[-1].intervention_count == 1


def test_non_finite_action_ends_a_pair_episode_without_reaching_the_motors():
    sim = make_nominal_pair((-1, 0, 1), (1, 0, 1))
    sim.step(np.full((1, 4), np.nan, np.float32))
    status = sim.get_episode_status()
    assert (status.outcome, status.intervention_count) == (Outcome.GUARD, 0)


@pytest.mark.parametrize(
    ("evader", "expected"),
    [
        ((1, 0, 1), 1),
        ((0.55, 0, 1), 0),
        ((1.6, 0, 1), 0),
        ((0.6, 0.9, 1), 1),
        ((0.5, 1, 1), 0),
        ((-1, 0, 1), 0),
    ],
)
def test_follow_fraction_needs_the_distance_and_the_image(evader, expected):
    sim = make_nominal_pair((0, 0, 1), evader, FOLLOW)
    while not (outcome := sim.apply_rules()):
        pass
    status = sim.get_episode_status()
    assert (outcome, status.step_count, status.follow_fraction) == (Outcome.TIMEOUT, 125, expected)


def test_follow_fraction_omits_an_occluded_evader_and_the_first_3_s():
    pillar = {"obstacles": [{"center": [0.6, 0, 1], "size": [0.1, 0.1, 2]}]}
    sim = make_nominal_pair((0, 0, 1), (1.2, 0.5, 1), FOLLOW | pillar)
    for step in range(125):
        if step == 100:
            sim.set_drone_state("evader", position=(1.2, 0, 1))
        sim.apply_rules()
    assert sim.get_episode_status().follow_fraction == 0.5


def test_every_evader_behaviour_moves_and_rarely_needs_the_guard_at_a_surface():
    sim = make_simulator("follow-random", 128)
    actions, surface_violations, speeds = np.zeros((128, 4), "f4"), 0, []
    for _ in range(200):
        sim.write_teacher_actions(actions)
        sim.step(actions)
        surface_violations += np.isin(sim.env_states["violation"], (1, 2)).sum()
        speeds.append(np.linalg.norm(sim.get_drone_state("evader").velocity_w, axis=1))
    kinds, mean_speeds = sim.env_states["path"]["kind"], np.mean(speeds, axis=0)
    assert mean_speeds[kinds == Evader.HOVER].mean() < 0.05
    for kind in (Evader.CIRCLE, Evader.LEMNISCATE, Evader.POTENTIAL_FIELD):
        assert mean_speeds[kinds == kind].mean() > 0.35
    assert surface_violations < 10
    assert sim.report[8].mean() > 0.8 * 125 / 675


def test_real_evader_follows_a_trajectory():
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    rows = np.c_[np.cos(angles), np.sin(angles), 1 + 0.1 * np.sin(angles)].tolist()
    overrides = {"evader.trajectory": rows, "episode.task": "follow"}
    sim = make_simulator("pair-open", 16, overrides=overrides)
    actions, expected = np.zeros((16, 4), "f4"), sim.scenario.sample_trajectory()
    for step in range(200):
        sim.write_teacher_actions(actions)
        sim.step(actions)
        errors = np.linalg.norm(sim.get_drone_state("evader").position - expected[step], axis=1)
        assert step < 50 or np.median(errors) < 0.12
    assert get_scenario_clearance(sim.scenario, expected).min() > 0.5


def test_trajectory_where_the_guard_would_brake_is_refused():
    rows = [[0, 0, 1], [1, 0, 0.3]]
    load_scenario("flight-open", {"evader.trajectory": rows})
    with pytest.raises(InputError, match=r"within 0\.5 m of a surface"):
        load_scenario("pair-open", {"evader.trajectory": rows})


def test_tracked_evader_raises_only_an_inherited_capture_distance(tmp_path):
    path = tmp_path / "tracked.yaml"
    path.write_text("extends: flight-open\nevader: {tracked: true}")
    for scenario in (load_scenario("flight-open", {"evader.tracked": True}), load_scenario(path)):
        assert scenario.episode.capture_distance == 0.6
        require_reachable_capture(scenario)
    explicit = load_scenario(path, {"episode.capture_distance": 0.4})
    path.write_text(explicit.model_dump_json())
    assert load_scenario(path).episode.capture_distance == 0.4
    with pytest.raises(InputError, match=r"is 0\.4 m.*Use 0\.6 m or more"):
        require_reachable_capture(explicit)
    with pytest.raises(InputError, match=r"Use 0\.8 m or more"):
        require_reachable_capture(load_scenario("pair-open", {"guard.evader_margin": 0.5}))


@pytest.mark.parametrize(
    ("scenario", "overrides", "cause"),
    [
        ("pair-open", {"evader.tracked": False}, "tracked: true"),
        ("open", {"evader.tracked": True, "evader.controlled": True}, "airframe.firmware"),
        ("follow-random", {"episode.seconds": 3}, "first 3 s"),
    ],
)
def test_inconsistent_pair_scenario_is_refused(scenario, overrides, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario(scenario, overrides)
