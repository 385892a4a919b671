"""Launches the nodes of a pursuer, as `pursuit_bringup.graph` defines them. See docs/ros.md."""

import signal
from typing import Any

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    EmitEvent,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnShutdown
from launch.events.process import SignalProcess
from launch_ros.actions import Node
from pursuit_bringup.graph import ARGUMENTS, build_graph


def _end_launch(event: Any, context: LaunchContext) -> Shutdown | None:
    if event.returncode not in (0, -signal.SIGINT):  # only an exception makes the launch fail
        raise RuntimeError(f"{event.process_name} failed")
    return None if context.is_shutdown else Shutdown()


def _create_nodes(context: LaunchContext) -> list[Action]:
    graph = build_graph({name: context.launch_configurations[name] for name in ARGUMENTS})
    nodes = [
        Node(
            package=process.package,
            executable=process.executable,
            arguments=graph.get_arguments(process),
            additional_env=graph.get_environment(process),
            output="screen",
            on_exit=_end_launch if process.essential else None,
            sigterm_timeout=str(process.stop_timeout_seconds),
        )
        for process in graph.processes
    ]
    # In a terminal, launch assumes that a SIGINT came from Ctrl-C, and so reached its nodes too.
    stop = SignalProcess(signal_number=signal.SIGINT, process_matcher=lambda node: node in nodes)
    return [*nodes, RegisterEventHandler(OnShutdown(on_shutdown=[EmitEvent(event=stop)]))]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(name, default_value="", description=description)
        for name, description in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=_create_nodes)])
