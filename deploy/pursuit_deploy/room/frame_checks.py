"""Checks of the tracker's axes against known motions of the drone.

Each raises MeasurementError with the possible causes and their remedies.
"""

import math

import numpy as np

from pursuit_deploy.room.pose_source import MAX_SPREAD, MeasurementError, Sample
from pursuit_hardware.telemetry import Float64Array

LIFT_HEIGHT = 1.0  # m
_LIFT_RANGE = (0.5, 1.7)  # m
_MAX_LIFT_ANGLE = math.radians(30)  # from the z axis
_UNITS_PER_METRE = {"feet": 3.28, "inches": 39.4, "centimetres": 100.0, "millimetres": 1000.0}
_MIN_TURN, _MAX_TURN_ERROR = math.radians(40), math.radians(30)
_MAX_FLOOR_ERROR = 0.08  # m
_MAX_CORNER_ERROR = math.radians(25)  # from a right angle
_MIRROR_REMEDY = "Set the tracker to a right-handed frame"


def require_stationary(sample: Sample) -> None:
    if sample.spread > MAX_SPREAD:
        raise MeasurementError(
            f"the position varies by {sample.spread:.2f} m, and the limit is {MAX_SPREAD} m: "
            "hold the drone still"
        )


def check_lift(floor: Sample, lifted: Sample, up_axis: str) -> None:
    """Check the unit of length and the up axis, from a vertical lift of about LIFT_HEIGHT."""
    displacement = lifted.position - floor.position
    distance = float(np.linalg.norm(displacement))
    if not _LIFT_RANGE[0] <= distance <= _LIFT_RANGE[1]:
        units = [
            name
            for name, factor in _UNITS_PER_METRE.items()
            if _LIFT_RANGE[0] <= distance / factor <= _LIFT_RANGE[1]
        ]
        raise MeasurementError(
            f"the tracker measured a lift of {distance:.2f} m, not about {LIFT_HEIGHT:g} m. If the "
            f"lift was correct, its scale is wrong{f' ({units[-1]}?)' if units else ''}: set its "
            "unit to metres, or calibrate it again"
        )
    require_stationary(lifted)
    if (angle := math.acos(displacement[2] / distance)) <= _MAX_LIFT_ANGLE:
        return
    axis_index = int(np.abs(displacement).argmax())
    axis_names = ("+x", "+y", "+z", "-x", "-y", "-z")
    if up_axis == "y":  # the tracker's own names for the converted axes
        axis_names = ("+x", "-z", "+y", "-x", "+z", "-y")
    axis = axis_names[axis_index + 3 * int(displacement[axis_index] < 0)]
    if axis == f"+{up_axis}":
        cause = f"its frame is tilted by {math.degrees(angle):.0f} degrees: calibrate it again"
    elif axis in ("+y", "+z"):
        cause = f"its {axis[1]} axis points up: run this command with --up-axis {axis[1]}"
    else:
        cause = f"its {axis} axis points up: set it to a right-handed frame with z or y up"
    raise MeasurementError(
        f"the tracker measured a lift that is not along its {up_axis} axis. If the lift was "
        f"vertical, {cause}"
    )


def check_turn(floor: Sample, lifted: Sample) -> None:
    """Check the handedness against the gyro, from a turn of about 90 degrees either way."""
    gyro_turn, tracked_turn = (
        math.remainder(turn, math.tau)
        for turn in (lifted.gyro_yaw - floor.gyro_yaw, lifted.yaw - floor.yaw)
    )
    if not _MIN_TURN <= abs(gyro_turn) <= math.pi - _MIN_TURN:
        raise MeasurementError(
            f"the drone turned by {abs(math.degrees(gyro_turn)):.0f} degrees, not about 90"
        )
    if abs(tracked_turn - gyro_turn) > _MAX_TURN_ERROR:
        cause = (
            f"the tracker's frame is mirrored (left-handed). {_MIRROR_REMEDY}"
            if abs(tracked_turn + gyro_turn) <= _MAX_TURN_ERROR
            else "check that --body names this drone, and that its markers are not symmetric"
        )
        raise MeasurementError(
            f"the gyro measured a turn of {math.degrees(gyro_turn):+.0f} degrees, and the tracker "
            f"{math.degrees(tracked_turn):+.0f}: {cause}"
        )


def check_floor_height(floor_position: Float64Array, corner: Float64Array) -> None:
    """Check that a corner on the floor is at the height of the first point on the floor."""
    x, y, height = (corner - floor_position).tolist()
    if abs(height) > _MAX_FLOOR_ERROR:
        tilt_deg = math.degrees(math.atan2(abs(height), math.hypot(x, y)))
        raise MeasurementError(
            f"this corner is {abs(height):.2f} m {'above' if height > 0 else 'below'} the first "
            f"point on the floor, and the limit is {_MAX_FLOOR_ERROR} m. If the drone is on the "
            f"floor, the tracker's frame is tilted by {tilt_deg:.1f} degrees or more: calibrate "
            "its ground plane again, and start a new measurement"
        )


def check_corner_order(corners: Float64Array) -> None:
    """Check that the three or four `corners` (count, 3) run anticlockwise round a rectangle."""
    points = corners[:, 0] + 1j * corners[:, 1]
    edges = np.diff(np.append(points, points[:2]) if len(points) == 4 else points)
    turns = np.angle(edges[1:] / edges[:-1])
    if (np.abs(turns + math.pi / 2) <= _MAX_CORNER_ERROR).all():
        raise MeasurementError(
            "the tracker measured the corners clockwise. If you walked anticlockwise, with the "
            f"wall on your right, its frame is mirrored (left-handed). {_MIRROR_REMEDY}, and "
            "start a new measurement. Otherwise type `undo`, and continue anticlockwise"
        )
    errors = np.abs(turns - math.pi / 2)
    if errors[index := int(errors.argmax())] > _MAX_CORNER_ERROR:
        raise MeasurementError(
            f"the angle at corner {(index + 1) % 4 + 1} would be "
            f"{180 - abs(math.degrees(turns[index])):.0f} degrees: take the corners of a rectangle "
            "in anticlockwise order, or type `undo` to retake an earlier one"
        )
