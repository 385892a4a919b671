"""`python -m pursuit_bringup NAME:=VALUE ...` runs the graph where there is no `ros2 launch`."""

import os
import signal
import subprocess
import sys
import time

from ament_index_python import PackageNotFoundError, get_package_prefix

from pursuit_bringup.graph import Process, build_graph
from pursuit_sim.utils.signals import capture_signals


def _split_arguments(arguments: list[str]) -> dict[str, str]:
    """Split each NAME:=VALUE. Without `:=`, it gets a name that `build_graph` rejects."""
    parts = (argument.partition(":=") for argument in arguments)
    return {name if separator else f"{name} (no :=)": value for name, separator, value in parts}


def _find_executable(process: Process) -> str:
    return f"{get_package_prefix(process.package)}/lib/{process.package}/{process.executable}"


def main() -> int:
    try:
        graph = build_graph(_split_arguments(sys.argv[1:]))
        executables = [_find_executable(process) for process in graph.processes]
    except (ValueError, PackageNotFoundError) as error:
        print(f"Error: {error.args[0]}", file=sys.stderr)
        return 2
    with capture_signals() as signals:
        children = {
            subprocess.Popen(
                [executable, *graph.get_arguments(process)],
                env=os.environ | graph.get_environment(process),
            ): process
            for executable, process in zip(executables, graph.processes, strict=True)
        }
        essential = [child for child, process in children.items() if process.essential]
        while not signals and all(child.poll() is None for child in essential):
            time.sleep(0.05)
        stop_time = time.monotonic()
        for child in children:
            child.send_signal(signal.SIGINT)
        while running := [child for child in children if child.poll() is None]:
            for child in running:
                if time.monotonic() - stop_time > children[child].stop_timeout_seconds:
                    child.kill()
            time.sleep(0.05)
    # SIGINT kills a node that has not installed its handlers yet, which is not a failure.
    failed = [
        children[child].executable
        for child in essential
        if child.returncode not in (0, -signal.SIGINT)
    ]
    if failed:
        print(f"Error: {', '.join(failed)} failed", file=sys.stderr)
    return 1 if failed else 0


sys.exit(main())
