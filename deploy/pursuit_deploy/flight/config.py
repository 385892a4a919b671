"""The validated configuration of a flight."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pursuit_deploy.flight.safety.geofence import is_measured_room
from pursuit_deploy.flight.safety.preflight import require_flyable
from pursuit_deploy.flight.safety.tracker_frame import require_telemetry_range, validate_up_axis
from pursuit_deploy.flight.scenarios import (
    FlightScenarios,
    resolve_flight_scenarios,
    to_external_evader,
)
from pursuit_deploy.flight.vehicle.excitation import load_identification_scenario
from pursuit_deploy.policy import Policy, get_evader_overrides
from pursuit_hardware.radio.uri import is_emulated, validate_uri, validate_uri_pair
from pursuit_sim.config.scenario import Scenario, load_scenario
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.seeds import get_evaluation_seed


@dataclass(frozen=True)
class FlightConfig:
    """Raises InputError on construction for an invalid or unsafe combination of options.

    With `identify` the flight is the identification manoeuvre, and `policy` only supplies the
    scenario; without a policy, `room_path` does. `scenario_override` replaces the policy's
    scenario, for an emulated drone only. `given_poses` says whether the caller supplies the
    drone's poses, and the evader's. `up_axis` is the tracker's axis that points up. With
    `evader_uri` the flight is a pair's. `evader` is a behaviour's name or a trajectory file.
    """

    policy: Policy | None
    uri: str
    room_path: str | Path | None
    mocap: str | None
    body: str | None
    evader_body: str | None
    seed: int
    identify: bool
    scenario_override: str | Scenario | None
    given_poses: tuple[bool, bool]
    up_axis: str
    evader_uri: str | None = None
    evader: str | Path | None = None

    def __post_init__(self) -> None:
        get_evaluation_seed(self.seed)
        validate_uri(self.uri)
        validate_up_axis(self.up_axis)
        self._validate_pair()
        if self.policy:
            require_flyable(self.policy.scenario, self.is_evader_tracked and not self.identify)
        elif not self.identify:
            raise InputError("give a POLICY to fly, or --identify")
        self._validate_tracking()
        if self.is_real and self.room_path is None:
            raise InputError(
                f"{self.uri} may be a real drone, so it needs --room: your measured room"
            )
        if self.is_real and self.mocap == "emulator":
            raise InputError("--mocap emulator serves only an emulated drone")
        require_telemetry_range(self.guard_scenario.room)  # also loads both scenarios
        if self.policy and self.base_scenario.random_rooms:
            require_flyable(self.policy_scenario, tracked_evader=False)  # in the measured room
        if self.is_real and not is_measured_room(str(self.room_path)):
            raise InputError(
                f"--room must be a file that states your own `room.size`, not {self.room_path}"
            )

    @property
    def is_real(self) -> bool:
        return not is_emulated(self.uri)

    @property
    def is_pair(self) -> bool:
        return self.evader_uri is not None

    @property
    def has_external_poses(self) -> bool:
        return self.body is not None or self.given_poses[0]

    @property
    def is_evader_tracked(self) -> bool:
        """Whether motion capture gives the poses of a real evader."""
        return self.evader_body is not None or self.given_poses[1]

    @cached_property
    def base_scenario(self) -> Scenario:
        """The scenario before `room_path` is applied. It may have `random_rooms`."""
        if not self.policy:
            return load_identification_scenario(self.room_path)
        if not self.scenario_override:
            return self.policy.scenario
        if self.is_real:
            raise InputError("a real drone flies only in its policy's scenario")
        scenario = self.policy.resolve_scenario(self.scenario_override)
        require_flyable(scenario, self.is_evader_tracked)
        self._require_matching_evader(scenario)
        return scenario

    @cached_property
    def room_scenario(self) -> Scenario | None:
        return None if self.room_path is None else load_scenario(self.room_path)

    @cached_property
    def _room_scenarios(self) -> FlightScenarios:
        return resolve_flight_scenarios(self.base_scenario, self.room_scenario)

    @cached_property
    def _scenarios(self) -> FlightScenarios:
        scenarios = list(self._room_scenarios)
        if overrides := get_evader_overrides(self.evader):
            scenarios = [load_scenario(scenario, overrides) for scenario in scenarios]
        return FlightScenarios(*(scenarios if self.is_pair else map(to_external_evader, scenarios)))

    @property
    def offline_scenario(self) -> Scenario:
        """The flight's room with the evaders of training: the offline check tests the room."""
        return self._room_scenarios.policy_scenario

    @property
    def policy_scenario(self) -> Scenario:
        return self._scenarios.policy_scenario

    @property
    def guard_scenario(self) -> Scenario:
        return self._scenarios.guard_scenario

    def _validate_pair(self) -> None:
        if self.identify and (self.is_pair or self.evader is not None):
            raise InputError("--identify flies one drone: omit --evader-uri and --evader")
        if self.evader_uri is not None:
            validate_uri_pair(self.uri, self.evader_uri)
        if self.policy and not self.identify:
            self._require_matching_evader(self.policy.scenario)
        if self.is_pair and self.has_external_poses != self.is_evader_tracked:
            raise InputError(
                "both drones need the same positioning system: give --body and --evader-body for "
                "motion capture, or neither for Lighthouse"
            )

    def _require_matching_evader(self, scenario: Scenario) -> None:
        if self.is_pair and not scenario.is_pair:
            raise InputError(
                f"--evader-uri needs a pair scenario, and `evader.controlled` is false in "
                f"`{scenario.name}`: fly pair-random or follow-random, or train in pair-open"
            )
        if scenario.is_pair and not (self.is_pair or self.is_evader_tracked):
            raise InputError(
                f"`{scenario.name}` has two drones: give --evader-uri, the second Crazyflie, or "
                "--mocap and --evader-body for an evader that someone else flies"
            )

    def _validate_tracking(self) -> None:
        if (self.mocap is None) != (self.body is None and self.evader_body is None):
            raise InputError("--mocap goes with --body, the drone's name there, or --evader-body")
        if self.body is not None and self.body == self.evader_body:
            raise InputError("--body and --evader-body must name two different bodies")
        if self.up_axis != "z" and not (self.has_external_poses or self.is_evader_tracked):
            raise InputError("--up-axis describes motion capture, so it needs --mocap")
