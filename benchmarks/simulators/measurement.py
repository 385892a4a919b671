"""The worker processes of one measurement, with limits on time and memory."""

import os
import select
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

WORKER_PATH = Path(__file__).resolve().with_name("worker.py")
MIN_AVAILABLE_MEMORY_GB = 2


class Measurement:
    """A running simulator. `partitions` lists the cores and `num_envs` of each process."""

    def __init__(self, command, partitions, cache_directory, timeout_seconds):
        self.peak_gb = 0.0  # resident memory, summed over the processes
        self.exceeded_limit = None  # a description, which the table shows instead of a result
        self._speeds, self._timeout_seconds = [], timeout_seconds
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        start_time = time.monotonic()
        self._workers = [
            _start_worker([*command, num_envs], cores, cache_directory, self._log)
            for cores, num_envs in partitions
        ]
        self._read_responses()
        self.start_up_seconds = time.monotonic() - start_time  # from launch to the second frame

    @property
    def steps_per_second(self):
        return 0.0 if self.exceeded_limit else statistics.median(self._speeds)

    def run_time_slice(self, seconds):
        for worker in self._workers:
            print(seconds, file=worker.stdin, flush=True)
        self._speeds.append(sum(map(float, self._read_responses())))

    def close(self):
        while self._workers:
            worker = self._workers.pop()
            worker.kill()
            worker.communicate()
        self._log.close()

    def _read_responses(self):
        """Read one line from each process. Close all processes if a limit is exceeded."""
        start_time, lines = time.monotonic(), []
        while len(lines) < len(self._workers):
            worker = self._workers[len(lines)]
            is_readable = select.select([worker.stdout], [], [], 0.02)[0]
            resident_bytes = sum(process.memory_info().rss for process in self._workers)
            self.peak_gb = max(self.peak_gb, resident_bytes / 1e9)
            if is_readable:
                lines.append(worker.stdout.readline())
                if not lines[-1]:
                    self._log.seek(0)
                    raise SystemExit(f"{self._log.read()}\n{' '.join(worker.args)} failed")
            elif psutil.virtual_memory().available < MIN_AVAILABLE_MEMORY_GB * 1e9:
                self.exceeded_limit = "out of memory"
            elif time.monotonic() - start_time > self._timeout_seconds:
                self.exceeded_limit = f"over {self._timeout_seconds:g} s"
            if self.exceeded_limit:
                self.close()
        return lines


def _start_worker(command, cores, cache_directory, log):
    variables = {
        "NUMBA_CACHE_DIR": cache_directory / "numba",
        "WARP_CACHE_PATH": cache_directory / "warp",
        "JAX_COMPILATION_CACHE_DIR": cache_directory / "jax",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
        "PYTHONDONTWRITEBYTECODE": "",  # uv installs no bytecode
        "OMP_NUM_THREADS": len(cores),
        "NUMBA_NUM_THREADS": len(cores),
    }
    return psutil.Popen(
        ["taskset", "--cpu-list", ",".join(map(str, cores)), *map(str, command)],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        cwd=cache_directory.parent,  # MuJoCo writes a log to the working directory
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        text=True,
    )
