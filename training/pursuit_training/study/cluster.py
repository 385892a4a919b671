"""Execution of a study's cells on Ray, with retries."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pursuit_sim.utils.errors import RunError
from pursuit_training.study.grid import Cell

MAX_ATTEMPTS = 3
LOOPBACK_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, 0 binds Ray to loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray queries cloud metadata addresses even without usage statistics. An invalid proxy
    # makes those requests fail before they are sent.
    "http_proxy": "none://",
    "no_proxy": "localhost",
}
_SINGLE_THREAD_VARIABLES = {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}


@contextmanager
def connect_ray(address: str | None) -> Iterator[Any]:
    """Yield `ray`, connected to the cluster at `address` or to a new instance on loopback."""
    import ray

    options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
    with ExitStack() as cleanup:
        if address is None:
            options |= {"include_dashboard": False, "object_store_memory": 200 * 2**20}
            cleanup.enter_context(_restrict_to_loopback())
        cleanup.callback(ray.shutdown)
        try:
            ray.init(address or "local", **options)
        except (ConnectionError, ValueError) as error:
            raise RunError(f"cannot reach Ray at {address or 'this machine'}: {error}") from None
        yield ray


@contextmanager
def _restrict_to_loopback() -> Iterator[None]:
    """Apply LOOPBACK_VARIABLES to this process and its children, and restore them on exit."""
    from ray._private import ray_constants

    saved_variables = {name: os.environ.get(name) for name in LOOPBACK_VARIABLES}
    saved_constant = ray_constants.ENABLE_RAY_CLUSTER
    os.environ.update(LOOPBACK_VARIABLES)
    # Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER into this constant on import.
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = saved_constant
        for name, value in saved_variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _run_cell_on_one_thread(cell: Cell, runs_directory: Path) -> Any:
    os.environ.update(_SINGLE_THREAD_VARIABLES)  # must precede the import of torch
    from pursuit_training.study.worker import run_cell

    return run_cell(cell, runs_directory)


def run_cells(ray: Any, cells: list[Cell], runs_directory: Path) -> Iterator[tuple[Cell, Any]]:
    """Yield each cell on completion, with the result of `run_cell` or its last error as a str."""
    has_gpus = bool(ray.cluster_resources().get("GPU"))
    remote_function = ray.remote(num_cpus=1, max_retries=0)(_run_cell_on_one_thread)
    attempt_counts = Counter[str]()

    def submit_cell(cell: Cell) -> Any:
        attempt_counts[cell.key] += 1
        gpu_count = int(has_gpus and bool(cell.scenario))
        return remote_function.options(num_gpus=gpu_count).remote(cell, runs_directory)

    running_cells = {submit_cell(cell): cell for cell in cells}
    while running_cells:
        [reference], _ = ray.wait(list(running_cells))
        cell = running_cells.pop(reference)
        try:
            result = ray.get(reference)
        except ray.exceptions.RayError as error:
            if attempt_counts[cell.key] < MAX_ATTEMPTS:
                running_cells[submit_cell(cell)] = cell
                continue
            cause = getattr(error, "cause", error)
            result = f"{type(cause).__name__}: {cause}"
        yield cell, result
