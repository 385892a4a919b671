"""Runs a log's frames through a policy, and compares its actions with the recorded ones."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pursuit_deploy.logs import schema
from pursuit_deploy.logs.recording import Float64Array, Recording
from pursuit_deploy.policy import Policy
from pursuit_sim.constants import ACTION_SIZE
from pursuit_sim.utils.errors import InputError

ACTION_TOLERANCE = 1e-3  # rounding differences between processors are far smaller
_ACTION_RANGE = 2.0  # from -1 to 1


@dataclass
class ActionComparison:
    """One row for each frame that could be replayed."""

    time: Float64Array  # s
    episode: Float64Array
    recorded: Float64Array  # (frame_count, 4): commands in rad/s and N
    replayed: Float64Array  # as `recorded`
    difference: Float64Array  # the largest of the four components, in the logged action scale


def load_attached_policy(recording: Recording) -> Policy | None:
    if recording.policy_content is None:
        return None
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / schema.POLICY_ATTACHMENT
        path.write_bytes(recording.policy_content)
        try:
            return Policy(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), f"{recording.path}'s policy")) from None


def compare_actions(recording: Recording, policy: Policy) -> ActionComparison:
    """Replay each episode up to its first missing frame, after which the memory is unknown.

    The policy's previous action is the recorded one, because that action produced the next frame.
    """
    series = recording.get_series(schema.ACTION_TOPIC)
    logged_scale, policy_scale = recording.scenario.action_scale, policy.scenario.action_scale
    recorded = logged_scale.to_command(series["action"], clip=False)
    input_actions = policy_scale.to_action(recorded).astype(np.float32)
    output_actions, is_replayed = np.zeros_like(recorded), np.zeros(len(recorded), bool)
    first_rows = {rows[0] for rows in recording.split_episodes()}
    row_by_stamp = {stamp: row for row, stamp in enumerate(series["stamp"].tolist())}
    memory = initial_memory = np.zeros((1, policy.memory_size), np.float32)
    next_row = None
    for stamp, depth, mask in recording.iter_frames(row_by_stamp):
        row = row_by_stamp[stamp]
        if row in first_rows:
            previous_action, memory = np.zeros((1, ACTION_SIZE), np.float32), initial_memory
        elif row == next_row:
            previous_action = input_actions[row - 1 : row]
        else:
            continue
        action, memory = policy(depth[None], mask[None].astype(np.float32), previous_action, memory)
        output_actions[row], is_replayed[row], next_row = action[0], True, row + 1

    replayed = policy_scale.to_command(output_actions, clip=False)
    errors = np.abs(logged_scale.to_action(replayed, clip=False) - series["action"])
    errors = np.nan_to_num(errors, nan=_ACTION_RANGE, posinf=_ACTION_RANGE)
    # The log stores every non-finite value as null, so two non-finite values count as equal.
    errors[~np.isfinite(recorded) & ~np.isfinite(replayed)] = 0.0
    episodes = series[schema.EPISODE_INDEX_FIELD]
    columns = (series["time"], episodes, recorded, replayed, errors.max(axis=1))
    return ActionComparison(*(column[is_replayed] for column in columns))
