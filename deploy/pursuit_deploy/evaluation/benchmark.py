"""Benchmarks that need no training library: the simulator, and one policy step."""

import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from pursuit_deploy.pilot import Pilot
from pursuit_deploy.policy import Policy
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import ACTION_SIZE
from pursuit_sim.env import PursuitEnv, PursuitVectorEnv

_WARM_UP_STEPS = 50


def measure_step_rate(
    env: Any, actions: Any, seconds: float, synchronise: Callable[[], object] = lambda: None
) -> float:
    """Return environment steps per second through Gymnasium's interface, with states and resets.

    `synchronise` blocks until the device has completed its queued work.
    """
    env.reset(seed=0)
    for action in actions[:_WARM_UP_STEPS]:
        env.step(action)
    synchronise()
    step_count, start_time = 0, time.perf_counter()
    while not step_count or time.perf_counter() - start_time < seconds:
        env.step(actions[step_count % len(actions)])
        env.state()
        step_count += 1
    synchronise()
    return step_count * env.num_envs / (time.perf_counter() - start_time)


def bench_simulator(scenario: Scenario, num_envs: int, seconds: float) -> dict[str, Any]:
    """Measure the simulator's throughput with random actions, rendering depth and mask."""
    env = PursuitVectorEnv(num_envs, scenario)
    actions = np.random.default_rng(0).uniform(-1, 1, (61, num_envs, ACTION_SIZE))
    return {
        "steps_per_second": measure_step_rate(env, actions, seconds),
        "scenario": scenario.name,
        "environments": num_envs,
        "threads": numba.get_num_threads() if num_envs > 1 else 1,
    }


def bench_inference(policy: Policy, seconds: float) -> dict[str, Any]:
    """Measure the closed-loop latency from one frame to one action."""
    pilot, env = Pilot(policy), PursuitEnv(policy.scenario)
    observation, _ = env.reset(seed=0)
    latencies: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(latencies) <= 2 * _WARM_UP_STEPS or time.perf_counter() < deadline:
        start_time = time.perf_counter()
        action = pilot.act(observation["depth"][None], observation["mask"][None])
        latencies.append(time.perf_counter() - start_time)
        observation, *_, info = env.step(action[0])
        if info["outcome"]:
            observation, _ = env.reset()
            pilot.forget()
    median, p99 = np.percentile(latencies[_WARM_UP_STEPS:], [50, 99]).tolist()
    return {"steps_per_second": 1 / median, "median_ms": 1e3 * median, "p99_ms": 1e3 * p99}
