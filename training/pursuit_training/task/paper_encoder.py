"""The published encoder: three convolutions, a linear layer, the previous action, LayerNorm."""

import torch
from torch import Tensor, nn

from pursuit_sim.constants import ACTION_SIZE
from pursuit_training.learning.networks.actor import ObservationEncoder, Tensors
from pursuit_training.learning.networks.linear import Linear

_CROP_SIZE = 60  # rows and columns: the second convolution's stride never reaches the last four


def build_published_layers(linear: type[nn.Linear]) -> nn.Sequential:
    """Return the published layers, whose input channels are mask and depth."""
    return nn.Sequential(
        nn.Conv2d(2, 32, 8, stride=4),
        nn.ReLU(inplace=True),
        nn.Conv2d(32, 64, 4, stride=2),
        nn.ReLU(inplace=True),
        nn.Conv2d(64, 64, 3),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        linear(1024, 128),
        nn.ELU(),
    )


class PaperEncoder(ObservationEncoder):
    size = 128 + ACTION_SIZE

    def __init__(self) -> None:
        super().__init__()
        self.vision = build_published_layers(Linear)
        self.norm = nn.LayerNorm(self.size)

    def prepare_inputs(self, observation: Tensors) -> Tensors:
        depth, mask = (observation[name][:, :_CROP_SIZE, :_CROP_SIZE] for name in ("depth", "mask"))
        return {
            "depth": (depth / 10).clamp(0, 1).half(),  # in steps of 5 mm or less
            "mask": mask.contiguous(),
            "previous_action": observation["previous_action"],
        }

    def forward(self, prepared: Tensors) -> Tensor:
        features = self.encode_image(prepared["mask"], prepared["depth"])
        return self.norm(torch.cat((features, prepared["previous_action"]), dim=1))

    def encode_image(self, mask: Tensor, depth: Tensor) -> Tensor:
        """Return the output of `vision` for these two channels, by a faster method on a CPU."""
        if torch.jit.is_tracing() or not depth.is_cpu:
            # Channels last in memory, where the convolutions are fastest.
            return self.vision(torch.stack((mask.float(), depth.float()), -1).permute(0, 3, 1, 2))
        first, second, third = (layer for layer in self.vision if isinstance(layer, nn.Conv2d))
        mask, depth = (
            mask[:, :_CROP_SIZE, :_CROP_SIZE].byte().contiguous(),
            depth[:, None, :_CROP_SIZE, :_CROP_SIZE],
        )
        feature_maps = _convolve_folded(depth.float(), first.weight[:, 1:], first)
        _add_mask(feature_maps, mask, first.weight[:, 0])
        feature_maps = third(_convolve_folded(feature_maps.relu_(), second.weight, second).relu_())
        # The last ReLU follows the flattening, so that its gradient has the layout of its input.
        return self.vision[-2:](feature_maps.flatten(1).relu())


def _convolve_folded(feature_maps: Tensor, weight: Tensor, layer: nn.Conv2d) -> Tensor:
    """Convolve with each stride's columns folded into channels: oneDNN is faster at stride 1."""
    row_stride, column_stride = layer.stride

    def fold_columns(planes: Tensor) -> Tensor:
        folded = planes.permute(0, 2, 3, 1).unflatten(2, (-1, column_stride)).flatten(3)
        return folded.contiguous().permute(0, 3, 1, 2)

    return torch.conv2d(
        fold_columns(feature_maps), fold_columns(weight), layer.bias, (row_stride, 1)
    )


def _add_mask(feature_maps: Tensor, mask: Tensor, weight: Tensor) -> None:
    """Add the mask's part of the first convolution, only in the windows where it is non-zero."""
    cells = mask.view(torch.int32).unflatten(1, (-1, 4)).amax(2)  # of 4 x 4 pixels
    pairs = cells[:, 1:] | cells[:, :-1]
    frame, row, column = (pairs[..., 1:] | pairs[..., :-1]).nonzero(as_tuple=True)
    windows = mask.unfold(1, 8, 4).unfold(2, 8, 4)[frame, row, column]
    contributions = nn.functional.linear(windows.flatten(1).float(), weight.flatten(1))
    # Indexing a permuted view in place would make the backward pass copy all of the maps.
    torch.ops.aten.index_put_(
        feature_maps, [frame, None, row, column], contributions, accumulate=True
    )
