"""A drone's queue of commands, which reach its firmware after a delay.

A command is body rates in rad/s and thrust in N for `Mode.RATE`, and a world-frame velocity and a
yaw rate of 0 for `Mode.VELOCITY`. For `Mode.POSITION` the drone flies to its `hold`, and the queue
has the command for a hover in its usual mode, which is what the guard then predicts with.
"""

from pursuit_sim import action_scale
from pursuit_sim.constants import COMMAND_HISTORY, GRAVITY, SUBSTEPS, Mode
from pursuit_sim.kernels.core.jit import Array, Record, inline_kernel, kernel
from pursuit_sim.kernels.core.vector_math import Vec3, clip, load_vector, multiply, store_vector

to_thrust = inline_kernel(action_scale.to_thrust)
to_thrust_action = inline_kernel(action_scale.to_thrust_action)


@kernel
def set_hover_command(vehicle: Record, age: int, mode: int, mass: float) -> None:
    """Write the command of `mode` that keeps a drone of `mass` at rest."""
    store_vector(vehicle.commands[age], (0.0, 0.0, 0.0))
    vehicle.commands[age, 3] = mass * GRAVITY if mode == Mode.RATE.value else 0.0
    vehicle.command_modes[age] = mode


@kernel
def fill_with_hover(vehicle: Record, mode: int, mass: float) -> None:
    for age in range(COMMAND_HISTORY):
        set_hover_command(vehicle, age, mode, mass)


@kernel
def _push_command(vehicle: Record, mode: int, vector: Vec3, thrust: float) -> None:
    commands, modes = vehicle.commands, vehicle.command_modes
    for age in range(COMMAND_HISTORY - 1, 0, -1):
        modes[age] = modes[age - 1]
        for part in range(4):
            commands[age, part] = commands[age - 1, part]
    commands[0, 0], commands[0, 1], commands[0, 2] = vector
    commands[0, 3], modes[0] = thrust, mode


@kernel
def push_action(vehicle: Record, params: Record, action: Array) -> None:
    """Append `action` as the newest command, by the nominal action scale."""
    rates = clip(action[0], -1.0, 1.0), clip(action[1], -1.0, 1.0), clip(action[2], -1.0, 1.0)
    low, high = params.thrust_command[0], params.thrust_command[1]
    thrust = to_thrust(clip(action[3], -1.0, 1.0), low, high)
    rates_b = multiply(load_vector(params.max_body_rate), rates)
    _push_command(vehicle, Mode.RATE.value, rates_b, thrust)


@kernel
def push_velocity(vehicle: Record, velocity_w: Vec3) -> None:
    _push_command(vehicle, Mode.VELOCITY.value, velocity_w, 0.0)


@inline_kernel
def _get_command_age(delay: int, substep: int) -> int:
    return (delay - substep + SUBSTEPS - 1) // SUBSTEPS if delay > substep else 0


@inline_kernel
def get_delayed_command(commands: Array, delay: int, substep: int) -> tuple[Vec3, float]:
    """Return the command that is active `substep` physics steps after the newest was issued."""
    age = _get_command_age(delay, substep)
    return (commands[age, 0], commands[age, 1], commands[age, 2]), commands[age, 3]


@kernel
def _select_command(vehicle: Record, substep: int, command: Array) -> int:
    """Fill in the `command` that is active at `substep`, and return its mode."""
    age = _get_command_age(vehicle.delay, substep)
    is_hold = vehicle.command_modes[age] == Mode.POSITION.value
    for part in range(4):
        command[part] = vehicle.hold[part] if is_hold else vehicle.commands[age, part]
    return vehicle.command_modes[age]


@kernel
def schedule_commands(vehicle: Record) -> None:
    """Select the two commands that can be active in this control step, to avoid a table lookup."""
    schedule = vehicle.schedule
    schedule.switch_substep = vehicle.delay % SUBSTEPS
    schedule.early_mode = _select_command(vehicle, 0, schedule.early)
    schedule.late_mode = _select_command(vehicle, SUBSTEPS - 1, schedule.late)


@inline_kernel
def get_active_command(schedule: Record, substep: int) -> tuple[int, Vec3, float]:
    """Return the mode, the first three values and the last value."""
    early = schedule.early_mode, load_vector(schedule.early), schedule.early[3]
    late = schedule.late_mode, load_vector(schedule.late), schedule.late[3]
    return early if substep < schedule.switch_substep else late
