"""Turns a scenario into the records that the kernels read."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pursuit_sim.config import teacher_tuning
from pursuit_sim.config.platforms import ANGLE_GAINS, Platform
from pursuit_sim.config.scenario import Scenario, load_scenario
from pursuit_sim.config.sections import (
    Airframe,
    CameraConfig,
    CameraErrors,
    GuardConfig,
    Randomisation,
)
from pursuit_sim.constants import Evader
from pursuit_sim.kernels.core.dtypes import (
    AIRFRAME,
    CAMERA,
    CAMERA_ERRORS,
    ENV_STATE,
    FIRMWARE,
    GUARD_MODEL,
    PARAMS,
    RANDOMISATION,
    Placement,
)

_PUBLISHED_PATH_SIZE = {Placement.PUBLISHED_OPEN: 1.7, Placement.PUBLISHED_WALL: 1.0125}


def _pack_record(dtype: np.dtype[np.void], **values: Any) -> NDArray[np.void]:
    """Return an array of one record. A field without a value raises KeyError."""
    return np.array([tuple(values[name] for name in dtype.names or ())], dtype=dtype)


@functools.cache
def load_published_scenario(name: str) -> Scenario:
    return load_scenario(name)


def _get_placement(scenario: Scenario) -> Placement:
    if scenario.random_rooms or scenario.is_pair:
        return Placement.FITTED
    for name, placement in (("open", Placement.PUBLISHED_OPEN), ("wall", Placement.PUBLISHED_WALL)):
        if _get_geometry(scenario) == _get_geometry(load_published_scenario(name)):
            return placement
    return Placement.FITTED


def _get_geometry(scenario: Scenario) -> Any:
    return tuple(np.ravel(scenario.room.bounds)), scenario.obstacles


def pack_airframe(airframe: Airframe) -> NDArray[np.void]:
    handedness = -1 if airframe.platform else 1  # the benchmark's rotors turn the other way round
    offset = airframe.arm_length / math.sqrt(2)
    torque_per_thrust = handedness * airframe.torque_coefficient / airframe.thrust_coefficient
    return _pack_record(
        AIRFRAME,
        **dict(airframe),
        rotor_offset=offset,
        torque_per_thrust=torque_per_thrust,
        per_rotor_offset=1 / offset,
        thrust_per_torque=1 / torque_per_thrust,
        per_thrust_coefficient=1 / airframe.thrust_coefficient,
        max_thrust=airframe.max_thrust,
        rotor_strength=1.0,
    )


def pack_firmware(platform: Platform) -> NDArray[np.void]:
    firmware = np.zeros(1, FIRMWARE)
    firmware["min_motor_thrust"] = platform.min_motor_thrust
    firmware["max_motor_thrust"] = platform.max_motor_thrust
    firmware["thrust_curve"] = platform.thrust_curve
    firmware["idle_command"] = platform.idle_command
    firmware["command_step"] = platform.command_step
    firmware["thrust_base"] = platform.thrust_base
    firmware["rate_pid"]["gains"], firmware["angle_pid"]["gains"] = platform.rate_gains, ANGLE_GAINS
    return firmware


def _pack_camera(config: CameraConfig) -> NDArray[np.void]:
    camera, tilt = np.zeros(1, CAMERA), math.radians(config.tilt_deg)
    camera["forward_b"] = math.cos(tilt), 0.0, math.sin(tilt)
    camera["up_b"] = -math.sin(tilt), 0.0, math.cos(tilt)
    camera["focal_length"] = config.focal_length
    camera["near"] = config.near
    camera["far"] = camera["max_range"] = config.far
    return camera


def _pack_camera_errors(errors: CameraErrors) -> NDArray[np.void]:
    angle = math.radians(errors.mounting_deg)
    return _pack_record(CAMERA_ERRORS, **dict(errors), mounting_angle=angle)


def get_commanded_roles(scenario: Scenario) -> tuple[str, ...]:
    """Return the drones that fly the scenario's `airframe`."""
    return ("pursuer", "evader") if scenario.is_pair else ("pursuer",)


def pack_env_states(scenario: Scenario, num_envs: int) -> NDArray[np.void]:
    env_states = np.zeros(num_envs, ENV_STATE)
    env_states["camera"] = _pack_camera(scenario.camera)
    env_states["evader"]["airframe"] = pack_airframe(load_published_scenario("open").airframe)
    for role in get_commanded_roles(scenario):
        env_states[role]["airframe"] = pack_airframe(scenario.airframe)
        if platform := scenario.airframe.platform:
            env_states[role]["firmware"] = pack_firmware(platform)
    return env_states


def pack_randomisation(ranges: Randomisation, airframe: NDArray[np.void]) -> NDArray[np.void]:
    fields = {f"{name}_range": value for name, value in ranges}
    return _pack_record(RANDOMISATION, airframe=airframe[0], **fields)


def _pack_guard_model(limits: GuardConfig, guard_scenario: Scenario) -> NDArray[np.void]:
    airframe, ranges = guard_scenario.airframe, guard_scenario.randomisation
    return _pack_record(
        GUARD_MODEL,
        airframe=pack_airframe(airframe)[0],
        max_motor_lag=airframe.motor_lag * (1.0 + ranges.motor_lag),
        min_battery_volts=ranges.battery_volts[0],
        max_delay=ranges.delay[1],
        lift_range=ranges.lift_range,
        margin=limits.margin,
        evader_margin=limits.evader_margin,
        cos_max_tilt=math.cos(math.radians(limits.max_tilt_deg)),
    )


def _select_teacher_tuning(scenario: Scenario) -> teacher_tuning.TeacherTuning:
    if scenario.is_follow:
        return teacher_tuning.FOLLOW._replace(
            evader_standoff=sum(scenario.episode.follow_range) / 2
        )
    if scenario.min_goal_distance:
        tuning = teacher_tuning.PAIR if scenario.is_pair else teacher_tuning.TRACKED
        standoff = tuning.evader_standoff + scenario.episode.capture_distance
        return tuning._replace(evader_standoff=standoff)
    if scenario.room_features:
        return teacher_tuning.CLUTTER
    standoff = max(teacher_tuning.DEFAULT.standoff, scenario.spawn_clearance)
    return teacher_tuning.DEFAULT._replace(standoff=standoff, vertical_standoff=standoff)


def pack_params(
    scenario: Scenario,
    planar: bool,
    start_offsets: tuple[float, float] = (0.0, 0.0),
    guard_scenario: Scenario | None = None,
) -> NDArray[np.void]:
    room, noise = scenario.room, scenario.noise
    placement, airframe = _get_placement(scenario), pack_airframe(scenario.airframe)
    mix = np.cumsum([getattr(scenario.evader.mix, kind.name.lower()) for kind in Evader])
    return _pack_record(
        PARAMS,
        obstacle_range=(0, 0),
        waypoint_range=(0, 0),
        walls=room.walls,
        bounds=room.bounds,
        spawn=room.spawn_region,
        start=scenario.get_start_region(start_offsets),
        start_clearance=scenario.spawn_clearance,
        start_offsets=start_offsets,
        airframe=airframe[0],
        has_firmware=scenario.airframe.platform is not None,
        has_room_features=scenario.room_features,
        ceiling=room.ceiling,
        planar=planar,
        placement=placement,
        path_size=_PUBLISHED_PATH_SIZE.get(placement, min(room.spawn_region[1][:2])),
        mix=mix / mix[-1],
        flee_speed=scenario.evader.flee_speed,
        evader_half_size=np.array(scenario.evader.size) / 2,
        max_body_rate=scenario.action.max_body_rate,
        thrust_command=scenario.thrust_command,
        camera=_pack_camera(scenario.camera)[0],
        has_camera_errors=scenario.camera_errors is not None,
        camera_errors=_pack_camera_errors(scenario.camera_errors or CameraErrors())[0],
        episode_steps=scenario.episode.steps,
        capture_distance=scenario.episode.capture_distance,
        is_follow=scenario.is_follow,
        follow_range=scenario.episode.follow_range,
        spawn_distance=scenario.spawn_distance,
        **{f"{term}_weight": weight for term, weight in scenario.reward},
        randomisation=pack_randomisation(scenario.randomisation, airframe)[0],
        position_noise=noise.position,
        attitude_noise=math.radians(noise.attitude_deg),
        depth_noise=noise.depth,
        mask_dropout=noise.mask_dropout,
        frame_loss=noise.frame_loss,
        tracked=scenario.evader.tracked,
        is_pair=scenario.is_pair,
        teacher=_select_teacher_tuning(scenario),
        guard=_pack_guard_model(scenario.guard, guard_scenario or scenario)[0],
    )
