"""The interaction loop between a skrl agent and an environment."""

import torch

from pursuit_training.learning.skrl_api import ScopedTimer, SequentialTrainer


class HeadlessTrainer(SequentialTrainer):
    """skrl's loop for one agent and an environment that resets itself, without a progress bar.

    Even a disabled tqdm bar starts a thread, and a process that tracks its lock.
    """

    def train(self) -> None:
        agent, env = self.agents, self.env
        agent.enable_training_mode(True)
        observations, states = env.reset()[0], env.state()
        for timestep in range(self.cfg.timesteps):
            counters = {"timestep": timestep, "timesteps": self.cfg.timesteps}
            agent.pre_interaction(**counters)
            with torch.no_grad():
                with ScopedTimer() as timer:
                    actions, _ = agent.act(observations, states, **counters)
                    agent.track_data("Stats / Inference time (ms)", timer.elapsed_time_ms)
                with ScopedTimer() as timer:
                    next_observations, rewards, terminated, truncated, infos = env.step(actions)
                    next_states = env.state()
                    agent.track_data("Stats / Env stepping time (ms)", timer.elapsed_time_ms)
                agent.record_transition(
                    observations=observations,
                    states=states,
                    actions=actions,
                    rewards=rewards,
                    next_observations=next_observations,
                    next_states=next_states,
                    terminated=terminated,
                    truncated=truncated,
                    infos=infos,
                    **counters,
                )
            agent.post_interaction(**counters)
            observations, states = next_observations, next_states
