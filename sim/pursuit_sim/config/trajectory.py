"""A user's path for the evader: waypoints or a recorded trajectory, from a CSV file.

A row is (x, y, z) for a waypoint, or (t, x, y, z) for a recorded sample, in s and m, in the world
frame. A scenario stores the rows, so that it stays complete without the file.
"""

import csv
import io
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pursuit_sim.constants import CONTROL_DT
from pursuit_sim.utils.errors import InputError

MAX_ROWS = 3000  # two minutes at the control rate; more would exceed a settings file's size limit
MAX_FILE_BYTES = 16 * 2**20
MAX_SPEED = 3.0  # m/s; the evader's controller cannot track a faster path
_DECIMALS = 4  # of the stored values
_COLUMN_NAME = re.compile(
    r"(?:(?P<axis>[xyz])(?:[ _]*[(\[]?m[)\]]?)?"
    r"|(?:t|time|seconds|stamp|timestamp)(?:[ _]*[(\[]?s[)\]]?)?)"
)
_TIME_LIKE_NAME = re.compile(r"time|stamp|sec|^t\b|^t_")

Rows = Sequence[Sequence[float]]


def read_trajectory(path: Path) -> list[list[float]]:
    """Return the rows of a CSV file. A recording starts at 0 s, and is thinned to 25 Hz."""
    lines = _read_lines(path)
    delimiter = max(",;\t", key=lines[0][1].count)
    try:
        table = list(csv.reader((text for _, text in lines), delimiter=delimiter, strict=True))
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}") from None
    columns = _find_columns(table[0], path)
    numbered_rows = [
        (number, _parse_row(cells, len(table[0]), columns, f"{path}, line {number}"))
        for (number, _), cells in zip(lines[1:], table[1:], strict=False)
        if any(cell.strip() for cell in cells)
    ]
    if not numbered_rows:
        raise InputError(f"{path} has no rows below its header")
    rows = np.array([row for _, row in numbered_rows])
    if "t" in columns:
        rows[:, 0] -= rows[0, 0]
        if len(indices := np.flatnonzero(np.diff(rows[:, 0]) <= 0)):
            number = numbered_rows[indices[0] + 1][0]
            raise InputError(f"{path}, line {number}: the time must increase from row to row")
        # The first sample of each control period.
        periods = np.floor(rows[:, 0] / CONTROL_DT + 0.01)
        rows = rows[np.unique(periods, return_index=True)[1]]
    if len(rows) > MAX_ROWS:
        raise InputError(
            f"{path} gives {len(rows):,} points, and the limit is {MAX_ROWS:,} "
            f"({MAX_ROWS * CONTROL_DT:g} s of a recording, whose times are in seconds)"
        )
    return rows.round(_DECIMALS).tolist()


def _read_lines(path: Path) -> list[tuple[int, str]]:
    """Return each line with its number, without blank lines and leading comments."""
    if not path.is_file():
        raise InputError(f"`evader.trajectory`: there is no CSV file {path}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
    # Only numbers and ASCII column names are read, so other bytes need no decoding.
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV in UTF-8")
    lines = [(n, line) for n, line in enumerate(io.StringIO(text), start=1) if line.strip()]
    # Below the header, a leading # is a spreadsheet's error value, which must not be skipped.
    lines = list(itertools.dropwhile(lambda item: item[1].lstrip().startswith("#"), lines))
    if not lines:
        raise InputError(f"{path} is empty")
    return lines


def _find_columns(header: list[str], path: Path) -> dict[str, int]:
    """Return the index of each of the columns t (if present), x, y and z, in that order."""
    names, columns = [cell.strip().lower() for cell in header], {}
    for index, name in enumerate(names):
        if match := _COLUMN_NAME.fullmatch(name):
            if (key := match["axis"] or "t") in columns:
                raise InputError(f"{path} has two columns for `{key}`")
            columns[key] = index
    has_unknown_time = "t" not in columns and any(map(_TIME_LIKE_NAME.search, names))
    if has_unknown_time or not columns.keys() >= set("xyz"):
        raise InputError(
            f"{path}: the first line must name the columns x, y and z (in m) and, for a "
            f"recording, t (in s); it has {', '.join(names)!r:.100}"
        )
    return {key: columns[key] for key in "txyz" if key in columns}


def _parse_row(
    cells: list[str], column_count: int, columns: dict[str, int], origin: str
) -> list[float]:
    if len(cells) <= max(columns.values()) or any(map(str.strip, cells[column_count:])):
        raise InputError(f"{origin} has {len(cells)} values, and the header has {column_count}")
    row = []
    for key, index in columns.items():
        try:
            # A comma inside a cell is a decimal mark, as in files separated by semicolons.
            value = float(cells[index].replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{origin}: `{key}` must be a number, not {cells[index]!r:.40}")
        row.append(value)
    return row


def interpolate_rows(
    rows: Rows, waypoint_speed: float, times: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the positions (count, 3) at `times`, in s from the start of an episode.

    Waypoints form a closed loop, flown at `waypoint_speed`. A recording holds its last position.
    """
    values = np.array(rows)
    if values.shape[1] == 4:
        row_times, points = values[:, 0] - values[0, 0], values[:, 1:]
    else:
        points = np.vstack((values, values[:1]))
        lengths = np.linalg.norm(np.diff(points, axis=0), axis=1)
        row_times = np.concatenate(([0.0], lengths.cumsum())) / waypoint_speed
        times = times % row_times[-1] if row_times[-1] else times
    return np.column_stack([np.interp(times, row_times, axis) for axis in points.T])


def validate_rows[R: Rows](rows: R) -> R:
    if {len(row) for row in rows} not in ({3}, {4}):
        raise ValueError("must be a CSV file, or rows that are all [x, y, z] or all [t, x, y, z]")
    if len(rows[0]) == 4 and (np.diff(np.array(rows)[:, 0]) <= 0).any():
        raise ValueError("the time must increase from row to row")
    return rows
