"""The entry point of a worker process. The arguments are the garbage collector's thresholds."""

import gc
import json
import multiprocessing
import sys


def main() -> None:
    gc.set_threshold(*map(int, sys.argv[1:]))
    multiprocessing.set_start_method("spawn")  # otherwise a kill leaks Numba's lock, with a warning
    try:
        from pursuit_training.distributed.worker import run_worker
    except ImportError:
        # If a library is missing, the leader reports it and sends no configuration.
        if sys.stdin.readline():
            raise
        return
    if line := sys.stdin.readline():
        run_worker(json.loads(line))


if __name__ == "__main__":
    main()
