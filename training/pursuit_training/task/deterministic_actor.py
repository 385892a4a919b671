"""The actor as a plain torch module with the inputs and outputs of a policy file."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from pursuit_training.learning.networks.actor import Actor

_OBSERVATION_KEYS = ("depth", "mask", "previous_action")


class DeterministicActor(nn.Module):
    """Computes mean actions in float32, clipped to [-1, 1]. Puts `network` in evaluation mode."""

    def __init__(self, network: Actor) -> None:
        super().__init__()
        self.actor = network  # the attribute's name prefixes the tensor names in the ONNX file
        self.memory_size = network.gru.size
        self.eval()

    @property
    def network(self) -> Actor:
        """The trained layers: `encoder`, `gru` and `head`."""
        return self.actor

    def forward(
        self, depth: Tensor, mask: Tensor, previous_action: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the actions (batch, 4) and the next memory (batch, memory_size).

        `depth` (m) and `mask` are (batch, 64, 64). `previous_action` and `memory` are zero at the
        start of an episode.
        """
        observation = dict(zip(_OBSERVATION_KEYS, (depth, mask, previous_action), strict=True))
        prepared = self.actor.encoder.prepare_inputs(observation)
        mean, outputs = self.actor.compute({"observations": prepared, "memory": memory})
        return mean.clamp(-1, 1), outputs["memory"]

    @torch.no_grad()
    def step(
        self, observation: Mapping[str, Any], memory: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the action and the next memory for one Gymnasium observation, or for a batch.

        Pass `memory=None` at the start of an episode. In a batch, zero the rows of `memory` whose
        episodes have ended.
        """
        device = self.actor.head.output.weight.device
        depth, mask, previous_action = (
            torch.as_tensor(observation[key], dtype=torch.float32, device=device)
            for key in _OBSERVATION_KEYS
        )
        if memory is None:
            memory = depth.new_zeros(*depth.shape[:-2], self.memory_size)
        if depth.ndim == 3:
            return self(depth, mask, previous_action, memory)
        actions, memories = self(depth[None], mask[None], previous_action[None], memory[None])
        return actions[0], memories[0]
