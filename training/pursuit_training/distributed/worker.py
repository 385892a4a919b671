"""One worker of a run: its environment, its process group and, except for the leader, its loop."""

import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numba
import torch
from gymnasium.vector import VectorEnv
from torch import distributed

from pursuit_sim.config.scenario import Scenario
from pursuit_sim.utils.errors import InputError, RunError
from pursuit_sim.utils.seeds import get_training_seed
from pursuit_training.distributed.resources import Compute, disable_malloc_trim
from pursuit_training.learning.algorithms.base import Learner, NonFiniteError
from pursuit_training.learning.envs.skrl_wrapper import BatchedEnvironment
from pursuit_training.learning.process_group import ProcessGroup
from pursuit_training.recipe import Recipe
from pursuit_training.recipe_keys import uses_route_reward
from pursuit_training.task.agent_factory import build_agent
from pursuit_training.task.episode_statistics import EpisodeStatistics
from pursuit_training.task.reward_shaping import PluginRewards, RouteReward
from pursuit_training.task.supervision import compute_teacher_actions


@dataclass(frozen=True)
class WorkerConfig:
    """What the leader sends to a worker."""

    scenario: Scenario
    recipe: Recipe
    seed: int
    compute: Compute
    directory: Path  # temporary, for the rendezvous and the workers' error messages
    rank: int = 0

    @property
    def device(self) -> str:
        return self.compute.get_device(self.rank)

    @property
    def ready_file(self) -> Path:
        return self.directory / f"ready-{self.rank}"

    @property
    def error_file(self) -> Path:
        return self.directory / f"error-{self.rank}"

    def with_rank(self, rank: int) -> Self:
        return replace(self, rank=rank)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "scenario": self.scenario.model_dump(mode="json"),
            "recipe": self.recipe.model_dump(mode="json"),
            "compute": vars(self.compute),
            "directory": str(self.directory),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(
            Scenario(**data["scenario"]),
            Recipe(**data["recipe"]),
            data["seed"],
            Compute(**data["compute"]),
            Path(data["directory"]),
            data["rank"],
        )


def run_worker(config_json: dict[str, Any]) -> None:
    """Train as a worker of rank 1 or higher, until the leader stops or exits."""
    threading.Thread(target=_exit_with_leader, daemon=True).start()
    config = WorkerConfig.from_json(config_json)
    # The leader gets the same RunError or NonFiniteError, and reports it.
    with (
        ExitStack() as cleanup,
        limit_threads(config.compute.threads),
        suppress(RunError, NonFiniteError),
    ):
        try:
            env = create_training_env(config, cleanup)
            process_group = ProcessGroup(config.rank, config.compute.workers)
            agent = build_agent(config.scenario, config.recipe, config.device, process_group)
            agent.learn(join_process_group(agent, env, config, cleanup), lambda: True)
        except InputError as error:
            config.error_file.write_text(str(error))


def _exit_with_leader() -> None:
    os.read(0, 1)  # standard input closes however the leader exits
    os._exit(0)


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Set the thread counts of torch and Numba within the context."""
    torch_count, numba_count = torch.get_num_threads(), numba.get_num_threads()
    numba.set_num_threads(min(thread_count, numba_count))
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        numba.set_num_threads(numba_count)
        torch.set_num_threads(torch_count)


def create_training_env(config: WorkerConfig, cleanup: ExitStack) -> VectorEnv[Any, Any, Any]:
    """Return the worker's environment with the training rewards.

    Its kernels are compiled here, so that compilation does not count towards the budget.
    """
    scenario, recipe, compute = config.scenario, config.recipe, config.compute
    disable_malloc_trim()
    if config.device != "cpu":
        torch.cuda.set_device(config.device)
    num_envs = recipe.learner.environments // compute.workers
    env = compute.create_environment(scenario, num_envs, config.rank)
    cleanup.callback(env.close)
    warm_up_env = BatchedEnvironment(env, 0, config.device)
    warm_up_env.step(torch.zeros_like(warm_up_env.reset()[0]["previous_action"]))
    if recipe.learner.teacher_weight or recipe.fine_tuning.teacher_weight:
        compute_teacher_actions(warm_up_env)
    if config.rank == 0:
        env = EpisodeStatistics(env, recipe.learner.rollout_steps)
    if recipe.route_reward and uses_route_reward(scenario):
        env = RouteReward(env, recipe.route_reward)
    if recipe.reward_terms:
        env = PluginRewards(env, scenario, recipe.reward_terms, config.device)
    return env


def join_process_group(
    agent: Learner, env: VectorEnv[Any, Any, Any], config: WorkerConfig, cleanup: ExitStack
) -> BatchedEnvironment:
    """Give `agent` the leader's state, and seed this worker's episodes and action noise."""
    compute, rank, recipe = config.compute, config.rank, config.recipe
    if compute.workers > 1:
        cleanup.enter_context(_use_loopback_interface())
        config.ready_file.touch()
        with _use_batch_scheduling():
            distributed.init_process_group(
                "gloo" if compute.device == "cpu" else "nccl",
                store=distributed.FileStore(str(config.directory / "store"), compute.workers),
                rank=rank,
                world_size=compute.workers,
            )
        cleanup.callback(distributed.destroy_process_group)
    agent.process_group = ProcessGroup(rank, compute.workers)
    state = agent.process_group.broadcast_object(agent.state_dict())
    env_seed = get_training_seed(config.seed, state["steps"] // agent.settings.batch_steps, rank)
    if rank:
        agent.load_state_dict(state)
        torch.manual_seed(hash((env_seed, rank)))
    is_graph_safe = (
        compute.device != "cpu"
        and compute.backend == "builtin"
        and agent.policy.encoder.is_graph_safe
        and not recipe.reward_terms
    )
    return BatchedEnvironment(env, env_seed, config.device, is_graph_safe)


@contextmanager
def _use_loopback_interface() -> Iterator[None]:
    """Set the environment variables by which Gloo and NCCL select their network interface."""
    previous = {name: os.environ.get(name) for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")}
    os.environ.update(dict.fromkeys(previous, socket.if_indextoname(1)))
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _use_batch_scheduling() -> Iterator[None]:
    """Start threads under SCHED_BATCH, so that they do not preempt a running thread on wake-up.

    With every core busy, Gloo's socket thread otherwise preempts the holder of a lock and then
    spins on it. Each exchange then takes a scheduler tick: 3.4 ms instead of 0.4 ms.
    """
    with ExitStack() as restore:
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            with suppress(OSError):  # some sandboxes deny the call
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                restore.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield
