"""Constants and functions that tests of all packages use."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pursuit_sim import load_scenario
from pursuit_sim.kernels.task.rules import update_relative_geometry
from pursuit_sim.simulator import Simulator

ROOT = Path(__file__).parent.parent
LAB = ROOT / "examples/lab.yaml"
DATA = Path(__file__).parent / "data"
COMMAND = [sys.executable, "-m", "pursuit_cli"]
TINY = {"ppo.environments": 8, "ppo.rollout_steps": 32, "ppo.minibatches": 2}
TINY |= {"ppo.sequence_steps": 16, "ppo.epochs": 2}
TINY_FLAGS = [f"--set={key}={value}" for key, value in TINY.items()]
HOVER = np.array([0, 0, 0, 2 / 3.15 - 1], np.float32)


def run_pursuit(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


def run_pursuit_json(*arguments, **options):
    process = run_pursuit(*arguments, "--json", **options)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def wait_until(condition, seconds=30):
    """Poll `condition` until it is truthy, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {seconds} s"
        time.sleep(0.01)
    return value


def assert_landed_safely(emulator, speed=0.6):
    """Assert a landing without contact, at a touchdown speed below `speed` (m/s)."""
    truth = emulator.truth()
    assert truth["grounded"]
    assert not any(truth["motors"])
    assert not truth["touched"]
    assert truth["hardest_landing"] < speed


def make_simulator(scenario="open", count=2, seed=0, evader=None, overrides=None):
    overrides = (overrides or {}) | ({"evader.mix": {evader: 1}} if evader else {})
    simulator = Simulator(load_scenario(scenario, overrides), count)
    simulator.reset(seed)
    return simulator


def as_records(array):
    """Return a view with attribute access, which uncompiled calls of the kernels require."""
    return array.view(np.recarray)


def get_attitude(drone):
    return Rotation.from_quat(drone["quaternion"], scalar_first=True)


def make_hovering_simulator(pursuer, evader, scenario="open", angles=(0, 0, 0), overrides=None):
    """Set both drones of environment 0 to hover at the given positions (m, world frame).

    `angles` are the pursuer's roll, pitch and yaw in rad.
    """
    simulator = make_simulator(scenario, evader="hover", overrides=overrides)
    env_state, airframe = as_records(simulator.env_states)[0], simulator.scenario.airframe
    for drone, position in ((env_state.pursuer, pursuer), (env_state.evader, evader)):
        drone.position[:] = position
        drone.rotor_speeds[:] = np.sqrt(airframe.mass * 9.81 / 4 / airframe.thrust_coefficient)
    env_state.pursuer.quaternion[:] = Rotation.from_euler("xyz", angles).as_quat(scalar_first=True)
    update_relative_geometry(
        env_state, as_records(simulator.params)[0], get_scene_records(simulator)
    )
    return simulator


def get_scene_records(simulator):
    return as_records(simulator.scene[0]), *simulator.scene[1:]


def step_hovering(simulator, steps=1):
    """Step with the `HOVER` action, and return the record of environment 0."""
    for _ in range(steps):
        simulator.step(np.tile(HOVER, (simulator.num_envs, 1)))
    return as_records(simulator.env_states)[0]
