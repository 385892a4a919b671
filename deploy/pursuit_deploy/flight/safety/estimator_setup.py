"""Configuration and reset of the drone's Kalman filter. No parameter persists after a restart."""

import math
import time

from pursuit_hardware.radio.link import Link
from pursuit_hardware.telemetry import Pose
from pursuit_sim.config.sections import Airframe
from pursuit_sim.constants import GRAVITY
from pursuit_sim.kernels.core.vector_math import get_yaw

# At the default of 0.0045 the filter copies the tracker's tilt, with its lag and the misalignment
# of the tracked body. At this value the tilt follows from the gyro and the positions.
_TRACKER_ATTITUDE_STD = 0.05


def compute_hover_drag(airframe: Airframe) -> tuple[float, float]:
    """Return the deceleration per unit velocity along body x and y, in 1/s."""
    rotor_speed_sum = 2 * math.sqrt(airframe.mass * GRAVITY / airframe.thrust_coefficient)
    x, y, _ = (drag * rotor_speed_sum / airframe.mass for drag in airframe.drag)
    return x, y


def reset_estimator(link: Link, airframe: Airframe, known_pose: Pose | None) -> None:
    """Initialise the filter at `known_pose` (room frame): a large error can make it diverge."""
    # In flight the filter ignores lateral acceleration, so drag is otherwise unknown to it. Its
    # vertical drag stays 0, because the accelerometer measures that.
    parameters = dict(
        zip(("kalman.dragB_x", "kalman.dragB_y"), compute_hover_drag(airframe), strict=True)
    )
    parameters |= {
        "kalman.dragB_z": 0.0,
        "locSrv.extPosStdDev": 0.01,
        "locSrv.extQuatStdDev": _TRACKER_ATTITUDE_STD,
    }
    initial_pose = [0.0] * 4
    if known_pose:
        tracker_pose = link.tracker_frame.to_tracker_pose(known_pose)
        initial_pose = [*tracker_pose.position.tolist(), get_yaw(tracker_pose.quaternion)]
    for name, value in zip(("X", "Y", "Z", "Yaw"), initial_pose, strict=True):
        parameters[f"kalman.initial{name}"] = value
    for name, value in parameters.items():
        link.set_parameter(name, value)
    for value in (1, 0):
        link.set_parameter("kalman.resetEstimation", value)
        time.sleep(0.1)
