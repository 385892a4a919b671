"""Adapts a user's `plugins.Encoder` to the learners, and validates its output."""

import torch
from torch import Tensor

from pursuit_sim.constants import ACTION_SIZE, IMAGE_SIZE
from pursuit_sim.utils.errors import InputError
from pursuit_training.learning.networks.actor import ObservationEncoder, Tensors
from pursuit_training.learning.plugin_loader import (
    load_plugin,
    require_tensor,
    translate_plugin_errors,
)
from pursuit_training.plugins import Encoder

_SAMPLE_FRAME_COUNT = 3


def load_encoder_class(name: str) -> type[Encoder]:
    """Import the subclass of `Encoder` that `name` gives as module.Class."""
    return load_plugin(name, Encoder, "encoder")  # type: ignore[type-abstract]


class PluginEncoder(ObservationEncoder):
    """Appends the previous action to a plug-in's features. The rollout stores whole frames."""

    is_graph_safe = False

    def __init__(self, encoder_class: type[Encoder]) -> None:
        super().__init__()
        description = f"the encoder {encoder_class.__module__}.{encoder_class.__qualname__}"
        with translate_plugin_errors(f"{description} cannot be constructed without arguments"):
            self.plugin = encoder_class()
        size = getattr(self.plugin, "size", None)
        if not (isinstance(size, int) and size >= 1):
            raise InputError(
                f"{description} must set `size`, its number of features, to an integer of 1 or "
                f"more, not {size!r}"
            )
        self.size = size + ACTION_SIZE
        with translate_plugin_errors(f"{description} fails on a batch of sample frames"):
            self._validate_output(description)

    def prepare_inputs(self, observation: Tensors) -> Tensors:
        return observation

    def forward(self, prepared: Tensors) -> Tensor:
        features = self._encode_frames(prepared["depth"], prepared["mask"])
        return torch.cat((features.float(), prepared["previous_action"]), dim=1)

    def _encode_frames(self, depth: Tensor, mask: Tensor) -> Tensor:
        # Copies, so that an in-place operation cannot change the stored frames.
        return self.plugin(depth.clone(), mask.to(torch.float32, copy=True))

    @torch.no_grad()
    def _validate_output(self, description: str) -> None:
        """Encode sample frames, which also initialises any lazy layers."""
        shape, generator = (_SAMPLE_FRAME_COUNT, IMAGE_SIZE, IMAGE_SIZE), torch.Generator()
        depth = 0.1 + 5 * torch.rand(shape, generator=generator)
        mask = torch.rand(shape, generator=generator) < 0.01
        mask[0] = False  # the evader is often out of view
        outputs = []
        for frame_count in (_SAMPLE_FRAME_COUNT, 1):
            features = self._encode_frames(depth[-frame_count:], mask[-frame_count:])
            require_tensor(features, (frame_count, self.plugin.size), description)
            outputs.append(features[-1])
        if not torch.allclose(outputs[0], outputs[1], rtol=1e-3, atol=1e-3):
            raise InputError(
                f"{description} returns different features for the same frame in another batch, "
                "so an update could not reproduce the rollout: remove dropout, and replace "
                "BatchNorm with LayerNorm or GroupNorm"
            )
