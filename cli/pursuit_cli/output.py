"""Results on standard output, and progress on standard error."""

import functools
import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Table

_LOG_INTERVAL_SECONDS = 10.0


@functools.cache  # messages must use the console that draws the progress bar
def _get_console(stderr: bool) -> Console:
    # Markup is disabled because names and paths are user input.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def print_result(result: dict[str, Any], as_json: bool, *parts: RenderableType) -> None:
    """Print `result` as JSON if `as_json`, and otherwise `parts`, on standard output."""
    if as_json:
        print(json.dumps(result, allow_nan=False))
        return
    for part in parts:
        _get_console(stderr=False).print(part, soft_wrap=isinstance(part, str))


def log_message(message: RenderableType) -> None:
    """Print `message` on standard error."""
    _get_console(stderr=True).print(message, soft_wrap=isinstance(message, str))


def format_duration(seconds: float) -> str:
    """Format a duration as M:SS or H:MM:SS."""
    total_minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(total_minutes, 60)
    return f"{hours}:{minutes:02}:{whole_seconds:02}" if hours else f"{minutes}:{whole_seconds:02}"


def format_percent(fraction: float | None) -> str:
    return "n/a" if fraction is None else f"{fraction:.1%}"


@contextmanager
def show_progress(initial_description: str) -> Iterator[Callable[[float, str], None]]:
    """Yield `update_progress(fraction, description)`. Without a terminal, log a line every 10 s."""
    console = _get_console(stderr=True)
    columns = (BarColumn(16), TaskProgressColumn(), TextColumn("{task.description}", markup=False))
    is_interactive, last_log_time = console.is_interactive, time.monotonic()
    with Progress(
        *columns, console=console, transient=True, disable=not is_interactive, refresh_per_second=2
    ) as progress:
        task = progress.add_task(initial_description, total=1)

        def update_progress(fraction: float, description: str) -> None:
            nonlocal last_log_time
            progress.update(task, completed=fraction, description=description)
            if not is_interactive and time.monotonic() - last_log_time >= _LOG_INTERVAL_SECONDS:
                last_log_time = time.monotonic()
                log_message(f"{fraction:4.0%}  {description}")

        yield update_progress


def create_table(rows: Iterable[Iterable[str]], *headers: str) -> Table:
    """Create a table without borders."""
    table = Table(*headers, box=None, pad_edge=False, show_header=bool(headers))
    for row in rows:
        table.add_row(*row)
    return table
