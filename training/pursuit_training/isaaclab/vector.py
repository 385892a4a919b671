"""The Isaac Lab back end of `PursuitVectorEnv`, for training and evaluation."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from pursuit_sim.config.scenario import Scenario
from pursuit_sim.env import Batch, Observation, PursuitVectorEnv
from pursuit_sim.simulator import Simulator
from pursuit_sim.utils.memory import require_memory
from pursuit_training.isaaclab.config import PursuitTaskCfg
from pursuit_training.isaaclab.scene import has_random_intrinsics
from pursuit_training.isaaclab.task import PursuitTask

_BYTES_PER_ENV = 250_000
_RAY_BYTES_PER_ENV = 200_000  # with `PerEnvIntrinsicsRenderer`


def _copy_to_numpy(tensor: torch.Tensor) -> NDArray[Any]:
    return tensor.to("cpu", copy=True).numpy()


class IsaacLabVectorEnv(PursuitVectorEnv):
    """`task` steps, restarts and renders on `device`. Inputs and outputs are NumPy arrays."""

    def __init__(self, scenario: Scenario, num_envs: int, device: str) -> None:
        self._device = device
        super().__init__(num_envs, scenario)

    def state(self) -> Batch:
        return _copy_to_numpy(self.task.states)

    def close_extras(self, **kwargs: Any) -> None:
        self.task.close()

    def _create_simulator(self, guard_scenario: Scenario | None) -> Simulator:
        ray_bytes = _RAY_BYTES_PER_ENV if has_random_intrinsics(self.scenario) else 0
        required_bytes = self.num_envs * (_BYTES_PER_ENV + ray_bytes)
        require_memory(required_bytes, f"{self.num_envs:,} environments", "use fewer")
        # Isaac Lab warns if `seed` is None. The first reset replaces this value.
        cfg = PursuitTaskCfg(scenario=self.scenario, seed=0, auto_reset=False)
        cfg.sim.device, cfg.scene.num_envs = self._device, self.num_envs
        self.task = PursuitTask(cfg)
        return self.task.simulator

    def _reset_simulator(self, seed: int | None) -> None:
        self.task.reset(seed=seed)

    def _restart_episodes(self, env_mask: Batch) -> None:
        env_ids = torch.tensor(np.flatnonzero(env_mask), dtype=torch.int32, device=self._device)
        self.task.restart_episodes(env_ids)

    def _step_simulator(self, actions: Batch) -> None:
        self.task.step(torch.from_numpy(actions))

    def _copy_report(self) -> Batch:
        return _copy_to_numpy(self.task.report)

    def _render_images(self, env_ids: NDArray[np.intp]) -> tuple[Batch, Batch]:
        depth, mask = self.task.render_images()
        return _copy_to_numpy(depth[env_ids]), _copy_to_numpy(mask[env_ids])

    def _observe_all(self, previous_actions: Batch, start_mask: ArrayLike) -> Observation:
        depth, mask = map(_copy_to_numpy, self.task.render_images())
        return {"depth": depth, "mask": mask, "previous_action": previous_actions}
