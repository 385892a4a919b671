"""The default encoders. Their preprocessing is part of the actor, and so of the exported graph."""

import torch
from torch import Tensor, nn

from pursuit_sim.constants import ACTION_SIZE, IMAGE_SIZE
from pursuit_training.learning.networks.actor import ObservationEncoder, Tensors
from pursuit_training.learning.networks.linear import Linear


class PatchEncoder(ObservationEncoder):
    """A small CNN on pooled inverse depth, concatenated with the moments of the mask.

    The evader covers one or two pixels, so the moments hold all the information of the mask.
    Inverse depth is linear across a plane, so pooling it loses little of a room's geometry.
    """

    _POOL_SIZE = 4
    _GRID_SIZE = IMAGE_SIZE // _POOL_SIZE
    _PATCH_SIZE = 4
    _PATCHES_PER_SIDE = _GRID_SIZE // _PATCH_SIZE
    _INPUT_CHANNELS, _CHANNELS = 1, 16
    _MIN_DEPTH, _MAX_DEPTH = 0.15, 5.0  # m; the evader's distance is clamped to this range
    _SCENE_SIZE, _TARGET_SIZE = 96, 32
    size = _SCENE_SIZE + _TARGET_SIZE

    scene: nn.Module
    patch_order: Tensor
    pooling: Tensor
    centres: Tensor

    def __init__(self) -> None:
        super().__init__()
        pooling = (
            torch.eye(self._GRID_SIZE).repeat_interleave(self._POOL_SIZE, dim=0) / self._POOL_SIZE
        )
        centres = 4 * (torch.arange(IMAGE_SIZE) + 0.5) / IMAGE_SIZE - 2
        side = (self._PATCHES_PER_SIDE, self._PATCH_SIZE)
        patch_order = torch.arange(self._GRID_SIZE**2).view(*side, *side).transpose(1, 2).flatten()
        self.register_buffer("patch_order", patch_order, persistent=False)
        self.register_buffer("pooling", pooling, persistent=False)
        self.register_buffer("centres", centres, persistent=False)
        # A convolution whose stride is its size: as a matrix product it is several times faster.
        self.convolution = Linear(self._INPUT_CHANNELS * self._PATCH_SIZE**2, self._CHANNELS)
        self.scene = Linear(self._PATCHES_PER_SIDE**2 * self._CHANNELS, self._SCENE_SIZE)
        self.target = Linear(8 + ACTION_SIZE, self._TARGET_SIZE)
        self.norm = nn.LayerNorm(self.size)

    def prepare_inputs(self, observation: Tensors) -> Tensors:
        """Return patches and moments, scaled to a standard deviation of about 1."""
        depth = observation["depth"]
        pooled = self._pool_inverse_depth(depth)
        patches = pooled.flatten(1).index_select(1, self.patch_order)
        patches = patches.view(-1, self._PATCHES_PER_SIDE**2, self._PATCH_SIZE**2)

        mask = observation["mask"].to(torch.float32, copy=True)
        column_sums, row_sums = mask.sum(1), mask.sum(2)
        area, centroid_x, centroid_y = (
            row_sums.sum(1),
            column_sums @ self.centres,
            row_sums @ self.centres,
        )
        is_visible, inverse_area = area.clamp(max=1), area.clamp(min=1).reciprocal()
        centroid_x, centroid_y = centroid_x * inverse_area, centroid_y * inverse_area
        has_distance, distance = self._measure_distance(mask, depth, is_visible, inverse_area)
        distance = distance.clamp(self._MIN_DEPTH, self._MAX_DEPTH)
        forward_offset = has_distance * distance / 2
        bearing = (is_visible, centroid_x, centroid_y, has_distance / distance / 2, area.sqrt() / 8)
        target = torch.stack(
            (*bearing, forward_offset, forward_offset * centroid_x, forward_offset * centroid_y),
            dim=1,
        )
        return {
            "patches": self._scale_patches(patches),
            "target": 2 * torch.cat((target, observation["previous_action"]), dim=1),
        }

    def _scale_patches(self, inverse_depth: Tensor) -> Tensor:
        return 2 * (inverse_depth + 0.1).log() + 1

    def _pool_inverse_depth(self, depth: Tensor) -> Tensor:
        rows = depth[:, self._POOL_SIZE // 2 :: self._POOL_SIZE]
        return rows.clamp(min=self._MIN_DEPTH).reciprocal_() @ self.pooling

    def _measure_distance(
        self, mask: Tensor, depth: Tensor, is_visible: Tensor, inverse_area: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return 1 where the evader's depth is known, and that depth. Overwrites `mask`."""
        return is_visible, mask.mul_(depth).flatten(1).sum(1) * inverse_area

    def forward(self, prepared: Tensors) -> Tensor:
        scene = self.scene(self.convolution(prepared["patches"]).relu().flatten(1)).relu()
        return self.norm(torch.cat((scene, self.target(prepared["target"])), dim=1))


class NearestPatchEncoder(PatchEncoder):
    """`PatchEncoder` for a real depth camera, whose invalid pixels read the far limit.

    It pools by the minimum, which ignores those pixels and keeps thin obstacles.
    """

    _INPUT_CHANNELS, _CHANNELS = 2, 32
    _HIDDEN_SIZE = 128
    _MAX_VALID_DEPTH = 15.0  # m
    _RAY_SLOPE = 0.8  # per unit of `centres`, for a field of view of about 120 degrees

    squared_ray_lengths: Tensor

    def __init__(self) -> None:
        super().__init__()
        slopes = self._RAY_SLOPE * self.centres.view(self._GRID_SIZE, -1).mean(1)
        squares = (1 + slopes[:, None] ** 2 + slopes**2).flatten()[self.patch_order]
        self.register_buffer(
            "squared_ray_lengths", squares.view(-1, self._PATCH_SIZE**2), persistent=False
        )
        self.scene = nn.Sequential(
            Linear(self._PATCHES_PER_SIDE**2 * self._CHANNELS, self._HIDDEN_SIZE),
            nn.ReLU(),
            Linear(self._HIDDEN_SIZE, self._SCENE_SIZE),
        )

    def _scale_patches(self, inverse_depth: Tensor) -> Tensor:
        """Add each cell's proximity along its ray, which singles out what is about to be hit."""
        squares = inverse_depth.square()
        proximity = squares / (squares + 2 * self.squared_ray_lengths)
        return torch.cat((super()._scale_patches(inverse_depth), 6 * proximity - 0.5), dim=-1)

    def _pool_inverse_depth(self, depth: Tensor) -> Tensor:
        rows = depth.view(-1, self._GRID_SIZE, self._POOL_SIZE, IMAGE_SIZE).amin(2)
        pairs = torch.minimum(rows[..., 0::2], rows[..., 1::2])
        cells = torch.minimum(pairs[..., 0::2], pairs[..., 1::2])
        return cells.clamp_(min=self._MIN_DEPTH).reciprocal_()

    def _measure_distance(
        self, mask: Tensor, depth: Tensor, is_visible: Tensor, inverse_area: Tensor
    ) -> tuple[Tensor, Tensor]:
        inverse_depth = mask.div_(depth).flatten(1).amax(1)
        has_distance = (inverse_depth > 1 / self._MAX_VALID_DEPTH).float()
        return has_distance, inverse_depth.clamp(min=1 / self._MAX_DEPTH).reciprocal()
