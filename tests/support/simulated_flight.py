"""A whole flight of one or two emulated drones through cflib, inside `simulate_time`."""

import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from helpers import assert_landed_safely
from pursuit_deploy.flight.messages import Phase
from pursuit_deploy.flight.session import FlightSession
from pursuit_deploy.flight.vehicle.manoeuvres import Manoeuvres
from pursuit_hardware.emulator.client import EmulatorClient
from pursuit_sim import load_scenario
from support.flight_testing import TURNED_ORIGIN
from support.simulated_time import emulator_thread

ROLES = ("pursuer", "evader")


class SimulatedFlight:
    """`clients`, `vehicles` and `phases` are by role. `result` is the summary of `run`."""

    def __init__(self, session, emulator):
        self.session, self.world, self.result = session, emulator.world, None
        self.vehicles = dict(zip(ROLES, session.vehicles, strict=False))
        uris = zip(self.vehicles, (emulator.uri, emulator.evader_uri), strict=False)
        self.clients = {role: EmulatorClient(uri) for role, uri in uris}
        self.phases = {role: [Phase.GROUND] for role in self.vehicles}
        self.frame_stamps, self.max_wake_overlap, self._triggers = [], 0.0, []
        self._step_fleet, session.fleet.step = session.fleet.step, self._step
        self._transform_command = lambda command: command
        compute_command = session.policy_runner.compute_command

        def run_policy(frame):
            self.frame_stamps.append(frame.stamp)
            return self._transform_command(compute_command(frame))

        session.policy_runner.compute_command = run_policy

    @property
    def is_pursuing(self):
        """True from the tenth frame on, when the pursuer flies at speed."""
        return len(self.frame_stamps) >= 10

    def get_truth(self, role):
        return self.world.get_ground_truth(ROLES.index(role))

    def call_when(self, condition, function):
        """Call `function` once, in the control loop, as soon as `condition()` holds."""
        self._triggers.append((condition, function))

    def inject_when(self, condition, role, *faults):
        self.call_when(condition, lambda: [self.clients[role].inject(fault) for fault in faults])

    def transform_commands(self, function):
        self._transform_command = function

    def fix_action(self, action):
        self.transform_commands(lambda command: replace(command, action=np.float32(action)))

    def run(self, episode_count=3, log_path=None, **options):
        self.result = self.session.run_flight(episode_count, log_path, **options)
        while not all(self.get_truth(role)["grounded"] for role in self.vehicles):
            time.sleep(0.1)
        return self.result

    def assert_landed(self, role, speed=0.6):
        assert_landed_safely(self.clients[role], speed)
        assert self.get_truth(role)["contact"] is None

    def assert_separated(self):
        """Assert that a pair kept 0.25 m, and that neither drone flew in the other's wake."""
        if len(self.vehicles) > 1:
            assert self.get_truth("pursuer")["min_separation"] > 0.25
            assert self.max_wake_overlap == 0

    def _step(self):
        for trigger in [trigger for trigger in self._triggers if trigger[0]()]:
            self._triggers.remove(trigger)
            trigger[1]()
        self._step_fleet()
        for role, vehicle in self.vehicles.items():
            if vehicle.phase != self.phases[role][-1]:
                self.phases[role].append(vehicle.phase)
        if len(self.vehicles) > 1:
            first, second = (drone.onboard for drone in self.world.drones)
            x, y, z = first.position - second.position
            if first.motor_commands.any() and second.motor_commands.any():
                overlap = min(0.3 - np.hypot(x, y), 0.75 - abs(z))
                self.max_wake_overlap = max(self.max_wake_overlap, overlap)


def _skip_test_pulses(manoeuvres):
    manoeuvres.controller.is_verified = True
    return iter(())


@contextmanager
def open_flight(policy, lighthouse=True, faults=(), overrides=None, pulses=False, **options):
    """Yield a connected flight, with a turned tracker frame. A pair shares one Crazyradio.

    The test pulses take a quarter of a short flight, so only `pulses` includes them.
    """
    scenario = load_scenario(policy.scenario, TURNED_ORIGIN | (overrides or {}))
    if not lighthouse:
        evader_body = "evader" if scenario.evader.tracked else None
        options = {"mocap": "emulator", "body": "cf", "evader_body": evader_body} | options
    with (
        pytest.MonkeyPatch.context() as patch,
        emulator_thread(scenario, lighthouse, ["delay=0.005", *faults]) as emulator,
        FlightSession(
            policy, emulator.uri, scenario=scenario, evader_uri=emulator.evader_uri, **options
        ) as session,
    ):
        if not pulses:
            patch.setattr(Manoeuvres, "check_response", _skip_test_pulses)
        yield SimulatedFlight(session, emulator)
