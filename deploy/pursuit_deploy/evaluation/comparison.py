"""Paired comparison of policies on identical episodes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pursuit_deploy.evaluation import statistics
from pursuit_deploy.evaluation.episodes import (
    DEFAULT_EPISODES,
    EnvFactory,
    ProgressCallback,
    build_result,
    simulate_policy,
    validate_episode_count,
)
from pursuit_deploy.evaluation.episodes_csv import open_episodes_csv
from pursuit_deploy.evaluation.metrics import ACTION_MODE
from pursuit_deploy.evaluation.records import EpisodeRecords
from pursuit_deploy.policy import POLICY_SECTIONS, Policy
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.env import PursuitVectorEnv
from pursuit_sim.scene.thrust_margin import get_start_offsets
from pursuit_sim.utils.errors import InputError

_START_OFFSET_TOLERANCE = 1e-6  # m; rescaling the thrust action for another mass adds rounding


def compare_policies(
    policies: Sequence[Policy],
    scenario: str | Path | Scenario | None = None,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    on_progress: ProgressCallback | None = None,
    create_env: EnvFactory = PursuitVectorEnv,
    episodes_csv: str | Path | None = None,
    room: str | Path | Scenario | None = None,
) -> dict[str, Any]:
    """Evaluate `policies` on the same episodes, and compare each with the first (the baseline).

    Return the object that `pursuit eval A B --json` prints. `scenario` defaults to the baseline's.
    It is passed with `overrides` and `room` to each policy's `resolve_scenario`, so each keeps its
    camera and action scales. `on_progress` receives the completed episodes of all policies.
    """
    if len(policies) < 2:
        raise InputError(f"a comparison needs 2 or more policies, not {len(policies)}")
    validate_episode_count(episodes)
    baseline = policies[0]
    source = baseline.scenario if scenario is None else scenario
    scenarios = [policy.resolve_scenario(source, overrides, room) for policy in policies]
    _require_identical_starts(policies, scenarios)

    all_records: list[EpisodeRecords] = []
    results = []

    def report_progress(completed_count: int) -> None:
        if on_progress:
            on_progress(len(all_records) * episodes + completed_count)

    with open_episodes_csv(episodes_csv) as write_episodes:
        for policy, resolved in zip(policies, scenarios, strict=True):
            records = simulate_policy(policy, resolved, episodes, seed, report_progress, create_env)
            write_episodes(policy.path, resolved, seed, records)
            all_records.append(records)
            results.append(build_result(policy, resolved, seed, records))
    compare_records = compare_follow_fractions if scenarios[0].is_follow else compare_capture_rates
    comparisons = [
        {"policy": str(policy.path), "baseline": str(baseline.path)}
        | compare_records(records, all_records[0])
        for policy, records in zip(policies[1:], all_records[1:], strict=True)
    ]
    return {
        "scenario": scenarios[0].name,
        "task": scenarios[0].episode.task,
        "seed": seed,
        "episodes": episodes,
        "action_mode": ACTION_MODE,
        "policies": results,
        "comparisons": comparisons,
        "notes": _describe_scenario_changes(policies, room is not None) if scenario is None else [],
    }


def compare_capture_rates(
    records: EpisodeRecords, baseline_records: EpisodeRecords
) -> dict[str, Any]:
    """Return the capture rate of `records` minus the baseline's, with its interval and p-value."""
    paired_outcomes = (records.outcomes, baseline_records.outcomes)
    pair_count = int(statistics.get_valid_pair_mask(*paired_outcomes).sum())
    only_policy, only_baseline = statistics.count_discordant_pairs(*paired_outcomes)
    return {
        "paired_episodes": pair_count,
        "only_policy": only_policy,
        "only_baseline": only_baseline,
        "capture_difference": (only_policy - only_baseline) / pair_count if pair_count else None,
        "capture_difference_interval": statistics.compute_paired_interval(
            only_policy, only_baseline, pair_count
        ),
        "p_value": statistics.compute_mcnemar_p_value(only_policy, only_baseline, "two-sided"),
    }


def compare_follow_fractions(
    records: EpisodeRecords, baseline_records: EpisodeRecords
) -> dict[str, Any]:
    """Return the follow fraction of `records` minus the baseline's, with interval and p-value."""
    paired_fractions = (records.follow_fractions, baseline_records.follow_fractions)
    differences = np.subtract(*paired_fractions)
    return {
        "paired_episodes": len(differences),
        "follow_difference": float(differences.mean()),
        "follow_difference_interval": statistics.compute_mean_interval(differences, (-1.0, 1.0)),
        "p_value": statistics.compute_paired_t_p_value(*paired_fractions, "two-sided"),
    }


def _require_identical_starts(policies: Sequence[Policy], scenarios: Sequence[Scenario]) -> None:
    """Refuse policies whose action scales change the start region, and therefore the episodes."""
    baseline_offsets = get_start_offsets(scenarios[0])
    for policy, scenario in zip(policies[1:], scenarios[1:], strict=True):
        offsets = get_start_offsets(scenario)
        if not np.allclose(offsets, baseline_offsets, rtol=0, atol=_START_OFFSET_TOLERANCE):
            raise InputError(
                f"{policy.path} and {policies[0].path} cannot run the same episodes in "
                f"{scenario.name}: their `action` scales differ, so the guard requires different "
                f"start heights (extra clearance below and above: {offsets[0]:.3f} and "
                f"{offsets[1]:.3f} m, against {baseline_offsets[0]:.3f} and "
                f"{baseline_offsets[1]:.3f} m). Evaluate them separately"
            )


def _describe_scenario_changes(policies: Sequence[Policy], has_room: bool) -> list[str]:
    """Return a note for each policy that was trained in a scenario other than the baseline's."""
    baseline_scenario, notes = policies[0].scenario, []
    ignored_keys = {"name", "room_features", *POLICY_SECTIONS}
    if has_room:
        ignored_keys |= {"room", "obstacles", "random_rooms"}
    for policy in policies[1:]:
        changed_sections = [
            name
            for name, section in policy.scenario
            if name not in ignored_keys and section != getattr(baseline_scenario, name)
        ]
        if changed_sections:
            notes.append(
                f"{policy.path} was evaluated in the first policy's scenario "
                f"({baseline_scenario.name}). Its own scenario ({policy.scenario.name}) differs "
                f"in: {', '.join(changed_sections)}."
            )
    return notes
