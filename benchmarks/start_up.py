"""Time each command from launch to exit, with a cold and then a warm kernel cache.

python benchmarks/start_up.py [PREFIX...]   # only the commands with one of these prefixes
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pursuit_hardware.emulator.client import emulator_process
from pursuit_sim import load_scenario

ROOT = Path(__file__).parent.parent
RUN_DIRECTORY = ROOT / "tests/data/run-format-1"
LOG_PATH = ROOT / "tests/data/flight-format-1.mcap"
COMMANDS = [
    "--help",
    "train open --steps 1",
    "export RUN --out policy.onnx",
    "eval wall",
    "render wall",
    "bench sim --seconds 0",
    "study smoke --set steps=8192 --set seeds=[1] --set critics=[state]",
    "emulate --port 0",
    "check flight-open --uri URI",
    "log show LOG --out page.html",
    "log replay LOG",
]


def time_command(command, cache_directory, uri):
    """Return the command's duration in seconds; for `emulate`, the time until it is serving."""
    with tempfile.TemporaryDirectory() as directory:
        placeholders = {"RUN": RUN_DIRECTORY, "LOG": shutil.copy(LOG_PATH, directory), "URI": uri}
        arguments = [placeholders.get(argument, argument) for argument in command.split()]
        start_time = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-m", "pursuit_cli", *arguments],
            stdout=subprocess.PIPE,
            cwd=directory,
            env=os.environ | {"NUMBA_CACHE_DIR": cache_directory},
        ) as process:
            if command.startswith("emulate"):
                process.stdout.readline()
                process.terminate()
            process.communicate()
        if process.returncode:
            sys.exit(f"`pursuit {command}` failed with exit code {process.returncode}")
        return time.perf_counter() - start_time


def main():
    prefixes = tuple(sys.argv[1:]) or ""
    print("| command | cold | warm |\n|---|---|---|")
    with emulator_process(load_scenario("flight-open")) as emulator:
        for command in COMMANDS:
            if command.startswith(prefixes):
                with tempfile.TemporaryDirectory() as cache_directory:
                    cold_seconds = time_command(command, cache_directory, emulator.uri)
                    warm_seconds = time_command(command, cache_directory, emulator.uri)
                row = f"| `pursuit {command}` | {cold_seconds:.2f} | {warm_seconds:.2f} |"
                print(row, flush=True)


if __name__ == "__main__":
    main()
