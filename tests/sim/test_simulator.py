import numpy as np
import pytest

from helpers import HOVER, make_simulator
from pursuit_sim import load_scenario, state_layout
from pursuit_sim.constants import CONTROL_DT, ROOM_FEATURE_COUNT, STATE_SIZE, GuardViolation
from pursuit_sim.env import PursuitVectorEnv


def test_state_slices_cover_every_index_once():
    # A set, because two slices have a second name for a pair.
    slices = sorted({part for part in vars(state_layout).values() if isinstance(part, slice)})
    assert [i for part in slices for i in range(100)[part]] == list(
        range(STATE_SIZE + ROOM_FEATURE_COUNT)
    )


def test_action_scale_matches_the_kernels():
    simulator = make_simulator("flight-open")
    actions = np.array([[0.5, -2, 1, 0.25], [0, 0, 0, -1]], np.float32)
    simulator.step(actions)
    scale = simulator.scenario.action_scale
    commands = scale.to_command(actions)
    assert commands[0].tolist() == pytest.approx([1.25, -2.5, 1.5, 1.2875 * 0.0434 * 9.81])
    assert simulator.env_states["pursuer"]["commands"][:, 0] == pytest.approx(commands)
    assert scale.to_action(commands) == pytest.approx(actions.clip(-1, 1))


@pytest.mark.parametrize("episode_index", [0, 3])
def test_reset_to_episode_matches_that_episode_of_a_batch(episode_index):
    batch, single = make_simulator("wall", 4, seed=7), make_simulator("wall", 1)
    single.reset_to_episode(7, episode_index)
    assert single.get_episode_status().episode_index == episode_index
    assert (single.states[0] == batch.states[episode_index]).all()


def test_true_airframe_changes_without_the_guards_model():
    simulator = make_simulator("flight-open", 200)
    airframe = simulator.scenario.airframe
    simulator.set_airframe(airframe.model_copy(update={"mass": 0.06}), rotor_strength=0.7)
    simulator.reset(0)
    drawn = simulator.env_states["pursuer"]["airframe"]
    assert drawn["mass"].mean() == pytest.approx(0.06, rel=0.02)
    assert drawn["rotor_strength"].mean() == pytest.approx(0.7, rel=0.02)
    assert simulator.params["guard"]["airframe"]["mass"] == airframe.mass


def test_guard_model_decides_the_violation():
    simulator = make_simulator("flight-open", 1)
    simulator.set_drone_state("pursuer", position=(0, 0, 0.6))
    hover = (0, 0, 0, simulator.scenario.action.hover)
    assert simulator.check_action(hover, is_first=True) == GuardViolation.NONE
    simulator.set_guard_model(lift_range=(0.5, 1.0))
    assert simulator.check_action(hover, is_first=True) == GuardViolation.ROOM


def test_min_separation_includes_a_pass_between_two_frames():
    env = PursuitVectorEnv(1, "open", {"evader.mix": {"hover": 1}}, max_episode_steps=1)
    env.reset(seed=0)
    env.simulator.set_drone_state("evader", position=(0, 0, 1))
    env.simulator.set_drone_state("pursuer", position=(-0.2, 0.3, 1), velocity_w=(10, 0, 0))
    final_info = env.step(HOVER[None])[-1]["final_info"]
    assert final_info["min_separation_m"] == pytest.approx([0.3], abs=0.005)


def test_episode_seconds_include_lost_frames():
    scenario = load_scenario("open", {"episode.seconds": 0.2, "noise.frame_loss": 0.5})
    env = PursuitVectorEnv(8, scenario)
    env.reset(seed=0)
    for _ in range(4):
        if info := env.step(np.tile(HOVER, (8, 1)))[-1]:
            break
    assert info["final_info"]["seconds"][info["_final_info"]] == pytest.approx(5 * CONTROL_DT)
