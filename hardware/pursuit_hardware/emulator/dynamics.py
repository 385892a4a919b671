"""The emulated drone's physics, its IMU, and the estimate that its controllers use.

The physics and the controllers run in the room frame. The firmware knows only the tracker frame,
so estimates and setpoints are converted here.
"""

import math
from dataclasses import replace

import numpy as np

from pursuit_hardware.emulator.environment.hand import Hand
from pursuit_hardware.emulator.environment.start_positions import find_start_position
from pursuit_hardware.emulator.firmware.setpoints import Setpoint
from pursuit_hardware.frames import TrackerFrame
from pursuit_hardware.rotations import get_relative_rotation, to_rotation_vector
from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import GRAVITY, Mode, Vertical
from pursuit_sim.kernels.core.vector_math import (
    Vec3,
    add,
    multiply,
    scale,
    set_attitude,
    subtract,
    to_body,
    to_euler_angles,
    to_rotation_matrix,
)
from pursuit_sim.onboard import OnboardSimulator
from pursuit_sim.simulator import Simulator
from pursuit_sim.utils.errors import InputError

_XYZ = "xyz"
_ANGLES = ("roll", "pitch", "yaw")
# The `struct` format of each log variable that the body provides.
BODY_LOG_FORMATS = {
    **{f"stateEstimate.{name}": "f" for name in (*_XYZ, "vx", "vy", "vz", *_ANGLES)},
    **{f"stateEstimate.q{component}": "f" for component in "wxyz"},
    **{f"stabilizer.{name}": "f" for name in _ANGLES},
    **{f"{sensor}.{axis}": "f" for sensor in ("gyro", "acc") for axis in _XYZ},
    **{f"stateEstimateZ.{name}": "h" for name in (*_XYZ, "vx", "vy", "vz")},
    **{f"stateEstimateZ.rate{name.title()}": "h" for name in _ANGLES},
    "stateEstimateZ.quat": "I",
    **{f"motor.m{motor}": "H" for motor in "1234"},
}
_NEGATED_PITCH = (1.0, -1.0, 1.0)
_ACCELERATION_BIAS = (0.04, -0.03, 0.02)  # m/s^2, residual after calibration
_GYRO_BIAS = scale((0.05, -0.05, 0.05), math.radians(1))  # rad/s


def _get_angles(quaternion: Float64Array) -> Vec3:
    """Return roll, pitch and yaw in degrees."""
    return scale(to_euler_angles(to_rotation_matrix(quaternion.tolist())), math.degrees(1))


def _compress_quaternion(w: float, x: float, y: float, z: float) -> int:
    """Encode a unit quaternion like quatcompress.h, without the NumPy calls of cflib's encoder."""
    components = [x, y, z, w]
    if not math.isfinite(sum(components)):
        return 0
    largest = max(components, key=abs)
    code = components.index(largest)
    del components[code]
    for component in components:
        is_negative = (component < 0) != (largest < 0)
        code = code << 10 | is_negative << 9 | int(511 * math.sqrt(2) * abs(component) + 0.5)
    return code


def _to_room_setpoint(setpoint: Setpoint, frame: TrackerFrame) -> Setpoint:
    (x, y, vertical), yaw = setpoint.target, setpoint.yaw
    if setpoint.mode == Mode.POSITION:
        x, y, _ = frame.to_room_position((x, y, 0.0)).tolist()
        yaw = math.degrees(frame.to_room_yaw(math.radians(yaw)))
    elif setpoint.mode == Mode.VELOCITY:
        x, y, _ = frame.to_room_vector((x, y, 0.0)).tolist()
    if setpoint.vertical == Vertical.HEIGHT:
        vertical += float(frame.origin[2])
    return replace(setpoint, target=(x, y, vertical), yaw=yaw)


class EmulatedBody:
    """The scenario's nominal drone, starting on the floor of the scenario's own `room`.

    `start_position` (m, room frame) defaults to the position with the most clearance.
    `onboard` has its true state, and `hand` is None unless the drone is being carried.
    """

    def __init__(self, scenario: Scenario, start_position: Float64Array | None = None) -> None:
        if scenario.random_rooms:
            scenario = scenario.with_room(scenario)
        room = scenario.room
        is_identity = not (any(room.tracker_origin) or room.tracker_heading_deg)
        self._frame = None if is_identity else TrackerFrame.from_room(room)
        self.hand: Hand | None = None
        self.onboard = onboard = OnboardSimulator(Simulator(scenario.to_nominal(), 1))
        if start_position is None:
            start_position = find_start_position(scenario)
        onboard.simulator.set_drone_state(
            "pursuer", position=start_position, quaternion=(1.0, 0.0, 0.0, 0.0)
        )
        onboard.set_battery_volts(4.2, settle_filter=True)
        onboard.step()
        self._state_at_last_imu_read = onboard.velocity_w.tolist(), onboard.quaternion.copy()

    @property
    def acceleration_g(self) -> Float64Array:
        """The accelerometer's reading, in the body frame."""
        return (self.hand or self.onboard).acceleration_g

    def to_tracker_frame(
        self, position: Float64Array, quaternion: Float64Array
    ) -> tuple[Float64Array, Float64Array]:
        """Convert a pose from the room frame."""
        if not (frame := self._frame):
            return position, quaternion
        return frame.to_tracker_position(position), frame.to_tracker_quaternion(quaternion)

    def carry_to(self, position: Float64Array, speed: float, turn: float = 0.0) -> None:
        """Start to carry the drone to `position` (m, room frame) at a mean `speed` (m/s).

        It yaws by `turn` (rad). It is released on the floor, or when it is commanded to fly.
        """
        onboard = self.onboard
        if onboard.motor_commands.any() or not onboard.is_grounded:
            raise InputError("the drone can be carried only from the floor, with its motors off")
        if self.hand and self.hand.is_moving:
            raise InputError("the drone has not yet reached the previous carry position")
        self.hand = self.hand or Hand(onboard.position, onboard.quaternion)
        self.hand.start_path(position, speed, turn)

    def apply_setpoint(self, setpoint: Setpoint, motors_allowed: bool) -> None:
        """Apply a setpoint that is in the tracker frame."""
        if setpoint.mode != Mode.STOP:
            if self._frame:
                setpoint = _to_room_setpoint(setpoint, self._frame)
            if motors_allowed:
                self.hand = None
        self.onboard.set_setpoint(
            setpoint.mode, setpoint.vertical, setpoint.target, setpoint.yaw, motors_allowed
        )

    def step(self) -> None:
        """Advance by one physics step. A carried drone collides with nothing."""
        if not (hand := self.hand):
            self.onboard.step()
            return
        hand.step()
        self.onboard.simulator.set_drone_state(
            "pursuer",
            position=hand.position,
            quaternion=hand.quaternion,
            velocity_w=hand.velocity_w,
        )
        if hand.is_on_floor:
            self.hand = None

    def read_imu(self, dt: float) -> tuple[Vec3, Vec3]:
        """Return the mean accelerometer (m/s^2) and gyro (rad/s) since the last call, `dt` ago."""
        last_velocity_w, last_quaternion = self._state_at_last_imu_read
        velocity_w, quaternion = self.onboard.velocity_w.tolist(), self.onboard.quaternion.copy()
        self._state_at_last_imu_read = velocity_w, quaternion
        specific_force_w = add(
            scale(subtract(velocity_w, last_velocity_w), 1 / dt), (0.0, 0.0, GRAVITY)
        )
        rotation_b = to_rotation_vector(get_relative_rotation(last_quaternion, quaternion)).tolist()
        acceleration_b = to_body(to_rotation_matrix(last_quaternion.tolist()), specific_force_w)
        return add(acceleration_b, _ACCELERATION_BIAS), add(scale(rotation_b, 1 / dt), _GYRO_BIAS)

    def set_estimate(self, position: Vec3, velocity_w: Vec3, quaternion: Float64Array) -> None:
        """Give the controllers an estimate (tracker frame), whose error holds until the next."""
        onboard = self.onboard
        if frame := self._frame:
            position = frame.to_room_position(position).tolist()
            velocity_w = frame.to_room_vector(velocity_w).tolist()
            quaternion = frame.to_room_quaternion(quaternion)
        angle_errors = subtract(_get_angles(quaternion), _get_angles(onboard.quaternion))
        onboard.set_estimate_error(
            subtract(position, onboard.position.tolist()),
            subtract(velocity_w, onboard.velocity_w.tolist()),
            [(error + 180) % 360 - 180 for error in angle_errors],
        )

    def get_estimate(self) -> tuple[Float64Array, Float64Array, Float64Array]:
        """Return the estimated position, velocity and quaternion, in the tracker frame."""
        onboard, quaternion = self.onboard, np.empty(4)
        angles = add(_get_angles(onboard.quaternion), onboard.angle_error_deg.tolist())
        set_attitude(quaternion, *scale(angles, math.radians(1)))
        position, quaternion = self.to_tracker_frame(
            onboard.position + onboard.position_error, quaternion
        )
        velocity_w = onboard.velocity_w + onboard.velocity_error
        if self._frame:
            velocity_w = self._frame.to_tracker_vector(velocity_w)
        return position, velocity_w, quaternion

    def read_log_values(self) -> dict[str, float]:
        """Return the variables of BODY_LOG_FORMATS, in the firmware's units and signs."""
        estimate = self.get_estimate()
        position, velocity, quaternion = (vector.tolist() for vector in estimate)
        gyro = (self.hand or self.onboard).gyro_deg.tolist()
        angles = multiply(_get_angles(estimate[2]), _NEGATED_PITCH)
        values = (
            *position, *velocity, *angles, *quaternion, *angles,
            *gyro, *self.acceleration_g.tolist(), *scale(position, 1000), *scale(velocity, 1000),
            *scale(multiply(gyro, _NEGATED_PITCH), math.radians(1000)),
            _compress_quaternion(*quaternion), *self.onboard.motor_commands.tolist(),
        )  # fmt: skip
        return dict(zip(BODY_LOG_FORMATS, values, strict=True))
