"""Measure a policy's capture rate or follow fraction in each of many rooms unseen in training.

    python benchmarks/rooms.py flight-random --set camera_errors.invalid_pixels=0.2
    python benchmarks/rooms.py flight-random --save-room worst hard.yaml

A room's index is valid only with the same --rooms, --seed and `random_rooms` settings.
"""

import argparse
import sys
from pathlib import Path

import numba
import numpy as np

from pursuit_deploy.evaluation.episodes import simulate_policy, validate_episode_count
from pursuit_deploy.evaluation.metrics import get_score_key, summarise_records
from pursuit_deploy.policy import Policy
from pursuit_sim.config.loader import parse_overrides
from pursuit_sim.config.room import Obstacle, Room
from pursuit_sim.config.schema import Settings
from pursuit_sim.env import PursuitVectorEnv
from pursuit_sim.scene.pool import draw_rooms, get_room_scenario
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.seeds import get_evaluation_seed

MIN_SCORE = 0.9


class RoomFile(Settings):
    extends: str = "flight-random"
    room: Room
    obstacles: tuple[Obstacle, ...]


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__,
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("policy")
    parser.add_argument("--scenario", help="a scenario with `random_rooms`; default: the policy's")
    parser.add_argument("--rooms", type=int, default=200)
    parser.add_argument("--episodes", type=int, default=100, help="in each room")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--worst", type=int, default=10, help="the number of rooms to list")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument(
        "--save-room",
        action="append",
        default=[],
        nargs=2,
        metavar=("INDEX|worst", "FILE"),
        help="write that room as a new file for --room",
    )
    options = parser.parse_args()
    for index, path in options.save_room:
        if index != "worst" and not (index.isdecimal() and int(index) < options.rooms):
            parser.error(f"--save-room takes `worst` or an index below {options.rooms}: {index}")
        if Path(path).exists() or not Path(path).parent.is_dir():
            parser.error(f"--save-room needs a new file in an existing directory: {path}")
    return options


def compute_room_scores(scenario, records, score_key):
    """Return each room's score. A capture rate is NaN if the evader crashed in every episode."""
    indices_by_room = (
        np.arange(len(records.outcomes)).reshape(-1, scenario.random_rooms.pool_size).T
    )
    summaries = (summarise_records(scenario, records.select_episodes(i)) for i in indices_by_room)
    return np.array([summary[score_key] for summary in summaries], float)


def describe_room(scenario):
    size = " x ".join(f"{length:.1f}" for length in scenario.room.size)
    ceiling = "ceiling" if scenario.room.ceiling else "no ceiling"
    return f"{size} m, {ceiling}, {len(scenario.obstacles)} obstacles"


def save_room(scenario, path):
    room_file = RoomFile(room=scenario.room, obstacles=scenario.obstacles)
    Path(path).write_text(room_file.to_yaml(), encoding="utf-8")


def main():
    options = parse_options()
    policy = Policy(options.policy, threads=numba.config.NUMBA_NUM_THREADS)
    overrides = parse_overrides(options.set)
    if not policy.resolve_scenario(options.scenario, overrides).random_rooms:
        raise InputError("the scenario has no `random_rooms`: give --scenario flight-random")
    overrides["random_rooms.pool_size"] = options.rooms
    scenario = policy.resolve_scenario(options.scenario, overrides)
    validate_episode_count(episode_count := options.rooms * options.episodes)
    records = simulate_policy(policy, scenario, episode_count, options.seed, None, PursuitVectorEnv)
    score_key, summary = get_score_key(scenario.episode.task), summarise_records(scenario, records)
    scores = compute_room_scores(scenario, records, score_key)

    print(f"{options.rooms} unseen rooms of {scenario.name}, {options.episodes} episodes in each")
    print(f"mean {score_key.replace('_', ' ')}: {np.nanmean(scores):.1%}")
    print(f"rooms at {MIN_SCORE:.0%} or more: {np.mean(scores >= MIN_SCORE):.1%}")
    print(f"episodes with an intervention: {summary['intervention_rate']:.1%}")
    print(f"contacts: {summary['contacts']}")
    rooms = draw_rooms(scenario, get_evaluation_seed(options.seed))
    ranking = np.argsort(scores, kind="stable")
    for index in ranking[: options.worst]:
        description = describe_room(get_room_scenario(scenario, rooms, index))
        print(f"room {index}: {scores[index]:.1%} ({description})")
    for choice, path in options.save_room:
        index = ranking[0] if choice == "worst" else int(choice)
        save_room(get_room_scenario(scenario, rooms, index), path)
        print(f"saved room {index} as {path}")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"error: {error}")
