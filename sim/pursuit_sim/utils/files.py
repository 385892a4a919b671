"""Writing files so that a crash never leaves half of one."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pursuit_sim.utils.errors import InputError

TEMPORARY_PREFIX = ".draft-"
_METADATA_BYTES = 4096


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block raises nothing."""
    if path.is_dir():
        raise InputError(f"{path} is a directory: give the name of a file")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{os.getpid()}-{path.name}")
    try:
        temporary_path.touch()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def choose_output_path(default_path: Path, signature: str) -> Path:
    """Return the first of NAME, NAME-2 and so on that is free, or whose file holds `signature`.

    For an output that the user did not name: it replaces only an earlier output of its own kind.
    """
    path = default_path
    for number in itertools.count(2):
        if not path.exists() or (path.is_file() and _contains_signature(path, signature)):
            break
        path = default_path.with_stem(f"{default_path.stem}-{number}")
    return path


def _contains_signature(path: Path, signature: str) -> bool:
    """Search both ends of the file, where formats keep their metadata."""
    with path.open("rb") as file:
        head = file.read(_METADATA_BYTES)
        file.seek(max(0, path.stat().st_size - _METADATA_BYTES))
        return signature.encode() in head + file.read()


def require_empty_directory(path: Path) -> None:
    """Refuse an output directory that holds files. It need not exist."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file: --out takes a new or empty directory")
    if any(not entry.name.startswith(".") for entry in path.glob("*")):
        raise InputError(f"{path} is not empty: --out takes a new or empty directory")
