"""`pursuit log replay`. The identification tests cover command replay of a non-nominal drone."""

import numpy as np
import pytest

from helpers import run_pursuit
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.actions import compare_actions, load_attached_policy
from pursuit_deploy.logs.recording import Recording
from pursuit_deploy.logs.replay import replay_log
from pursuit_deploy.policy import Policy
from support.flight_logs import STORED_LOG, rewrite_log, write_policy_log


@pytest.fixture(scope="module")
def policy_log(tmp_path_factory, flight_policy):
    return write_policy_log(tmp_path_factory.mktemp("replay") / schema.FILE_NAME, flight_policy)


def test_stored_log_replays_with_another_policy(tmp_path):
    result = replay_log(STORED_LOG, Policy("wall"), output_path=tmp_path / "replay.html")
    assert (result["actions"]["frames"], result["actions"]["match"]) == (15, False)
    assert result["model"]["departures"] == []
    assert max(result["model"]["errors"].values()) < 0.15


def test_attached_policy_reproduces_every_action(policy_log):
    actions = replay_log(policy_log.parent)["actions"]
    assert (actions["match"], actions["frames"]) == (True, 24)
    assert actions["max_difference"] < 1e-5


def test_replay_fails_at_modified_action(policy_log, tmp_path):
    def modify_action(topic, index, message):
        if (topic, index) == (schema.ACTION_TOPIC, 15):
            message["action"][1] -= np.copysign(0.1, message["action"][1])
        return message

    path = rewrite_log(policy_log, tmp_path / "flight.mcap", modify_action)
    process = run_pursuit("log", "replay", path)
    assert process.returncode == 1
    assert "first at 0.60 s" in process.stdout


def test_missing_frame_ends_comparison_of_its_episode_only(policy_log, tmp_path):
    def drop_mask(topic, index, message):
        return None if (topic, index) == (schema.MASK_TOPIC, 5) else message

    recording = Recording(rewrite_log(policy_log, tmp_path / "flight.mcap", drop_mask))
    comparison = compare_actions(recording, load_attached_policy(recording))
    assert comparison.episode.tolist() == [0] * 5 + [1] * 12
    assert comparison.difference.max() < 1e-5
