"""The kernels against an independent reference implementation of the published model.

Constants are those of Louette et al. (2026), from github.com/LouetteArthur/MemoryStateCritic.
"""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from helpers import get_attitude, make_hovering_simulator, make_simulator, step_hovering

MASS, INERTIA, DT = 0.0282, np.array([1.657e-5, 1.666e-5, 2.926e-5]), 0.002
KT, KM, B = 2.13e-8, 7.8e-10, 0.046 / math.sqrt(2)
DRAG = np.array([9.1785e-7, 9.1785e-7, 10.311e-7])
X, Y, SPIN = B * np.array([1, -1, -1, 1]), B * np.array([-1, -1, 1, 1]), np.array([1, -1, 1, -1])
MIXER = np.array([np.ones(4), Y, -X, KM / KT * SPIN])
EVADER_KINDS = ("hover", "circle", "lemniscate", "potential_field")


class ReferenceDrone:
    def __init__(self, record):
        self.position, self.rotation = record["position"].copy(), get_attitude(record)
        self.velocity, self.rates, self.last_rates, self.integral = np.zeros((4, 3))
        self.velocity_integral, self.attitude_integral, self.last_error = np.zeros((3, 3))
        self.speeds = np.zeros(4)

    def step_physics(self, rate_setpoint, thrust):
        error, limit = rate_setpoint - self.rates, np.array([0.5812, 0.5812, 2.9095])
        self.integral = np.clip(self.integral + error * DT, -limit, limit)
        alpha = (200, 200, 120) * error + (400, 400, 16.7) * self.integral
        alpha -= (2.5, 2.5, 0) * (self.rates - self.last_rates) / DT
        self.last_rates = self.rates
        rotor_thrusts = np.linalg.solve(MIXER, [thrust, *(INERTIA * alpha)])
        speed_setpoints = np.minimum(np.sqrt(rotor_thrusts.clip(0) / KT), 2500)
        self.speeds += DT / 0.02 * (speed_setpoints - self.speeds)
        force, *torque = MIXER @ (KT * self.speeds**2)
        drag = self.speeds.sum() * DRAG * self.rotation.inv().apply(self.velocity)
        acceleration = self.rotation.apply((0, 0, force) - drag) / MASS
        self.velocity = self.velocity + DT * (acceleration - (0, 0, 9.81))
        self.rates = (
            self.rates + DT * (torque - np.cross(self.rates, INERTIA * self.rates)) / INERTIA
        )
        self.position = self.position + DT * self.velocity
        self.rotation = self.rotation * Rotation.from_rotvec(DT * self.rates)

    def track_velocity(self, velocity, yaw):
        for substep in range(20):
            angles = self.rotation.as_euler("xyz")
            if substep % 5 == 0:
                error = Rotation.from_euler("z", -angles[2]).apply(velocity - self.velocity)
                self.velocity_integral = self.velocity_integral + 0.01 * error
                output = 25 * error + (1, 1, 15) * self.velocity_integral
                attitude_setpoint = np.array(
                    [*np.radians(np.clip([-output[1], output[0]], -20, 20)), yaw]
                )
                thrust = np.clip(MASS * 9.81 + 0.0081254 * output[2], 0.16251, 0.5325)
            error = (attitude_setpoint - angles + math.pi) % (2 * math.pi) - math.pi
            limit = np.array([0.11636, 0.11636, 2 * math.pi])
            self.attitude_integral = np.clip(self.attitude_integral + error * DT, -limit, limit)
            rates = 6 * error + (3, 3, 1) * self.attitude_integral
            self.step_physics(rates + (0, 0, 0.35) * (error - self.last_error) / DT, thrust)
            self.last_error = error


@pytest.mark.parametrize("evader_kind", EVADER_KINDS)
def test_both_drones_and_the_state_follow_the_published_model(evader_kind):
    sim = make_simulator("open", seed=3, evader=evader_kind)
    env_state = sim.env_states[0]
    pursuer, evader = ReferenceDrone(env_state["pursuer"]), ReferenceDrone(env_state["evader"])
    for action in np.random.default_rng(0).uniform(-1, 1, (20, 2, 4)).astype(np.float32):
        sim.step(action)
        thrust = min(3.15 * MASS * 9.81 * (float(action[0, 3]) + 1) / 2, 0.5325)
        for _ in range(20):
            pursuer.step_physics(math.pi * action[0, :3].astype(float), thrust)
        autopilot = env_state["autopilot"]
        evader.track_velocity(autopilot["velocity_setpoint_w"], autopilot["attitude_setpoint"][2])

    offset = evader.position - pursuer.position
    bearing = math.acos(pursuer.rotation.inv().apply(offset)[0] / np.linalg.norm(offset))
    expected = np.concatenate([
        pursuer.rotation.as_matrix()[:, :2].ravel(), pursuer.rotation.inv().apply(pursuer.velocity),
        pursuer.rates, pursuer.position, [bearing <= math.pi / 2], offset,
        [min(bearing / (math.pi / 2), 1), np.linalg.norm(offset) / math.sqrt(3)],
        evader.velocity - pursuer.velocity, pursuer.speeds / 2500, evader.speeds / 2500,
        evader.rotation.as_matrix()[:, :2].ravel(), evader.rates, pursuer.integral,
        evader.velocity_integral, evader.attitude_integral, evader.integral,
        [evader_kind == kind for kind in (*EVADER_KINDS, "trajectory")],
        env_state["path"]["position"], env_state["path"]["velocity_w"],
    ])  # fmt: skip
    np.testing.assert_allclose(sim.states[0], expected, atol=2e-4)


def test_hovering_evader_sinks_and_recovers_as_in_the_published_model():
    sim = make_simulator(evader="hover")
    start = sim.env_states["evader"]["position"][0, 2]
    heights = np.array([step_hovering(sim).evader.position[2] - start for _ in range(250)])
    assert heights.min() == pytest.approx(-0.033, abs=0.001)
    assert (heights.argmin() + 1) * 0.04 == pytest.approx(0.36, abs=0.04)
    assert abs(heights[-1]) < 0.001


def test_thrust_saturates_at_the_rotor_speed_limit():
    sim = make_hovering_simulator((0, 0, 1), (2, 0, 1), overrides={"airframe.drag": [0, 0, 0]})
    climb_rates = []
    for _ in range(10):
        sim.step(np.tile(np.float32([0, 0, 0, 1]), (2, 1)))
        climb_rates.append(sim.env_states["pursuer"]["velocity_w"][0, 2])
    assert (climb_rates[-1] - climb_rates[-2]) / 0.04 / 9.81 + 1 == pytest.approx(1.92, abs=0.01)


@pytest.mark.parametrize(("axis", "drift"), [(0, (0, -1)), (1, (1, 0))])
def test_positive_roll_goes_right_and_positive_pitch_forward(axis, drift):
    sim = make_hovering_simulator((0, 0, 1), (2, 0, 1))
    action = np.zeros((2, 4), np.float32)
    action[:, axis] = 0.2
    for _ in range(8):
        sim.step(action)
    pursuer = sim.env_states[0]["pursuer"]
    assert pursuer["rates_b"][axis] == pytest.approx(0.2 * math.pi, rel=0.03)
    assert tuple(np.sign(pursuer["velocity_w"][:2].round(6))) == drift
