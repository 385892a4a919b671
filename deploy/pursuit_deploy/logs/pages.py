"""The output path of a log's HTML page."""

from pathlib import Path

from pursuit_deploy.reporting.html import SIGNATURE
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.files import choose_output_path


def resolve_page_path(log_path: Path, output_path: Path | None, default_suffix: str) -> Path:
    """Return `output_path`, or else a path beside the log.

    Only an HTML file is accepted, so that a mistyped `--out` cannot overwrite a log.
    """
    if output_path is None:
        return choose_output_path(log_path.with_suffix(default_suffix), SIGNATURE)
    if output_path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must be an .html file, not {output_path}")
    return output_path.expanduser()
