"""An encoder for observations of any vectors and images."""

import torch
from torch import Tensor, nn

from pursuit_training.learning.networks.actor import ObservationEncoder, Tensors

_WIDTH = 64
_MIN_SIDE = 4


def _build_convolutions(height: int, width: int, channels: int) -> nn.Sequential:
    """Return convolutions that halve the image down to `_MIN_SIDE`, and a linear layer."""
    layers = nn.Sequential()
    while min(height, width) >= 2 * _MIN_SIDE:
        output_channels = min(16 << len(layers) // 2, _WIDTH)
        layers.extend([nn.Conv2d(channels, output_channels, 4, stride=2, padding=1), nn.ReLU()])
        height, width, channels = height // 2, width // 2, output_channels
    return layers.extend([nn.Flatten(), nn.Linear(height * width * channels, _WIDTH)])


class GenericEncoder(ObservationEncoder):
    """Encodes each entry of `shapes` separately: (size,) or (height, width, channels)."""

    def __init__(self, shapes: dict[str, tuple[int, ...]]) -> None:
        super().__init__()
        self.size = _WIDTH * len(shapes)
        self.parts = nn.ModuleDict(
            {
                name: nn.Linear(shape[0], _WIDTH)
                if len(shape) == 1
                else _build_convolutions(*shape)
                for name, shape in shapes.items()
            }
        )
        self.norm = nn.LayerNorm(self.size)

    def prepare_inputs(self, observation: Tensors) -> Tensors:
        return observation

    def forward(self, prepared: Tensors) -> Tensor:
        # Channels come first for a convolution; a vector is unchanged.
        features = [part(prepared[name].movedim(-1, 1)) for name, part in self.parts.items()]
        return self.norm(nn.functional.elu(torch.cat(features, dim=1)))
