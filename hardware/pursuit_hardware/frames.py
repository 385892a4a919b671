"""Conversion between the tracker's world frame and the room frame. Both have z up."""

import math
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pursuit_hardware.rotations import multiply_quaternions, to_matrix, to_quaternion
from pursuit_hardware.telemetry import Float64Array, Pose, State
from pursuit_sim.config.room import Room


class TrackerFrame:
    """The frame of Lighthouse or motion capture: p_room = Rz(`heading`) p_tracker + `origin`.

    `origin` is in m and `heading` in rad. Positions and vectors have the shape (..., 3).
    Quaternions rotate from the body frame, which is the same on both sides.
    """

    def __init__(self, origin: ArrayLike = (0.0, 0.0, 0.0), heading: float = 0.0) -> None:
        self.origin, self.heading = np.array(origin, float), heading
        self._quaternion = to_quaternion(np.array([0.0, 0.0, heading]))
        self._matrix = to_matrix(self._quaternion)

    @classmethod
    def from_room(cls, room: Room) -> Self:
        return cls(room.tracker_origin, math.radians(room.tracker_heading_deg))

    def to_room_position(self, position: ArrayLike) -> Float64Array:
        return self.to_room_vector(position) + self.origin

    def to_tracker_position(self, position: ArrayLike) -> Float64Array:
        return self.to_tracker_vector(np.subtract(position, self.origin))

    def to_room_vector(self, vector: ArrayLike) -> Float64Array:
        return np.asarray(vector, float) @ self._matrix.T

    def to_tracker_vector(self, vector: ArrayLike) -> Float64Array:
        return np.asarray(vector, float) @ self._matrix

    def to_room_quaternion(self, quaternion: Float64Array) -> Float64Array:
        return multiply_quaternions(self._quaternion, quaternion)

    def to_tracker_quaternion(self, quaternion: Float64Array) -> Float64Array:
        return multiply_quaternions(self._quaternion * (1, -1, -1, -1), quaternion)

    def to_room_yaw(self, yaw: float) -> float:
        """Convert a yaw in rad. The result is from -pi to pi."""
        return math.remainder(yaw + self.heading, math.tau)

    def to_tracker_yaw(self, yaw: float) -> float:
        """Convert a yaw in rad. The result is from -pi to pi."""
        return math.remainder(yaw - self.heading, math.tau)

    def to_room_pose(self, pose: Pose) -> Pose:
        position, quaternion = pose.position, pose.quaternion
        return Pose(
            pose.stamp, self.to_room_position(position), self.to_room_quaternion(quaternion)
        )

    def to_tracker_pose(self, pose: Pose) -> Pose:
        position, quaternion = pose.position, pose.quaternion
        return Pose(
            pose.stamp, self.to_tracker_position(position), self.to_tracker_quaternion(quaternion)
        )

    def to_room_state(self, state: State) -> State:
        return replace(
            state,
            position=self.to_room_position(state.position),
            quaternion=self.to_room_quaternion(state.quaternion),
            velocity_w=self.to_room_vector(state.velocity_w),
        )
