"""Closed-loop evaluation of a policy on episodes that training never samples."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from pursuit_deploy.evaluation.episodes_csv import open_episodes_csv
from pursuit_deploy.evaluation.metrics import summarise_episodes
from pursuit_deploy.evaluation.records import EpisodeRecords
from pursuit_deploy.pilot import Pilot
from pursuit_deploy.policy import Policy
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.env import PursuitVectorEnv
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.seeds import get_evaluation_seed

DEFAULT_EPISODES = 1000
MAX_EPISODES = 10_000_000
_MAX_ENVS = 128  # this many frames stay in the CPU cache between rendering and inference

EnvFactory = Callable[[int, Scenario], VectorEnv[Any, Any, Any]]  # takes num_envs and a scenario
ProgressCallback = Callable[[int], None]  # takes the number of completed episodes


def run_episodes(
    pilot: Pilot,
    env: VectorEnv[Any, Any, Any],
    episodes: int,
    seed: int,
    on_progress: ProgressCallback | None = None,
) -> EpisodeRecords:
    """Run the first `episodes` episodes of the simulator seed `seed`, with same-step autoreset.

    Environment i runs episodes i, i + num_envs and so on. Taking the first episodes to finish
    instead would bias the sample towards short ones.
    """
    records = EpisodeRecords.create_empty(episodes)
    columns: dict[str, NDArray[Any]] = {  # by their keys in `final_info`
        "outcome": records.outcomes,
        "evader": records.evaders,
        "seconds": records.seconds,
        "min_separation_m": records.min_separations,
        "interventions": records.intervention_counts,
        "follow_fraction": records.follow_fractions,
    }
    episode_indices = np.arange(env.num_envs)
    observation, _ = env.reset(seed=seed)
    pilot.forget()
    completed_count = 0
    while completed_count < episodes:
        active_mask = episode_indices < episodes
        active_envs = slice(None) if active_mask.all() else active_mask  # a slice copies no frame
        actions = pilot.act(observation["depth"], observation["mask"], active_envs)
        observation, rewards, terminated, truncated, info = env.step(actions)
        records.returns[episode_indices[active_envs]] += rewards[active_envs]
        done_env_ids = np.flatnonzero((terminated | truncated) & active_mask)
        if len(done_env_ids):
            final_info, done_indices = info["final_info"], episode_indices[done_env_ids]
            for key, values in columns.items():
                values[done_indices] = final_info[key][done_env_ids]
            episode_indices[done_env_ids] += env.num_envs
            pilot.forget(done_env_ids)
            completed_count += len(done_env_ids)
            if on_progress:
                on_progress(completed_count)
    return records


def validate_episode_count(episodes: int) -> None:
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"episodes must be between 1 and {MAX_EPISODES:,}, not {episodes:,}")


def simulate_policy(
    policy: Policy,
    scenario: Scenario,
    episodes: int,
    seed: int,
    on_progress: ProgressCallback | None,
    create_env: EnvFactory,
) -> EpisodeRecords:
    """Run the first `episodes` evaluation episodes of the user's `seed` in a new environment."""
    simulator_seed = get_evaluation_seed(seed)
    with closing(create_env(min(episodes, _MAX_ENVS), scenario)) as env:
        return run_episodes(Pilot(policy, env.num_envs), env, episodes, simulator_seed, on_progress)


def build_result(
    policy: Policy, scenario: Scenario, seed: int, records: EpisodeRecords
) -> dict[str, Any]:
    """Return the `--json` object of one policy."""
    labels = {"policy": str(policy.path), "scenario": scenario.name, "seed": seed}
    return labels | summarise_episodes(scenario, records)


def evaluate(
    policy: Policy,
    scenario: Scenario | None = None,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    on_progress: ProgressCallback | None = None,
    create_env: EnvFactory = PursuitVectorEnv,
    episodes_csv: str | Path | None = None,
) -> dict[str, Any]:
    """Evaluate `policy`, and return the object that `pursuit eval --json` prints.

    `scenario` is a result of `policy.resolve_scenario`, and defaults to the policy's scenario.
    `episodes_csv` is the path of a CSV file that receives one row for each episode.
    """
    validate_episode_count(episodes)
    scenario = scenario or policy.scenario
    with open_episodes_csv(episodes_csv) as write_episodes:
        records = simulate_policy(policy, scenario, episodes, seed, on_progress, create_env)
        write_episodes(policy.path, scenario, seed, records)
    return build_result(policy, scenario, seed, records)
