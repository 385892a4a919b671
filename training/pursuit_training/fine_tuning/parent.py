"""Reads the settings of a parent, and checks that a new run can start from it. Imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from pursuit_deploy.policy import Policy
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.config.schema import Integer, Number, Settings, validate_settings
from pursuit_sim.utils.errors import InputError
from pursuit_training.artifacts.run_directory import RunDirectory
from pursuit_training.learning.settings import BUILT_IN_CRITICS
from pursuit_training.recipe import Recipe, flatten_keys

_ACTOR_KEYS = ("encoder", "memory", "actor_head")

_StepCount = Annotated[Integer, Field(ge=0, le=10**15)]


class TrainingMetadata(Settings):
    """The part of a policy file's `training` metadata that fine-tuning reads."""

    model_config = ConfigDict(extra="ignore")

    recipe: Recipe
    steps: _StepCount = 0
    inherited_steps: _StepCount = 0
    log_std: tuple[Number, Number, Number, Number] | None = None  # absent in older files


def read_training_metadata(policy: Policy) -> TrainingMetadata:
    origin = f"cannot start from {policy.path}: its `training` metadata"
    return validate_settings(TrainingMetadata, policy.metadata.get("training", {}), origin)


@dataclass(frozen=True)
class Parent:
    path: Path  # absolute, of a run directory or a policy file
    scenario: Scenario
    recipe: Recipe
    policy: Policy | None = None  # None for a run

    def has_critic_for(self, scenario: Scenario) -> bool:
        """Return whether a run in `scenario` can inherit more than the actor."""
        return self.policy is None and self.scenario.state_size == scenario.state_size

    def require_same_networks(self, scenario: Scenario, recipe: Recipe) -> None:
        """Require that each inherited network has the same architecture in `recipe`."""

        def get_architecture(recipe: Recipe) -> dict[str, Any]:
            actor = {f"network.{key}": getattr(recipe.network, key) for key in _ACTOR_KEYS}
            if not self.has_critic_for(scenario):
                return actor
            return actor | {
                "network.critic_head": recipe.network.critic_head,
                "critic": recipe.critic,
                "auxiliary_weight": bool(recipe.learner.auxiliary_weight),
                "off_policy": bool(recipe.off_policy),
            }

        requested = get_architecture(recipe)
        for key, value in get_architecture(self.recipe).items():
            if requested[key] != value:
                raise InputError(
                    f"cannot start from {self.path}: its networks have another `{key}` "
                    f"({value}, not {requested[key]})"
                )

    def require_named_plugins(self, recipe: Recipe, overrides: Mapping[str, Any]) -> None:
        """Require that `overrides` name each plug-in that `recipe` takes from a policy file."""
        if self.policy is None:
            return
        plugins: dict[str, object] = dict(flatten_keys(recipe.reward_terms, "reward_terms."))
        if recipe.network.has_plugin_encoder:
            plugins["network.encoder"] = recipe.network.encoder
        if recipe.critic not in BUILT_IN_CRITICS:
            plugins["critic"] = recipe.critic
        named_keys = dict(flatten_keys(overrides))
        if options := [f"--set {k}={value}" for k, value in plugins.items() if k not in named_keys]:
            raise InputError(
                f"the recipe in {self.path} has plug-ins, and code that a policy file names is "
                f"never imported. If you trust those modules, add {' '.join(options)}"
            )


def read_parent(source: str | Path) -> Parent:
    """Open a run directory, a policy file or the shipped policy that `source` names."""
    run = RunDirectory(source)
    if run.settings_file.is_file() or (run.path.is_dir() and not run.policy_file.is_file()):
        settings = run.read_settings()
        return Parent(run.path.resolve(), settings.scenario, settings.recipe)
    policy = Policy(source)
    recipe = read_training_metadata(policy).recipe
    return Parent(policy.path.resolve(), policy.scenario, recipe, policy)
