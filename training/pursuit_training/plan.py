"""Resolves a user's options into a run's settings. Imports no torch, so errors appear quickly."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pursuit_deploy.policy import load_scenario_in_room
from pursuit_sim.config.scenario import (
    SCENARIOS,
    Scenario,
    load_scenario,
    require_reachable_capture,
)
from pursuit_sim.config.schema import validate_settings
from pursuit_sim.scene.thrust_margin import require_thrust_margin
from pursuit_sim.utils.errors import InputError
from pursuit_training.artifacts.run_directory import (
    RunDirectory,
    RunSettings,
    get_default_directory,
)
from pursuit_training.fine_tuning.parent import Parent, read_parent
from pursuit_training.recipe import Recipe, flatten_keys, get_default_recipe, load_recipe
from pursuit_training.recipe_keys import (
    UnusedKey,
    find_ignored_keys,
    list_unused_keys,
    require_no_ignored_keys,
)


def plan_run(
    scenario: str | Path | Scenario | None = None,
    recipe: str | Path | Recipe | None = None,
    *,
    steps: float | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    overrides: Mapping[str, Any] | None = None,
    start_from: str | Path | None = None,
    room: str | Path | Scenario | None = None,
) -> tuple[RunSettings, Path]:
    """Return the settings and the run directory to pass to `train`.

    With `resume`, omitted arguments take the stored run's values. With `start_from`, a new run
    starts from the weights of that run, policy file or shipped policy, and by default uses its
    scenario and recipe. `room` is a scenario whose `room` and `obstacles` replace the scenario's.
    """
    overrides, stored, parent = dict(overrides or {}), None, None
    if start_from is not None:
        if resume:
            raise InputError(
                "give --resume to continue a run, or --from to begin a new one from it"
            )
        parent = read_parent(start_from)
        if scenario:
            overrides = _inherit_camera_errors(parent, scenario) | overrides
        start_from = parent.path
        scenario, recipe = scenario or parent.scenario, recipe or parent.recipe
    if resume and out is not None:
        stored = RunDirectory(out).read_settings()
    elif scenario is None:
        raise InputError(
            "name a scenario, such as `open`, or a run to continue: --resume --out DIR"
        )
    elif resume:
        out = get_default_directory(_load_scenario(scenario, overrides, room).name, resume)
        stored = RunDirectory(out).read_settings()

    budget = {key: n for key, n in (("steps", steps), ("minutes", minutes)) if n is not None}
    if stored:
        scenario, recipe = scenario or stored.scenario, recipe or stored.recipe
        overrides = stored.overrides | overrides
        seed = stored.seed if seed is None else seed
        budget, start_from = budget or stored.budget.model_dump(), stored.started_from
    if recipe is None:
        recipe = get_default_recipe(_load_scenario(scenario or "", overrides, room))
    resolved_scenario, resolved_recipe = resolve_settings(scenario or "", recipe, overrides, room)
    if stored and "episode.capture_distance" not in overrides:
        resolved_scenario = _restore_capture_distance(resolved_scenario, stored.scenario)
    if stored and resolved_scenario == stored.scenario.limit_thrust_action():
        resolved_scenario = stored.scenario  # the policy was trained with this thrust scale
    if not stored:  # a stored run resumes even with unused keys or an unreachable capture
        require_reachable_capture(resolved_scenario)
        only_actor = parent is not None and not parent.has_critic_for(resolved_scenario)
        unused_keys = list(list_unused_keys(resolved_recipe, resolved_scenario, only_actor))
        if budget:
            reason = "--steps or --minutes gives the budget"
            unused_keys.append(UnusedKey("steps", reason, allowed_in_file=True))
        for name in ("network.initial_log_std", "network.start_at_hover") if parent else ():
            reason = f"the weights come from {start_from}"
            unused_keys.append(UnusedKey(name, reason, allowed_in_file=True))
        require_no_ignored_keys(find_ignored_keys(unused_keys, recipe, overrides))
    if parent:
        parent.require_same_networks(resolved_scenario, resolved_recipe)
        if recipe is parent.recipe:
            parent.require_named_plugins(resolved_recipe, overrides)
    requested = {
        "started_from": start_from and str(start_from),
        "seed": seed or 0,
        "budget": budget or {"steps": resolved_recipe.steps},
        "overrides": overrides,
        "scenario": resolved_scenario,
        "recipe": resolved_recipe,
    }
    settings = validate_settings(RunSettings, requested, "cannot train")
    directory = RunDirectory(
        get_default_directory(resolved_scenario.name, resume) if out is None else out
    )
    require_usable(directory, settings, resume)
    return settings, directory.path


def resolve_settings(
    scenario: str | Path | Scenario,
    recipe: str | Path | Recipe,
    overrides: Mapping[str, Any],
    room: str | Path | Scenario | None = None,
) -> tuple[Scenario, Recipe]:
    """Load a scenario and a recipe, and apply each override to the one that has its key."""
    resolved_scenario = _load_scenario(scenario, overrides, room).limit_thrust_action()
    require_thrust_margin(resolved_scenario)
    return resolved_scenario, load_recipe(recipe, resolved_scenario, _split_overrides(overrides)[1])


def require_usable(directory: RunDirectory, settings: RunSettings, resume: bool) -> None:
    """Require an empty directory or, to resume, the stored settings apart from the budget."""
    if not resume:
        directory.require_unused()
        if settings.budget.steps:
            settings.recipe.learner.require_update_within(settings.budget.steps)
        return
    stored, requested = (
        dict(flatten_keys(run.model_dump(include={"seed", "scenario", "recipe"})))
        for run in (directory.read_settings(), settings)
    )
    for key in requested | stored:
        if stored.get(key) != (value := requested.get(key)):
            values = "" if key.endswith("obstacles") else f" ({stored.get(key)}, not {value})"
            raise InputError(f"cannot resume {directory.path}: it has another `{key}`{values}")


def _load_scenario(
    source: str | Path | Scenario, overrides: Mapping[str, Any], room: str | Path | Scenario | None
) -> Scenario:
    return load_scenario_in_room(source, _split_overrides(overrides)[0], room)


def _restore_capture_distance(scenario: Scenario, stored_scenario: Scenario) -> Scenario:
    """Undo the increase of a stored run's capture distance that `evader.tracked` causes on load."""
    stored_distance = stored_scenario.episode.capture_distance
    if stored_distance < scenario.episode.capture_distance == scenario.min_goal_distance:
        return load_scenario(scenario, {"episode.capture_distance": stored_distance})
    return scenario


def _inherit_camera_errors(parent: Parent, source: str | Path | Scenario) -> dict[str, Any]:
    """Return the override that keeps the parent's `camera_errors`, unless `source` has the key."""
    if (errors := parent.scenario.camera_errors) is None:
        return {}
    if isinstance(source, Scenario):
        has_key = "camera_errors" in source.model_fields_set
    else:
        has_key = any("camera_errors" in data for _, data in SCENARIOS.read_layers(source))
    return {} if has_key else {"camera_errors": errors.model_dump(mode="json")}


def _split_overrides(overrides: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the overrides of the scenario and those of the recipe."""
    scenario_overrides, recipe_overrides = {}, {}
    for key, value in overrides.items():
        section = key.partition(".")[0]
        if section in Scenario.model_fields:
            scenario_overrides[key] = value
        elif section in Recipe.model_fields:
            recipe_overrides[key] = value
        else:
            scenario = load_scenario("flight-random")  # it has every optional section
            recipe = load_recipe("fast", scenario)
            default_values = scenario.model_dump() | recipe.model_dump()
            default_values["fine_tuning"] = recipe.fine_tuning.model_dump()
            known_keys = [*dict(flatten_keys(default_values)), "reward_terms"]
            matches = difflib.get_close_matches(key, known_keys, n=1, cutoff=0.5)
            hint = f" (did you mean `{matches[0]}`?)" if matches else ""
            raise InputError(f"unknown key `{key}`: neither a scenario nor a recipe has it{hint}")
    return scenario_overrides, recipe_overrides
