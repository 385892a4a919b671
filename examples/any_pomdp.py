"""Any POMDP: a cue is shown once, and the agent must repeat it five steps later."""

import gymnasium
import numpy as np

from pursuit_training.pomdp import Agent


class Recall(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(4)  # one of three cues, or nothing
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(3)), 0
        return self.cue, {}

    def step(self, action):
        self.time += 1
        is_last_step = self.time == 6
        return 3, float(is_last_step and action == self.cue), is_last_step, False, {}

    def state(self):  # only the critic reads this
        return np.array([*np.eye(3)[self.cue], self.time])


agent = Agent(Recall, critic="memory-state")
agent.learn(steps=30_000)
print(f"right in {agent.evaluate(episodes=100):.0%} of episodes; guessing gives 33%")
