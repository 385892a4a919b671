"""Functions that the flight tests of one drone and of a pair share."""

import json
import signal

import psutil
from mcap.reader import make_reader

from helpers import assert_landed_safely, wait_until


def read_complete_log(path):
    """Return the messages of a complete log by topic, each with its log time."""
    messages = {}
    with path.open("rb") as file:
        for _, channel, message in make_reader(file).iter_messages():
            entry = json.loads(message.data) | {"time": message.log_time}
            messages.setdefault(channel.topic, []).append(entry)
    return messages


def list_last_phases(log, topic="/phase"):
    return [entry["phase"] for entry in log[topic]][-3:]


def find_node_process(graph, name):
    (process,) = (child for child in psutil.Process(graph.pid).children() if child.name() == name)
    return process


def list_shared_memory_users(graph):
    """List the nodes that map shared memory: a frozen peer can block their `publish` for 1 s."""
    return {
        child.name()
        for child in psutil.Process(graph.pid).children()
        if any(region.path.startswith("/dev/shm/fast") for region in child.memory_maps())
    }


def wait_for_climb(graph, emulator):
    graph.wait_until(lambda: emulator.truth()["position"][2] > 0.5)


def abort_flight_by_signal(graph, node_name, signal_number):
    """Kill or freeze a node, wait for the launch to fail, and return its error messages."""
    faulty_node = find_node_process(graph, node_name)
    crazyflie_node = find_node_process(graph, "crazyflie")
    faulty_node.send_signal(signal_number)
    wait_until(lambda: not crazyflie_node.is_running())
    if signal_number == signal.SIGSTOP:
        faulty_node.kill()
    assert graph.wait_for_exit() == 1
    return graph.errors.partition("Error")[2]


def assert_landed_without_contact(emulator, max_speed=0.6):
    assert_landed_safely(emulator, max_speed)
    assert emulator.truth()["contact"] is None


def assert_motors_stop(emulator):
    wait_until(lambda: emulator.truth()["stage"] == "locked", 3)
    assert not any(emulator.truth()["motors"])
