"""Compare the throughput of Pursuit's simulator, Isaac Lab and Crazyflow, as Markdown tables.

`make bench-simulators` installs all three and runs this script. worker.py defines a step. The
simulators of a row alternate in short time slices, so that drift in the machine's speed affects
all equally.
"""

import argparse
import json
import os
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from measurement import WORKER_PATH, Measurement

ROOT = Path(__file__).resolve().parents[2]
SIMULATORS = {  # title: (name in worker.py, interpreter)
    "Pursuit": ("pursuit", sys.executable),
    "Isaac Lab": ("isaaclab", ROOT / ".venv-isaaclab/bin/python"),
    "Crazyflow": ("crazyflow", ROOT / ".venv-crazyflow/bin/python"),
}
# The peers are fastest with one process per core. Pursuit also runs as one threaded process.
COLUMNS = {  # header: (simulator title, is_single_process)
    "Pursuit, one process": ("Pursuit", True),
    **{title: (title, False) for title in SIMULATORS},
}
WALL = {"center": [0, 0, 1], "size": [0.05, 2.5, 2], "clearance": [0.15, 0, 0]}
PILLAR_POSITIONS = [(x, y) for y in (0.8, -0.8, 0, 1.6, -1.6) for x in (0.9, -0.9, 1.8, -1.8)]
START_UP_WORKLOAD = (64, 1)  # a workload is (num_envs, obstacle_count)
START_UP_TIMEOUT_SECONDS = 180


def write_scenario(directory, obstacle_count):
    """Write a scenario with the published wall and `obstacle_count` - 1 pillars."""
    pillars = [{"center": [x, y, 1], "size": [0.2, 0.2, 2]} for x, y in PILLAR_POSITIONS]
    obstacles = [WALL, *pillars][:obstacle_count]
    path = directory / f"obstacles-{obstacle_count}.yaml"
    path.write_text(json.dumps({"room": {"size": [6, 5, 2]}, "obstacles": obstacles}))
    return path


def start_measurement(title, is_single_process, workload, options, directory, timeout_seconds):
    (name, interpreter), (num_envs, obstacle_count) = SIMULATORS[title], workload
    print(f"{title}, {num_envs} environments, {obstacle_count} obstacles", file=sys.stderr)
    cores = sorted(os.sched_getaffinity(0))[: options.cores]
    partitions = [(cores, num_envs)]
    if not (is_single_process or num_envs == 1):
        sizes = map(len, np.array_split(range(num_envs), len(cores)))
        partitions = [([core], size) for core, size in zip(cores, sizes, strict=True) if size]
    command = interpreter, WORKER_PATH, name, write_scenario(directory, obstacle_count)
    return closing(Measurement(command, partitions, directory / name, timeout_seconds))


def measure_start_up(title, options, directory):
    with start_measurement(
        title, True, START_UP_WORKLOAD, options, directory, START_UP_TIMEOUT_SECONDS
    ) as measurement:
        return measurement.exceeded_limit or f"{measurement.start_up_seconds:.1f} s"


def measure_row(workloads, options, directory):
    """Return a Measurement for each of the COLUMNS, with the corresponding workload."""
    with ExitStack() as stack:
        measurements = [
            stack.enter_context(
                start_measurement(*column, workload, options, directory, options.max_seconds)
            )
            for column, workload in zip(COLUMNS.values(), workloads, strict=True)
        ]
        for _ in range(options.turns):
            for measurement in measurements:
                measurement.run_time_slice(options.seconds)
    return measurements


def format_row(measurements):
    """Format each measurement, then the ratios of Pursuit's two to the faster peer."""
    peer_speed = max(m.steps_per_second for m in measurements[2:])
    ratios = (f"{m.steps_per_second / peer_speed:,.0f}x" for m in measurements[:2] if peer_speed)
    cells = (
        m.exceeded_limit or f"{m.steps_per_second:,.0f} ({m.peak_gb:.1f} GB)" for m in measurements
    )
    return *cells, "; ".join(ratios)


def print_table(header, *rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--environments", type=int, nargs="+", default=[1, 64, 512, 8192], help="with 1 obstacle")
    add("--obstacles", type=int, nargs="*", default=[5, 20], choices=range(1, 22), metavar="N")
    add("--among", type=int, default=512, help="number of environments in the --obstacles rows")
    add("--cores", type=int, default=2)
    add("--turns", type=int, default=7, help="time slices per cell, which shows their median")
    add("--seconds", type=float, default=0.5, help="length of a time slice; at least one step")
    add("--max-seconds", type=float, default=90, help="timeout of a start-up or a time slice")
    options = parser.parse_args()
    if min(*options.environments, options.among, options.cores, options.turns) < 1:
        parser.error("--environments, --among, --cores and --turns must be 1 or more")
    return options


def main():
    options = parse_options()
    workloads = [(num_envs, 1) for num_envs in options.environments]
    workloads += [(options.among, obstacle_count) for obstacle_count in options.obstacles]

    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)  # holds the compiler caches, so the first start is cold
        start_up_rows = [
            [cache_state, *(measure_start_up(title, options, directory) for title in SIMULATORS)]
            for cache_state in ("cold", "warm")
        ]
        rows = {w: measure_row([w] * len(COLUMNS), options, directory) for w in workloads}
        speeds = [[m.steps_per_second for m in rows[n, 1]] for n in options.environments]
        best_num_envs = [options.environments[index] for index in np.argmax(speeds, axis=0)]
        best_row = measure_row([(n, 1) for n in best_num_envs], options, directory)

    best_label = f"each one's best: {'; '.join(f'{n:,}' for n in best_num_envs)}"
    print(f"Steps per second and peak memory on {options.cores} cores:\n")
    print_table(
        ["environments", "obstacles", *COLUMNS, "against the faster peer"],
        *(
            [f"{num_envs:,}", obstacle_count, *format_row(row)]
            for (num_envs, obstacle_count), row in rows.items()
        ),
        [best_label, 1, *format_row(best_row)],
    )
    print_table([f"start-up, {START_UP_WORKLOAD[0]} environments", *SIMULATORS], *start_up_rows)


if __name__ == "__main__":
    main()
