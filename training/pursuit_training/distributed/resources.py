"""A run's simulator back end, device and worker count. A resumed run may change each."""

import ctypes
import importlib.util
import platform
import re
from dataclasses import dataclass
from typing import Any

from gymnasium.vector import VectorEnv

from pursuit_sim.config.scenario import Scenario
from pursuit_sim.env import PursuitVectorEnv
from pursuit_sim.utils.errors import InputError
from pursuit_training.learning.settings import LearnerSettings, PPOSettings

BACKENDS = ("builtin", "isaaclab")
MAX_WORKERS = 256
_MIN_ENVS_PER_WORKER = 128  # with fewer, threads in one process are faster
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # of glibc's mallopt


@dataclass(frozen=True)
class Compute:
    backend: str = "builtin"
    device: str = "cpu"
    workers: int = 1
    threads: int = 1  # of each worker

    def get_device(self, rank: int) -> str:
        """Return the device of worker `rank`. Workers use consecutive GPUs, from `device` on."""
        if self.device == "cpu":
            return "cpu"
        return f"cuda:{int(self.device.partition(':')[2] or 0) + rank}"

    def create_environment(
        self, scenario: Scenario, count: int, rank: int = 0
    ) -> VectorEnv[Any, Any, Any]:
        """Return a vector environment of `count` environments for worker `rank`."""
        if self.backend == "isaaclab":
            from pursuit_training.isaaclab import make_environment

            return make_environment(scenario, count, self.get_device(rank))
        if self.device == "cpu":
            return PursuitVectorEnv(count, scenario)
        from pursuit_training.task.cuda_env import CudaVectorEnv

        return CudaVectorEnv(count, scenario, self.get_device(rank))


def choose_compute(
    learner: LearnerSettings,
    backend: str = "builtin",
    device: str | None = None,
    workers: int | None = None,
) -> Compute:
    """Validate the options. The default is a GPU if present, else one worker per useful core."""
    import torch

    if backend not in BACKENDS:
        raise InputError(f"unknown back end {backend!r}: give {' or '.join(BACKENDS)}")
    if backend == "isaaclab" and not importlib.util.find_spec("isaaclab"):
        raise ModuleNotFoundError("Isaac Lab is not installed", name="isaaclab")
    device, cores = choose_device(device, workers or 1), torch.get_num_threads()
    if workers is None:
        max_workers = (
            min(cores, learner.environments // _MIN_ENVS_PER_WORKER) if device == "cpu" else 1
        )
        workers = next(
            n for n in range(max(max_workers, 1), 0, -1) if not _find_sharding_error(learner, n)
        )
    if not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be between 1 and {MAX_WORKERS}, not {workers}")
    if error := _find_sharding_error(learner, workers):
        raise InputError(f"cannot use {workers} workers: {error}")
    return Compute(backend, device, workers, max(1, cores // workers))


def choose_device(device: str | None, count: int = 1) -> str:
    """Return the device, after checking that `count` GPUs exist from that index on."""
    import torch

    has_kernels = importlib.util.find_spec("numba_cuda") is not None
    if device is None:
        device = "cuda" if has_kernels and torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d{1,3})?", device):
        raise InputError(f"unknown device {device!r}: give cpu, cuda or cuda:N")
    if device != "cpu":
        required_count, available_count = (
            int(device.partition(":")[2] or 0) + count,
            torch.cuda.device_count(),
        )
        if available_count < required_count:
            raise InputError(
                f"{device} needs {required_count} GPU(s) here, and PyTorch finds {available_count}"
            )
        if not has_kernels:
            raise ModuleNotFoundError("numba-cuda is not installed", name="numba_cuda")
    return device


def _find_sharding_error(learner: LearnerSettings, workers: int) -> str | None:
    """Return why the batch cannot be divided among `workers`, or None if it can."""
    if learner.environments % workers:
        return f"{learner.environments} environments do not divide evenly among them"
    sequences = learner.batch_steps // learner.sequence_steps // workers
    if isinstance(learner, PPOSettings) and sequences < learner.minibatches:
        return f"each would hold {sequences} sequences, for {learner.minibatches} minibatches"
    return None


def disable_malloc_trim() -> None:
    """Stop glibc from unmapping each freed large tensor, which makes the next one page-fault."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
