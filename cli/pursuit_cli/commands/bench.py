"""`pursuit bench`."""

import tempfile
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pursuit_cli.options import RECIPE_DEFAULT, SCENARIO_HELP, Json, Workers

if TYPE_CHECKING:
    from pursuit_sim.config.scenario import Scenario


class Benchmark(StrEnum):
    SIM = "sim"
    TRAIN = "train"
    INFER = "infer"


_DEFAULT_SECONDS = {Benchmark.SIM: 3, Benchmark.TRAIN: 15, Benchmark.INFER: 3}


def run_benchmarks(
    part: Annotated[
        Benchmark | None, typer.Argument(help="The benchmark to run.", show_default="all")
    ] = None,
    scenario_source: Annotated[str, typer.Option("--scenario", help=SCENARIO_HELP)] = "wall",
    seconds: Annotated[
        float | None,
        typer.Option(
            min=0, max=3600, help="The duration of each benchmark.", show_default="3; train: 15"
        ),
    ] = None,
    environments: Annotated[
        int, typer.Option(help="sim: the number of parallel environments.")
    ] = 512,
    recipe: Annotated[
        str | None,
        typer.Option(help="train, infer: the recipe to time.", show_default=RECIPE_DEFAULT),
    ] = None,
    baseline: Annotated[
        bool, typer.Option(help="train: also time unmodified skrl on the paper's settings.")
    ] = True,
    policy: Annotated[
        str | None, typer.Option(help="infer: a policy to time.", show_default="an untrained one")
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="cpu or cuda.", show_default="sim: cpu; train: a GPU if any")
    ] = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Time the simulator, the training loop or one policy step on this machine."""
    from pursuit_cli.output import log_message, print_result
    from pursuit_sim.config.scenario import load_scenario

    scenario = load_scenario(scenario_source)
    results: dict[str, Any] = {}
    lines = []
    for name in [part] if part else list(Benchmark):
        log_message(f"Timing {name}")
        duration = _DEFAULT_SECONDS[name] if seconds is None else seconds
        if name == Benchmark.SIM:
            results[name], line = _time_simulator(scenario, environments, duration, device)
        elif name == Benchmark.TRAIN:
            results[name], line = _time_training(
                scenario, recipe, duration, baseline, device, workers
            )
        else:
            results[name], line = _time_inference(scenario, recipe, policy, duration)
        lines.append(line)
    print_result(results[part] if part else results, as_json, *lines)


def _time_simulator(
    scenario: "Scenario", num_envs: int, seconds: float, device: str | None
) -> tuple[dict[str, Any], str]:
    if device in (None, "cpu"):  # needs no training library
        from pursuit_deploy.evaluation.benchmark import bench_simulator

        result = bench_simulator(scenario, num_envs, seconds)
    else:
        from pursuit_training.benchmark.throughput import benchmark_gpu_simulator

        result = benchmark_gpu_simulator(scenario, num_envs, seconds, str(device))
    line = (
        "sim: {steps_per_second:,.0f} env-steps/s with both images "
        "({scenario}, {environments:,} environments, {hardware})"
    )
    hardware = f"{result['threads']} threads" if "threads" in result else device
    return result, line.format(**result, hardware=hardware)


def _time_training(
    scenario: "Scenario",
    recipe_source: str | None,
    seconds: float,
    baseline: bool,
    device: str | None,
    workers: int | None,
) -> tuple[dict[str, Any], str]:
    from pursuit_training.benchmark.throughput import benchmark_training
    from pursuit_training.distributed.resources import choose_compute
    from pursuit_training.recipe import get_default_recipe, load_recipe

    recipe = load_recipe(recipe_source or get_default_recipe(scenario), scenario)
    compute = choose_compute(recipe.learner, device=device, workers=workers)
    result = benchmark_training(scenario, recipe, seconds, baseline, compute)
    line = (
        "train: {steps_per_second:,.0f} steps/s in {peak_memory_gb:.2f} GB ({scenario}, {recipe})"
    )
    if baseline:
        line += "; {times_skrl:.1f} times unmodified skrl's {skrl_steps_per_second:,.0f}"
    return result, line.format(**result)


def _time_inference(
    scenario: "Scenario", recipe_source: str | None, source: str | Path | None, seconds: float
) -> tuple[dict[str, Any], str]:
    from pursuit_deploy.evaluation.benchmark import bench_inference
    from pursuit_deploy.policy import Policy

    with tempfile.TemporaryDirectory() as temporary_directory:
        if source is None:
            from pursuit_training.benchmark.throughput import export_untrained_actor
            from pursuit_training.recipe import get_default_recipe, load_recipe

            recipe = load_recipe(recipe_source or get_default_recipe(scenario), scenario)
            source = Path(temporary_directory) / "untrained.onnx"
            export_untrained_actor(scenario, recipe, source)
        result = bench_inference(Policy(source), seconds)
    line = "infer: {median_ms:.3f} ms a step, {p99_ms:.3f} ms at p99 (one thread)"
    return result, line.format(**result)
