"""Storage for one rollout or a replay buffer, and its division into sequences."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from pursuit_training.learning.networks.actor import Tensors


@dataclass
class Sequences:
    """The inputs of the actor and the critics.

    Shapes are (steps, batch, ...), except `actor_start` and `critic_start`, which are (batch,
    size).
    """

    observations: Tensors  # as the encoder prepared them
    states: Tensor
    starts: Tensor  # true at the first step of an episode
    actor_memories: Tensor  # after reading each observation
    actor_start: Tensor  # before reading the first
    critic_start: Tensor
    live_memories: Tensor  # in a gradient step, the actor's memories with their gradient


@dataclass
class Window:
    """A selection of equally long sequences. Calling it gathers them from a rollout's tensor."""

    rows: Tensor  # (steps, batch) indices into the rollout, flattened over time and environments

    def __call__(self, values: Tensor) -> Tensor:
        return (
            values.flatten(0, 1).index_select(0, self.rows.flatten()).unflatten(0, self.rows.shape)
        )

    def get_first_step(self, values: Tensor) -> Tensor:
        """Return the (batch, ...) values at the first step of each sequence."""
        return values.flatten(0, 1).index_select(0, self.rows[0])


class Rollout:
    """Transition storage. Each tensor is (steps, environments, ...).

    Tensors that belong to an observation have one extra step, for the value that follows the
    rollout. Memories have two: entry t is the memory before observation t, and entry t + 1 the
    memory after it. They are stored without resets; `starts` marks where a reader must zero them.
    The `final_` tensors hold an episode's last frame and state, only where `timed_out` is true.
    """

    def __init__(
        self,
        steps: int,
        prepared: Tensors,
        states: Tensor,
        action_size: int,
        memory_sizes: tuple[int, int],
    ) -> None:
        """Allocate tensors like `prepared` and `states`, which are the batches of one step."""
        self.steps, self.environments = steps, len(states)

        def create_zeros(extra_steps: int, *shape: int) -> Tensor:
            return states.new_zeros(steps + extra_steps, self.environments, *shape)

        # Uninitialised, so that the system commits memory only for the pages that are written.
        self.observations, self.final_observations = (
            {name: sample.new_empty(length, *sample.shape) for name, sample in prepared.items()}
            for length in (steps + 1, steps)
        )
        self.states = states.new_empty(steps + 1, *states.shape)
        self.final_states = states.new_empty(steps, *states.shape)
        self.starts, self.timed_out = create_zeros(1) == 0, create_zeros(0) != 0
        self.actor_memories, self.critic_memories = (create_zeros(2, size) for size in memory_sizes)
        self.actions, self.teacher_actions = (
            create_zeros(1, action_size),
            create_zeros(1, action_size),
        )
        self.log_probs, self.rewards = create_zeros(1), create_zeros(0)

    def get_sequences(self, window: Window) -> Sequences:
        """Return a copy of the sequences that `window` selects."""
        memories = window(self.actor_memories[1:])
        return Sequences(
            observations={name: window(values) for name, values in self.observations.items()},
            states=window(self.states),
            starts=window(self.starts),
            actor_memories=memories,
            actor_start=window.get_first_step(self.actor_memories),
            critic_start=window.get_first_step(self.critic_memories),
            live_memories=memories,
        )

    def slice_steps(self, start: int, stop: int) -> Sequences:
        """Return views of the steps from `start` up to `stop` of every environment."""
        memories = self.actor_memories[start + 1 : stop + 1]
        return Sequences(
            observations={name: values[start:stop] for name, values in self.observations.items()},
            states=self.states[start:stop],
            starts=self.starts[start:stop],
            actor_memories=memories,
            actor_start=self.actor_memories[start],
            critic_start=self.critic_memories[start],
            live_memories=memories,
        )

    def get_final_sequences(self, rows: Tensor, memory: Tensor) -> Sequences:
        """Return the final step of the timeouts at `rows`. `memory` is the actor's before it."""
        window = Window(rows[None])
        return Sequences(
            observations={name: window(values) for name, values in self.final_observations.items()},
            states=window(self.final_states),
            starts=torch.zeros_like(window.rows, dtype=torch.bool),
            actor_memories=memory[None],
            actor_start=memory,
            critic_start=window.get_first_step(self.critic_memories[1:]),
            live_memories=memory[None],
        )

    def sample_minibatches(self, length: int, count: int) -> Iterator[Window]:
        """Shuffle all sequences of `length` steps, and split them into `count` minibatches."""
        order = torch.randperm(self.steps // length * self.environments, device=self.states.device)
        first_rows = (
            order // self.environments * length * self.environments + order % self.environments
        )
        return (
            self._create_window(minibatch_rows, length)
            for minibatch_rows in first_rows.tensor_split(count)
        )

    def sample_replay_window(
        self, length: int, count: int, cursor: int, stored_steps: int
    ) -> Window:
        """Sample `count` sequences of the ring buffer, none of which crosses `cursor`."""
        newer_count, older_count = (
            max(0, cursor + 2 - length),
            max(0, stored_steps - cursor - length),
        )
        indices = torch.randint(
            (newer_count + older_count) * self.environments, (count,), device=self.states.device
        )
        skipped_rows = (cursor + 2 - newer_count) * self.environments
        return self._create_window(
            indices + skipped_rows * (indices >= newer_count * self.environments), length
        )

    def _create_window(self, first_rows: Tensor, length: int) -> Window:
        offsets = torch.arange(length, device=first_rows.device).unsqueeze(1) * self.environments
        return Window(first_rows + offsets)

    def roll_over(self) -> None:
        """Copy the last step's memories and start flags to index 0, for the next rollout."""
        for values in (self.starts, self.actor_memories, self.critic_memories):
            values[0] = values[self.steps]


def estimate_advantages(
    rewards: Tensor, values: Tensor, ended: Tensor, discount: float, gae_lambda: float
) -> Tensor:
    """Return GAE that stops at every episode end, even a timeout. `values` has an extra step."""
    step_discounts = discount * ~ended
    advantages = rewards + step_discounts * values[1:] - values[:-1]
    for step in reversed(range(len(rewards) - 1)):
        advantages[step].addcmul_(step_discounts[step], advantages[step + 1], value=gae_lambda)
    return advantages
