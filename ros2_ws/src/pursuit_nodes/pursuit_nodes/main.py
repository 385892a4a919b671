"""The entry point of every node: handles signals, and prints expected errors as one line."""

import gc
import importlib
import os
import signal
import sys
from pathlib import Path

# Ctrl-Z and Ctrl-\ would otherwise freeze or kill a node with the drone in the air.
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP, signal.SIGQUIT)


def main() -> int:
    for number in _STOP_SIGNALS:  # start-up can be slow, and the drone is on the ground
        signal.signal(number, lambda *_: os._exit(0))

    import psutil
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    from pursuit_nodes.dds.network import configure_transports
    from pursuit_sim.utils.errors import InputError, RunError

    name, parent_pid, signals = Path(sys.argv[0]).name, os.getppid(), list[int]()
    launcher_pid = int(os.environ.get("PURSUIT_LAUNCHER_PID", 0))

    def should_stop() -> bool:
        orphaned = bool(launcher_pid) and (
            os.getppid() != parent_pid or not psutil.pid_exists(launcher_pid)
        )
        return orphaned or bool(signals)

    try:
        module = importlib.import_module(f"pursuit_nodes.{name}")
        with configure_transports(name):
            try:  # rclpy's signal handlers would shut the node down before the drone has landed
                rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
            except RuntimeError as error:  # the base class of rcl's errors
                raise InputError(f"invalid ROS arguments or environment: {error}") from None
            node = getattr(module, name.title().replace("_", "") + "Node")(name, should_stop)
        with node.resources:
            node.set_up()
            gc.freeze()  # a full garbage collection would take longer than a frame period
            for number in _STOP_SIGNALS:
                signal.signal(number, lambda number, _: signals.append(number))
            node.run()
        node.destroy_node()
    except (InputError, RunError, OSError) as error:
        print(f"Error in {name}: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    finally:
        # Python removes its handlers as it exits, and a signal may arrive twice.
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        rclpy.try_shutdown()
    return 0
