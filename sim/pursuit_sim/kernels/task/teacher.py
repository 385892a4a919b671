"""The teacher: a scripted pursuer that reads the true state, and that early training imitates."""

import math

from pursuit_sim.constants import GRAVITY
from pursuit_sim.kernels.control.speed_limits import (
    limit_closing_speed,
    limit_near_obstacles,
    limit_to_box,
)
from pursuit_sim.kernels.core.geometry import SceneArrays, find_blocker, get_box_offset, is_blocked
from pursuit_sim.kernels.core.jit import Array, Record, kernel
from pursuit_sim.kernels.core.routes import find_route
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    add,
    atan2,
    clip,
    dot,
    fmax,
    fmin,
    load_vector,
    norm,
    scale,
    subtract,
    to_body,
    to_rotation_matrix,
)
from pursuit_sim.kernels.dynamics.command_delay import to_thrust_action


@kernel
def _normalise(vector: Vec3) -> Vec3:
    return scale(vector, 1.0 / fmax(norm(vector), 1e-9))


@kernel
def _find_next_target(params: Record, scene: SceneArrays, start: Vec3, goal: Vec3) -> Vec3:
    """Return `goal` if the way to it is wide enough, and otherwise the first waypoint."""
    obstacles, tuning = scene[0], params.teacher
    for fraction in (1.0, 0.5, 0.0):
        margins = scale((tuning.corridor, tuning.corridor, tuning.corridor_height), fraction)
        if find_blocker(obstacles, start, goal, margins, 0) < 0:
            return goal
        length, waypoint = find_route(params, scene, start, goal, margins)
        if length < math.inf or margins[0] == 0.0:
            return waypoint
    return start


@kernel
def _get_height_offset(params: Record, pursuer_height: float, evader_height: float) -> float:
    """Return the m to fly above the evader, which seen edge-on can fall between two pixel rows.

    The drone keeps to its present side, unless the other has much more free height.
    """
    middle = params.walls.high[2] / 2
    preference = pursuer_height - evader_height + 0.8 * (middle - evader_height) / middle
    return params.teacher.height_offset * clip(10.0 * preference, -1.0, 1.0)


@kernel
def _steer_through_gaps(
    setpoint: Vec3, pursuer: Record, obstacles: Array, distance: float, tuning: Record
) -> Vec3:
    """Slow down near obstacles, and steer away from them across the direction of travel only.

    That centres the drone in a gap without pushing it back out. The effect fades with the
    `distance` to the evader, which may itself be near an obstacle.
    """
    lead = scale(load_vector(pursuer.velocity_w), tuning.repulsion_lookahead)
    position = add(load_vector(pursuer.position), lead)
    repulsion, max_closeness = (0.0, 0.0, 0.0), 0.0
    for index in range(len(obstacles)):
        away = get_box_offset(obstacles[index].solid, position)
        gap = fmax(norm(away), 1e-9)
        closeness = fmax(0.0, 1.0 - gap / tuning.repulsion_range)
        repulsion = add(repulsion, scale(away, tuning.repulsion_speed * closeness / gap))
        max_closeness = fmax(closeness, max_closeness)
    along = scale(setpoint, dot(repulsion, setpoint) / fmax(dot(setpoint, setpoint), 1e-18))
    weight = clip(distance - tuning.fade_distance, 0.0, 1.0)
    slowed = scale(setpoint, 1.0 - weight * tuning.max_slowdown * max_closeness)
    return add(slowed, scale(subtract(repulsion, along), weight))


@kernel
def _keep_evader_distance(setpoint: Vec3, pursuer: Record, evader: Record, tuning: Record) -> Vec3:
    """Limit the horizontal closing speed, since the guard allows no vertical approach."""
    x, y, _ = subtract(load_vector(pursuer.position), load_vector(evader.position))
    velocity = load_vector(evader.velocity_w)
    is_receding = velocity[0] * x + velocity[1] * y < 0.0
    frame_velocity = scale(velocity, tuning.evader_feedforward if is_receding else 1.0)
    r, lead = to_rotation_matrix(pursuer.quaternion), GRAVITY * tuning.evader_tilt_lookahead
    own_velocity = add(load_vector(pursuer.velocity_w), (lead * r[0][2], lead * r[1][2], 0.0))
    limited = limit_closing_speed(
        subtract(setpoint, frame_velocity),
        (x, y, 0.0),
        subtract(own_velocity, frame_velocity),
        tuning.evader_standoff,
        tuning.evader_braking,
        tuning.evader_lookahead,
    )
    return add(limited, frame_velocity)


@kernel
def _limit_blind_speed(setpoint: Vec3, pursuer: Record, tuning: Record) -> Vec3:
    """Scale down a horizontal setpoint that points out of the camera's view."""
    r, (x, y, z) = to_rotation_matrix(pursuer.quaternion), setpoint
    heading_x, heading_y, _ = _normalise((r[0][0], r[1][0], 0.0))
    sideways = abs(y * heading_x - x * heading_y) / tuning.max_sideways_speed
    reverse = -(x * heading_x + y * heading_y) / tuning.max_reverse_speed
    factor = 1.0 / fmax(1.0, fmax(sideways, reverse))
    return factor * x, factor * y, clip(z, -tuning.max_climb, tuning.max_climb)


@kernel
def _limit_near_surfaces(setpoint: Vec3, pursuer: Record, params: Record, obstacles: Array) -> Vec3:
    tuning = params.teacher
    braking, lookahead, inset = tuning.braking, tuning.lookahead, tuning.wall_inset
    standoffs = tuning.standoff, tuning.vertical_standoff
    setpoint = limit_near_obstacles(setpoint, pursuer, obstacles, standoffs, braking, lookahead)
    bounds, clearance = params.bounds, tuning.vertical_clearance
    low = bounds.low[0] + inset, bounds.low[1] + inset, fmax(bounds.low[2], clearance)
    top = fmin(bounds.high[2], params.walls.high[2] - clearance)
    high = bounds.high[0] - inset, bounds.high[1] - inset, top
    return limit_to_box(setpoint, pursuer, low, high, braking, lookahead)


@kernel
def _plan_motion(env_state: Record, params: Record, scene: SceneArrays) -> tuple[Vec3, Vec3]:
    """Return the velocity setpoint and the direction to face, in the world frame."""
    pursuer, evader, tuning = env_state.pursuer, env_state.evader, params.teacher
    start, goal = load_vector(pursuer.position), load_vector(evader.position)
    offset, target = subtract(goal, start), _find_next_target(params, scene, start, goal)
    facing = direction = _normalise(subtract(target, start))
    if norm(subtract(target, goal)) == 0.0:
        feedforward = scale(load_vector(evader.velocity_w), tuning.feedforward)
        aim = add(offset, (0.0, 0.0, _get_height_offset(params, start[2], goal[2])))
        setpoint = add(scale(_normalise(aim), tuning.speed), feedforward)
        setpoint = add(setpoint, (0.0, 0.0, tuning.climb_gain * aim[2]))
    else:
        setpoint, weight = scale(direction, tuning.route_speed), fmin(tuning.route_facing, 1.0)
        facing = add(scale(direction, weight), scale(_normalise(offset), 1.001 - weight))
    setpoint = _steer_through_gaps(setpoint, pursuer, scene[0], norm(offset), tuning)
    if tuning.evader_braking > 0.0 and not is_blocked(scene[0], start, goal):
        setpoint = _keep_evader_distance(setpoint, pursuer, evader, tuning)
    facing = add(facing, scale(setpoint, tuning.travel_facing))
    setpoint = _limit_blind_speed(setpoint, pursuer, tuning)
    return _limit_near_surfaces(setpoint, pursuer, params, scene[0]), facing


@kernel
def write_teacher_action(
    i: int, env_state: Record, params: Record, scene: SceneArrays, actions: Array
) -> None:
    pursuer, tuning = env_state.pursuer, params.teacher
    setpoint, facing_w = _plan_motion(env_state, params, scene)
    r = to_rotation_matrix(pursuer.quaternion)
    x, y, z = subtract(setpoint, load_vector(pursuer.velocity_w))
    error = x, y, tuning.vertical_gain * z
    gain = fmin(tuning.velocity_gain, tuning.max_acceleration / fmax(norm(error), 1e-9))
    acceleration_b = to_body(r, add(scale(error, gain), (0.0, 0.0, GRAVITY)))
    facing_b, turn = to_body(r, facing_w), tuning.tilt_gain / norm(acceleration_b)
    yaw_rate = tuning.yaw_gain * atan2(facing_b[1], facing_b[0])
    rates_b = (-turn * acceleration_b[1], turn * acceleration_b[0], yaw_rate)
    for axis in range(3):
        actions[i, axis] = clip(rates_b[axis] / params.max_body_rate[axis], -1.0, 1.0)
    thrust, limits = params.airframe.mass * acceleration_b[2], params.thrust_command
    actions[i, 3] = clip(to_thrust_action(thrust, limits[0], limits[1]), -1.0, 1.0)
