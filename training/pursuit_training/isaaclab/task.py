"""The task as a `DirectRLEnv`.

Isaac Lab integrates the rigid bodies and renders. The controllers, motors, rules and sensor noise
are the kernels of `pursuit_sim`.
"""

from collections.abc import Callable
from typing import Any

import torch
from isaaclab.envs import DirectRLEnv
from isaaclab.utils.math import quat_from_matrix
from isaaclab_newton.physics import NewtonManager
from torch import Tensor
from torch.nn.functional import normalize

from pursuit_sim.config.scenario import load_scenario
from pursuit_sim.constants import ACTION_SIZE, IMAGE_SIZE, SUBSTEPS
from pursuit_sim.env import clip_actions, create_spaces
from pursuit_sim.kernels.adapters import external_physics
from pursuit_sim.simulator import REPORT_ROWS, Simulator
from pursuit_training.isaaclab.config import PursuitTaskCfg
from pursuit_training.isaaclab.rooms import RoomShapes
from pursuit_training.isaaclab.scene import (
    DRONE_NAMES,
    MAX_RAY_LENGTH,
    add_scene_assets,
    has_random_intrinsics,
)
from pursuit_training.task.cuda_env import to_kernel_array


class PursuitTask(DirectRLEnv):
    """Observations are `policy` (depth, mask, previous_action) and `critic` (the state).

    After each step, `extras` holds `outcome`, `evader`, `interventions` and `follow_fraction` as
    they were before any reset, and `final_obs` if the step reset an episode. `states` and `report`
    are the simulator's outputs, which every step and reset overwrites.
    """

    def __init__(self, cfg: PursuitTaskCfg, render_mode: str | None = None, **kwargs: Any) -> None:
        self.scenario = scenario = load_scenario(cfg.scenario)
        cfg, num_envs = cfg.copy(), cfg.scene.num_envs
        cfg.episode_length_s = scenario.episode.seconds
        cfg.observation_space, cfg.action_space, cfg.state_space = create_spaces(scenario)
        add_scene_assets(cfg.scene, scenario)
        self._seed: int | None = None
        self._needs_full_reset = True
        super().__init__(cfg, render_mode, **kwargs)

        self.simulator = Simulator(scenario, num_envs, self.device)
        self._drones = [self.scene[name] for name in DRONE_NAMES]
        if scenario.random_rooms:
            self._room_shapes = RoomShapes(NewtonManager.get_model())
        if has_random_intrinsics(scenario):
            # `set_intrinsic_matrices` rejects non-square pixels, and reading `data` can render.
            self._intrinsics = self.scene["camera"].data.intrinsic_matrices.torch
        with torch.device(self.device):
            self.actions = torch.zeros(num_envs, ACTION_SIZE)
            self.states = torch.zeros(num_envs, scenario.state_size)
            self.report = torch.zeros(len(REPORT_ROWS), num_envs, dtype=torch.float64)
            self._active_mask = torch.zeros(num_envs, dtype=torch.bool)  # awaiting its next frame
            self._wrenches = torch.zeros(len(DRONE_NAMES), 2, num_envs, 3)
            self._depth = torch.zeros(num_envs, IMAGE_SIZE, IMAGE_SIZE)
            self._mask = torch.zeros_like(self._depth, dtype=torch.uint8)
            self._stale_mask = torch.ones(num_envs, dtype=torch.bool)  # moved since its last render
        self.simulator.set_output_buffers(
            to_kernel_array(self.states), to_kernel_array(self.report)
        )
        self._substep = 0

    def seed(self, seed: int = -1) -> int:
        """Seed the episodes of the next reset, without reading or seeding a global generator."""
        self._seed, self._needs_full_reset = (None if seed == -1 else seed), True
        return seed

    def restart_episodes(self, env_ids: Tensor) -> None:
        """Start the next episode in `env_ids` (int32), for use without `cfg.auto_reset`."""
        self._reset_idx(env_ids)

    def render_images(self) -> tuple[Tensor, Tensor]:
        """Return the current depth and mask images, in buffers that the next call overwrites."""
        if self._stale_mask.any():
            self._render_stale_images()
        return self._depth, self._mask

    # Overrides of `DirectRLEnv`, in the order of a step.

    def _pre_physics_step(self, actions: Tensor) -> None:
        self.actions.copy_(clip_actions(actions.detach(), tuple(self.actions.shape)))
        self.extras: dict[str, Any] = {}
        self._active_mask.fill_(True)
        self._stale_mask.fill_(True)
        self._run_kernel(external_physics.pre_physics_step, self._active_mask, self.actions)

    def _apply_action(self) -> None:
        self._run_kernel(
            external_physics.compute_wrenches,
            self._active_mask,
            self._read_bodies(),
            self._substep,
            self._wrenches,
        )
        self._substep = (self._substep + 1) % SUBSTEPS
        for drone, (force_b, torque_b) in zip(self._drones, self._wrenches, strict=True):
            drone.permanent_wrench_composer.set_forces_and_torques_index(
                forces=force_b[:, None], torques=torque_b[:, None]
            )

    def _get_dones(self) -> tuple[Tensor, Tensor]:
        while True:
            bodies = self._read_bodies()
            outputs = (self.states, self.report)
            self._run_kernel(
                external_physics.post_physics_step, self._active_mask, bodies, *outputs
            )
            if not self._active_mask.any():
                break
            self._step_over_lost_frame(bodies)
        for name in ("outcome", "evader", "interventions"):
            self.extras[name] = self._get_report_row(name).long()
        self.extras["follow_fraction"] = self._get_report_row("follow_fraction").float()
        terminated = self._get_report_row("terminated").bool()
        return terminated, self.extras["outcome"].bool() & ~terminated

    def _get_rewards(self) -> Tensor:
        return self._get_report_row("reward").float()

    def _reset_envs_from_buffer(self) -> Tensor:
        if self.cfg.auto_reset:
            return super()._reset_envs_from_buffer()
        return torch.empty(0, dtype=torch.int32, device=self.device)

    def _reset_idx(self, env_ids: Tensor) -> None:
        super()._reset_idx(env_ids)
        env_mask = torch.zeros_like(self._active_mask).index_fill_(0, env_ids.long(), True)
        if self._needs_full_reset:
            self.simulator.reset(self._seed)
            self._needs_full_reset = False
        else:
            self.simulator.restart_episodes(to_kernel_array(env_mask))
        self.actions[env_mask] = 0.0
        self._stale_mask |= env_mask
        if self.scenario.random_rooms:
            self._write_rooms(env_ids, self.scenario.random_rooms.obstacle_count[1])
        if has_random_intrinsics(self.scenario):
            self._write_intrinsics()

        shape = (self.num_envs, len(DRONE_NAMES))
        bodies = torch.empty(*shape, external_physics.BODY_SIZE, device=self.device)
        masses = torch.empty(*shape, 4, device=self.device)  # mass, then moments of inertia
        self._run_kernel(external_physics.write_bodies, bodies, masses)
        for drone, mass in zip(self._drones, masses[env_ids].unbind(1), strict=True):
            inertias = torch.diag_embed(mass[:, 1:]).reshape(-1, 1, 9)
            drone.set_masses_index(masses=mass[:, :1].contiguous(), env_ids=env_ids)
            drone.set_inertias_index(inertias=inertias, env_ids=env_ids)
        self._write_bodies(bodies, env_ids)

    def _get_observations(self) -> dict[str, Any]:
        depth, mask = self.render_images()
        observation = {"depth": depth, "mask": mask, "previous_action": self.actions}
        return {
            "policy": {name: values.clone() for name, values in observation.items()},
            "critic": self.states.clone(),
        }

    # Data exchange between Isaac Lab and the kernels.

    def _run_kernel(self, kernel: Callable[..., None], *arguments: Any) -> None:
        arrays = (to_kernel_array(a) if isinstance(a, Tensor) else a for a in arguments)
        self.simulator.run_kernel(kernel, *arrays)

    def _get_report_row(self, name: str) -> Tensor:
        return self.report[REPORT_ROWS.index(name)]

    def _step_over_lost_frame(self, bodies: Tensor) -> None:
        """Run another control step in the environments whose frame was lost.

        Isaac Lab always steps all environments, so the others are then restored to `bodies`.
        """
        self._run_kernel(external_physics.pre_physics_step, self._active_mask, self.actions)
        for _ in range(SUBSTEPS):
            self._apply_action()
            self.scene.write_data_to_sim()
            self.sim.step(render=False)
            self.scene.update(self.physics_dt)
        if len(inactive_ids := torch.nonzero(~self._active_mask)[:, 0].int()):
            self._write_bodies(bodies, inactive_ids)

    def _read_bodies(self) -> Tensor:
        """Return both drones' poses and velocities, as `external_physics` defines `bodies`."""
        # XPBD updates the body state, but leaves the root state stale.
        parts = [
            part.torch
            for drone in self._drones
            for part in (drone.data.body_link_pose_w, drone.data.body_com_vel_w)
        ]
        shape = (self.num_envs, len(DRONE_NAMES), external_physics.BODY_SIZE)
        return torch.cat(parts, dim=-1).view(shape)

    def _write_bodies(self, bodies: Tensor, env_ids: Tensor) -> None:
        for drone, body in zip(self._drones, bodies[env_ids].unbind(1), strict=True):
            pose, velocity = body[:, :7].contiguous(), body[:, 7:].contiguous()
            drone.write_root_pose_to_sim_index(root_pose=pose, env_ids=env_ids)
            drone.write_root_velocity_to_sim_index(root_velocity=velocity, env_ids=env_ids)
        self.sim.forward()

    def _write_rooms(self, env_ids: Tensor, max_obstacle_count: int) -> None:
        rooms = torch.empty(self.num_envs, 5, device=self.device)
        solids = torch.empty(self.num_envs, max_obstacle_count, 2, 3, device=self.device)
        self._run_kernel(external_physics.write_rooms, rooms, solids)
        self._room_shapes.set_rooms(env_ids, rooms[env_ids], solids[env_ids])

    def _write_intrinsics(self) -> None:
        focal_lengths = torch.empty(self.num_envs, 2, device=self.device)
        self._run_kernel(external_physics.write_focal_lengths, focal_lengths)
        self._intrinsics[:, 0, 0], self._intrinsics[:, 1, 1] = focal_lengths.T

    def _render_stale_images(self) -> None:
        """Render the environments in `_stale_mask`, from the pose that a tracker would report."""
        camera_poses = torch.empty(self.num_envs, 3, 3, device=self.device)
        self._run_kernel(external_physics.write_camera_poses, camera_poses)
        position_w, forward_w, up_w = camera_poses.unbind(1)
        # The sensed axes are orthogonal only to first order, and Isaac Lab needs an exact rotation.
        forward_w, left_w = normalize(forward_w), normalize(torch.linalg.cross(up_w, forward_w))
        rotation = torch.stack([forward_w, left_w, torch.linalg.cross(forward_w, left_w)], dim=-1)
        # Isaac Lab always renders all environments, but a ray far outside the room is cheap.
        position_w = torch.where(self._stale_mask[:, None], position_w, 2 * MAX_RAY_LENGTH)
        camera = self.scene["camera"]
        camera.set_world_poses(position_w, quat_from_matrix(rotation), convention="world")
        camera.update(0.0, force_recompute=True)

        output, labels = camera.data.output, camera.data.info["semantic_segmentation"]["idToLabels"]
        evader_id = next(key for key, label in labels.items() if label["class"] == "evader")
        true_images = output["depth"].torch, output["semantic_segmentation"].torch == evader_id
        images = (*true_images, self._depth, self._mask)
        flat_images = (image.view(self.num_envs, -1) for image in images)
        self._run_kernel(external_physics.apply_sensor_model, self._stale_mask, *flat_images)
        self._stale_mask.fill_(False)
