"""Confines a node to loopback unless its `network` parameter is true."""

import ipaddress
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from xml.etree import ElementTree

import psutil
import rclpy
from rclpy.node import Node

from pursuit_nodes.dds.loopback import get_loopback_environment
from pursuit_nodes.dds.profiles import find_user_profiles, merge_profiles, remove_shared_memory
from pursuit_sim.utils.errors import InputError

_LOCAL_SERVER = re.compile(r"(UDPv4:\[)?(localhost|127\.0\.0\.1)\]?(:\d+)?")


def read_network_parameter(node_name: str) -> bool:
    """Read `network` from the command line or a parameter file, before any node exists.

    Only a node can resolve parameters, and the first node fixes its process's DDS profile. So a
    child process creates one, on loopback. If that fails, the real node reports the cause.
    """
    arguments = sys.argv[1:]
    if not any("network" in argument or argument == "--params-file" for argument in arguments):
        return False
    child = subprocess.run(
        [sys.executable, "-m", __name__, node_name, *arguments],
        env=os.environ | get_loopback_environment() | {"ROS_DISCOVERY_SERVER": ""},
        capture_output=True,
        text=True,
    )
    return "network=True" in child.stdout.splitlines()


def configure_transports(node_name: str) -> AbstractContextManager[None]:
    """Return the context in which to call `rclpy.init` and create the first node.

    The node that flies the drone uses no shared memory. A peer that freezes or dies while it holds
    a segment's lock blocks `publish` for a second, and with it the interpreter and the setpoints.
    """
    shared_memory = node_name != "crazyflie"
    if not read_network_parameter(node_name):
        return confine_to_loopback(shared_memory)
    if not shared_memory:
        os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
    return nullcontext()


@contextmanager
def confine_to_loopback(shared_memory: bool) -> Iterator[None]:
    """Apply the loopback profile, and verify the process's sockets on exit."""
    paths = find_user_profiles()
    profile = merge_profiles(paths)
    if not shared_memory:
        remove_shared_memory(profile)
    servers = os.environ.get("ROS_DISCOVERY_SERVER", "").split(";")
    _require_local_servers("ROS_DISCOVERY_SERVER", servers)
    for participant in profile.findall(".//participant[@is_default_profile='true']")[-1:]:
        addresses = participant.findall(".//discoveryServersList//address")
        _require_local_servers("the Fast DDS profile", [entry.text or "" for entry in addresses])
    with tempfile.NamedTemporaryFile(prefix="pursuit-dds-", suffix=".xml") as file:
        ElementTree.ElementTree(profile).write(file.name)
        os.environ.update(get_loopback_environment(Path(file.name)))
        yield
    for connection in psutil.Process().net_connections("inet"):
        if not ipaddress.ip_address(connection.laddr.ip).is_loopback:
            middleware = rclpy.get_rmw_implementation_identifier()
            if not middleware.startswith("rmw_fastrtps"):
                remedy = "set RMW_IMPLEMENTATION=rmw_fastrtps_cpp"
            else:  # Fast DDS prints an error in a profile, then reverts to its defaults
                remedy = f"correct {' and '.join(map(str, paths)) or 'its environment variables'}"
            raise InputError(
                f"{middleware} bound {connection.laddr.ip}:{connection.laddr.port}, which is not "
                f"loopback: {remedy}, or allow other machines with network:=true"
            )


def _require_local_servers(source: str, servers: list[str]) -> None:
    for server in filter(None, map(str.strip, servers)):
        if not _LOCAL_SERVER.fullmatch(server):
            raise InputError(
                f"{source} names the discovery server {server}, which is not on UDP at 127.0.0.1: "
                "remove it, or allow other machines with network:=true"
            )


if __name__ == "__main__":
    rclpy.init()
    node = Node(sys.argv[1], enable_rosout=False, start_parameter_services=False)
    print(f"network={node.declare_parameter('network', False).value}")
    node.destroy_node()
    rclpy.shutdown()
