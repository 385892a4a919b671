"""Compare the throughput of Pursuit's PPO with that of unmodified skrl, on the same cores.

    python benchmarks/learners.py

Each learner runs in a separate process. The processes alternate in short time slices, so that drift
in the machine's speed affects all equally. Together they need 20 GB of memory.
"""

import multiprocessing
import resource
import time
from contextlib import suppress

import psutil

from pursuit_sim import load_scenario

MEASUREMENT_SECONDS = 20
TIME_SLICE_SECONDS = 0.5
SPAWN_CONTEXT = multiprocessing.get_context("spawn")


def measure_skrl(precision, is_tuned):
    """Return the steps per second and the peak memory in GB."""
    from pursuit_training.benchmark.skrl_baseline import measure_baseline_speed
    from pursuit_training.distributed.resources import disable_malloc_trim

    if is_tuned:
        disable_malloc_trim()
    steps_per_second = measure_baseline_speed(
        load_scenario("wall"), {"ppo.precision": precision}, use_optimised_encoder=is_tuned
    )
    return steps_per_second, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure_pursuit(recipe_name, precision, worker_count=None):
    """Return the steps per second and the peak memory in GB."""
    from pursuit_training.benchmark.throughput import benchmark_training
    from pursuit_training.distributed.resources import choose_compute
    from pursuit_training.recipe import load_recipe

    scenario = load_scenario("wall")
    recipe = load_recipe(recipe_name, scenario, {"ppo.precision": precision})
    compute = choose_compute(recipe.ppo, device="cpu", workers=worker_count)
    result = benchmark_training(scenario, recipe, MEASUREMENT_SECONDS, False, compute)
    return result["steps_per_second"], result["peak_memory_gb"]


SKRL_CASES = {
    "skrl, the paper's settings": (measure_skrl, "float32", False),
    "the same with Pursuit's encoder and allocator setting": (measure_skrl, "float32", True),
    "the same with skrl's mixed precision too": (measure_skrl, "bfloat16", True),
}
CASES = SKRL_CASES | {
    "`paper`": (measure_pursuit, "paper", "float32"),
    "`paper`, `ppo.precision=auto`": (measure_pursuit, "paper", "auto"),
    "`fast`": (measure_pursuit, "fast", "auto"),
    "`fast`, `ppo.precision=float32`": (measure_pursuit, "fast", "float32"),
    "`fast`, `--workers 1`": (measure_pursuit, "fast", "auto", 1),
}


def run_case(name, suspended_seconds, result):
    # Both learners are timed by perf_counter, which must exclude the time spent suspended.
    wall_clock = time.perf_counter
    time.perf_counter = lambda: wall_clock() - suspended_seconds.value
    function, *arguments = CASES[name]
    result[:] = function(*arguments)


class TimeSlicedProcess:
    """The process of one case. It and its workers are suspended outside its time slices."""

    def __init__(self, name):
        self.name, self.result = name, SPAWN_CONTEXT.RawArray("d", 2)
        self._suspended_seconds = SPAWN_CONTEXT.RawValue("d")
        self._process = SPAWN_CONTEXT.Process(
            target=run_case, args=(name, self._suspended_seconds, self.result)
        )
        self._process.start()
        self._suspend_processes()

    def run_time_slice(self):
        """Resume the process for one time slice. Return whether it is still running."""
        self._suspended_seconds.value += time.perf_counter() - self._suspend_time
        self._apply_to_processes(psutil.Process.resume)
        self._process.join(TIME_SLICE_SECONDS)
        if self._process.exitcode:
            raise SystemExit(f"{self.name} failed with exit code {self._process.exitcode}")
        if is_running := self._process.exitcode is None:
            self._suspend_processes()
        return is_running

    def kill(self):
        if self._process.is_alive():
            self._apply_to_processes(psutil.Process.kill)

    def _suspend_processes(self):
        self._apply_to_processes(psutil.Process.suspend)
        self._suspend_time = time.perf_counter()

    def _apply_to_processes(self, method):
        parent = psutil.Process(self._process.pid)
        for process in (parent, *parent.children()):
            with suppress(psutil.NoSuchProcess):
                method(process)


def main():
    running_processes = processes = [TimeSlicedProcess(name) for name in CASES]
    try:
        while running_processes:
            running_processes = [p for p in running_processes if p.run_time_slice()]
    finally:
        for process in processes:
            process.kill()
    results = {process.name: process.result[:] for process in processes}
    skrl_speeds = [results[name][0] for name in SKRL_CASES]
    print("| learner | steps/s | GB | times skrl | times skrl at its best |\n|---|---|---|---|---|")
    for name, (speed, memory_gb) in results.items():
        ratios = f"{speed / skrl_speeds[0]:.1f} | {speed / max(skrl_speeds):.1f}"
        print(f"| {name} | {speed:,.0f} | {memory_gb:.1f} | {ratios} |")


if __name__ == "__main__":
    main()
