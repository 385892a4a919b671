"""Draws how a drone of an episode differs from the nominal drone."""

from pursuit_sim.constants import PHYSICS_DT
from pursuit_sim.kernels.core.jit import Record, kernel
from pursuit_sim.kernels.core.random import draw_factor, draw_uniform


@kernel
def randomise_drone(env_state: Record, vehicle: Record, params: Record) -> None:
    airframe, ranges = vehicle.airframe, params.randomisation
    mean = ranges.airframe
    airframe.mass = mean.mass * draw_factor(env_state, ranges.mass_range)
    airframe.motor_lag = mean.motor_lag * draw_factor(env_state, ranges.motor_lag_range)
    for axis in range(3):
        airframe.inertia[axis] = mean.inertia[axis] * draw_factor(env_state, ranges.inertia_range)
    strength = draw_factor(env_state, ranges.thrust_range)
    for rotor in range(4):
        imbalance = draw_factor(env_state, ranges.rotor_imbalance_range)
        airframe.rotor_strength[rotor] = mean.rotor_strength[rotor] * strength * imbalance
    volts, delay = ranges.battery_volts_range, ranges.delay_range
    vehicle.firmware.battery_volts = draw_uniform(env_state, volts[0], volts[1])
    vehicle.delay = int(draw_uniform(env_state, delay[0], delay[1]) / PHYSICS_DT + 0.5)
