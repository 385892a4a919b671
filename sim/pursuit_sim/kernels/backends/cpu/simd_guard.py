"""`guard.run_guard` in a CPU's loop order: forecasts run in vector lanes, and record their paths.

Each path is then tested only against the obstacles near its bounding box.
"""

import numpy as np

from pursuit_sim.constants import GuardViolation
from pursuit_sim.kernels.backends.cpu.simd_records import get_lane, make_soa_type
from pursuit_sim.kernels.control import forecast as model
from pursuit_sim.kernels.control.guard import check_pair_clearance
from pursuit_sim.kernels.core.dtypes import FORECAST
from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import fmax, fmin, load_vector, store_vector

_PATH = np.dtype(
    [
        ("low", np.float64, 3),  # the bounding box of every step
        ("high", np.float64, 3),
        ("max_margin", np.float64),
        ("step_count", np.int64),  # before the first violation that takes precedence
        ("steps", np.float64, (model.MAX_FORECAST_STEPS, 5)),  # x, y, lowest z, highest z, margin
    ]
)
FORECAST_BLOCK, PATH_BLOCK = make_soa_type(FORECAST), make_soa_type(_PATH)

Lanes = tuple[Record, Record]  # a block of forecasts, and a block of their paths


@inline_kernel
def _record_step(path: Record, forecast: Record, params: Record, step: int) -> None:
    (x, y, bottom), (_, _, top), margin = model.get_swept_box(forecast, params)
    steps, low, high = path.steps, path.low, path.high
    steps[step, 0], steps[step, 1], steps[step, 2] = x, y, bottom
    steps[step, 3], steps[step, 4] = top, margin
    store_vector(low, (fmin(x, low[0]), fmin(y, low[1]), fmin(bottom, low[2])))
    store_vector(high, (fmax(x, high[0]), fmax(y, high[1]), fmax(top, high[2])))
    path.max_margin = fmax(margin, path.max_margin)
    path.step_count += forecast.violation == GuardViolation.NONE.value


@kernel
def _clear_paths(paths: Record, lane_count: int) -> None:
    for index in range(lane_count):
        path = get_lane(paths, index)
        store_vector(path.low, (np.inf, np.inf, np.inf))
        store_vector(path.high, (-np.inf, -np.inf, -np.inf))
        path.max_margin, path.step_count = 0.0, 0


@kernel
def _advance_forecasts(
    lanes: Lanes, lane_count: int, params: Record, step: int, is_evader: bool, has_obstacles: bool
) -> None:
    forecasts, paths = lanes
    if step >= model.get_forecast_steps(params)[0]:
        for index in range(lane_count):
            model.predict_hold(get_lane(forecasts, index), params)
    elif is_evader:
        for index in range(lane_count):
            model.predict_velocity_commands(get_lane(forecasts, index), params, step)
    else:
        for index in range(lane_count):
            model.predict_commands(get_lane(forecasts, index), params, step)
    for index in range(lane_count):
        model.check_room_clearance(get_lane(forecasts, index), params)
    if has_obstacles:
        for index in range(lane_count):
            _record_step(get_lane(paths, index), get_lane(forecasts, index), params, step)


@kernel
def run_forecasts(
    pursuers: Lanes, evaders: Lanes, lane_count: int, params: Record, has_obstacles: bool
) -> None:
    """`params` is that of any scene of the pool."""
    _clear_paths(pursuers[1], lane_count)
    _clear_paths(evaders[1], lane_count)
    for step in range(model.get_forecast_steps(params)[1]):
        for role in range(2 if params.is_pair else 1):
            lanes = evaders if role else pursuers
            _advance_forecasts(lanes, lane_count, params, step, role == 1, has_obstacles)
        if params.is_pair:
            for index in range(lane_count):
                pursuer, evader = get_lane(pursuers[0], index), get_lane(evaders[0], index)
                check_pair_clearance(pursuer, evader, params)
        elif params.tracked:
            for index in range(lane_count):
                model.check_evader_clearance(get_lane(pursuers[0], index), params)


@kernel
def get_violation(lanes: Lanes, lane: int, obstacles: Array) -> int:
    """Return one lane's first violation, with its scene's `obstacles`."""
    forecast, path = get_lane(lanes[0], lane), get_lane(lanes[1], lane)
    low, high, steps = load_vector(path.low), load_vector(path.high), path.steps
    for index in range(len(obstacles)):
        solid = obstacles[index].solid
        if model.is_within_margin(solid, low, high, path.max_margin):
            for step in range(path.step_count):
                x, y = steps[step, 0], steps[step, 1]
                bottom, top = (x, y, steps[step, 2]), (x, y, steps[step, 3])
                if model.is_within_margin(solid, bottom, top, steps[step, 4]):
                    return GuardViolation.OBSTACLE.value
    return forecast.violation
