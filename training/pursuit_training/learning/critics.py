"""The four critics, which differ only in the features that they append to the privileged state."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pursuit_training.learning.networks.actor import Head, ObservationEncoder, encode_sequences
from pursuit_training.learning.networks.gru import GRU
from pursuit_training.learning.plugin_loader import load_plugin
from pursuit_training.learning.rollout import Sequences
from pursuit_training.learning.skrl_api import DeterministicMixin, Model


class Features(nn.Module):
    """The base class of a critic's features. It has none itself, which gives V(s).

    A subclass sets `size` and returns (steps, batch, size) features from `forward`. `new_encoder()`
    creates an encoder of the actor's type, and `memory_size` is the size of the actor's memory.
    """

    size = 0
    recurrent = False  # if true, the features are stored as the critic's memory
    reads_state = True

    def __init__(self, new_encoder: Callable[[], ObservationEncoder], memory_size: int) -> None:
        super().__init__()

    def forward(self, sequences: Sequences) -> Tensor:
        return sequences.states[..., :0]


class ActorMemory(Features):
    """V(s, z): the actor's memory after each observation, through a stop-gradient."""

    def __init__(self, new_encoder: Callable[[], ObservationEncoder], memory_size: int) -> None:
        super().__init__(new_encoder, memory_size)
        self.size = memory_size

    def forward(self, sequences: Sequences) -> Tensor:
        return sequences.actor_memories.detach()


class ObservationFeatures(Features):
    """V(s, o, a): the observation and the previous action, through a separate encoder."""

    def __init__(self, new_encoder: Callable[[], ObservationEncoder], memory_size: int) -> None:
        super().__init__(new_encoder, memory_size)
        self.encoder = new_encoder()
        self.size = self.encoder.size

    def forward(self, sequences: Sequences) -> Tensor:
        return encode_sequences(self.encoder, sequences.observations)


class HistoryFeatures(ObservationFeatures):
    """V(s, h): a second encoder and GRU, trained by the value loss alone."""

    recurrent = True

    def __init__(self, new_encoder: Callable[[], ObservationEncoder], memory_size: int) -> None:
        super().__init__(new_encoder, memory_size)
        self.gru = GRU(self.encoder.size, memory_size)
        self.size = memory_size

    def forward(self, sequences: Sequences) -> Tensor:
        return self.gru(super().forward(sequences), sequences.critic_start, sequences.starts)


CRITICS: dict[str, type[Features]] = {
    "memory-state": ActorMemory,
    "history-state": HistoryFeatures,
    "state": Features,
    "observation-state": ObservationFeatures,
}


def find_features(name: str) -> type[Features]:
    """Return a built-in critic's features, or import the subclass named as module.Class."""
    return CRITICS.get(name) or load_plugin(name, Features, "critic")


class Critic(DeterministicMixin, Model):
    """A state value V or, with an `action_size`, an action value Q."""

    def __init__(
        self, state_size: int, features: Features, head: Sequence[int], action_size: int = 0
    ) -> None:
        Model.__init__(self, state_space=state_size)
        DeterministicMixin.__init__(self)
        self.features = features
        self.memory_size = features.size if features.recurrent else 0
        self.head = Head(features.reads_state * state_size + features.size + action_size, head, 1)

    def compute(self, inputs: dict[str, Any], role: str = "") -> tuple[Tensor, dict[str, Any]]:
        """Return the values (steps, batch) and the critic's memory, which may be empty."""
        features = self.features(inputs["sequences"])
        head_inputs = [inputs["states"], features] if self.features.reads_state else [features]
        head_inputs += [inputs["taken_actions"]] if "taken_actions" in inputs else []
        values = self.head(torch.cat(head_inputs, dim=-1)).squeeze(-1)
        return values, {"memory": features[..., : self.memory_size]}
