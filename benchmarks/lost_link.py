"""Simulate how far a drone travels after its link is lost during an episode, without walls.

    python benchmarks/lost_link.py flight-open

The firmware holds the last rate setpoint for 0.5 s, then levels the drone at the last thrust.
After 1 s its watchdog stops the motors.
"""

import argparse

import numpy as np

from pursuit_deploy.pilot import Pilot
from pursuit_deploy.policy import Policy
from pursuit_sim.constants import PHYSICS_DT, Mode, Vertical
from pursuit_sim.env import PursuitVectorEnv
from pursuit_sim.onboard import OnboardSimulator

NUM_ENVS = 2000
WARM_UP_STEP_COUNT = 150  # enough for the environments to be at all stages of their episodes
PHYSICS_STEPS_PER_SAMPLE = 10


def run_policy(policy, env):
    """Run the warm-up steps. Return the last commands: body rates in rad/s and thrust in N."""
    pilot = Pilot(policy, NUM_ENVS)
    observation, _ = env.reset(seed=0)
    for _ in range(WARM_UP_STEP_COUNT):
        actions = pilot.act(observation["depth"], observation["mask"])
        observation, _, terminated, truncated, _ = env.step(actions)
        pilot.forget(terminated | truncated)
    actions[terminated | truncated] = 0, 0, 0, policy.scenario.action.hover  # a new episode hovers
    return policy.scenario.action_scale.to_command(actions)


def simulate_link_loss(simulator, commands):
    """Return each drone's horizontal displacement and maximum climb, in m."""
    drones = OnboardSimulator(simulator, slice(None))
    start_positions, max_heights = drones.position.copy(), drones.position[:, 2].copy()
    thrusts = simulator.scenario.airframe.platform.to_thrust_field(commands[:, 3])
    for seconds, mode, setpoints_deg, motors_allowed in (
        (0.5, Mode.RATE, np.degrees(commands[:, :3]), True),
        (0.5, Mode.ANGLE, np.zeros((NUM_ENVS, 3)), True),
        (3.0, Mode.STOP, np.zeros((NUM_ENVS, 3)), False),
    ):
        targets = np.column_stack((setpoints_deg[:, :2], thrusts))
        drones.set_setpoint(mode, Vertical.THRUST, targets, setpoints_deg[:, 2], motors_allowed)
        for _ in range(round(seconds / PHYSICS_DT / PHYSICS_STEPS_PER_SAMPLE)):
            drones.step(PHYSICS_STEPS_PER_SAMPLE)
            max_heights = np.maximum(max_heights, drones.position[:, 2])
    displacements = np.linalg.norm((drones.position - start_positions)[:, :2], axis=1)
    return displacements, max_heights - start_positions[:, 2]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("policy")
    policy = Policy(parser.parse_args().policy)
    env = PursuitVectorEnv(NUM_ENVS, policy.scenario)
    displacements, climbs = simulate_link_loss(env.simulator, run_policy(policy, env))
    for direction, metres in (("sideways", displacements), ("upwards", climbs)):
        print(f"{direction}: median {np.median(metres):.1f} m, furthest {metres.max():.1f} m")


if __name__ == "__main__":
    main()
