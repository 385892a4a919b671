"""The preflight check that flies a random-room policy in the flight's room, in simulation."""

import shlex
from pathlib import Path

from pursuit_deploy.evaluation.episodes import evaluate
from pursuit_deploy.evaluation.metrics import get_score_key
from pursuit_deploy.flight.safety.preflight import Check
from pursuit_deploy.policy import Policy
from pursuit_sim.config.scenario import Scenario

# The standard error at the threshold is 2.8 points: a true rate of 88% passes, and one of 72%
# fails, each with a probability above 99%. The seed is fixed, so the result is repeatable.
EPISODE_COUNT = 200
MIN_CAPTURE_RATE = 0.8
# A follow episode is much longer, and its score varies less than a capture's 0 or 1.
FOLLOW_EPISODE_COUNT = 64
MIN_FOLLOW_FRACTION = 0.7


def run_offline_check(policy: Policy, scenario: Scenario, room_path: str | Path | None) -> Check:
    """Evaluate `policy` in the fixed `scenario`. It uses all cores: call it before flight."""
    label, episode_count, min_score = (
        ("following", FOLLOW_EPISODE_COUNT, MIN_FOLLOW_FRACTION)
        if scenario.is_follow
        else ("capture", EPISODE_COUNT, MIN_CAPTURE_RATE)
    )
    score = evaluate(policy, scenario, episode_count)[get_score_key(scenario.episode.task)] or 0.0
    detail = f"{score:.1%} {label} in {episode_count} simulated episodes in this room"
    passed = score >= min_score
    if not passed:
        room_source = str(room_path or "FILE")
        command = ["pursuit", "train", "--from", str(policy.path), "--room", room_source]
        detail += (
            f", and the minimum is {min_score:.0%}: fine-tune the policy with "
            f"`{shlex.join(command)}`"
        )
    return Check("offline", passed, detail)
