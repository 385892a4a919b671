"""Starts a worker's process. Imports no torch, so a worker can start before the leader has it."""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

Process = subprocess.Popen[str]

_MAIN_MODULE = "pursuit_training.distributed.worker_main"


@contextmanager
def start_worker_process() -> Iterator[Process]:
    """Start a process that imports its libraries and then reads a JSON line on standard input."""
    # A separate process group does not receive Ctrl-C, so the leader decides when all workers stop.
    # Only the leader writes to standard output.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", _MAIN_MODULE, *map(str, gc.get_threshold())],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        text=True,
        process_group=0,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
