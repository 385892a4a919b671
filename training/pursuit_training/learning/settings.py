"""The learners' settings. recipes/fast.yaml and recipes/off-policy.yaml explain each key."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pursuit_sim.config.schema import Count, Integer, NonNegative, Number, Positive, Settings
from pursuit_sim.utils.errors import InputError

BUILT_IN_CRITICS = ("memory-state", "history-state", "state", "observation-state")


def create_name_validator(*built_in_names: str) -> AfterValidator:
    """Return a validator that accepts a built-in name or `module.Class`, and imports nothing."""

    def validate_name(name: str) -> str:
        if name not in built_in_names and not re.fullmatch(r"([A-Za-z_]\w*\.)+[A-Za-z_]\w*", name):
            choices = ", ".join(map(repr, built_in_names))
            raise ValueError(f"should be {choices + ' or ' if choices else ''}module.Class")
        return name

    return AfterValidator(validate_name)


Fraction = Annotated[Number, Field(ge=0, le=1)]
Width = Annotated[Integer, Field(ge=1, le=4096)]
Layers = Annotated[tuple[Width, ...], Field(max_length=8)]
ClassName = Annotated[str, Field(max_length=200)]
CriticName = Annotated[ClassName, create_name_validator(*BUILT_IN_CRITICS)]


class Network(Settings):
    """The sizes of the actor's and the critic's layers."""

    memory: Width
    actor_head: Layers
    critic_head: Layers
    initial_log_std: Annotated[Number, Field(ge=-5, le=2)]


class FineTuningSettings(Settings):
    """For a run that inherits an actor without its critic, as from a policy file."""

    # The actor is frozen for these steps, or a quarter of the budget, while the critic learns.
    warm_up_steps: Annotated[Integer, Field(ge=0, le=10**12)] = 120_000
    max_learning_rate: Positive = 0.001  # once the actor learns
    max_noise: Positive = 0.25  # largest action standard deviation at the start
    teacher_weight: NonNegative = 0.0  # at the start; it decays to 0 over the budget


class LearnerSettings(Settings):
    """The settings that PPO and the off-policy learner have in common."""

    environments: Count
    rollout_steps: Annotated[Integer, Field(ge=2, le=10**6)]
    sequence_steps: Count
    discount: Fraction
    reward_scale: Positive
    bootstrap_timeouts: bool
    auxiliary_weight: NonNegative
    teacher_weight: NonNegative = 0.0
    teacher_steps: Count = 1
    # Omitted from dumps when unset, because the names of a study's run directories hash the dump.
    teacher_huber_delta: Positive | None = Field(None, exclude_if=lambda delta: delta is None)
    optimizer: Literal["adam", "muon"]
    learning_rate: Positive
    gradient_clip: Positive
    precision: Literal["auto", "float32", "bfloat16"]

    @property
    def batch_steps(self) -> int:
        """The environment steps of one rollout, over all workers."""
        return self.environments * self.rollout_steps

    @property
    def min_steps(self) -> int:
        """The smallest step budget that includes an update."""
        return 1

    def require_update_within(self, steps: int) -> None:
        """Raise InputError if a budget of `steps` ends before the first update."""
        if steps < self.min_steps:
            raise InputError(
                f"steps must be {self.min_steps:,} or more, not {steps:,}: "
                "training would end before its first update"
            )


class PPOSettings(LearnerSettings):
    epochs: Annotated[Integer, Field(ge=1, le=1000)]
    minibatches: Count
    gae_lambda: Fraction
    ratio_clip: Positive
    value_clip: NonNegative
    value_weight: NonNegative
    entropy_weight: NonNegative
    schedule: Literal["decay", "kl-adaptive"]
    full_rate_steps: Count = 400_000
    final_noise: Positive | None = None

    @model_validator(mode="after")
    def _validate_batch_shape(self) -> Self:
        if self.rollout_steps % self.sequence_steps:
            raise ValueError(
                f"rollout_steps ({self.rollout_steps}) must be a multiple of "
                f"sequence_steps ({self.sequence_steps})"
            )
        if (sequences := self.batch_steps // self.sequence_steps) < self.minibatches:
            raise ValueError(
                f"a rollout holds {sequences} sequences, too few for {self.minibatches} "
                "minibatches: raise environments or lower minibatches"
            )
        return self


class OffPolicySettings(LearnerSettings):
    replay_steps: Count
    burn_in_steps: Annotated[Integer, Field(ge=0, le=10**4)]
    sequences: Count
    gradient_steps: Count
    policy_delay: Count
    trace_decay: Fraction
    polyak: Annotated[Number, Field(gt=0, le=1)]
    target_noise: Positive
    least_action_weight: NonNegative

    @property
    def window_steps(self) -> int:
        """The length of a sequence with its burn-in and the following step."""
        return self.burn_in_steps + self.sequence_steps + 1

    @property
    def warm_up_steps(self) -> int:
        """The steps per environment after which a window fits on one side of the newest step."""
        return 2 * self.window_steps + 2

    @property
    def min_steps(self) -> int:
        return (self.warm_up_steps - 1) // self.rollout_steps * self.batch_steps + 1

    @property
    def ring_steps(self) -> int:
        """The replay buffer's steps per environment, rounded down to whole rollouts."""
        return self.replay_steps // self.batch_steps * self.rollout_steps

    @model_validator(mode="after")
    def _validate_replay_size(self) -> Self:
        if self.ring_steps < self.warm_up_steps:
            min_replay_steps = (self.warm_up_steps + self.rollout_steps) * self.environments
            raise ValueError(
                f"replay_steps must be {min_replay_steps:,} or more, not {self.replay_steps:,}, "
                "to hold whole sequences"
            )
        return self
