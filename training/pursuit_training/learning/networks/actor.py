"""The actor, and the layers that it has in common with the critics."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import gymnasium
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Normal

from pursuit_training.learning.networks.gru import GRU
from pursuit_training.learning.networks.linear import Linear
from pursuit_training.learning.settings import Network
from pursuit_training.learning.skrl_api import CategoricalMixin, GaussianMixin, Model

Tensors = dict[str, Tensor]


class ObservationEncoder(nn.Module, ABC):
    """Maps an observation to `size` features, in two stages.

    `prepare_inputs` has no parameters, so it runs once per observation and the rollout stores its
    result.
    """

    size: int
    is_graph_safe = True  # whether it meets the conditions of `CudaGraphFunction`

    @abstractmethod
    def prepare_inputs(self, observation: Tensors) -> Tensors:
        """Apply the preprocessing that has no trained parameters to a batch of observations."""

    @abstractmethod
    def forward(self, prepared: Tensors) -> Tensor:
        """Return (batch, size) features."""


def encode_sequences(encoder: ObservationEncoder, prepared: Tensors) -> Tensor:
    """Return (steps, batch, size) features of (steps, batch, ...) inputs."""
    steps = len(next(iter(prepared.values())))
    flat_inputs = {name: values.flatten(0, 1) for name, values in prepared.items()}
    return encoder(flat_inputs).unflatten(0, (steps, -1))


class Head(nn.Module):
    """Layers with ELU, then a linear output that stays float32 under autocast."""

    def __init__(self, input_size: int, widths: Sequence[int], output_size: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential()
        for width in widths:
            self.hidden.extend([Linear(input_size, width), nn.ELU()])
            input_size = width
        self.output = Linear(input_size, output_size)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.hidden(features)
        with torch.autocast(features.device.type, enabled=False):
            return self.output(hidden.float())


class Actor(Model):
    """Encoder, GRU and head. The privileged state is not among its inputs."""

    action_size: int  # elements of a stored action

    def __init__(
        self,
        action_space: gymnasium.Space[Any],
        encoder: ObservationEncoder,
        network: Network,
        auxiliary_size: int = 0,
        device: str = "cpu",
    ) -> None:
        Model.__init__(self, action_space=action_space)
        self.device = torch.device(device)
        self.encoder = encoder
        self.gru = GRU(encoder.size, network.memory)
        self.head = Head(network.memory, network.actor_head, self.num_actions)
        self.auxiliary_head = (
            Head(network.memory, network.actor_head, auxiliary_size) if auxiliary_size else None
        )

    def update_memory(
        self, prepared: Tensors, memory: Tensor, starts: Tensor | None = None
    ) -> Tensor:
        """Return the memory after one step or, given `starts`, after each step of sequences."""
        encoder = self.encoder
        features = encoder(prepared) if starts is None else encode_sequences(encoder, prepared)
        return self.gru(features, memory, starts)

    def compute(self, inputs: dict[str, Any], role: str = "") -> tuple[Tensor, dict[str, Any]]:
        """Return the mean actions or logits, and the new memory."""
        memory = self.update_memory(inputs["observations"], inputs["memory"], inputs.get("starts"))
        return self.head(memory), {"memory": memory}


class GaussianActor(GaussianMixin, Actor):
    """An actor for continuous actions."""

    log_noise_scale: Tensor  # set by the learner's schedule; not stored in checkpoints

    def __init__(
        self, space: Any, encoder: ObservationEncoder, network: Network, *arguments: Any
    ) -> None:
        Actor.__init__(self, space, encoder, network, *arguments)
        GaussianMixin.__init__(self)
        self.action_size = self.num_actions
        self.log_std = nn.Parameter(torch.full((self.num_actions,), network.initial_log_std))
        self.register_buffer("log_noise_scale", torch.zeros(()), persistent=False)

    def compute(self, inputs: dict[str, Any], role: str = "") -> tuple[Tensor, dict[str, Any]]:
        means, outputs = Actor.compute(self, inputs)
        return means, {**outputs, "log_std": self.log_std + self.log_noise_scale}

    def act(self, inputs: dict[str, Any], *, role: str = "") -> tuple[Tensor, dict[str, Any]]:
        """Sample as the mixin does, without the argument validation that synchronises a GPU."""
        means, outputs = self.compute(inputs)
        log_std = outputs["log_std"].clamp(self._g_min_log_std, self._g_max_log_std)
        self._g_distribution = distribution = Normal(means, log_std.exp(), validate_args=False)
        actions = distribution.rsample()
        log_prob = distribution.log_prob(inputs.get("taken_actions", actions)).sum(-1, keepdim=True)
        return actions, {**outputs, "log_std": log_std, "log_prob": log_prob, "mean_actions": means}


class CategoricalActor(CategoricalMixin, Actor):
    """An actor for discrete actions."""

    def __init__(self, *arguments: Any) -> None:
        Actor.__init__(self, *arguments)
        CategoricalMixin.__init__(self)
        self.action_size = 1

    def compute(self, inputs: dict[str, Any], role: str = "") -> tuple[Tensor, dict[str, Any]]:
        logits, outputs = Actor.compute(self, inputs)
        return logits.flatten(0, -2), outputs  # skrl's mixin takes no sequences

    def act(self, inputs: dict[str, Any], *, role: str = "") -> tuple[Tensor, dict[str, Any]]:
        """Sample as the mixin does, for sequences too and without argument validation."""
        logits, outputs = self.compute(inputs)
        self._c_distribution = distribution = Categorical(logits=logits, validate_args=False)
        actions = distribution.sample()
        log_prob = distribution.log_prob(inputs.get("taken_actions", actions).view(-1))
        shape = (*outputs["memory"].shape[:-1], 1)
        return actions.view(shape), {**outputs, "log_prob": log_prob.view(shape)}
