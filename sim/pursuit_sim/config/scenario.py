"""The scenario: a validated description of the task. scenarios/open.yaml explains each key."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, model_validator

from pursuit_sim.action_scale import ActionScale
from pursuit_sim.config.loader import Catalogue
from pursuit_sim.config.platforms import THRUST_FIELD_RANGE
from pursuit_sim.config.random_rooms import RandomRooms
from pursuit_sim.config.room import (
    Box,
    Obstacle,
    Room,
    get_box_distance,
    get_clearance,
    stack_solids,
)
from pursuit_sim.config.schema import Settings
from pursuit_sim.config.sections import (
    ActionConfig,
    Airframe,
    CameraConfig,
    CameraErrors,
    EpisodeConfig,
    EvaderConfig,
    GuardConfig,
    Noise,
    Randomisation,
    RewardWeights,
)
from pursuit_sim.config.trajectory import MAX_SPEED, interpolate_rows, read_trajectory
from pursuit_sim.constants import (
    CONTROL_DT,
    CONTROL_HZ,
    GRAVITY,
    ROOM_FEATURE_COUNT,
    SPAWN_GAP,
    STATE_SIZE,
)
from pursuit_sim.utils.errors import InputError

MAX_OBSTACLES = 256
START_BUFFER = 0.3  # m between a start and the guard's margins, so that first moves are allowed
_APPROACH_BUFFER = 0.3  # m beyond `guard.evader_margin`, for the stopping path and its error
MIN_SPAWN_FRACTION = 0.005  # of random position pairs; rejection sampling is too slow below it
_THRUST_KEYS = ("airframe", "action.max_thrust_to_weight")
_TRAJECTORY_CHECK_HZ = 200  # samples are then at most 15 mm apart


class Scenario(Settings):
    format: Literal[1]
    name: Annotated[str, Field(min_length=1, max_length=200)]
    room: Room
    obstacles: Annotated[
        tuple[Obstacle, ...],
        Field(max_length=MAX_OBSTACLES),
        BeforeValidator(lambda listed: () if listed is None else listed),
    ]
    airframe: Airframe
    action: ActionConfig
    camera: CameraConfig
    evader: EvaderConfig
    episode: EpisodeConfig
    reward: RewardWeights
    randomisation: Randomisation
    noise: Noise
    guard: GuardConfig
    # These keys are dumped only where they are used: a study's directory names hash the dump.
    random_rooms: RandomRooms | None = Field(None, exclude_if=lambda section: section is None)
    room_features: bool = Field(False, exclude_if=lambda is_enabled: not is_enabled)
    camera_errors: CameraErrors | None = Field(None, exclude_if=lambda section: section is None)

    @property
    def state_size(self) -> int:
        return STATE_SIZE + ROOM_FEATURE_COUNT * self.room_features

    @property
    def is_pair(self) -> bool:
        """Whether the evader is a second drone of `airframe`, which the guard also commands."""
        return self.evader.controlled

    @property
    def is_follow(self) -> bool:
        return self.episode.task == "follow"

    @property
    def min_goal_distance(self) -> float:
        """The smallest distance in m to the evader that the guard lets a pursuer reach reliably."""
        is_guarded = self.evader.tracked and self.airframe.platform
        return round(self.guard.evader_margin + _APPROACH_BUFFER, 6) if is_guarded else 0.0

    def with_room(self, source: "Scenario") -> "Scenario":
        """Return this scenario in the one fixed `room` and `obstacles` of `source`."""
        return load_scenario(self, source.to_room_overrides())

    def to_room_overrides(self) -> dict[str, Any]:
        """Return the overrides that give another scenario this `room` and these `obstacles`."""
        return self.model_dump(mode="json", include={"room", "obstacles"}) | {"random_rooms": None}

    def to_smallest_room(self) -> "Scenario":
        """Return the smallest room of `random_rooms`, empty; or this scenario, if it has none."""
        if not self.random_rooms:
            return self
        room = self.room.model_copy(update={"size": self.random_rooms.min_size})
        return self.model_copy(update={"room": room, "obstacles": (), "random_rooms": None})

    @property
    def thrust_command(self) -> tuple[float, float]:
        """N for thrust actions of -1 and 1: by the nominal mass, whatever an episode draws."""
        weight = self.airframe.mass * GRAVITY
        return self.action.min_thrust_to_weight * weight, self.action.max_thrust_to_weight * weight

    @property
    def action_scale(self) -> ActionScale:
        return ActionScale(self.action.max_body_rate, self.thrust_command)

    @property
    def available_thrust(self) -> float:
        """The nominal drone's maximum thrust in N, for a rate setpoint on the weakest battery."""
        if not (platform := self.airframe.platform):
            return self.airframe.max_thrust
        volts = self.randomisation.battery_volts[0]
        return min(
            platform.get_thrust(THRUST_FIELD_RANGE[1]),
            4 * platform.get_motor_thrust(volts),
            self.airframe.max_thrust,
        )

    def limit_thrust_action(self) -> "Scenario":
        """Lower a Crazyflie's `action.max_thrust_to_weight` to `available_thrust`."""
        limit = math.floor(1000 * self.available_thrust / (self.airframe.mass * GRAVITY)) / 1000
        if not (self.airframe.platform and 1 < limit < self.action.max_thrust_to_weight):
            return self
        action = self.action.model_copy(update={"max_thrust_to_weight": limit})
        return self.model_copy(update={"action": action})

    @property
    def spawn_distance(self) -> float:
        guard_distance = self.guard.evader_margin + START_BUFFER if self.evader.tracked else 0.0
        return max(self.episode.capture_distance + SPAWN_GAP, guard_distance)

    @property
    def spawn_clearance(self) -> float:
        """The minimum distance in m from the pursuer's start to a surface, for the guard."""
        return self.guard.margin + START_BUFFER if self.airframe.platform else 0.0

    @property
    def start_region(self) -> Box:
        """Where the pursuer may start, obstacles and `get_start_region`'s offsets aside."""
        (low, high), (floor, top) = self.room.spawn_region, self.room.walls
        return np.maximum(low, floor + self.spawn_clearance), np.minimum(
            high, top - self.spawn_clearance
        )

    def get_start_region(self, offsets: tuple[float, float]) -> Box:
        """The part of `start_region` with `spawn_clearance` at `offsets` m below and above."""
        low, high = self.start_region
        low[2] = max(low[2], self.spawn_clearance + offsets[0])
        high[2] = min(high[2], self.room.size[2] - self.spawn_clearance - offsets[1])
        return low, high

    def find_spawn_error(self, offsets: tuple[float, float] = (0.0, 0.0)) -> str | None:
        """Why the drones cannot spawn with the `offsets` of `get_start_region`, or None."""
        low, high = self.get_start_region(offsets)
        for axis, start, end in zip("xyz", low, high, strict=True):
            if end <= start:
                return f"along {axis}, `room.size` is {start - end:.2f} m too small for its margins"
        pairs = np.random.default_rng(0).uniform(low, high, (2, 4000, 3))
        if len(trajectory := self.sample_trajectory(rate_hz=1)):
            pairs[1] = trajectory[0]
        offsets_w = (pairs[0] - pairs[1])[:, : 2 if self.is_pair else 3]
        usable = np.linalg.norm(offsets_w, axis=-1) > self.spawn_distance
        if usable.mean() < MIN_SPAWN_FRACTION:
            return (
                f"the drones start {self.spawn_distance:g} m apart or more "
                f"(`episode.capture_distance` + {SPAWN_GAP}), and the room is too small"
            )
        for obstacle in self.obstacles:
            low, high = obstacle.zone
            usable &= ~((pairs >= low) & (pairs <= high)).all(axis=-1).any(axis=0)
        solids = stack_solids(self.obstacles)
        for offset in {0.0, -offsets[0], offsets[1]}:
            for starts in pairs[: 2 if self.is_pair and not len(trajectory) else 1]:
                points = np.add(starts, (0, 0, offset))
                usable &= get_box_distance(solids, points) >= self.spawn_clearance
        if usable.mean() < MIN_SPAWN_FRACTION:
            return "obstacles and their clearance fill the room"
        return None

    def sample_trajectory(self, rate_hz: int = CONTROL_HZ) -> NDArray[np.float64]:
        """Return the user's evader positions (count, 3) through an episode, if it can be drawn."""
        if not (self.evader.trajectory and self.evader.mix.trajectory):
            return np.empty((0, 3))
        times = np.arange(round(self.episode.seconds * rate_hz) + 1) / rate_hz
        return interpolate_rows(self.evader.trajectory, self.evader.waypoint_speed, times)

    def to_nominal(self) -> "Scenario":
        """Return the scenario at the midpoint of every randomised range, without noise."""
        midpoints = {
            key: float(np.mean(v)) if isinstance(v, tuple) else 0 for key, v in self.randomisation
        }
        return load_scenario(self.without_noise(), {"randomisation": midpoints})

    def without_noise(self) -> "Scenario":
        noise = Noise(**dict.fromkeys(Noise.model_fields, 0))
        return self.model_copy(update={"noise": noise, "camera_errors": None})

    @model_validator(mode="after")
    def _validate_guard_limits(self) -> Self:
        """Beyond these limits the motors saturate, and the drone leaves the predicted path."""
        if self.is_pair and not self.airframe.platform:
            raise ValueError("`evader.controlled` needs a Crazyflie: set `airframe.firmware`")
        if platform := self.airframe.platform:
            reason = f"for the guard to predict a {self.airframe.firmware}"
            if any(np.greater(self.action.max_body_rate, platform.safe_rates)):
                raise ValueError(
                    f"`action.max_body_rate` must be within {platform.safe_rates} {reason}"
                )
            if self.guard.max_tilt_deg > platform.safe_tilt_deg:
                raise ValueError(
                    f"`guard.max_tilt_deg` must be {platform.safe_tilt_deg} or less {reason}"
                )
        return self

    @model_validator(mode="after")
    def _validate_obstacle_positions(self) -> Self:
        room_low, room_high = self.room.walls
        for index, obstacle in enumerate(self.obstacles):
            low, high = obstacle.solid
            if (low >= room_high).any() or (high <= room_low).any():
                raise ValueError(
                    f"`obstacles.{index}` at {list(obstacle.center)} lies outside the room; "
                    "positions are in metres from the centre of the floor"
                )
        return self

    @model_validator(mode="after")
    def _validate_trajectory(self) -> Self:
        if not len(points := self.sample_trajectory(_TRAJECTORY_CHECK_HZ)):
            return self
        if self.random_rooms:
            raise ValueError("`evader.trajectory` needs one room, not `random_rooms`: give --room")
        low, high = self.room.bounds
        bounds = f"{low.round(3).tolist()} to {high.round(3).tolist()} m"
        faults = {f"leaves the bounds, {bounds},": ((points < low) | (points > high)).any(1)}
        for index, obstacle in enumerate(self.obstacles):
            low, high = obstacle.zone
            faults[f"hits `obstacles.{index}`"] = ((low <= points) & (points <= high)).all(axis=1)
        if self.is_pair:
            fault = f"comes within {self.spawn_clearance:g} m of a surface, where the guard brakes,"
            faults[fault] = get_scenario_clearance(self, points) < self.spawn_clearance - 1e-6
        stride = round(CONTROL_DT * _TRAJECTORY_CHECK_HZ)
        speeds = np.linalg.norm(points[stride:] - points[:-stride], axis=1) / CONTROL_DT
        faults[f"exceeds {MAX_SPEED:g} m/s"] = speeds > MAX_SPEED + 1e-6
        for fault, mask in faults.items():
            if mask.any():
                index = int(mask.argmax())
                raise ValueError(
                    f"`evader.trajectory` {fault} after {index / _TRAJECTORY_CHECK_HZ:g} s, at "
                    f"{points[index].round(3).tolist()}; positions are in metres from the centre "
                    "of the floor, and times in seconds"
                )
        return self

    @model_validator(mode="after")
    def _validate_spawn_region(self) -> Self:
        if error := self.find_spawn_error():
            raise ValueError(f"no free position to spawn: {error}")
        if self.random_rooms and (error := self.to_smallest_room().find_spawn_error()):
            raise ValueError(f"no free position to spawn in the smallest `random_rooms`: {error}")
        return self


def get_scenario_clearance(
    scenario: Scenario, points: NDArray[np.float64], floor_and_ceiling: bool = True
) -> NDArray[np.float64]:
    """The distance from each point to the nearest wall or obstacle; negative outside the room."""
    return get_clearance(scenario.room, stack_solids(scenario.obstacles), points, floor_and_ceiling)


def require_reachable_capture(scenario: Scenario) -> None:
    """Refuse a new run in which the guard would brake before the pursuer is close enough."""
    episode, minimum = scenario.episode, scenario.min_goal_distance
    key, distance = "`episode.capture_distance`", episode.capture_distance
    if scenario.is_follow:
        key, distance = "the upper end of `episode.follow_range`", episode.follow_range[1]
    if distance < minimum:
        raise InputError(
            f"{scenario.name}: {key} is {distance:g} m, which the guard makes unreachable: it "
            f"keeps the stopping path {scenario.guard.evader_margin:g} m from a real evader "
            f"(`guard.evader_margin`). Use {minimum:g} m or more"
        )


def _inherits_capture_distance(source: str | Path | Scenario, overrides: Mapping[str, Any]) -> bool:
    """Whether `evader.tracked` is set, and `episode.capture_distance` only for a virtual evader."""
    layers = [] if isinstance(source, Scenario) else SCENARIOS.read_layers(source)
    for data in (overrides, *(data for _, data in reversed(layers))):
        keys = {*data}
        for name in ("episode", "evader"):
            if isinstance(section := data.get(name), dict):
                keys |= {f"{name}.{key}" for key in section}
        if keys & {"episode.capture_distance", "evader.tracked"}:
            return "episode.capture_distance" not in keys
    return False


def _embed_trajectory(evader: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Replace the name of a CSV file with its rows, in one file's or command's `evader` keys.

    Unless the same keys give a `mix`, the trajectory becomes the only evader.
    """
    if (source := evader.get("trajectory")) is None:
        return evader
    mix = evader.get("mix", {"trajectory": 1})
    if isinstance(source, str):
        if isinstance(mix, dict) and "trajectory" not in mix:
            raise InputError(
                f"`evader.trajectory` names {source}, but `evader.mix` gives `trajectory` no "
                "weight: add one, or remove the mix"
            )
        source = read_trajectory(directory / Path(source).expanduser())
    return evader | {"trajectory": source, "mix": mix}


def _resolve_layer(data: dict[str, Any], path: Path) -> dict[str, Any]:
    """A file that describes a room, and no distribution, replaces the one that it extends."""
    if "obstacles" in data or (isinstance(room := data.get("room"), dict) and "size" in room):
        data = {"random_rooms": None} | data
    if not isinstance(data.get("evader"), dict):
        return data
    return data | {"evader": _embed_trajectory(data["evader"], path.parent)}


def _embed_override_files(overrides: Mapping[str, Any]) -> dict[str, Any]:
    keys = {name: f"evader.{name}" for name in ("trajectory", "mix")}
    evader = {name: overrides[key] for name, key in keys.items() if key in overrides}
    embedded = {keys[name]: value for name, value in _embed_trajectory(evader, Path()).items()}
    # The embedded keys come first, so that one such as `evader.mix.hover` applies on top of them.
    return embedded | dict(overrides) | embedded if "trajectory" in evader else dict(overrides)


SCENARIOS = Catalogue(
    "scenario",
    Scenario,
    Path(__file__).parent / "scenarios",
    "open",
    1,
    resolve_layer=_resolve_layer,
    optional_sections=("random_rooms", "camera_errors"),
)


def load_scenario(
    source: str | Path | Scenario, overrides: Mapping[str, Any] | None = None
) -> Scenario:
    """Read a built-in scenario or a YAML file. `overrides` has dotted keys: `airframe.mass`.

    The thrust action is limited to the drone's thrust. A `Scenario` may be a stored policy's, so it
    keeps its scale unless `overrides` change the airframe or that scale. Setting `evader.tracked`
    raises an inherited capture distance to one that the guard allows.
    """
    overrides = _embed_override_files(overrides or {})
    names = {key.partition(".")[0] for key in overrides}
    if "random_rooms" not in names and (
        "obstacles" in names or {"room", "room.size"} & {*overrides}
    ):
        overrides["random_rooms"] = None  # as in `_resolve_layer`
    scenario = SCENARIOS.load(source, overrides)
    minimum = scenario.min_goal_distance
    is_unreachable = scenario.episode.capture_distance < minimum
    if is_unreachable and _inherits_capture_distance(source, overrides):
        scenario = SCENARIOS.load(scenario, {"episode.capture_distance": minimum})
    changes_thrust = any(key.startswith(_THRUST_KEYS) for key in overrides)
    keeps_scale = isinstance(source, Scenario) and not changes_thrust
    return scenario if keeps_scale else scenario.limit_thrust_action()
