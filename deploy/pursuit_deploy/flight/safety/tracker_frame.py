"""Conversion of a y-up tracker frame, and verification of the frame against inertial sensors.

At rest a wrong axis convention can look correct. An estimator that fuses such poses diverges,
which leaves no estimate for landing. So a flight under motion capture begins with a low hop on
the inertial sensors alone, and poses are forwarded only after they have matched that motion.
"""

import cmath
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pursuit_deploy.flight.safety.response_check import MAX_HEADING_ERROR
from pursuit_hardware.frames import TrackerFrame
from pursuit_hardware.radio.link import MAX_COORDINATE
from pursuit_hardware.rotations import get_relative_rotation, to_rotation_vector
from pursuit_hardware.telemetry import Float64Array, Pose, State
from pursuit_sim.config.room import Room
from pursuit_sim.utils.errors import InputError

UP_AXES = ("z", "y")
FRAME_REQUIREMENT = (
    "The tracker's frame must be right-handed and in metres, with z up (or y, with --up-axis y), "
    "and the body must be defined with the drone level and facing along x"
)
CLIMB_HEIGHT = 0.12  # m above the floor, at which the up axis is checked
HOP_HEIGHT = 0.4  # m
_CIRCLE_SECONDS = 0.6
WOBBLE_SECONDS = 2 * _CIRCLE_SECONDS
_WOBBLE_ANGLE = math.radians(10)  # commanded; the drone reaches about half, and moves by 1 cm
_SCALE_RANGE = (0.45, 2.2)  # tracked motion divided by estimated motion


def validate_up_axis(up_axis: str) -> None:
    if up_axis not in UP_AXES:
        raise InputError(f"the tracker's up axis must be {' or '.join(UP_AXES)}, not {up_axis!r}")


def require_telemetry_range(room: Room) -> None:
    """Raise InputError if the drone could not report every position in `room`."""
    corners = list(itertools.product(*np.transpose(room.walls)))
    distance = np.abs(TrackerFrame.from_room(room).to_tracker_position(corners)).max()
    if distance > MAX_COORDINATE:
        raise InputError(
            f"the room extends {distance:.1f} m from the tracker's origin along an axis, and a "
            f"Crazyflie reports at most {MAX_COORDINATE:g} m: move the origin, or reduce the room"
        )


def to_z_up(pose: Pose, up_axis: str) -> Pose:
    """Convert `pose`. With y up, the new x, y, z (of world and body) are the old x, -z, y."""
    if up_axis == "z":
        return pose
    position, quaternion = pose.position[[0, 2, 1]], pose.quaternion[[0, 1, 3, 2]]
    return Pose(pose.stamp, position * (1, -1, 1), quaternion * (1, 1, -1, 1))


def get_wobble_angles(elapsed: float) -> Float64Array:
    """Return roll and pitch in rad: a circle in each direction, to separate delay from yaw
    error.
    """
    phase = math.tau * elapsed / _CIRCLE_SECONDS
    direction = 1 if elapsed < _CIRCLE_SECONDS else -1
    return _WOBBLE_ANGLE * np.array([direction * math.sin(phase), math.cos(phase)])


@dataclass
class FrameCheck:
    """The tracker's poses and the drone's estimates during the hop, stamped when sampled."""

    poses: list[Pose] = field(default_factory=list)
    states: list[State] = field(default_factory=list)

    def find_climb_mismatch(self) -> str | None:
        estimated, tracked = self._align_samples(self.states[0].stamp)[1:3]
        climb, displacement = estimated[-1, 2] - estimated[0, 2], tracked[-1] - tracked[0]
        if _SCALE_RANGE[0] < displacement[2] / climb < _SCALE_RANGE[1]:
            return None
        x, y, z = np.round(displacement, 2) + 0.0
        return f"the drone climbed {climb:.2f} m, and the tracker measured ({x}, {y}, {z}) m"

    def find_wobble_mismatch(self, since: float) -> str | None:
        times, estimated, tracked, estimated_angles, tracked_angles = self._align_samples(since)
        for quantity, expected, actual, drift_degree in (
            ("position", estimated, tracked, 3),
            ("attitude", estimated_angles, tracked_angles, 1),
        ):
            # As complex numbers, actual = direct * expected + mirrored * conj(expected) + drift.
            # The derivative absorbs the time offset between the two sources.
            motion = expected[:, 0] + 1j * expected[:, 1]
            drift = np.vander(times - times[0], drift_degree + 1)
            columns = np.column_stack((motion, motion.conj(), np.gradient(motion), drift))
            direct, mirrored = np.linalg.lstsq(columns, actual[:, 0] + 1j * actual[:, 1])[0][:2]
            if not _SCALE_RANGE[0] < (scale := abs(direct) + abs(mirrored)) < _SCALE_RANGE[1]:
                return f"its {quantity} changes {scale:.1f} times as much as the drone's"
            if abs(mirrored) > 0.6 * abs(direct):
                return f"its {quantity} is mirrored or has an axis swapped"
            if abs(error := -cmath.phase(direct)) > MAX_HEADING_ERROR:
                return f"the heading is off by about {math.degrees(error):.0f} degrees"
        return None

    def _align_samples(
        self, since: float
    ) -> tuple[Float64Array, Float64Array, Float64Array, Float64Array, Float64Array]:
        """Return times, then estimated and tracked positions (m) and body rotations (rad)."""
        states = [state for state in self.states if state.stamp >= since]
        times = np.array([state.stamp for state in states])
        nearest = np.searchsorted([pose.stamp for pose in self.poses[:-1]], times)
        poses = [self.poses[index] for index in nearest]
        estimated, tracked = (
            np.array([p.position for p in samples]) for samples in (states, poses)
        )
        return times, estimated, tracked, _get_rotations(states), _get_rotations(poses)


def _get_rotations(poses: Sequence[Pose]) -> Float64Array:
    start = poses[0].quaternion
    return np.array([to_rotation_vector(get_relative_rotation(start, p.quaternion)) for p in poses])
