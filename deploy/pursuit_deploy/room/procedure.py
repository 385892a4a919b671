"""The steps of `pursuit room measure`. The journal's last entry determines the next step."""

import math
from collections.abc import Callable

import numpy as np

from pursuit_deploy.room import frame_checks
from pursuit_deploy.room.fit import Footprint, fit_footprint, fit_obstacle
from pursuit_deploy.room.journal import Entry, Journal, Kind, select_values
from pursuit_deploy.room.pose_source import MeasurementError, PoseSource
from pursuit_deploy.room.room_file import MeasuredRoom, get_parent_name
from pursuit_hardware.radio.link import MAX_COORDINATE
from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.scenario import load_scenario

_CORNER_KINDS = (Kind.CORNER, Kind.RAISED_CORNER)
_MIN_CORNER_DISTANCE, _MIN_OUTLINE_DISTANCE = 0.5, 0.05  # m between points
_MIN_OUTLINE_COUNT = 4  # three corners of a rotated box do not bound the fourth
_MAX_OUTSIDE_DISTANCE = 1.0  # m beyond the walls, for a point beside an obstacle
_MAX_HEIGHT = 30.0  # m


class _UndoRequestError(Exception):
    """The operator typed `undo`."""


def _parse_height(text: str) -> float:
    try:
        height = float(text.removesuffix("m").replace(",", "."))
    except ValueError:
        height = math.nan
    if not 0 <= height <= _MAX_HEIGHT:
        raise MeasurementError(
            f"a height must be a number of metres from 0 to {_MAX_HEIGHT:g}, not {text!r}"
        )
    return height


def _require_distinct(position: Float64Array, others: Float64Array, min_distance: float) -> None:
    for number, other in enumerate(others, 1):
        if math.dist(position[:2], other[:2]) < min_distance:
            raise MeasurementError(
                f"this position is within {min_distance} m of point {number}, seen from above: "
                "move the drone to the next corner"
            )


class Procedure:
    """`read_answer` shows a prompt and returns a line. `on_message` shows results and rejections.

    `last_rejection` is the reason for which the current step is being repeated, if it is.
    """

    def __init__(
        self,
        source: PoseSource,
        journal: Journal,
        read_answer: Callable[[str], str],
        on_message: Callable[[str], None],
    ) -> None:
        self._source, self._journal = source, journal
        self._read_answer, self._on_message = read_answer, on_message
        self.last_rejection: str | None = None
        self._is_resume_pending, self._is_done = bool(journal.entries), False

    def run_steps(self) -> MeasuredRoom:
        """Prompt until the operator has finished. Exceptions of `read_answer` propagate."""
        self._on_message("The motors stay off. Type `undo` at any prompt to retake the last step.")
        while not self._is_done:
            try:
                self._select_step()()
                self.last_rejection = None
            except MeasurementError as error:
                self.last_rejection = str(error)
                self._on_message(f"Rejected: {error}.")
            except _UndoRequestError:
                self.last_rejection = None
        return self._build_room()

    def _select_step(self) -> Callable[[], None]:
        if self._is_resume_pending:
            return self._confirm_resume
        if not (entries := self._journal.entries):
            return self._measure_floor
        if len(self._get_corners()) < 4:
            return self._measure_corner
        steps = {
            **dict.fromkeys(_CORNER_KINDS, self._read_height),
            Kind.HEIGHT: self._read_ceiling,
            Kind.OUTLINE_END: self._measure_top,
            Kind.TOP: self._measure_bottom,
        }
        return steps.get(entries[-1].kind, self._measure_outline)

    # Input

    def _read_text(self, label: str, prompt: str, undo_count: int = 1) -> str:
        """Return the answer. `undo` removes `undo_count` entries, and ends the step."""
        answer = self._read_answer(f"[{label}] {prompt}").strip().lower()
        if answer == "undo":
            self._journal.remove_entries(min(undo_count, len(self._journal.entries)))
            raise _UndoRequestError
        return answer

    def _read_choice(self, label: str, prompt: str, *choices: str, undo_count: int = 1) -> str:
        """Return one of `choices`, in which "" is Enter alone. A prefix selects a word."""
        answer = self._read_text(label, prompt, undo_count)
        for choice in choices:
            if answer == choice or (answer and choice.startswith(answer)):
                return choice
        expected = " or ".join(f"`{choice}`" if choice else "Enter alone" for choice in choices)
        raise MeasurementError(f"expected {expected}, not {answer!r}")

    def _read_position(self) -> Float64Array:
        sample = self._source.read_sample()
        frame_checks.require_stationary(sample)
        if (distance := np.abs(sample.position).max()) > MAX_COORDINATE:
            raise MeasurementError(
                f"the drone is {distance:.0f} m from the tracker's origin, and the limit is "
                f"{MAX_COORDINATE:g} m: move the origin into the room"
            )
        return sample.position

    def _read_obstacle_height(self, answer: str) -> float:
        if answer:
            return _parse_height(answer)
        return float(self._fit_footprint().to_room_position(self._read_position())[2])

    # Steps

    def _confirm_resume(self) -> None:
        prompt = (
            f"{self._journal.path} holds {len(self._journal.entries)} steps. Type `resume` to "
            "continue, or `discard` to delete them, as you must if the tracker's frame has changed."
        )
        if self._read_choice("partial", prompt, "resume", "discard", undo_count=0) == "discard":
            self._journal.remove_entries(len(self._journal.entries))
        self._is_resume_pending = False

    def _measure_floor(self) -> None:
        """Take the floor point, and verify the tracker's axes with a lift from it."""
        source = self._source
        prompt = "Put the drone on the floor, near the middle of the room, and press Enter."
        self._read_choice("floor", prompt, "")
        floor = source.read_sample()
        # At rest, a large spread may come from a wrong unit of length, which the lift identifies.
        if not (source.mocap and floor.is_resting):
            frame_checks.require_stationary(floor)
        turn = ", turn it by 90 degrees to either side" if source.mocap else ""
        prompt = (
            f"Lift it straight up by about {frame_checks.LIFT_HEIGHT:g} m{turn}, hold it level, "
            "and press Enter."
        )
        self._read_choice("lift", prompt, "")
        lifted = source.read_sample()
        frame_checks.check_lift(floor, lifted, source.up_axis)
        if source.mocap:  # Lighthouse's estimate integrates the gyro, so they always agree
            frame_checks.check_turn(floor, lifted)
        self._journal.add_entry(Kind.FLOOR, *floor.position)

    def _measure_corner(self) -> None:
        corners = self._get_corners()
        location = (
            "Walk anticlockwise, with the wall on your right, and put the drone on the floor in "
            "the next corner"
            if len(corners)
            else "Put the drone on the floor in any corner of the room or the net"
        )
        prompt = f"{location}. Press Enter, or type `above` if you must hold it above furniture."
        is_raised = self._read_choice(f"corner {len(corners) + 1} of 4", prompt, "", "above")
        position = self._read_position()
        _require_distinct(position, corners, _MIN_CORNER_DISTANCE)
        if not is_raised:
            floor_position = select_values(self._journal.entries, Kind.FLOOR)[0]
            frame_checks.check_floor_height(floor_position, position)
        if len(corners) >= 2:
            frame_checks.check_corner_order(np.vstack((corners, position)))
        self._journal.add_entry(Kind.RAISED_CORNER if is_raised else Kind.CORNER, *position)
        if len(corners) == 3:
            length, width = self._fit_footprint().size
            self._on_message(f"The floor is {length:g} x {width:g} m. Check that it is plausible.")

    def _read_height(self) -> None:
        prompt = "Type the height in m up to the ceiling, the net or the limit of tracking."
        if (height := _parse_height(self._read_text("height", prompt))) < _MIN_CORNER_DISTANCE:
            raise MeasurementError(
                f"the height must be at least {_MIN_CORNER_DISTANCE} m, not {height:g}"
            )
        self._journal.add_entry(Kind.HEIGHT, height)

    def _read_ceiling(self) -> None:
        prompt = "Is there a solid ceiling at that height? Type `yes` or `no`."
        has_ceiling = self._read_choice("ceiling", prompt, "yes", "no") == "yes"
        self._journal.add_entry(Kind.CEILING, float(has_ceiling))
        if problem := self._build_room().find_space_problem():
            self._on_message(f"Warning: {problem}.")

    def _measure_outline(self) -> None:
        *completed, entries = self._group_obstacle_entries()
        label, outline = f"obstacle {len(completed)}", select_values(entries, Kind.OUTLINE)
        if entries:
            prompt = (
                f"Hold the drone at corner {len(outline) + 1} and press Enter, or type `next` "
                "after the last corner."
            )
        else:
            prompt = (
                "Hold the drone beside a corner of an obstacle, at any height, and press Enter "
                "(a round one needs 8 points). Type `done` if no obstacle is left."
            )
        answer = self._read_choice(label, prompt, "", "next" if entries else "done")
        if answer == "done":
            self._is_done = True
        elif answer == "next":
            self._close_outline(outline)
        else:
            position, footprint = self._read_position(), self._fit_footprint()
            _require_distinct(position, outline, _MIN_OUTLINE_DISTANCE)
            excess = np.abs(footprint.to_room_position(position)[:2]) - np.divide(footprint.size, 2)
            if excess.max() > _MAX_OUTSIDE_DISTANCE:
                raise MeasurementError(f"this position is {excess.max():.2f} m outside the room")
            self._journal.add_entry(Kind.OUTLINE, *position)

    def _close_outline(self, outline: Float64Array) -> None:
        if len(outline) < _MIN_OUTLINE_COUNT:
            raise MeasurementError(
                f"an obstacle needs at least {_MIN_OUTLINE_COUNT} corners, and this one has "
                f"{len(outline)}. Against a wall, also take the points where its sides meet it"
            )
        footprint = self._fit_footprint()
        points, half_size = footprint.to_room_position(outline)[:, :2], np.divide(footprint.size, 2)
        if (points.min(axis=0) >= half_size).any() or (points.max(axis=0) <= -half_size).any():
            self._journal.remove_entries(len(outline))
            self._on_message("This obstacle is outside the room, and is omitted.")
        elif np.ptp(points, axis=0).min() < _MIN_OUTLINE_DISTANCE:
            raise MeasurementError("the points lie on one line: also take the other side")
        else:
            self._journal.add_entry(Kind.OUTLINE_END)

    def _measure_top(self) -> None:
        prompt = (
            "Hold the drone at its highest point and press Enter, or type that height in m, or "
            "`ceiling` if it is as high as the room."
        )
        answer = self._read_text("top", prompt)
        room_height = select_values(self._journal.entries, Kind.HEIGHT).item()
        top = room_height if answer == "ceiling" else self._read_obstacle_height(answer)
        if top < _MIN_OUTLINE_DISTANCE:
            raise MeasurementError(f"a top at {top:.2f} m is on the floor")
        self._journal.add_entry(Kind.TOP, top)
        self._on_message(f"The top is at {top:.2f} m.")

    def _measure_bottom(self) -> None:
        prompt = (
            "Type `floor` if it or its legs stand there. If the space below it is free, hold the "
            "drone under its lowest point and press Enter, or type that height in m."
        )
        answer = self._read_text("bottom", prompt)
        bottom = 0.0 if answer == "floor" else self._read_obstacle_height(answer)
        (top,), room_height = self._journal.entries[-1].values, self._build_room().room.size[2]
        # The same position as the top's indicates a repeated Enter.
        if bottom > (limit := min(top, room_height)) - 0.02:
            raise MeasurementError(
                f"the bottom at {bottom:.2f} m must be below the obstacle's top and the room's, "
                f"at {limit:.2f} m"
            )
        self._journal.add_entry(Kind.BOTTOM, bottom)
        size = self._build_room().obstacles[-1].size
        self._on_message("The obstacle is {:g} x {:g} x {:g} m.".format(*size))

    # Results

    def _get_corners(self) -> Float64Array:
        return select_values(self._journal.entries, *_CORNER_KINDS)

    def _fit_footprint(self) -> Footprint:
        floor_points = select_values(self._journal.entries, Kind.FLOOR, Kind.CORNER)
        return fit_footprint(self._get_corners(), floor_points[:, 2])

    def _group_obstacle_entries(self) -> list[list[Entry]]:
        """Return the entries of each completed obstacle, then those of the current one."""
        groups: list[list[Entry]] = []
        for entry in self._journal.entries:
            if groups:
                groups[-1].append(entry)
            if entry.kind in (Kind.CEILING, Kind.BOTTOM):
                groups.append([])
        return groups

    def _build_room(self) -> MeasuredRoom:
        entries, footprint = self._journal.entries, self._fit_footprint()
        # The floor is at its highest point, and the ceiling is measured from its lowest.
        height = round(select_values(entries, Kind.HEIGHT).item() - footprint.floor_unevenness, 2)
        geometry = {
            "size": (*footprint.size, height),
            "ceiling": bool(select_values(entries, Kind.CEILING).item()),
            "tracker_origin": footprint.tracker_origin,
            "tracker_heading_deg": footprint.tracker_heading_deg,
        }
        obstacles = tuple(
            fit_obstacle(
                footprint.to_room_position(select_values(group, Kind.OUTLINE)),
                select_values(group, Kind.BOTTOM).item(),
                select_values(group, Kind.TOP).item(),
            )
            for group in self._group_obstacle_entries()[:-1]
        )
        parent_name = get_parent_name(self._source.device_name)
        room = load_scenario(parent_name).room.model_copy(update=geometry)
        return MeasuredRoom(parent_name, room, obstacles)
