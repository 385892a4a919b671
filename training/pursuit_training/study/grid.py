"""The study file and its expansion into runs. studies/base.yaml documents each key."""

import hashlib
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from pursuit_sim.config.loader import Catalogue
from pursuit_sim.config.scenario import SCENARIOS, Scenario, load_scenario
from pursuit_sim.config.schema import Count, Integer, Settings
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.seeds import MAX_SEED
from pursuit_training.learning.settings import CriticName
from pursuit_training.plan import resolve_settings
from pursuit_training.recipe import RECIPES, Recipe
from pursuit_training.recipe_keys import (
    find_ignored_keys,
    list_unused_keys,
    require_no_ignored_keys,
)

MAX_RUNS = 10_000

Name = Annotated[str, Field(min_length=1, max_length=200)]
Seed = Annotated[Integer, Field(ge=0, le=MAX_SEED)]
Overrides = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]
_Configuration = tuple[str, str, Scenario | None, Recipe]  # task, variant, scenario, recipe


class Study(Settings):
    format: Literal[1]
    name: Name
    scenarios: tuple[str, ...]
    environments: tuple[Name, ...]
    critics: Annotated[tuple[CriticName, ...], Field(min_length=1)]
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)]
    recipe: str
    steps: Count | None
    set: Overrides
    variants: dict[Name, Overrides]
    evaluation_episodes: Annotated[Integer, Field(ge=1, le=10**6)]

    @model_validator(mode="after")
    def _validate_grid(self) -> Self:
        axes = (self.scenarios + self.environments, self.critics, self.seeds, self.variants or [""])
        if not axes[0]:
            raise ValueError("list at least one entry in `scenarios` or `environments`")
        if (run_count := math.prod(map(len, axes))) > MAX_RUNS:
            raise ValueError(f"the grid has {run_count:,} runs, and the limit is {MAX_RUNS:,}")
        for axis in axes:
            if duplicates := [item for item in axis if list(axis).count(item) > 1]:
                raise ValueError(f"{duplicates[0]} is listed twice: remove the duplicate")
        return self


STUDIES = Catalogue(
    "study", Study, Path(__file__).parent / "studies", "base", format=1,
    references={"scenarios": SCENARIOS, "recipe": RECIPES},
)  # fmt: skip


@dataclass(frozen=True)
class Cell:
    """One point of the grid: the complete settings of one run."""

    task: str  # a scenario name or a Gymnasium id
    variant: str
    seed: int
    scenario: Scenario | None  # None for a Gymnasium task
    recipe: Recipe
    evaluation_episodes: int

    @property
    def labels(self) -> dict[str, Any]:
        names = {"task": self.task, "variant": self.variant, "critic": self.recipe.critic}
        return {**names, "seed": self.seed}

    @property
    def key(self) -> str:
        """The name of the run directory: the labels, and a hash of all settings.

        Stored studies are matched by this name, so the hashed text must remain stable.
        """
        serialised_settings = (
            settings.model_dump_json(exclude_defaults=True)
            for settings in (self.scenario, self.recipe)
            if settings
        )
        hashed_text = repr((self.labels, self.evaluation_episodes, *serialised_settings))
        slugs = (
            re.sub(r"[^A-Za-z0-9-]+", "-", str(label))[-40:]
            for label in self.labels.values()
            if label != ""
        )
        return "_".join((*slugs, hashlib.sha256(hashed_text.encode()).hexdigest()[:8]))


def load_study(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Study:
    return STUDIES.load(source, overrides)


def list_cells(study: Study) -> list[Cell]:
    """Validate all settings and expand the grid.

    The seed varies slowest, so that an interrupted study has equally many runs of each setting.
    """
    tasks = [(name, True) for name in study.scenarios]
    tasks += [(name, False) for name in study.environments]
    configurations: list[_Configuration] = []
    for (task, is_scenario), (variant, variant_overrides), critic in itertools.product(
        tasks, (study.variants or {"": {}}).items(), study.critics
    ):
        overrides = {**_flatten_overrides(study.set), **_flatten_overrides(variant_overrides)}
        if "critic" in overrides:
            raise InputError("list critics under `critics`, not in `set` or `variants`")
        budget = {"steps": study.steps} if study.steps else {}
        overrides = {**budget, **overrides, "critic": critic}
        if is_scenario:
            scenario, recipe = resolve_settings(task, study.recipe, overrides)
            configurations.append((scenario.name, variant, scenario, recipe))
        else:
            configurations.append((task, variant, None, RECIPES.load(study.recipe, overrides)))
    _require_effective_settings(study, configurations)
    scenario_names = [load_scenario(source).name for source in study.scenarios]
    if len(set(scenario_names)) < len(scenario_names):
        raise InputError(f"two scenarios have the same name: {', '.join(scenario_names)}")
    return [
        Cell(task, variant, seed, scenario, recipe, study.evaluation_episodes)
        for seed in study.seeds
        for task, variant, scenario, recipe in configurations
    ]


def _require_effective_settings(study: Study, configurations: list[_Configuration]) -> None:
    """Reject a key that all runs with it would ignore, and a run too short for one update."""
    # Indexed by the variant that sets the key, or by None for `set` and the recipe.
    ignored_keys: dict[str | None, list[dict[str, str]]] = defaultdict(list)
    for _, variant, scenario, recipe in configurations:
        recipe.learner.require_update_within(recipe.steps)
        unused_keys = list(list_unused_keys(recipe, scenario))
        variant_overrides = _flatten_overrides(study.variants.get(variant, {}))
        overrides = {**_flatten_overrides(study.set), **variant_overrides}
        ignored_keys[None].append(find_ignored_keys(unused_keys, study.recipe, overrides))
        ignored_keys[variant].append(find_ignored_keys(unused_keys, recipe, variant_overrides))
    for first, *others in ignored_keys.values():
        require_no_ignored_keys(
            {key: reason for key, reason in first.items() if all(key in other for other in others)}
        )


def _flatten_overrides(overrides: dict[str, Any]) -> dict[str, Any]:
    """Convert sections to dotted keys: `ppo: {epochs: 3}` becomes `ppo.epochs: 3`."""
    flattened: dict[str, Any] = {}
    for key, value in overrides.items():
        if isinstance(value, dict) and "." not in key:
            flattened |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            flattened[key] = value
    return flattened
