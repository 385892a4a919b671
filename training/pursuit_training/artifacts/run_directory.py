"""The run directory: settings, versions, curves, checkpoints and the policy."""

import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import filelock
from pydantic import Field, model_validator

from pursuit_deploy import POLICY_NAME
from pursuit_sim.config.loader import read_mapping
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.config.schema import (
    Count,
    Integer,
    Positive,
    Settings,
    check_format,
    validate_settings,
)
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.files import TEMPORARY_PREFIX, require_empty_directory, write_atomically
from pursuit_sim.utils.seeds import MAX_SEED
from pursuit_training.recipe import Recipe

FORMAT = 1
_LOCK_NAME = ".lock"
# Only the temporary files of these outputs are removed: a hidden file may be the user's.
_TEMPORARY_NAME = re.compile(
    re.escape(TEMPORARY_PREFIX)
    + r"\d+-((settings|study)\.yaml|policy\.onnx|step-\d+\.(pt|onnx)|result\.json"
    + r"|results\.csv|report\.html)"
)
_LIBRARIES = ("pursuit", "torch", "skrl", "numba", "numpy", "gymnasium", "onnx", "onnxruntime")


class Budget(Settings):
    """Environment steps or minutes of training; start-up and export do not count."""

    steps: Count | None = None
    minutes: Positive | None = None

    @model_validator(mode="after")
    def _validate_single_limit(self) -> Self:
        if (self.steps is None) == (self.minutes is None):
            raise ValueError("give either steps or minutes")
        return self

    def get_progress(self, steps: int, seconds: float) -> float:
        """Return the fraction of the budget that is spent, at most 1."""
        return min(
            1.0, seconds / (60 * self.minutes) if self.minutes else steps / (self.steps or 1)
        )


class RunSettings(Settings):
    """The content of a run's settings.yaml."""

    format: Literal[1] = 1
    seed: Annotated[Integer, Field(ge=0, le=MAX_SEED)]
    budget: Budget
    overrides: dict[str, Any] = Field(default_factory=dict)  # as given; already applied below
    started_from: str | None = None  # the run or policy file that supplied the initial weights
    scenario: Scenario
    recipe: Recipe
    versions: dict[str, str] = Field(default_factory=lambda: get_installed_versions())

    @property
    def parent_name(self) -> str | None:
        """`started_from` without its directory, as a policy file records it."""
        return self.started_from and Path(self.started_from).name


def get_installed_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}


def _get_numbered_path(name: str, number: int) -> Path:
    safe_name = re.sub(r"[^\w-]+", "-", name)[:100]
    return Path("runs") / (safe_name if number == 1 else f"{safe_name}-{number}")


def get_default_directory(name: str, resume: bool) -> Path:
    """Return the first unused of runs/NAME, runs/NAME-2 and so on or, to resume, the last used."""
    number = 1
    while _get_numbered_path(name, number).exists():
        number += 1
    return _get_numbered_path(name, max(1, number - 1) if resume else number)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Lock `directory` against other runs, and delete abandoned temporary files.

    The operating system releases the lock even after SIGKILL.
    """
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(directory / _LOCK_NAME).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another process is training in {directory}") from None
    with lock:
        for temporary_path in directory.rglob(f"{TEMPORARY_PREFIX}*"):
            if _TEMPORARY_NAME.fullmatch(temporary_path.name):
                temporary_path.unlink()
        yield


class RunDirectory:
    """The paths of a run's files."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.settings_file = self.path / "settings.yaml"
        self.curves_directory = self.path / "tensorboard"
        self.policy_file = self.path / POLICY_NAME
        self.previous_policies = self.path / "previous-policies"

    def require_unused(self) -> None:
        if self.settings_file.exists():
            raise InputError(
                f"{self.path} already holds a run: continue it with --resume, or give another --out"
            )
        require_empty_directory(self.path)

    def write_settings(self, settings: RunSettings) -> None:
        with write_atomically(self.settings_file) as temporary_path:
            temporary_path.write_text(settings.to_yaml(), encoding="utf-8")

    def read_settings(self) -> RunSettings:
        if not self.settings_file.is_file():
            raise InputError(
                f"{self.path} is not a run directory: it has no {self.settings_file.name}"
            )
        data = read_mapping(self.settings_file)
        check_format(data.get("format"), FORMAT, str(self.settings_file))
        return validate_settings(RunSettings, data, str(self.settings_file))
