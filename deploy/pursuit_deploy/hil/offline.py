"""The offline reference: the same episodes and the emulated airframe, in the plain simulator."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pursuit_deploy.evaluation.episodes import run_episodes
from pursuit_deploy.evaluation.records import EpisodeRecords
from pursuit_deploy.flight.episodes.episode_result import EpisodeResult
from pursuit_deploy.pilot import Pilot
from pursuit_deploy.policy import Policy
from pursuit_hardware.battery import compute_hover_load
from pursuit_hardware.emulator.faults import NOMINAL_VALUES
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.config.sections import Randomisation
from pursuit_sim.constants import ACTION_SIZE, CONTROL_DT, PHYSICS_DT
from pursuit_sim.env import PursuitVectorEnv
from pursuit_sim.utils.seeds import get_evaluation_seed

_HOST_DELAY = 0.006  # s: half a telemetry period, plus inference
_SHARED_RADIO_DELAY = 0.006  # s more for each round trip of a pair, whose links take turns
_SHARED_RADIO_THRUST_LAG = 0.025  # s: half the period at which a pair's drones report thrust
_MAX_COMPARED_STEPS = 125  # of an episode; an open-loop replay drifts to speeds that no flight has


def get_radio_delay(emulator_scenario: Scenario) -> float:
    """Return the one-way radio delay in s.

    With the host's delay and the lag of forwarded poses, the total is near the middle of
    `randomisation.delay`.
    """
    return 0.3 * float(np.mean(emulator_scenario.randomisation.delay))


def create_reference_env(
    num_envs: int, policy_scenario: Scenario, emulator_scenario: Scenario
) -> PursuitVectorEnv:
    """Return noiseless environments with the policy's task and guard, and the emulated drones."""
    env = PursuitVectorEnv(num_envs, policy_scenario.without_noise())
    airframe = emulator_scenario.airframe
    volts = NOMINAL_VALUES["battery"] - NOMINAL_VALUES["battery-sag"] * compute_hover_load(airframe)
    delay = 2 * get_radio_delay(emulator_scenario) + _HOST_DELAY
    delay += _SHARED_RADIO_DELAY if emulator_scenario.is_pair else 0.0
    delay = PHYSICS_DT * round(delay / PHYSICS_DT)
    fixed_values: dict[str, Any] = dict.fromkeys(Randomisation.model_fields, 0.0)
    fixed_values |= {"battery_volts": (volts, volts), "delay": (delay, delay)}
    env.simulator.set_airframe(airframe)
    env.simulator.set_randomisation(policy_scenario.randomisation.model_copy(update=fixed_values))
    return env


def simulate_episodes(
    policy: Policy,
    policy_scenario: Scenario,
    emulator_scenario: Scenario,
    seed: int,
    episode_indices: list[int],
) -> EpisodeRecords:
    """Run the policy closed-loop, and return the record of each of `episode_indices`."""
    num_envs = max(episode_indices, default=0) + 1
    env = create_reference_env(num_envs, policy_scenario, emulator_scenario)
    records = run_episodes(Pilot(policy, num_envs), env, num_envs, get_evaluation_seed(seed))
    return records.select_episodes(np.array(episode_indices, int))


def get_open_loop_trace(result: EpisodeResult) -> NDArray[np.float64]:
    """Return the first rows of `result.trace`, in which only the actions drove the pursuer."""
    braking_rows = np.flatnonzero(result.braking)
    return result.trace[: braking_rows.min(initial=_MAX_COMPARED_STEPS)]


def predict_responses(
    policy_scenario: Scenario, emulator_scenario: Scenario, seed: int, results: list[EpisodeResult]
) -> list[NDArray[np.float64]]:
    """Replay the actions of each episode's `get_open_loop_trace` on the pursuer.

    Each array is (row_count, 4): the body rates in rad/s and thrust in g before each action.
    """
    traces = [get_open_loop_trace(result) for result in results]
    num_envs, step_count = max(len(results), 1), max(map(len, traces), default=0)
    # A simulated second drone would brake the pursuer, or put it in its wake, at other times.
    evader = policy_scenario.evader.model_copy(update={"controlled": False, "tracked": False})
    single_scenario = policy_scenario.model_copy(update={"evader": evader})
    simulator = create_reference_env(num_envs, single_scenario, emulator_scenario).simulator
    simulator.reset(get_evaluation_seed(seed))
    actions = np.zeros((step_count, num_envs, ACTION_SIZE), np.float32)
    for env_id, (result, trace) in enumerate(zip(results, traces, strict=True)):
        actions[: len(trace), env_id] = np.nan_to_num(trace[:, :ACTION_SIZE])
        simulator.set_drone_state(  # the drone was not perfectly at rest
            "pursuer",
            env_id,
            quaternion=result.start.quaternion,
            velocity_w=result.start.velocity_w,
            rates_b=result.start.rates_b,
        )
    simulator.reset_heading_targets()
    responses = np.zeros((step_count, num_envs, 4))
    for step in range(step_count):
        responses[step, :, :3] = simulator.get_drone_state("pursuer").rates_b
        responses[step, :, 3] = simulator.get_thrust_accelerations()
        simulator.step(actions[step])  # ignore terminations: only the response matters
    if policy_scenario.is_pair:
        responses[1:, :, 3] -= (
            _SHARED_RADIO_THRUST_LAG / CONTROL_DT * np.diff(responses[..., 3], axis=0)
        )
    return [responses[: len(trace), env_id] for env_id, trace in enumerate(traces)]
