"""`pursuit fly` as a process, in real time: signals, keys and exit status.

Each flight has its own emulator and ports, so they can run in parallel.
"""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from helpers import COMMAND, ROOT, assert_landed_safely, run_pursuit, run_pursuit_json, wait_until
from pursuit_hardware.emulator.client import EmulatorClient, emulator_process
from pursuit_sim import load_scenario
from pursuit_sim.constants import Mode
from support.flight_testing import read_log

pytestmark = pytest.mark.realtime


@contextmanager
def start_pair_process(policy, tmp_path, condition, *flags, **options):
    """Start `pursuit fly`, and wait until the evader's ground truth satisfies `condition`."""
    with emulator_process(policy.scenario, "--mocap" not in flags) as pursuer:
        evader = EmulatorClient(pursuer.evader_uri)
        uris = ["--uri", pursuer.uri, "--evader-uri", evader.uri]
        arguments = [*uris, "--trials", "50", "--json", "--log", tmp_path / "flight.mcap", *flags]
        command = [*COMMAND, "fly", policy.path, *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as host:
            try:
                wait_until(lambda: host.poll() is not None or condition(evader.truth()), 120)
                assert host.poll() is None, host.stdout.read()
                yield host, (pursuer, evader)
            finally:
                host.kill()


def is_climbing(truth):
    return truth["position"][2] > 0.5


def is_evading(truth):
    return truth["mode"] == Mode.VELOCITY


def test_sigint_lands_pair_during_episode(pair_policy, tmp_path):
    flags = ("--mocap", "emulator", "--body", "cf", "--evader-body", "evader", "--evader", "circle")
    with start_pair_process(pair_policy, tmp_path, is_evading, *flags) as (host, drones):
        time.sleep(0.4)
        for _ in range(3):  # repeated signals must not interrupt the landing
            host.send_signal(signal.SIGINT)
            time.sleep(0.2)
        result = json.loads(host.communicate(timeout=30)[0])
        assert (host.returncode, result["failure"], result["contacts"]) == (0, None, 0)
        for drone in drones:
            assert_landed_safely(drone)


def test_killed_host_stops_all_motors_and_leaves_readable_log(pair_policy, tmp_path):
    with start_pair_process(pair_policy, tmp_path, is_evading) as (host, drones):
        time.sleep(0.5)
        host.kill()
        wait_until(lambda: all(drone.truth()["stage"] == "locked" for drone in drones), 3)
        assert not np.any([drone.truth()["motors"] for drone in drones])
    log = read_log(tmp_path / "flight.mcap")
    assert log["policy.onnx"] == pair_policy.content
    assert len(log["/camera/depth"]) > 5


@pytest.mark.parametrize("key", [b"l", b" "])
def test_keys_land_both_drones_or_stop_all_motors(pair_policy, tmp_path, key):
    keyboard, terminal = pty.openpty()
    with start_pair_process(pair_policy, tmp_path, is_climbing, stdin=terminal) as (host, drones):
        os.write(keyboard, key)
        result = json.loads(host.communicate(timeout=30)[0])
        assert result["failure"] == (None if key == b"l" else "the operator stopped the motors")
        for drone in drones:
            if key == b"l":
                assert_landed_safely(drone)
            else:
                assert drone.truth()["stage"] == "locked"


def test_flight_completes_wall_episodes_and_rejects_second_flight(tmp_path):
    with emulator_process(load_scenario("flight-wall")) as emulator:
        arguments = ("fly", "flight-wall", "--uri", emulator.uri)
        result = run_pursuit_json(*arguments, "--trials", 2, cwd=tmp_path)
        assert [trial["episode"] for trial in result["trials"]] == [0, 1]
        assert result["capture_rate"] >= 0.5
        assert_landed_safely(emulator)
        wait_until(lambda: emulator.truth()["stage"] == "locked")
        refused = run_pursuit(*arguments, cwd=tmp_path)
        assert (refused.returncode, "needs a restart" in refused.stderr) == (1, True)
    log = read_log(tmp_path / result["log"])
    assert set(np.diff([entry["drone_ms"] for entry in log["/drone/effort"]])) == {10}
    assert len(log["/camera/mask"]) == len(log["/action"]) > 10
    assert {"/drone/state", "/drone/health", "/setpoint/rates", "/timing", "/trial"} <= log.keys()


@pytest.mark.parametrize("has_contact", [False, True])
def test_emulate_prints_contact_and_fly_exits_1_after_it(tmp_path, has_contact):
    """The emulator's ceiling is lower than the policy's room, which the host cannot know."""
    room = ["--set", "room.size=[6, 5, 1.05]", "--set", "room.ceiling=true"] * has_contact
    command = [*COMMAND, "emulate", "--port", "0", "--json", *room]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as emulator:
        try:
            uri = json.loads(emulator.stdout.readline())["uri"]
            process = run_pursuit("fly", "flight-open", "--uri", uri, "--trials", 0, cwd=tmp_path)
            time.sleep(1.2)  # the watchdog locks the drone
        finally:
            emulator.terminate()
        stderr = emulator.stderr.read()
    assert process.returncode == has_contact
    assert ("touched the ceiling at" in " ".join(process.stdout.split())) == has_contact
    assert ("contact with the ceiling at" in stderr) == has_contact
    assert ("locked" in stderr, "free fall" in stderr) == (True, False)


def test_first_pair_flight_of_the_fault_benchmark_is_safe(pair_policy):
    options = ["--flights", "1", "--jobs", "1", "--policy", pair_policy.path]
    command = [sys.executable, ROOT / "benchmarks/faults.py", *options]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert all(json.loads(line)["injected"] for line in process.stderr.splitlines())
