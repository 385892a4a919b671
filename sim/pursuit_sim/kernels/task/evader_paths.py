"""The evader's reference curves, and how an episode draws one."""

import math

from pursuit_sim.constants import CONTROL_DT, Evader
from pursuit_sim.kernels.core.dtypes import Placement
from pursuit_sim.kernels.core.geometry import (
    SceneArrays,
    has_start_clearance,
    is_in_collision_zone,
    is_inside,
)
from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel, kernel
from pursuit_sim.kernels.core.random import draw_point, draw_sign, draw_uniform
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    add,
    fmax,
    load_vector,
    multiply,
    scale,
    set_attitude,
    sincos,
    store_vector,
    subtract,
    to_rotation_matrix,
    to_world,
)

_TEST_POINTS = 128
_WALL_ZONE_X, _WALL_END_Y = 0.175, 1.25
_DRIFT_MARGIN = 0.25  # m; the evader has no position feedback and strays from its curve
_FITTING_ATTEMPTS = 200


@inline_kernel
def _get_point_at_angle(path: Record, angle: float) -> Vec3:
    sin, cos = sincos(angle)
    x, y = path.radius * cos, path.radius * sin
    if path.kind == Evader.LEMNISCATE:
        x, y = x / (1.0 + sin * sin), y * cos / (1.0 + sin * sin)
    turned = to_world(to_rotation_matrix(path.quaternion), (x, y, path.height))
    return add(multiply(load_vector(path.stretch), turned), load_vector(path.center))


@inline_kernel
def get_path_position(path: Record, time: float) -> Vec3:
    turns = path.rate * time
    return _get_point_at_angle(path, path.phase + turns * turns / (1.0 + turns))


@kernel
def sample_path(path: Record, sample: int, samples: int) -> None:
    """Store one sample's position, and its velocity as a central difference."""
    before, after = max(sample - 1, 0), min(sample + 1, samples - 1)
    change = subtract(
        get_path_position(path, after * CONTROL_DT), get_path_position(path, before * CONTROL_DT)
    )
    store_vector(path.position, get_path_position(path, sample * CONTROL_DT))
    store_vector(path.velocity_w, scale(change, 1.0 / ((after - before) * CONTROL_DT)))


@kernel
def _set_stationary(path: Record, point: Vec3) -> None:
    store_vector(path.center, point)
    store_vector(path.stretch, (0.0, 0.0, 0.0))
    set_attitude(path.quaternion, 0.0, 0.0, 0.0)
    path.radius = path.height = path.phase = path.rate = 0.0


@kernel
def _draw_shape(env_state: Record, params: Record, size: float) -> None:
    path = env_state.path
    circle = path.kind == Evader.CIRCLE
    # Below the smallest published size the turn rate stops rising: the evader could not follow.
    path.rate = draw_uniform(env_state, 1.0, 2.0) / fmax(size, 1.0)
    path.phase = draw_uniform(env_state, 0.0, 2 * math.pi)
    path.height = draw_uniform(env_state, params.spawn.low[2], params.spawn.high[2])
    path.radius = size * draw_uniform(env_state, 0.6 if circle else 0.5, 1.0)
    for axis in range(2):
        path.stretch[axis] = draw_uniform(env_state, 0.85 if circle else 0.5, 1.0)
    path.stretch[2] = draw_uniform(env_state, 0.7, 1.0)
    roll, pitch = (
        draw_uniform(env_state, 0.0, 0.05 * math.pi),
        draw_uniform(env_state, 0.0, 0.05 * math.pi),
    )
    set_attitude(path.quaternion, roll, pitch, draw_uniform(env_state, 0.0, 2 * math.pi))
    store_vector(path.center, (0.0, 0.0, 0.0))


@kernel
def _draw_near_wall(env_state: Record, params: Record, crossing: bool) -> None:
    path = env_state.path
    _draw_shape(env_state, params, params.path_size)
    if crossing:
        path.center[0] = draw_uniform(env_state, -0.2, 0.2)
        path.center[1] = draw_sign(env_state) * draw_uniform(env_state, 1.4, 1.8)
    else:
        reach = path.radius * fmax(path.stretch[0], path.stretch[1])
        offset = draw_uniform(env_state, reach + 0.225, fmax(2.3 - reach, reach + 0.325))
        path.center[0] = draw_sign(env_state) * offset
        path.center[1] = draw_uniform(env_state, -1.7, 1.7)


@kernel
def _passes_wall_test(path: Record, zone: Record, crossing: bool) -> bool:
    """This counts faults instead of returning early, so that the loop vectorises."""
    faults = ahead = behind = beyond_ends = 0
    for index in range(_TEST_POINTS):
        x, y, z = get_path_position(path, index * (10.0 / (_TEST_POINTS - 1)))
        faults += (abs(x) > 2.35) | (abs(y) > 1.85) | (z < 0.3) | (z > 1.9)
        faults += is_inside(zone, (x, y, z), 0.0)
        ahead += x > _WALL_ZONE_X
        behind += x < -_WALL_ZONE_X
        beyond_ends += abs(y) > _WALL_END_Y
    if faults:
        return False
    if crossing:
        return ahead > 0 and behind > 0
    return max(ahead, behind, beyond_ends) == _TEST_POINTS


@kernel
def _draw_published_curve(env_state: Record, params: Record, obstacles: Array) -> None:
    if params.placement == Placement.PUBLISHED_OPEN:
        _draw_shape(env_state, params, params.path_size)
        return
    crossing = draw_uniform(env_state, 0.0, 1.0) < 0.4
    for _ in range(10):
        _draw_near_wall(env_state, params, crossing)
        if _passes_wall_test(env_state.path, obstacles[0].zone, crossing):
            return
    _draw_near_wall(env_state, params, False)


@kernel
def _draw_published_hover(env_state: Record, obstacles: Array) -> None:
    x, y, z = (
        draw_uniform(env_state, -1.5, 2.0),
        draw_uniform(env_state, -1.0, 1.5),
        draw_uniform(env_state, 1.0, 1.5),
    )
    if is_in_collision_zone(obstacles, (x, y, z), 0.0):
        x = math.copysign(_WALL_ZONE_X + 0.1, x)
    _set_stationary(env_state.path, (x, y, z))


@kernel
def _fits_room(path: Record, params: Record, obstacles: Array, margin: float) -> bool:
    points = 1 if path.radius == 0.0 else _TEST_POINTS
    for index in range(points):
        # A stride coprime to the count jumps about the curve, and so meets a fault early.
        point = _get_point_at_angle(path, 2 * math.pi * (index * 49 % points) / points)
        if not is_inside(params.bounds, point, -margin) or is_in_collision_zone(
            obstacles, point, margin
        ):
            return False
        if params.is_pair and not has_start_clearance(params, obstacles, point):
            return False
    return True


@kernel
def _draw_fitted(env_state: Record, params: Record, obstacles: Array) -> None:
    """Try ever smaller curves anywhere in the room. The last attempt is a point, with no margin."""
    path = env_state.path
    for attempt in range(_FITTING_ATTEMPTS + 1):
        left = 1.0 - attempt / _FITTING_ATTEMPTS
        point = draw_point(env_state, params.spawn)
        if path.kind == Evader.HOVER or path.kind == Evader.POTENTIAL_FIELD:
            _set_stationary(path, point)
        else:
            _draw_shape(env_state, params, params.path_size * left)
            path.height = 0.0
            store_vector(path.center, point)
        if _fits_room(path, params, obstacles, _DRIFT_MARGIN * min(1.0, 5.0 * left)):
            return


@kernel
def draw_path(env_state: Record, params: Record, scene: SceneArrays) -> None:
    """Draw a curve for `path.kind`. A kind without a curve gets its starting point."""
    kind, obstacles = env_state.path.kind, scene[0]
    if kind == Evader.TRAJECTORY:
        _set_stationary(env_state.path, load_vector(scene[3][0]))
    elif params.placement == Placement.FITTED:
        _draw_fitted(env_state, params, obstacles)
    elif kind == Evader.HOVER:
        _draw_published_hover(env_state, obstacles)
    elif kind == Evader.POTENTIAL_FIELD:
        _set_stationary(env_state.path, draw_point(env_state, params.bounds))
    else:
        _draw_published_curve(env_state, params, obstacles)
