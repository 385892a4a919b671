"""The recipe: the validated training settings. recipes/fast.yaml explains each key."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from pursuit_sim.config.loader import Catalogue
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.config.schema import Count, NonNegative, Number, Settings
from pursuit_training.learning.settings import (
    ClassName,
    CriticName,
    FineTuningSettings,
    Network,
    OffPolicySettings,
    PPOSettings,
    create_name_validator,
)

BUILT_IN_ENCODERS = ("patches", "nearest-patches", "paper")

RewardTermName = Annotated[ClassName, create_name_validator()]
RewardWeight = Annotated[Number, Field(ge=-1e6, le=1e6)]


class PursuitNetwork(Network):
    encoder: Annotated[ClassName, create_name_validator(*BUILT_IN_ENCODERS)]
    start_at_hover: bool

    @property
    def has_plugin_encoder(self) -> bool:
        return self.encoder not in BUILT_IN_ENCODERS


class Recipe(Settings):
    format: Literal[1]
    name: Annotated[str, Field(min_length=1, max_length=200)]
    critic: CriticName
    steps: Count
    route_reward: NonNegative
    # Omitted from dumps when empty, because the names of a study's run directories hash the dump.
    reward_terms: dict[RewardTermName, RewardWeight] = Field(
        default_factory=dict, exclude_if=lambda terms: not terms
    )
    network: PursuitNetwork
    ppo: PPOSettings
    off_policy: OffPolicySettings | None = None
    fine_tuning: FineTuningSettings = Field(
        FineTuningSettings(), exclude_if=lambda section: section == FineTuningSettings()
    )

    @property
    def learner(self) -> PPOSettings | OffPolicySettings:
        """The settings of the learner in use."""
        return self.off_policy or self.ppo

    @field_validator("reward_terms", mode="before")
    @classmethod
    def _join_term_names(cls, terms: Any) -> Any:
        """Rejoin the names that the override `reward_terms.module.Class` splits at each dot."""
        if not isinstance(terms, dict | None):
            raise ValueError("should map module.Class to a weight, such as {my_module.MyTerm: 0.5}")
        return dict(flatten_keys(terms or {}))

    @field_validator("reward_terms")
    @classmethod
    def _remove_disabled_terms(cls, terms: dict[str, float]) -> dict[str, float]:
        return {name: weight for name, weight in terms.items() if weight}

    @field_validator("ppo", mode="before")
    @classmethod
    def _select_discount(cls, ppo: Any, info: ValidationInfo) -> Any:
        """Resolve a discount that depends on the scenario: the paper's is higher with obstacles."""
        discount = ppo.get("discount") if isinstance(ppo, dict) else None
        if isinstance(discount, dict) and set(discount) == {"empty_room", "with_obstacles"}:
            obstacles = info.context and (info.context.obstacles or info.context.random_rooms)
            return {**ppo, "discount": discount["with_obstacles" if obstacles else "empty_room"]}
        return ppo


RECIPES = Catalogue("recipe", Recipe, Path(__file__).parent / "recipes", "fast", format=1)


def get_default_recipe(scenario: Scenario) -> str:
    """Return the name of the built-in recipe that suits `scenario`."""
    if scenario.random_rooms or scenario.camera_errors:
        return "rooms"
    return "real-evader" if scenario.min_goal_distance else "fast"


def load_recipe(
    source: str | Path | Recipe, scenario: Scenario, overrides: Mapping[str, Any] | None = None
) -> Recipe:
    """Read a built-in recipe or a YAML file, for use in this scenario."""
    return RECIPES.load(source, overrides, context=scenario)


def flatten_keys(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each leaf of nested mappings."""
    for key, value in data.items():
        if isinstance(value, dict):
            yield from flatten_keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
