"""The evader's velocity setpoint in each control step: it follows a path, or flees."""

from pursuit_sim.constants import CONTROL_DT, Evader
from pursuit_sim.kernels.control.speed_limits import limit_near_obstacles, limit_to_box
from pursuit_sim.kernels.core.dtypes import Placement
from pursuit_sim.kernels.core.geometry import SceneArrays, get_box_offset
from pursuit_sim.kernels.core.jit import Array, Record, kernel
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    add,
    atan2,
    clip,
    fmax,
    fmin,
    load_vector,
    norm,
    scale,
    store_vector,
    subtract,
)
from pursuit_sim.kernels.task.evader_paths import get_path_position, sample_path

_PURSUER_RANGE, _PURSUER_GAIN = 1.2, 0.8
_SURFACE_RANGE, _SURFACE_GAIN = 0.8, 2.0
_POSITION_GAIN = 2.0  # 1/s
_LEAD_STEPS = 6  # the lag of the velocity loop
_FLOOR_BELOW_BOUNDS = 0.2  # the published field pushes from the floor, not from the lowest height
# In a pair:
_LAG_RANGE = (0.25, 0.6)  # m behind the path, from which the path slows down and at which it waits
_MAX_CLIMB = 0.7  # m/s
_BRAKING, _LOOKAHEAD = 3.0, 0.2  # 1/s and s; see `speed_limits`
_RESTART_SECONDS = 1.0  # to regain full speed after an intervention


@kernel
def _get_repulsion(gap: float) -> float:
    return _SURFACE_GAIN / fmax(gap, 1e-6) ** 3 if gap < _SURFACE_RANGE else 0.0


@kernel
def _get_obstacle_repulsion(params: Record, zone: Record, point: Vec3) -> Vec3:
    away = get_box_offset(zone, point)
    gap = norm(away)
    # The published wall pushes from its two faces only.
    if gap == 0.0 or (params.placement == Placement.PUBLISHED_WALL and away[1] != 0.0):
        return 0.0, 0.0, 0.0
    return scale(away, _get_repulsion(gap) / gap)


@kernel
def get_flee_velocity(params: Record, obstacles: Array, point: Vec3, pursuer: Vec3) -> Vec3:
    """Return the velocity along a field that repels from the pursuer, bounds and obstacles."""
    below = subtract(point, load_vector(params.bounds.low))
    above = subtract(load_vector(params.bounds.high), point)
    field = (
        _get_repulsion(below[0]) - _get_repulsion(above[0]),
        _get_repulsion(below[1]) - _get_repulsion(above[1]),
        _get_repulsion(below[2] + _FLOOR_BELOW_BOUNDS) - _get_repulsion(above[2]),
    )
    away = subtract(point, pursuer)
    gap = norm(away)
    if gap <= _PURSUER_RANGE:
        field = add(field, scale(away, _PURSUER_GAIN / fmax(gap, 1e-6) ** 3))
    for index in range(len(obstacles)):
        field = add(field, _get_obstacle_repulsion(params, obstacles[index].zone, point))
    strength = norm(field)
    return scale(field, params.flee_speed / strength if strength > 0.0 else 0.0)


@kernel
def _get_reference(path: Record, trajectory: Array, step: int) -> Vec3:
    if path.kind == Evader.TRAJECTORY:
        return load_vector(trajectory[min(step, len(trajectory) - 1)])
    return get_path_position(path, step * CONTROL_DT)


@kernel
def _sample_with_lead(path: Record, trajectory: Array, step: int) -> None:
    """Store the position at `step`, and the velocity one lag of the velocity loop later."""
    after = step + _LEAD_STEPS + 1
    if path.kind == Evader.TRAJECTORY:
        after = min(after, len(trajectory) - 1)
    before = _get_reference(path, trajectory, max(after - 2, 0))
    change = subtract(_get_reference(path, trajectory, after), before)
    store_vector(path.position, _get_reference(path, trajectory, step))
    store_vector(path.velocity_w, scale(change, 0.5 / CONTROL_DT))


@kernel
def _limit_pair_velocity(velocity: Vec3, evader: Record, params: Record, obstacles: Array) -> Vec3:
    """Slow down near surfaces, so that the guard rarely has to."""
    standoff, offsets = params.start_clearance, params.start_offsets
    standoffs = standoff, standoff + fmax(offsets[0], offsets[1])
    x, y, z = limit_near_obstacles(velocity, evader, obstacles, standoffs, _BRAKING, _LOOKAHEAD)
    low = add(load_vector(params.walls.low), (standoff, standoff, standoff + offsets[0]))
    high = subtract(load_vector(params.walls.high), (standoff, standoff, standoff + offsets[1]))
    velocity = x, y, clip(z, -_MAX_CLIMB, _MAX_CLIMB)
    return limit_to_box(velocity, evader, low, high, _BRAKING, _LOOKAHEAD)


@kernel
def advance_pair_script(env_state: Record, params: Record, scene: SceneArrays) -> Vec3:
    """Return this step's velocity command for a pair's evader, which never gives way."""
    path, position = env_state.path, load_vector(env_state.evader.position)
    speed_factor = fmin(path.speed_factor + CONTROL_DT / _RESTART_SECONDS, 1.0)
    path.speed_factor = speed_factor = 0.0 if env_state.braking_steps else speed_factor
    if path.kind == Evader.POTENTIAL_FIELD:
        pursuer = load_vector(env_state.pursuer.position)
        velocity = get_flee_velocity(params, scene[0], position, pursuer)
    else:
        _sample_with_lead(path, scene[3], int(path.clock))
        error = subtract(load_vector(path.position), position)
        rate = clip((_LAG_RANGE[1] - norm(error)) / (_LAG_RANGE[1] - _LAG_RANGE[0]), 0.0, 1.0)
        path.clock += rate * speed_factor
        velocity = add(scale(load_vector(path.velocity_w), rate), scale(error, _POSITION_GAIN))
    return _limit_pair_velocity(scale(velocity, speed_factor), env_state.evader, params, scene[0])


@kernel
def update_evader_setpoint(env_state: Record, params: Record, scene: SceneArrays) -> None:
    """Give a virtual evader's autopilot this step's velocity and heading."""
    autopilot, path = env_state.autopilot, env_state.path
    position, is_fleeing = (
        load_vector(env_state.evader.position),
        path.kind == Evader.POTENTIAL_FIELD,
    )
    if is_fleeing:
        pursuer = load_vector(env_state.pursuer.position)
        velocity = get_flee_velocity(params, scene[0], position, pursuer)
    else:
        if path.kind == Evader.TRAJECTORY:
            _sample_with_lead(path, scene[3], env_state.step)
        else:
            sample_path(path, env_state.step, params.episode_steps)
        velocity = load_vector(path.velocity_w)
    if is_fleeing or velocity[0] ** 2 + velocity[1] ** 2 > 1e-10:
        autopilot.attitude_setpoint[2] = atan2(velocity[1], velocity[0])
    if path.kind == Evader.TRAJECTORY:
        # The published curves have no position feedback, but a user's path must not drift.
        error = subtract(load_vector(path.position), position)
        velocity = add(velocity, scale(error, _POSITION_GAIN))
        autopilot.attitude_setpoint[2] = 0.0  # the direction of a recording is too noisy to face
    store_vector(autopilot.velocity_setpoint_w, velocity)
