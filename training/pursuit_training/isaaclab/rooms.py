"""A room as axis-aligned boxes, and each Newton world's own boxes for `random_rooms`.

An array of boxes is (..., 2, 3): the lowest and the highest corner, in m in the world frame.
"""

import re
from typing import Any

import torch
import warp as wp
from torch import Tensor

from pursuit_sim.config.room import stack_solids
from pursuit_sim.config.scenario import Scenario

BOX_PREFIX = "room_box_"  # of the prim name, which ends with the box's index
_BOUNDARY_COUNT = 6
_CEILING_INDEX = 5
_WALL_THICKNESS = 0.001  # m
_PLACEHOLDER_SIZE = 0.1  # m


def get_initial_boxes(scenario: Scenario) -> Tensor:
    """Return the boxes of a fixed room or, with `random_rooms`, as many as any room needs."""
    boundary = _get_boundary_boxes(torch.tensor(scenario.room.size, dtype=torch.float64))
    if scenario.random_rooms:
        # Newton builds its bounding volume hierarchy once, and later only refits it. Adjacent
        # placeholders put all obstacles in one subtree.
        indices = torch.arange(scenario.random_rooms.obstacle_count[1])[:, None, None]
        solids = _PLACEHOLDER_SIZE * (indices * torch.eye(3)[0] + torch.tensor([[0], [1]]))
        return torch.cat([boundary, solids])
    solids = torch.stack([*map(torch.from_numpy, stack_solids(scenario.obstacles))], dim=1)
    return torch.cat([boundary if scenario.room.ceiling else boundary[:_CEILING_INDEX], solids])


def _get_boundary_boxes(sizes: Tensor) -> Tensor:
    """Return thin boxes just outside rooms of `sizes` (..., 3): four walls, floor and ceiling."""
    walls = sizes[..., None, :] * sizes.new_tensor([[-0.5, -0.5, 0], [0.5, 0.5, 1]])
    boxes = torch.stack([walls] * _BOUNDARY_COUNT, dim=-3)
    for index in range(_BOUNDARY_COUNT):
        axis, side = divmod(index, 2)
        offsets = sizes.new_tensor([side - 1, side]) * _WALL_THICKNESS
        boxes[..., index, :, axis] = walls[..., side, axis, None] + offsets
    return boxes


class RoomShapes:
    """Moves and resizes the shapes of `get_initial_boxes` in each world of a Newton `model`."""

    def __init__(self, model: Any) -> None:
        self._positions = wp.to_torch(model.shape_transform)[:, :3]
        self._half_sizes = wp.to_torch(model.shape_scale)
        worlds = model.shape_world.numpy().tolist()
        boxes = sorted(
            (worlds[shape_id], int(match[1]), shape_id)
            for shape_id, label in enumerate(model.shape_label)
            if (match := re.search(rf"/{BOX_PREFIX}(\d+)/", label))
        )
        shape_ids = torch.tensor(
            [shape_id for *_, shape_id in boxes], device=self._positions.device
        )
        self._shape_ids = shape_ids.view(model.world_count, -1)

    def set_rooms(self, env_ids: Tensor, rooms: Tensor, solids: Tensor) -> None:
        """Set the rooms of `env_ids`, from their rows of `external_physics.write_rooms`' outputs.

        The camera refits its bounding volume hierarchy only after a body has moved.
        """
        sizes, has_ceiling, obstacle_counts = rooms[:, :3], rooms[:, 3], rooms[:, 4:]
        boxes = torch.cat([_get_boundary_boxes(sizes), solids], dim=1)
        is_used = (
            torch.arange(boxes.shape[1], device=boxes.device) < _BOUNDARY_COUNT + obstacle_counts
        )
        is_used[:, _CEILING_INDEX] = has_ceiling != 0
        # An unused box is a point below the floor. A distant one would enlarge bounding volumes.
        hidden_point = boxes.new_tensor([0, 0, -2 * _WALL_THICKNESS])
        low, high = torch.where(is_used[..., None, None], boxes, hidden_point).unbind(2)
        shape_ids = self._shape_ids[env_ids]
        self._positions[shape_ids], self._half_sizes[shape_ids] = (low + high) / 2, (high - low) / 2
