"""The failsafe levels, and the minimum level that each kind of fault requires."""

from enum import IntEnum

from pursuit_deploy.flight.safety.localisation_monitor import LocalisationFault


class FailsafeLevel(IntEnum):
    """How a flight ends. The level only increases. Its name is the `kind` of a logged event."""

    NONE = 0
    LAND = 1  # under position control
    DESCEND = 2  # on dead reckoning
    BLIND = 3  # without a position estimate
    CUT = 4  # the motors stop immediately


LOCALISATION_FAILSAFES = {
    LocalisationFault.DEAD_RECKONING: FailsafeLevel.DESCEND,
    LocalisationFault.DIVERGED: FailsafeLevel.BLIND,
}


class AbortError(Exception):
    """The flight must end, with a failsafe of at least `min_level`."""

    min_level = FailsafeLevel.LAND


class PoseUnavailableError(AbortError):
    """The drone receives no usable poses, and must descend on dead reckoning."""

    min_level = FailsafeLevel.DESCEND


class PositionControlError(AbortError):
    """Position control is unreliable, even for landing."""

    min_level = FailsafeLevel.BLIND
