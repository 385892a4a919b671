"""`pursuit room measure`: runs the procedure, and manages its journal and its output file."""

import os
from collections.abc import Callable
from pathlib import Path

from pursuit_deploy.room.journal import Journal
from pursuit_deploy.room.pose_source import PoseSource
from pursuit_deploy.room.procedure import Procedure
from pursuit_sim.config.scenario import Scenario, load_scenario
from pursuit_sim.utils.errors import InputError, RunError
from pursuit_sim.utils.files import write_atomically


def _require_new_file(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(
            f"{path} exists, and a room file is never overwritten: move it, or use another --out"
        )


def measure_room(
    source: PoseSource,
    output_path: Path,
    read_answer: Callable[[str], str],
    on_message: Callable[[str], None],
) -> Scenario:
    """Connect `source`, run the procedure, write `output_path`, and return its scenario.

    `read_answer` raises EOFError at the end of input. After any failure the accepted steps remain
    in NAME.partial.json, which the next call resumes.
    """
    if output_path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"--out must be a .yaml file, not {output_path}")
    _require_new_file(output_path)
    tracker = f"--mocap {source.mocap} --up-axis {source.up_axis}" if source.mocap else "Lighthouse"
    journal = Journal(output_path.with_suffix(".partial.json"), tracker)
    journal.save_entries()  # fails before the first step if the directory is not writable
    procedure = Procedure(source, journal, read_answer, on_message)
    try:
        with source:
            measured_room = procedure.run_steps()
        _require_new_file(output_path)
    except (EOFError, KeyboardInterrupt, InputError, RunError) as error:
        causes = {EOFError: "the input ended", KeyboardInterrupt: "the measurement was interrupted"}
        message = causes.get(type(error), str(error))
        if procedure.last_rejection:
            message += f". The last step was rejected: {procedure.last_rejection}"
        if journal.entries:
            message += f". The steps so far are in {journal.path}: repeat the command to resume"
        raise (InputError if isinstance(error, InputError) else RunError)(message) from None
    finally:
        if not journal.entries:
            journal.path.unlink(missing_ok=True)
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_text(measured_room.format_yaml(), encoding="utf-8")
    journal.path.unlink()
    if problem := measured_room.find_space_problem():
        raise RunError(f"{problem}. The measurement is saved in {output_path}")
    return load_scenario(output_path)
