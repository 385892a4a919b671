"""The vector environment on a GPU. A step neither copies to the host nor synchronises."""

import importlib
from typing import Any

import torch
from torch import Tensor

from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import ACTION_SIZE, IMAGE_SIZE
from pursuit_sim.env import Observation, PursuitVectorEnv
from pursuit_sim.simulator import REPORT_ROWS, Simulator


def _import_numba_cuda() -> Any:
    return importlib.import_module("numba.cuda")  # slow to import, and only a GPU needs it


def to_kernel_array(tensor: Tensor) -> Any:
    """Return a view for a kernel. A CPU tensor gives an array, as Numba's CUDA simulator needs."""
    if tensor.is_cuda:
        return _import_numba_cuda().as_cuda_array(tensor, sync=False)
    return tensor.numpy()


class _SharedBuffer:
    """A tensor with a fixed address, as CUDA graphs require, and its view for kernels."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.array = tensor, to_kernel_array(tensor)

    def upload_values(self, values: Tensor) -> Any:
        """Copy `values` into the buffer, and return the kernels' view."""
        self.tensor.copy_(values)
        return self.array


class _FrameBuffer:
    """The depth and mask images of all environments, and their flat views for kernels."""

    def __init__(self, num_envs: int, device: str) -> None:
        shape = (num_envs, IMAGE_SIZE, IMAGE_SIZE)
        self.images = {
            "depth": torch.ones(shape, device=device),
            "mask": torch.zeros(shape, dtype=torch.uint8, device=device),
        }
        self.arrays = [to_kernel_array(image.flatten(1)) for image in self.images.values()]


class CudaVectorEnv(PursuitVectorEnv):
    """`PursuitVectorEnv` with tensors. Each step overwrites the previous observation.

    The host does not know which episodes ended, so `info` is always present, with a row for every
    environment: `final_obs` is a batch of observations, and `final_info["outcome"]` is 0 while an
    episode is running.
    """

    array_module = torch

    def __init__(self, num_envs: int, scenario: Scenario, device: str) -> None:
        if (index := torch.device(device).index) is not None:
            _import_numba_cuda().select_device(index)
        self.device = device
        super().__init__(num_envs, scenario)
        if device != "cpu":
            self.simulator.set_stream_provider(lambda: torch.cuda.current_stream().cuda_stream)
        self._frames = _FrameBuffer(num_envs, device)
        self._final_frames = _FrameBuffer(num_envs, device)
        self._env_ids = torch.arange(num_envs, device=device)
        self._final_env_ids = _SharedBuffer(torch.empty_like(self._env_ids))
        self._restart_mask = _SharedBuffer(torch.zeros(num_envs, dtype=torch.bool, device=device))
        self._actions = _SharedBuffer(torch.zeros(num_envs, ACTION_SIZE, device=device))
        self._observed_actions = torch.zeros(num_envs, ACTION_SIZE, device=device)
        self._states = _SharedBuffer(torch.zeros(num_envs, scenario.state_size, device=device))
        self._report = _SharedBuffer(torch.zeros(len(REPORT_ROWS), num_envs, device=device))
        self.simulator.set_output_buffers(self._states.array, self._report.array)

    def state(self) -> Tensor:
        return self._states.tensor.clone()

    def _create_simulator(self, guard_scenario: Scenario | None) -> Simulator:
        return Simulator(self.scenario, self.num_envs, "cuda", guard_scenario)

    def _to_batch(self, values: Any, dtype_name: str) -> Tensor:
        return torch.as_tensor(values, dtype=getattr(torch, dtype_name), device=self.device)

    def _may_select_any(self, env_mask: Tensor) -> bool:
        return True

    def _restart_episodes(self, env_mask: Tensor) -> None:
        self.simulator.restart_episodes(self._restart_mask.upload_values(env_mask))

    def _step_simulator(self, actions: Tensor) -> None:
        self.simulator.step(self._actions.upload_values(actions))

    def _copy_report(self) -> Tensor:
        return self._report.tensor.clone()

    def _observe_all(self, previous_actions: Tensor, start_mask: Any) -> Observation:
        self.simulator.render_into(*self._frames.arrays)
        self._observed_actions.copy_(previous_actions)
        return {**self._frames.images, "previous_action": self._observed_actions}

    def _observe_final(self, actions: Tensor, end_mask: Tensor) -> Observation:
        depth, mask = self._final_frames.arrays
        env_ids = self._final_env_ids.upload_values(torch.where(end_mask, self._env_ids, -1))
        self.simulator.render_into(depth, mask, env_ids)
        return {**self._final_frames.images, "previous_action": actions}
