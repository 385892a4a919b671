"""The sections of a scenario, other than its room. scenarios/open.yaml explains each key."""

import math
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pursuit_sim.action_scale import to_thrust_action
from pursuit_sim.config import trajectory as trajectories
from pursuit_sim.config.platforms import PLATFORMS, THRUST_FIELD_RANGE, Platform
from pursuit_sim.config.room import Length
from pursuit_sim.config.schema import (
    Integer,
    NonNegative,
    Number,
    Positive,
    Settings,
    broadcast_scalar,
    require_ascending,
)
from pursuit_sim.constants import CONTROL_HZ, FOLLOW_GRACE_STEPS, GRAVITY, IMAGE_SIZE, MAX_DELAY

_DEFAULT_WAYPOINT_SPEED = 0.5  # m/s
_DEFAULT_FOLLOW_RANGE = (0.6, 1.5)  # m
_DEFAULT_INTERVENTION_WEIGHT, _DEFAULT_FOLLOW_WEIGHT = 10.0, 0.1

FieldOfView = Annotated[Number, Field(ge=10, le=170)]
Fraction = Annotated[Number, Field(ge=0, le=0.5)]
Probability = Annotated[Number, Field(ge=0, le=1)]
PatchCount = Annotated[Integer, Field(ge=0, le=64)]
Range = Annotated[Number, Field(gt=0, le=1000)]
Rate = Annotated[Number, Field(gt=0, le=35)]
Volts = Annotated[Number, Field(ge=2.5, le=4.35)]
Delay = Annotated[Number, Field(ge=0, le=MAX_DELAY)]
TrajectoryRows = Annotated[
    tuple[tuple[Annotated[Number, Field(ge=-1e12, le=1e12)], ...], ...],
    Field(max_length=trajectories.MAX_ROWS),
    AfterValidator(trajectories.validate_rows),
]

# A key with `exclude_if` is dumped only where it is used: a study's directory names hash the dump.


class Airframe(Settings):
    firmware: Literal["none", "brushless", "2.1+"]
    mass: Annotated[Number, Field(ge=0.001, le=25)]
    inertia: tuple[Positive, Positive, Positive]
    arm_length: Annotated[Number, Field(ge=0.005, le=2)]
    thrust_coefficient: Positive
    torque_coefficient: Positive
    max_rotor_speed: Positive
    motor_lag: Annotated[Number, Field(ge=0.005, le=0.5)]  # the 500 Hz loop rings below 5 ms
    drag: tuple[NonNegative, NonNegative, NonNegative]

    @property
    def max_thrust(self) -> float:
        return 4 * self.thrust_coefficient * self.max_rotor_speed**2

    @property
    def platform(self) -> Platform | None:
        return PLATFORMS.get(self.firmware)

    @model_validator(mode="after")
    def _validate_hover_thrust(self) -> Self:
        weight = self.mass * GRAVITY
        if self.platform and (thrust := self.platform.get_thrust(THRUST_FIELD_RANGE[1])) < weight:
            raise ValueError(
                f"cannot hover: a mass of {self.mass:g} kg weighs {weight:.3g} N, and a "
                f"{self.firmware} has a thrust of {thrust:.3g} N"
            )
        if self.max_thrust <= self.mass * GRAVITY:
            raise ValueError(
                f"cannot hover: a mass of {self.mass:g} kg weighs {self.mass * GRAVITY:.3g} N, and "
                f"thrust_coefficient and max_rotor_speed give {self.max_thrust:.3g} N"
            )
        return self


class ActionConfig(Settings):
    max_body_rate: Annotated[tuple[Rate, Rate, Rate], broadcast_scalar(3)]
    min_thrust_to_weight: Annotated[Number, Field(ge=0, lt=1)]
    max_thrust_to_weight: Annotated[Number, Field(gt=1, le=20)]

    @property
    def hover(self) -> float:
        """The thrust action that carries the drone's weight."""
        return to_thrust_action(1, self.min_thrust_to_weight, self.max_thrust_to_weight)


class CameraConfig(Settings):
    fov_deg: Annotated[tuple[FieldOfView, FieldOfView], broadcast_scalar(2)]
    tilt_deg: Annotated[Number, Field(ge=-90, le=90)]
    near: Annotated[Number, Field(ge=0.001, le=10)]
    far: Range

    @property
    def focal_length(self) -> tuple[float, float]:
        """In pixels, horizontal and vertical."""
        horizontal, vertical = (
            IMAGE_SIZE / 2 / math.tan(math.radians(a) / 2) for a in self.fov_deg
        )
        return horizontal, vertical

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.near >= self.far:
            raise ValueError(f"near ({self.near:g} m) must be less than far ({self.far:g} m)")
        return self


class EvaderMix(Settings):
    hover: NonNegative = 0.0
    circle: NonNegative = 0.0
    lemniscate: NonNegative = 0.0
    potential_field: NonNegative = 0.0
    trajectory: NonNegative = Field(0.0, exclude_if=lambda weight: weight == 0)

    @model_validator(mode="after")
    def _validate_weights(self) -> Self:
        if not any(weight for _, weight in self):
            raise ValueError("needs a weight above 0; a kind that the mix omits has a weight of 0")
        return self


class EvaderConfig(Settings):
    mix: EvaderMix
    size: tuple[Length, Length, Length]
    flee_speed: Annotated[Number, Field(ge=0, le=10)]
    tracked: bool
    controlled: bool = Field(False, exclude_if=lambda is_enabled: not is_enabled)
    trajectory: TrajectoryRows | None = Field(None, exclude_if=lambda rows: rows is None)
    waypoint_speed: Annotated[Number, Field(ge=0.01, le=trajectories.MAX_SPEED)] = Field(
        _DEFAULT_WAYPOINT_SPEED, exclude_if=lambda speed: speed == _DEFAULT_WAYPOINT_SPEED
    )

    @model_validator(mode="after")
    def _validate_trajectory_weight(self) -> Self:
        if self.mix.trajectory and not self.trajectory:
            raise ValueError("`mix.trajectory` is above 0, but `trajectory` names no CSV file")
        if self.controlled and not self.tracked:
            raise ValueError("`controlled: true` is a real evader: set `tracked: true`")
        return self


class EpisodeConfig(Settings):
    seconds: Annotated[Number, Field(ge=0.2, le=600)]
    capture_distance: Length
    task: Literal["capture", "follow"] = Field("capture", exclude_if=lambda task: task == "capture")
    follow_range: Annotated[tuple[Length, Length], AfterValidator(require_ascending)] = Field(
        _DEFAULT_FOLLOW_RANGE, exclude_if=lambda limits: limits == _DEFAULT_FOLLOW_RANGE
    )

    @model_validator(mode="after")
    def _validate_follow_duration(self) -> Self:
        if self.task == "follow" and self.steps <= FOLLOW_GRACE_STEPS:
            raise ValueError(
                f"following is scored after the first {FOLLOW_GRACE_STEPS / CONTROL_HZ:g} s, so "
                f"`seconds` ({self.seconds:g}) must be more than that"
            )
        return self

    @property
    def steps(self) -> int:
        return round(self.seconds * CONTROL_HZ)


class RewardWeights(Settings):
    approach: NonNegative
    sight: NonNegative
    win: NonNegative
    crash: NonNegative
    time: NonNegative
    body_rate: NonNegative
    intervention: NonNegative = Field(
        _DEFAULT_INTERVENTION_WEIGHT,
        exclude_if=lambda weight: weight == _DEFAULT_INTERVENTION_WEIGHT,
    )
    follow: NonNegative = Field(
        _DEFAULT_FOLLOW_WEIGHT, exclude_if=lambda weight: weight == _DEFAULT_FOLLOW_WEIGHT
    )


class Randomisation(Settings):
    mass: Fraction
    inertia: Fraction
    thrust: Fraction
    rotor_imbalance: Fraction
    motor_lag: Fraction
    battery_volts: Annotated[
        tuple[Volts, Volts], broadcast_scalar(2), AfterValidator(require_ascending)
    ]
    delay: Annotated[tuple[Delay, Delay], broadcast_scalar(2), AfterValidator(require_ascending)]

    @property
    def lift_range(self) -> tuple[float, float]:
        """The weakest and the strongest drone's thrust-to-weight ratio, over the nominal ratio."""
        return (1 - self.thrust) / (1 + self.mass), (1 + self.thrust) / (1 - self.mass)


class Noise(Settings):
    position: Fraction
    attitude_deg: Annotated[Number, Field(ge=0, le=20)]
    depth: Fraction
    mask_dropout: Probability
    frame_loss: Fraction


class CameraErrors(Settings):
    """scenarios/flight-random.yaml explains each key. A key that is left out adds no error."""

    invalid_pixels: Annotated[
        tuple[Probability, Probability], broadcast_scalar(2), AfterValidator(require_ascending)
    ] = (0.0, 0.0)
    invalid_patches: Annotated[
        tuple[PatchCount, PatchCount], broadcast_scalar(2), AfterValidator(require_ascending)
    ] = (0, 0)
    max_range: Annotated[
        tuple[Range, Range], broadcast_scalar(2), AfterValidator(require_ascending)
    ] = (1000.0, 1000.0)
    mounting_deg: Annotated[Number, Field(ge=0, le=45)] = 0.0
    focal_length: Fraction = 0.0


class GuardConfig(Settings):
    """The limits allow no setting under which a propeller could touch."""

    margin: Annotated[Number, Field(ge=0.2, le=5)]
    evader_margin: Annotated[Number, Field(ge=0.3, le=5)]
    max_tilt_deg: Annotated[Number, Field(ge=30, le=90)]
