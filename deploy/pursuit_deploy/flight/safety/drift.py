"""Estimation of the horizontal drift of the drone's position estimate, without a tracker.

In flight the lateral accelerometer axes read only rotor drag, which is proportional to the
lateral velocity. The firmware ignores them, so they measure the motion independently.
"""

import math
from collections import deque

import numpy as np

from pursuit_deploy.flight.safety.estimator_setup import compute_hover_drag
from pursuit_hardware.rotations import to_matrix
from pursuit_hardware.telemetry import ActuationSample, State
from pursuit_sim.config.sections import Airframe
from pursuit_sim.constants import GRAVITY

_MIN_DRAG = 0.2  # 1/s; below it the accelerometer's noise outweighs the signal
_MIN_BIAS_SAMPLES = 50  # required to calibrate the bias
_MAX_BIAS_SAMPLES = 300  # the length of its moving average
_DETECTION_SAMPLES = 25  # samples by which a fault may precede its detection
_MAX_GAP = 0.1  # s between samples
_RATE_SMOOTHING = 0.03  # the filter weight of each sample
_MAX_RATE = 1.5  # m/s


class DriftEstimator:
    """`offset` is the estimated position minus the true one, and `rate` is its derivative.

    Both are in the world frame, in m and m/s, and stay 0 until `start`.
    """

    def __init__(self, airframe: Airframe) -> None:
        self._drag = np.array(compute_hover_drag(airframe))
        self._bias, self._bias_count = np.zeros(2), 0  # m/s^2, body frame
        self._previous: State | None = None
        self._recent_steps: deque[np.ndarray] = deque(maxlen=_DETECTION_SAMPLES)
        self._started = False
        self.offset, self.rate = np.zeros(3), np.zeros(3)

    def start(self) -> None:
        """Start accumulating drift after a localisation fault. Does nothing until calibrated."""
        if self._bias_count >= _MIN_BIAS_SAMPLES and not self._started:
            self._started, self.offset = True, np.sum(self._recent_steps, axis=0)

    def update(self, state: State, actuation: ActuationSample) -> None:
        """Add a telemetry sample. Call for each one while the drone is off the floor."""
        previous, self._previous = self._previous, state
        dt = (state.drone_ms - previous.drone_ms) / 1000 if previous else 0.0
        usable = np.isfinite(actuation.acceleration_g).all() and self._drag.min() >= _MIN_DRAG
        if not (previous and usable and 0 < dt < _MAX_GAP):
            return
        to_world = to_matrix(state.quaternion)
        # Drag grows with rotor speed, which grows with the square root of the thrust.
        drag = self._drag * math.sqrt(max(actuation.acceleration_g[2], 0.3))
        residual = GRAVITY * actuation.acceleration_g[:2] + drag * (state.velocity_w @ to_world)[:2]
        velocity_error = to_world[:, :2] @ ((residual - self._bias) / drag) * (1, 1, 0)
        correction = (
            state.position - previous.position - (state.velocity_w + previous.velocity_w) / 2 * dt
        )
        step = velocity_error * dt + correction * (1, 1, 0)
        if self._started:
            self.offset = self.offset + step
            rate = self.rate + _RATE_SMOOTHING * (velocity_error - self.rate)
            self.rate = rate.clip(-_MAX_RATE, _MAX_RATE)
        else:
            self._recent_steps.append(step)
            self._bias_count = min(self._bias_count + 1, _MAX_BIAS_SAMPLES)
            self._bias += (residual - self._bias) / self._bias_count
