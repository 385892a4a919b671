"""The accepted steps of a measurement, saved after each so that it can be resumed.

The journal is not a scenario, so a room with unmeasured obstacles cannot be flown.
"""

from enum import StrEnum
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ValidationError

from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.schema import Settings
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.files import write_atomically


class Kind(StrEnum):
    """What an entry holds. Positions are in the tracker frame, and heights in the room frame."""

    FLOOR = "floor"  # a position
    CORNER = "corner"  # a position on the floor
    RAISED_CORNER = "raised_corner"  # a position above the floor
    HEIGHT = "height"
    CEILING = "ceiling"  # 1 or 0
    OUTLINE = "outline"  # a position beside an obstacle
    OUTLINE_END = "outline_end"  # no value
    TOP = "top"
    BOTTOM = "bottom"


class Entry(Settings):
    kind: Kind
    values: tuple[float, ...]


class _Content(Settings):
    format: Literal[1]
    tracker: str
    entries: list[Entry]


class Journal:
    """Loads the file at `path`, if any. `tracker` names the source of poses and its up axis."""

    def __init__(self, path: Path, tracker: str) -> None:
        self.path, self._tracker = path, tracker
        self.entries: list[Entry] = []
        if not path.exists():
            return
        try:
            content = _Content.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(
                f"{path} exists, and is not a partial measurement: move it, or use another --out"
            ) from None
        if content.entries and content.tracker != tracker:
            raise InputError(
                f"{path} is a partial measurement with {content.tracker}, not {tracker}: use the "
                "same options to resume it, or delete it"
            )
        self.entries = content.entries

    def add_entry(self, kind: Kind, *values: float) -> None:
        self.entries.append(Entry(kind=kind, values=values))
        self.save_entries()

    def remove_entries(self, count: int) -> None:
        """Remove the last `count` entries."""
        del self.entries[len(self.entries) - count :]
        self.save_entries()

    def save_entries(self) -> None:
        content = _Content(format=1, tracker=self._tracker, entries=self.entries)
        with write_atomically(self.path) as temporary_path:
            temporary_path.write_text(content.model_dump_json(indent=1), encoding="utf-8")


def select_values(entries: list[Entry], *kinds: Kind) -> Float64Array:
    """Return the values of the entries of `kinds`, one row for each."""
    return np.array([entry.values for entry in entries if entry.kind in kinds])
