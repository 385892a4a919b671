"""The agent on environments that are not pursuit."""

import runpy

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from helpers import ROOT
from pursuit_sim import InputError
from pursuit_training.learning.envs.gymnasium_adapter import SpaceCodec
from pursuit_training.pomdp import Agent

SMALL = {"ppo.environments": 16, "ppo.rollout_steps": 8, "ppo.sequence_steps": 4}


class Spot(gymnasium.Env):
    """A spot appears in one half of an image. One step later, the action must point at it."""

    observation_space = spaces.Box(0, 255, (12, 16, 3), np.uint8)
    action_space = spaces.Box(10.0, 20.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.is_last_step = int(self.np_random.integers(2)), False
        image = np.zeros((12, 16, 3), np.uint8)
        image[4:8, 8 * self.side + 2 : 8 * self.side + 6, 1] = 255
        return image, {}

    def step(self, action):
        assert self.action_space.contains(action)
        is_last_step, self.is_last_step = self.is_last_step, True
        reward = is_last_step * (1 - abs(action[0] - 10 - 10 * self.side) / 5)
        return np.zeros((12, 16, 3), np.uint8), reward, is_last_step, False, {}

    def state(self):
        return [self.side, self.is_last_step]


def test_example_is_short_and_learns_a_memory_task():
    path = ROOT / "examples/any_pomdp.py"
    assert len(path.read_text().splitlines()) < 40
    assert runpy.run_path(path)["agent"].evaluate() > 0.95


@pytest.mark.slow
def test_agent_learns_saves_and_loads_with_images_and_continuous_actions(tmp_path):
    agent = Agent(Spot, overrides=SMALL)
    curve = agent.learn(3000)
    assert curve[0]["return"] < 0.4 < 0.9 < agent.evaluate()
    agent.save(tmp_path / "agent.pt")
    loaded = Agent(Spot, overrides=SMALL, seed=1)
    loaded.load(tmp_path / "agent.pt")
    assert loaded.evaluate() == agent.evaluate()
    mismatched = Agent(Spot, "state")
    expected_return = mismatched.evaluate(episodes=4)
    with pytest.raises(InputError, match="does not fit"):
        mismatched.load(tmp_path / "agent.pt")
    assert mismatched.evaluate(episodes=4) == expected_return


@pytest.mark.parametrize(
    ("task", "critic"),
    [
        ("RepeatPreviousEasy", "history-state"),
        ("PositionOnlyPendulumEasy", "observation-state"),
        ("BattleshipEasy", "pursuit_training.ablations.MemoryOnly"),
        ("AutoencodeEasy", "pursuit_training.ablations.NoStopGradient"),
    ],
)
def test_popgym_tasks_train_with_any_critic(task, critic):
    agent = Agent(f"popgym:popgym-{task}-v0", critic, overrides=SMALL | {"ppo.environments": 2})
    agent.learn(32)
    assert agent.learner.steps == 32
    assert -2 < agent.evaluate(episodes=1) <= 1


def test_codec_maps_each_index_to_a_distinct_action_and_encodes_it():
    space = spaces.MultiDiscrete([2, 3], start=[5, -1])
    codec = SpaceCodec(spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 1, (8, 9))), space)
    actions = [codec.decode_action(np.array(choice)) for choice in range(6)]
    assert len({tuple(action) for action, _ in actions if space.contains(action)}) == 6
    encoded = codec.encode_observation({"a": 1, "b": np.ones((8, 9))}, actions[4][1])
    assert (encoded["vector"].tolist(), encoded["image0"].shape) == (
        [0, 1, 0, 0, 0, 0, 1, 0],
        (8, 9, 1),
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("CartPole-v1",), "no privileged state"),
        (("Nowhere-v0",), "no environment Nowhere-v0"),
        ((Spot, "nowhere.Critic"), "no critic nowhere.Critic"),
        ((Spot, "os.system"), "not a subclass"),
        ((Spot, "history-state", "off-policy"), "memory of its own"),
        (("popgym:popgym-RepeatPreviousEasy-v0", None, "off-policy"), "continuous actions"),
    ],
)
def test_agent_rejects_invalid_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        Agent(*arguments)
