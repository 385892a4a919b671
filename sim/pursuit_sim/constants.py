"""Numbers and names that no scenario changes."""

from enum import IntEnum

GRAVITY = 9.81  # m/s^2
CONTROL_HZ = 25
SUBSTEPS = 20  # of the 500 Hz rate loop and the physics, per control step
CONTROL_DT = 1 / CONTROL_HZ
PHYSICS_DT = CONTROL_DT / SUBSTEPS

IMAGE_SIZE = 64
ACTION_SIZE = 4
STATE_SIZE = 64
ROOM_FEATURE_COUNT = 24  # after the state, in a scenario with `room_features`

MAX_DELAY = 0.2  # s
COMMAND_HISTORY = round(MAX_DELAY * CONTROL_HZ) + 1  # the newest, and those still on their way
MAX_LOST_FRAMES = 3  # in a row, before the guard calls the frame stale

WAKE_HEIGHT = 0.75  # m that two drones keep vertically, unless they keep a margin sideways
FOLLOW_GRACE_STEPS = 3 * CONTROL_HZ  # at the start of an episode, which `follow_fraction` omits

SPAWN_INSET = 0.3  # m inside the bounds
SPAWN_GAP = 0.2  # m beyond the capture distance


class Evader(IntEnum):
    HOVER = 0
    CIRCLE = 1
    LEMNISCATE = 2
    POTENTIAL_FIELD = 3
    TRAJECTORY = 4  # the scenario's `evader.trajectory`


class Outcome(IntEnum):
    RUNNING = 0
    CAPTURE = 1
    TIMEOUT = 2
    OUT_OF_BOUNDS = 3
    COLLISION = 4
    EVADER_CRASH = 5
    NON_FINITE = 6
    GUARD = 7


class GuardViolation(IntEnum):
    """Why the guard takes over."""

    NONE = 0
    ROOM = 1
    OBSTACLE = 2
    EVADER = 3
    TILT = 4
    NON_FINITE = 5  # this and those after it are faults
    STALE_FRAME = 6


def is_fault(violation: int) -> bool:
    """Return whether a `GuardViolation` ends even a pair's episode. Kernels compile this too."""
    return violation >= GuardViolation.NON_FINITE.value


class Mode(IntEnum):
    """What a setpoint asks of the firmware. Any change of mode resets its loops."""

    STOP = 0
    RATE = 1
    ANGLE = 2
    POSITION = 3
    VELOCITY = 4  # in the world frame
    HOVER = 5  # velocity in the heading frame, at a height
    HEIGHT = 6  # angles, at a height


class Vertical(IntEnum):
    """What the third number of a setpoint's target means."""

    THRUST = 0  # the firmware's thrust field
    HEIGHT = 1
    CLIMB = 2
