"""A run's checkpoints, which are written atomically and read without running code from them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from pursuit_sim.config.schema import check_format
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.files import write_atomically
from pursuit_training.artifacts.run_directory import RunDirectory
from pursuit_training.learning.algorithms.base import has_trained
from pursuit_training.learning.archive import load_state, serialize_state

FORMAT = 1
_MAX_CHECKPOINTS = 3


class TrainingTotals(NamedTuple):
    steps: int
    seconds: float
    inherited_steps: int


def list_checkpoints(directory: RunDirectory) -> list[Path]:
    """Return the paths of a run's checkpoints, the oldest first."""
    return sorted(directory.path.glob("checkpoints/step-" + "[0-9]" * 12 + ".pt"))


def save_checkpoint(directory: RunDirectory, agent_state: dict[str, Any], seconds: float) -> None:
    """Add a checkpoint to a run, and delete all but the newest `_MAX_CHECKPOINTS`."""
    write_checkpoint(
        directory.path / f"checkpoints/step-{agent_state['steps']:012d}.pt", agent_state, seconds
    )
    for old_path in list_checkpoints(directory)[:-_MAX_CHECKPOINTS]:
        old_path.unlink()


def load_newest(
    directory: RunDirectory, restore: Callable[[dict[str, Any]], object]
) -> tuple[int, float]:
    """Call `read_checkpoint` on a run's newest checkpoint."""
    if not (paths := list_checkpoints(directory)):
        raise InputError(f"{directory.path} holds no checkpoint")
    return read_checkpoint(paths[-1], restore, str(directory.settings_file))


def load_trained(
    directory: RunDirectory, restore: Callable[[dict[str, Any]], object]
) -> TrainingTotals:
    """Call `load_newest`, and reject a checkpoint from before the first update."""
    state: dict[str, Any] = {}
    steps, seconds = load_newest(directory, lambda stored: (restore(stored), state.update(stored)))
    if not has_trained(state):
        raise InputError(
            f"{list_checkpoints(directory)[-1]}, the newest checkpoint, is untrained: "
            "it was written before the run's first update"
        )
    return TrainingTotals(steps, seconds, state.get("inherited_steps", 0))


def write_checkpoint(path: Path, agent_state: dict[str, Any], seconds: float) -> None:
    # Serialized in memory, because torch would report a full disk as an error of its archive.
    content = serialize_state({"format": FORMAT, "seconds": seconds, "agent": agent_state})
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def read_checkpoint(
    path: Path, restore: Callable[[dict[str, Any]], object], owner: str
) -> tuple[int, float]:
    """Pass the stored agent state to `restore`, and return the steps and seconds of training.

    `owner` names the source of the networks in the error message for a mismatch.
    """
    try:
        stored = load_state(path)
        format_version = stored["format"]
    except (FileNotFoundError, IsADirectoryError, PermissionError):
        raise
    except Exception:  # a damaged archive fails in many ways
        raise InputError(
            f"{path} is truncated, damaged or not a Pursuit checkpoint; "
            "move it away to use the one before it"
        ) from None
    check_format(format_version, FORMAT, str(path))
    try:
        restore(stored["agent"])
        return stored["agent"]["steps"], stored["seconds"]
    except (RuntimeError, KeyError, ValueError):
        raise InputError(f"{path} does not fit the networks of {owner}") from None
