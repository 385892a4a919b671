"""Throughput of the whole training loop: simulator, rollout and update."""

import time
from pathlib import Path
from typing import Any

import psutil
import torch

from pursuit_deploy.evaluation.benchmark import measure_step_rate
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import ACTION_SIZE
from pursuit_training.artifacts.export import export_policy
from pursuit_training.benchmark.skrl_baseline import measure_baseline_speed
from pursuit_training.distributed.launcher import start_workers
from pursuit_training.distributed.resources import Compute, choose_compute, choose_device
from pursuit_training.learning.algorithms.base import Learner
from pursuit_training.learning.envs.skrl_wrapper import BatchedEnvironment
from pursuit_training.recipe import Recipe
from pursuit_training.task.agent_factory import build_actor, build_agent


def benchmark_training(
    scenario: Scenario,
    recipe: Recipe,
    seconds: float,
    baseline: bool = True,
    compute: Compute | None = None,
) -> dict[str, Any]:
    """Time the skrl baseline (if `baseline`), then whole updates for at least `seconds`."""
    compute = compute or choose_compute(recipe.learner)
    baseline_speed = measure_baseline_speed(scenario) if baseline else None
    with start_workers(scenario, recipe, 0, compute) as init_rank_zero:
        agent = build_agent(scenario, recipe, compute.get_device(0))
        with init_rank_zero(agent) as env:
            steps_per_second, peak_bytes = _time_updates(agent, env, seconds)
    result = {
        "steps_per_second": steps_per_second,
        "peak_memory_gb": peak_bytes / 1e9,
        "scenario": scenario.name,
        "recipe": recipe.name,
        **vars(compute),
    }
    if baseline_speed:
        result["skrl_steps_per_second"] = baseline_speed
        result["times_skrl"] = steps_per_second / baseline_speed
    return result


def _time_updates(agent: Learner, env: BatchedEnvironment, seconds: float) -> tuple[float, int]:
    """Return the steps per second, and the peak resident memory of all workers in bytes."""
    main_process = psutil.Process()
    processes, peak_bytes = [main_process, *main_process.children()], 0
    start_time, step_count, elapsed_seconds = time.perf_counter(), 0, 0.0

    def should_continue() -> bool:
        nonlocal step_count, elapsed_seconds, peak_bytes
        if agent.steps > step_count:
            step_count, elapsed_seconds = agent.steps, time.perf_counter() - start_time
            peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in processes))
        return not step_count or elapsed_seconds < seconds

    agent.learn(env, should_continue)
    return step_count / elapsed_seconds, peak_bytes


def benchmark_gpu_simulator(
    scenario: Scenario, environments: int, seconds: float, device: str
) -> dict[str, Any]:
    """Time the simulator with random actions. Actions and images remain on the GPU."""
    env = Compute(device=choose_device(device)).create_environment(scenario, environments)
    actions = 2 * torch.rand(61, environments, ACTION_SIZE, device=device) - 1
    speed = measure_step_rate(env, actions, seconds, lambda: torch.cuda.synchronize(device))
    return {"steps_per_second": speed, "scenario": scenario.name, "environments": environments}


def export_untrained_actor(scenario: Scenario, recipe: Recipe, path: Path) -> None:
    """Export the recipe's actor with its initial weights, for timing inference."""
    export_policy(build_actor(scenario, recipe), scenario, {"steps": 0}, path)
