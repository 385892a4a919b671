"""Position setpoints with which a real evader follows the virtual evader's trajectory."""

import numpy as np

from pursuit_deploy.flight.safety.route_planner import plan_route
from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.scenario import Scenario, get_scenario_clearance
from pursuit_sim.constants import CONTROL_DT

_APPROACH_SPEED = 0.5  # m/s in addition to the virtual evader's speed
_MIN_CLEARANCE = 0.2  # m from every surface
_MIN_PURSUER_DISTANCE = 0.8  # m, horizontal because of the downwash
_MIN_SAMPLES, _MAX_SAMPLES = 50, 900  # of the straight line; the largest room's diagonal is 173 m


def compute_evader_setpoint(
    scenario: Scenario,
    setpoint: Float64Array,
    goal: Float64Array,
    goal_speed: float,
    pursuer: Float64Array,
) -> Float64Array:
    """Return `setpoint` advanced by one control step towards the virtual evader at `goal`.

    The setpoint is continuous, avoids obstacles, and stops rather than approach `pursuer`.
    Positions are in metres in the world frame.
    """
    max_step = (goal_speed + _APPROACH_SPEED) * CONTROL_DT
    sample_count = min(_MAX_SAMPLES, float(np.linalg.norm(goal - setpoint)) / _MIN_CLEARANCE + 2)
    clearances = get_scenario_clearance(
        scenario, np.linspace(setpoint, goal, max(_MIN_SAMPLES, int(sample_count)))
    )
    if clearances.min() < min(clearances[0], _MIN_CLEARANCE):
        route = plan_route(scenario, setpoint, goal) if clearances[-1] >= _MIN_CLEARANCE else None
        goal = next((p for p in route or () if np.linalg.norm(p - setpoint) > 1e-6), setpoint)
    offset = goal - setpoint
    candidate = setpoint + offset * min(1.0, max_step / max(float(np.linalg.norm(offset)), 1e-9))
    old_distance, new_distance = (
        float(np.linalg.norm((point - pursuer)[:2])) for point in (setpoint, candidate)
    )
    is_clear = (
        get_scenario_clearance(scenario, candidate) >= min(clearances[0], _MIN_CLEARANCE) - 1e-9
    )
    return (
        candidate
        if is_clear and new_distance >= min(old_distance, _MIN_PURSUER_DISTANCE)
        else setpoint
    )
