"""Finds the recipe keys that a user sets and that training would ignore."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from pursuit_sim.config.scenario import Scenario
from pursuit_sim.utils.errors import InputError
from pursuit_training.learning.settings import OffPolicySettings, PPOSettings
from pursuit_training.recipe import RECIPES, PursuitNetwork, Recipe

_SECTIONS: dict[str, type[BaseModel]] = {
    "network": PursuitNetwork,
    "ppo": PPOSettings,
    "off_policy": OffPolicySettings,
}


class UnusedKey(NamedTuple):
    """A dotted key that has no effect in one run."""

    name: str
    reason: str
    disabled_by: str | None = None  # the key whose value disables it
    allowed_in_file: bool = False  # true if the same file may serve a run in which it has effect


def list_unused_keys(
    recipe: Recipe, scenario: Scenario | None, inherits_only_actor: bool = False
) -> Iterator[UnusedKey]:
    """Yield the keys without effect. `scenario` is None for another Gymnasium environment."""
    learner, section = recipe.learner, "off_policy" if recipe.off_policy else "ppo"
    weight_key, steps_key = f"{section}.teacher_weight", f"{section}.teacher_steps"
    delta_key = f"{section}.teacher_huber_delta"
    if off_policy := recipe.off_policy:
        reason = f"the recipe {recipe.name} reads `off_policy`, and no key of `ppo`"
        for name in PPOSettings.model_fields:
            yield UnusedKey(f"ppo.{name}", reason, "off_policy")
        if off_policy.sequence_steps == 1:
            reason = "`off_policy.sequence_steps` is 1"
            yield UnusedKey("off_policy.trace_decay", reason, "off_policy.sequence_steps")
        if off_policy.teacher_weight and off_policy.teacher_steps < off_policy.min_steps:
            reason = (
                f"`{steps_key}` is below the {off_policy.min_steps:,} steps before the first update"
            )
            yield UnusedKey(weight_key, reason, steps_key)
    elif recipe.ppo.schedule != "decay":
        reason = f"`ppo.schedule` is {recipe.ppo.schedule}, and not decay"
        yield UnusedKey("ppo.full_rate_steps", reason, "ppo.schedule")
    if not learner.teacher_weight:
        yield UnusedKey(steps_key, f"`{weight_key}` is 0", weight_key)
        if not inherits_only_actor:
            yield UnusedKey(delta_key, f"`{weight_key}` is 0", weight_key)
    if inherits_only_actor:
        for name in (weight_key, steps_key):
            yield UnusedKey(name, "`fine_tuning.teacher_weight` applies", allowed_in_file=True)
    else:
        reason = "it applies to --from with a policy file, or with a run of another state size"
        yield UnusedKey("fine_tuning", reason, allowed_in_file=True)

    if scenario is None:
        is_requested = {
            "network.encoder": True,
            "network.start_at_hover": recipe.network.start_at_hover,
            "route_reward": recipe.route_reward,
            "reward_terms": recipe.reward_terms,
            f"{section}.auxiliary_weight": learner.auxiliary_weight,
            weight_key: learner.teacher_weight,
            steps_key: True,
            delta_key: True,
        }
        for name in filter(is_requested.get, is_requested):
            yield UnusedKey(name, "it applies to pursuit scenarios, not to other environments")
    elif recipe.route_reward and not uses_route_reward(scenario):
        reason = f"the scenario {scenario.name} " + (
            "has the follow task, which does not reward approaching"
            if scenario.is_follow
            else "has neither obstacles nor a tracked evader"
        )
        yield UnusedKey("route_reward", reason, allowed_in_file=True)


def uses_route_reward(scenario: Scenario) -> bool:
    """Return false in a follow scenario, and without obstacles or a tracked evader.

    In the first it would pull the pursuer inside `episode.follow_range`, and in the second it only
    increases the crash rate.
    """
    has_detours = scenario.obstacles or scenario.random_rooms or scenario.evader.tracked
    return bool(has_detours) and not scenario.is_follow


def find_ignored_keys(
    unused_keys: list[UnusedKey], source: str | Path | Recipe, overrides: Mapping[str, Any]
) -> dict[str, str]:
    """Return an error message for each unused key that `overrides` or a user's file sets.

    A key is not reported if a later file or an override disables it, as in an ablation.
    """
    layers = [] if isinstance(source, Recipe) else _read_user_layers(source)
    layers.append((None, _list_keys(overrides)))
    messages = {}
    for index, (path, names) in enumerate(layers):
        later_names = {name for _, names in layers[index + 1 :] for name in names}
        for key in unused_keys:
            is_allowed = key.disabled_by in later_names or (path and key.allowed_in_file)
            if key.name in names and not is_allowed:
                origin = f"recipe {path}: " if path else ""
                messages[key.name] = f"{origin}`{key.name}` has no effect: {key.reason}"
    return messages


def require_no_ignored_keys(messages: Mapping[str, str]) -> None:
    """Raise InputError with the first five messages of `find_ignored_keys`, if there are any."""
    if messages:
        raise InputError("; ".join(list(messages.values())[:5]))


def _read_user_layers(source: str | Path) -> list[tuple[Path | None, set[str]]]:
    """Return the keys that each of the user's files sets, except those of a copied section."""
    layers: list[tuple[Path | None, set[str]]] = []
    built_in_values: dict[str, Any] = {}
    for path, data in RECIPES.read_layers(source):
        values = _flatten_sections(data)
        if path.parent == RECIPES.directory:
            built_in_values |= values
            continue
        names = _list_keys(data)
        # A file that lists a whole section, as a run's settings do, sets only what it changes.
        for section, model in _SECTIONS.items():
            fields = {f"{section}.{name}": field for name, field in model.model_fields.items()}
            if all(name in names for name, field in fields.items() if field.is_required()):
                names -= {
                    name
                    for name, field in fields.items()
                    if values.get(name) == built_in_values.get(name, field.default)
                }
        layers.append((path, names))
    return layers


def _flatten_sections(data: Mapping[str, Any]) -> dict[str, Any]:
    sections = {name: value for name, value in data.items() if isinstance(value, dict)}
    return {**data} | {
        f"{name}.{key}": value
        for name, section in sections.items()
        for key, value in section.items()
    }


def _list_keys(data: Mapping[str, Any]) -> set[str]:
    """Return each dotted key in `data`, and each section that holds one."""
    paths = (str(key).split(".") for key in _flatten_sections(data))
    return {".".join(parts[:length]) for parts in paths for length in (1, 2)}
