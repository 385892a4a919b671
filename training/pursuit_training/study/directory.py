"""Detection of a study's output directory, so that user files are never overwritten."""

from pathlib import Path

from pursuit_sim.config.loader import read_mapping
from pursuit_sim.config.schema import validate_settings
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.files import require_empty_directory, write_atomically
from pursuit_training.study.grid import Study

_RUN_DIRECTORY_PATTERN = "runs/*_[0-9]*_" + "[0-9a-f]" * 8  # matches `Cell.key`


def require_study_directory(directory: Path) -> None:
    """Refuse a directory unless it is new, empty, or the output directory of a study."""
    has_record = (directory / "runs").is_dir() and _is_generated(directory / "study.yaml")
    if not (has_record or any(directory.glob(_RUN_DIRECTORY_PATTERN))):
        require_empty_directory(directory)


def record_study(study: Study, directory: Path) -> None:
    """Write the resolved study to study.yaml, unless the user has edited that file."""
    (directory / "runs").mkdir(exist_ok=True)
    if not (path := directory / "study.yaml").exists() or _is_generated(path):
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(study.to_yaml(), encoding="utf-8")


def _is_generated(path: Path) -> bool:
    try:
        study = validate_settings(Study, read_mapping(path), str(path))
    except (InputError, FileNotFoundError):
        return False
    return path.read_bytes() == study.to_yaml().encode()
