"""A camera renderer with separate intrinsics for each environment."""

from typing import Any

import newton
import torch
import warp as wp
from isaaclab.utils.math import matrix_from_quat
from isaaclab_newton.renderers import NewtonWarpRenderer
from torch import Tensor

from pursuit_sim.constants import IMAGE_SIZE

_PIXEL_COUNT = IMAGE_SIZE**2


class PerEnvIntrinsicsRenderer(NewtonWarpRenderer):
    """Renders `depth` and segmentation through each camera's `data.intrinsic_matrices`.

    The base class shares one set of rays between all worlds. This one passes each world's own rays
    to Newton's ray query, which uses the same shapes and bounding volume hierarchy.
    """

    def update_camera(
        self, render_data: Any, positions: Any, orientations: Any, intrinsics: Any
    ) -> None:
        render_data.camera_state = positions, orientations, intrinsics

    def _launch_render(self, render_data: Any) -> None:
        position_w, quaternion, intrinsics = (array.torch for array in render_data.camera_state)
        # The task moves a camera beyond the clipping range when it does not need its image.
        env_ids = torch.nonzero(position_w.norm(dim=1) < render_data.far_clip)[:, 0]
        directions_b = _get_ray_directions(intrinsics[env_ids])
        directions_w = directions_b @ matrix_from_quat(quaternion[env_ids]).mT
        origins_w = position_w[env_ids].repeat_interleave(_PIXEL_COUNT, dim=0)
        distances = position_w.new_empty(len(env_ids), _PIXEL_COUNT)
        shape_ids = torch.empty_like(distances, dtype=torch.int32)
        newton.intersect_ray(
            self.backend.model,
            ray_origins=wp.from_torch(origins_w, wp.vec3),
            ray_directions=wp.from_torch(directions_w.view(-1, 3), wp.vec3),
            ray_worlds=wp.from_torch(env_ids.int().repeat_interleave(_PIXEL_COUNT)),
            out_dist=wp.from_torch(distances.view(-1)),
            out_shape_id=wp.from_torch(shape_ids.view(-1)),
        )
        # For a miss, the query returns -1 as distance and shape, and the camera 0 as depth.
        depth = distances.clamp_(min=0).mul_(directions_b[..., 0])
        for image, values, miss_value in (
            (render_data.outputs.forward_depth_image, depth, 0),
            (render_data.outputs.shape_index_image.view(wp.int32), shape_ids, -1),
        ):
            wp.to_torch(image).view(-1, _PIXEL_COUNT).fill_(miss_value)[env_ids] = values
        render_data._convert_segmentation()


def _get_ray_directions(intrinsics: Tensor) -> Tensor:
    """Return unit vectors (camera_count, pixel_count, 3), with x forward, y left and z up."""
    pixel_centres = torch.arange(IMAGE_SIZE, device=intrinsics.device) + 0.5
    left, up = (
        (intrinsics[:, axis, 2, None] - pixel_centres) / intrinsics[:, axis, axis, None]
        for axis in range(2)
    )
    left, up = left[:, None, :], up[:, :, None]
    forward = (1 + left**2 + up**2).rsqrt()
    return torch.stack([forward, forward * left, forward * up], dim=-1).flatten(1, 2)
