"""The record types that the kernels read and write. SI units and radians."""

from enum import IntEnum
from typing import Any

import numpy as np

from pursuit_sim.config.teacher_tuning import TeacherTuning
from pursuit_sim.constants import ACTION_SIZE, COMMAND_HISTORY, Evader


class Placement(IntEnum):
    """How evader paths are drawn. The published draws suit the two published rooms only."""

    PUBLISHED_OPEN = 0
    PUBLISHED_WALL = 1
    FITTED = 2


def _make_dtype(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


_VECTOR = (np.float64, 3)
_FOUR_VALUES = (np.float64, 4)
_RANGE = (np.float64, 2)
_COMMANDS = (np.float64, (COMMAND_HISTORY, ACTION_SIZE))  # newest first; see `command_delay`

BOX = _make_dtype(low=_VECTOR, high=_VECTOR)

AIRFRAME = _make_dtype(
    mass=np.float64,
    inertia=_VECTOR,
    rotor_offset=np.float64,  # along body x and y
    thrust_coefficient=np.float64,
    torque_per_thrust=np.float64,
    # Reciprocals, since a division in each physics step costs as much as ten products.
    per_rotor_offset=np.float64,
    thrust_per_torque=np.float64,
    per_thrust_coefficient=np.float64,
    max_rotor_speed=np.float64,
    max_thrust=np.float64,
    motor_lag=np.float64,
    drag=_VECTOR,
    rotor_strength=_FOUR_VALUES,  # real thrust over nominal thrust
)

# One PID for each axis, in the firmware's units: degrees, with pitch negated.
PID = _make_dtype(gains=(np.float64, (3, 3)), integral=_VECTOR, previous=_VECTOR)

# The Crazyflie firmware's constants (see config.platforms.Platform), then its state.
FIRMWARE = _make_dtype(
    min_motor_thrust=np.float64,
    max_motor_thrust=np.float64,
    thrust_curve=_FOUR_VALUES,
    idle_command=np.float64,
    command_step=np.float64,
    thrust_base=np.float64,
    rate_pid=PID,
    angle_pid=PID,
    mode=np.int64,
    heading_target=np.float64,
    gyro=_VECTOR,  # deg/s, filtered, right-handed
    gyro_filter=(np.float64, (3, 2)),
    battery_volts=np.float64,
    filtered_volts=np.float64,
    motors=_FOUR_VALUES,  # final commands
)

# The state of the firmware's position loop.
POSITION_LOOP = _make_dtype(
    countdown=np.int64,  # physics steps until it runs
    integrals=_FOUR_VALUES,  # speed ahead, speed to the left, height, climb
    output=_VECTOR,  # roll, pitch, thrust field
)

# A virtual evader's velocity and attitude loops.
AUTOPILOT = _make_dtype(
    velocity_setpoint_w=_VECTOR,
    attitude_setpoint=_VECTOR,  # roll, pitch, yaw
    rate_setpoint_b=_VECTOR,
    thrust_setpoint=np.float64,
    velocity_integral=_VECTOR,
    attitude_integral=_VECTOR,
    last_yaw_error=np.float64,
)

# The evader's reference curve. A hover is a curve of radius 0.
PATH = _make_dtype(
    kind=np.int64,
    center=_VECTOR,
    radius=np.float64,
    height=np.float64,
    stretch=_VECTOR,
    quaternion=_FOUR_VALUES,
    phase=np.float64,
    rate=np.float64,
    position=_VECTOR,  # of the sample last commanded
    velocity_w=_VECTOR,
    clock=np.float64,  # in a pair, the control steps of the path that the evader has covered
    speed_factor=np.float64,  # from 0 after an intervention back to 1
)

# The two commands that the physics of one control step can meet.
SCHEDULE = _make_dtype(
    early=_FOUR_VALUES,
    late=_FOUR_VALUES,
    early_mode=np.int64,
    late_mode=np.int64,
    switch_substep=np.int64,  # in physics steps
)

# One drone. Every field is 8 bytes wide, and `simd_step` copies a prefix of them for the physics.
VEHICLE = _make_dtype(
    airframe=AIRFRAME,
    position=_VECTOR,
    last_position=_VECTOR,  # at the start of the control step
    velocity_w=_VECTOR,
    quaternion=_FOUR_VALUES,
    rates_b=_VECTOR,
    rotor_speeds=_FOUR_VALUES,
    wake_loss=_FOUR_VALUES,  # the fraction of each rotor's thrust that the other drone's wake takes
    rate_integral=_VECTOR,
    last_rates_b=_VECTOR,
    schedule=SCHEDULE,
    firmware=FIRMWARE,
    position_loop=POSITION_LOOP,
    commands=_COMMANDS,
    command_modes=(np.int64, COMMAND_HISTORY),
    hold=_FOUR_VALUES,  # the position and yaw of the last intervention
    delay=np.int64,  # physics steps
    position_error=_VECTOR,  # of the pose that the camera and the guard get
    attitude_error_b=_VECTOR,
)

# All that a physics step touches.
_MOTION = {"pursuer": VEHICLE, "evader": VEHICLE, "autopilot": AUTOPILOT}
MOTION = _make_dtype(**_MOTION)

# One drone's vertical motion in a forecast. `lift` is thrust over nominal weight.
VERTICAL_STATE = _make_dtype(
    height=np.float64,
    climb=np.float64,
    lift=np.float64,
    height_integral=np.float64,
    climb_integral=np.float64,
)

# The guard's reduced model of one drone, in the world frame. Fields are 8 bytes wide here too.
FORECAST = _make_dtype(
    commands=_COMMANDS,
    attitude=(np.float64, (3, 3)),  # at the start
    heading=_VECTOR,
    room_corner=_VECTOR,  # the highest; the origin is the centre of the floor
    start=_VECTOR,
    evader=_VECTOR,
    evader_displacement=_VECTOR,  # how far the evader may travel
    thrust_base=np.float64,
    lift_per_field=np.float64,  # of the firmware's thrust field
    max_lift=np.float64,  # on the weakest battery
    lift_per_effort=np.float64,  # lost for each unit of full scale that produces torque
    tilting_effort=np.float64,  # for each rad/s of error
    turning_effort=np.float64,
    thrust_smoothing=np.float64,
    rate_smoothing=np.float64,
    drag=np.float64,  # 1/s
    up=_VECTOR,
    rates=_VECTOR,
    velocity=_VECTOR,
    displacement=_VECTOR,
    target=_VECTOR,  # of the position hold, from the start
    low=VERTICAL_STATE,  # the weakest drone sinks furthest
    high=VERTICAL_STATE,  # and the strongest climbs and travels furthest
    wake_loss=np.float64,  # the fraction of the weakest drone's thrust
    uncertainty_margin=np.float64,  # added to horizontal margins
    violation=np.int64,  # the first one found
)

CAMERA = _make_dtype(
    forward_b=_VECTOR,
    up_b=_VECTOR,
    focal_length=(np.float64, 2),  # pixels
    near=np.float64,
    far=np.float64,
    # The errors that an episode draws.
    mounting_error=_FOUR_VALUES,  # a quaternion, already applied to the two axes
    max_range=np.float64,
    invalid_fraction=np.float64,
    patch_count=np.int64,
    patch_key=np.uint32,
)

# The ranges of `sections.CameraErrors`.
CAMERA_ERRORS = _make_dtype(
    invalid_pixels=_RANGE,
    invalid_patches=_RANGE,
    max_range=_RANGE,
    mounting_angle=np.float64,
    focal_length=np.float64,
)

ENV_STATE = _make_dtype(
    **_MOTION,
    scene_index=np.int64,
    camera=CAMERA,
    path=PATH,
    depth_noise_key=np.uint32,
    mask_dropped=np.bool_,
    lost_frames=np.int64,  # since the last that was delivered
    violation=np.int64,
    braking_steps=np.int64,  # of the present intervention; 0 while the pilots are in control
    intervention_count=np.int64,
    follow_steps=np.int64,  # that count towards `follow_fraction`
    random=np.uint64,
    episode=np.uint64,  # with the seed, this decides every draw of the episode
    step=np.int64,
    route=np.float64,  # to the evader, round any obstacle
    min_separation=np.float64,  # between the drones' centres, so far in the episode
    potential=np.float64,
    bearing=np.float64,  # between body x and the evader
    visible=np.bool_,
    terminated=np.bool_,
    outcome=np.int64,
    reward=np.float64,
    forecast=FORECAST,  # scratch space, for one environment at a time
    evader_forecast=FORECAST,
)

# The emulator's additional state. Angles are right-handed degrees.
ONBOARD = _make_dtype(
    mode=np.int64,
    vertical=np.int64,
    target=_VECTOR,  # roll and pitch, or x and y, by `mode`; then by `vertical`
    yaw=np.float64,
    motors_allowed=np.bool_,
    position_error=_VECTOR,  # of the estimate
    velocity_error=_VECTOR,
    angle_error=_VECTOR,  # roll, pitch and yaw, in degrees
    acceleration_g=_VECTOR,  # as the accelerometer reads it
    grounded=np.bool_,
    max_touchdown_speed=np.float64,  # m/s
    touched=np.bool_,  # a wall, the ceiling or an obstacle
)

OBSTACLE = _make_dtype(
    solid=BOX,  # what the camera sees
    zone=BOX,  # where a drone has collided
    blocker=BOX,  # what cuts a line of sight or a route
)

# The distribution of a true drone. A scalar range is relative to `airframe`.
RANDOMISATION = _make_dtype(
    airframe=AIRFRAME,
    mass_range=np.float64,
    inertia_range=np.float64,
    thrust_range=np.float64,
    rotor_imbalance_range=np.float64,
    motor_lag_range=np.float64,
    battery_volts_range=_RANGE,
    delay_range=_RANGE,
)

# What the guard assumes of a drone, and its limits.
GUARD_MODEL = _make_dtype(
    airframe=AIRFRAME,
    max_motor_lag=np.float64,
    min_battery_volts=np.float64,
    max_delay=np.float64,
    lift_range=_RANGE,
    margin=np.float64,
    evader_margin=np.float64,
    cos_max_tilt=np.float64,
)

# The gains and limits of the teacher, which `config.teacher_tuning` explains.
TEACHER = _make_dtype(**dict.fromkeys(TeacherTuning._fields, np.float64))

# One scene of a pool. Only its room differs from that of the others.
PARAMS = _make_dtype(
    obstacle_range=(np.int64, 2),  # the first index in the pool's array, and the end
    waypoint_range=(np.int64, 2),
    walls=BOX,
    bounds=BOX,
    spawn=BOX,
    start=BOX,  # the pursuer's part of it
    start_clearance=np.float64,
    start_offsets=_RANGE,  # along z: `start_clearance` also holds this far below and above a start
    airframe=AIRFRAME,  # nominal
    has_firmware=np.bool_,
    has_room_features=np.bool_,
    ceiling=np.bool_,
    planar=np.bool_,  # every obstacle spans the flying height, so waypoints have none
    placement=np.int64,
    path_size=np.float64,
    mix=(np.float64, len(Evader)),  # cumulative probabilities
    flee_speed=np.float64,
    evader_half_size=_VECTOR,
    max_body_rate=_VECTOR,
    thrust_command=_RANGE,  # N
    camera=CAMERA,  # nominal
    has_camera_errors=np.bool_,
    camera_errors=CAMERA_ERRORS,
    episode_steps=np.int64,
    capture_distance=np.float64,
    is_follow=np.bool_,
    follow_range=_RANGE,
    spawn_distance=np.float64,
    approach_weight=np.float64,
    sight_weight=np.float64,
    win_weight=np.float64,
    crash_weight=np.float64,
    time_weight=np.float64,
    body_rate_weight=np.float64,
    intervention_weight=np.float64,
    follow_weight=np.float64,
    randomisation=RANDOMISATION,
    position_noise=np.float64,
    attitude_noise=np.float64,
    depth_noise=np.float64,
    mask_dropout=np.float64,
    frame_loss=np.float64,
    tracked=np.bool_,
    is_pair=np.bool_,
    guard=GUARD_MODEL,
    teacher=TEACHER,
)
