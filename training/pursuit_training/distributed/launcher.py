"""Starts the workers of a run, and connects the leader to them."""

import functools
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from pursuit_sim.config.scenario import Scenario
from pursuit_sim.utils.errors import InputError, RunError
from pursuit_training.distributed.resources import Compute
from pursuit_training.distributed.worker import (
    WorkerConfig,
    create_training_env,
    join_process_group,
    limit_threads,
)
from pursuit_training.distributed.worker_process import Process, start_worker_process
from pursuit_training.learning.algorithms.base import Learner
from pursuit_training.learning.envs.skrl_wrapper import BatchedEnvironment
from pursuit_training.recipe import Recipe

ConnectLeader = Callable[[Learner], AbstractContextManager[BatchedEnvironment]]


@contextmanager
def start_workers(
    scenario: Scenario,
    recipe: Recipe,
    seed: int,
    compute: Compute,
    prestarted_worker: Process | None = None,
) -> Iterator[ConnectLeader]:
    """Start the workers of rank 1 and higher, and yield the function that connects the leader.

    They take seconds to start, during which the caller builds its agent. `prestarted_worker`
    becomes rank 1, or is killed if the run has only one worker.
    """
    with tempfile.TemporaryDirectory(prefix="pursuit-") as directory, ExitStack() as cleanup:
        config = WorkerConfig(scenario, recipe, seed, compute, Path(directory))
        processes = [prestarted_worker] if prestarted_worker else []
        while len(processes) < compute.workers - 1:
            processes.append(cleanup.enter_context(start_worker_process()))
        if processes and compute.workers == 1:
            processes.pop().kill()
        for rank, process in enumerate(processes, 1):
            print(json.dumps(config.with_rank(rank).to_json()), file=process.stdin, flush=True)
        yield functools.partial(_connect_leader, config, processes)


@contextmanager
def _connect_leader(
    config: WorkerConfig, processes: list[Process], agent: Learner
) -> Iterator[BatchedEnvironment]:
    """Yield the leader's environment. The other workers train while `agent.learn` runs."""
    with limit_threads(config.compute.threads), ExitStack() as cleanup:
        env = create_training_env(config, cleanup)
        try:
            for rank, process in enumerate(processes, 1):
                _wait_until_ready(process, config.with_rank(rank))
            yield join_process_group(agent, env, config, cleanup)
        except RunError:
            # A worker that exits on an InputError leaves its message.
            for rank in range(1, config.compute.workers):
                if (error_file := config.with_rank(rank).error_file).exists():
                    raise InputError(error_file.read_text()) from None
            raise


def _wait_until_ready(process: Process, config: WorkerConfig) -> None:
    while not config.ready_file.exists():
        if process.poll() is not None:
            raise RunError(f"worker {config.rank} did not start; its error is above")
        time.sleep(0.01)
