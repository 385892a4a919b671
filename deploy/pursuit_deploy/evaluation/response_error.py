"""The error between a drone's measured response and the simulator's prediction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

RESPONSE_AXES = ("roll", "pitch", "yaw", "thrust")
MAX_RESPONSE_ERROR = 0.5  # above this, the simulator does not explain an axis
_HOVER_RESPONSE = np.array([0.0, 0.0, 0.0, 1.0])
# In rad/s and g. Without this lower bound, the error of an idle axis would be noise over noise.
_MIN_MOTION = np.array([0.3, 0.3, 0.3, 0.1])


def compute_response_errors(measured: NDArray[Any], predicted: NDArray[Any]) -> dict[str, float]:
    """Return each axis's RMS error as a fraction of its RMS motion. An inverted axis gives 2.

    Both arrays have shape (sample_count, 4): body rates in rad/s, then thrust in g.
    """
    motion = np.maximum(np.sqrt(((predicted - _HOVER_RESPONSE) ** 2).mean(axis=0)), _MIN_MOTION)
    errors = np.sqrt(((measured - predicted) ** 2).mean(axis=0)) / motion
    return dict(zip(RESPONSE_AXES, errors.tolist(), strict=True))
