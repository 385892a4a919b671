"""The implementation of `pursuit study`: run the unfinished cells, then write the report."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pursuit_deploy import POLICY_NAME
from pursuit_sim.config.scenario import require_reachable_capture
from pursuit_sim.config.schema import check_format
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.files import write_atomically
from pursuit_training.artifacts.run_directory import lock_directory
from pursuit_training.study.cluster import connect_ray, run_cells
from pursuit_training.study.directory import record_study, require_study_directory
from pursuit_training.study.grid import Cell, Study, list_cells
from pursuit_training.study.report import write_report

RESULT_FORMAT = 1
_RESULT_NAME = "result.json"


def run_study(
    study: Study,
    output_directory: Path,
    address: str | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> dict[str, Any]:
    """Run a study, and return the output of `pursuit study --json`.

    `address` is that of a Ray cluster; the default is a new local instance.
    `on_progress(completed_count, total_count)` is called after each run.
    """
    cells, output_directory = list_cells(study), output_directory.expanduser().resolve()
    runs_directory = output_directory / "runs"
    require_study_directory(output_directory)
    with lock_directory(output_directory):
        results = {cell.key: _load_result(runs_directory / cell.key) for cell in cells}
        pending_cells = [cell for cell in cells if not results[cell.key]]
        reused_count = len(cells) - len(pending_cells)
        for cell in pending_cells:
            if cell.scenario and not (runs_directory / cell.key).exists():  # a stored run resumes
                require_reachable_capture(cell.scenario)
        if address is None:  # a cluster may have packages that this machine lacks
            _require_importable(pending_cells)
        record_study(study, output_directory)
        if pending_cells:
            with connect_ray(address) as ray:
                completed_cells = run_cells(ray, pending_cells, runs_directory)
                for completed_count, (cell, output) in enumerate(completed_cells, reused_count + 1):
                    if isinstance(output, str):
                        results[cell.key] = {"error": output}
                    else:
                        results[cell.key], policy_bytes = output
                        _save_result(runs_directory, cell, results[cell.key], policy_bytes)
                    if on_progress:
                        on_progress(completed_count, len(cells))
        labelled_results = [
            {**cell.labels, "run_directory": f"runs/{cell.key}", **results[cell.key]}
            for cell in cells
        ]
        summary = write_report(study, labelled_results, output_directory)
    return {"runs": len(cells), "reused": reused_count, **summary}


def _require_importable(cells: list[Cell]) -> None:
    """Raise for a faulty plug-in or an unknown Gymnasium id before any run starts."""
    for cell in {(cell.task, cell.recipe.model_dump_json()): cell for cell in cells}.values():
        if cell.scenario is None:
            from pursuit_training.pomdp import Agent

            Agent(cell.task, recipe=cell.recipe)
        elif "." in cell.recipe.critic + cell.recipe.network.encoder or cell.recipe.reward_terms:
            from pursuit_training.artifacts.plugin_checks import check_plugins

            check_plugins(cell.scenario, cell.recipe)


def _load_result(run_directory: Path) -> dict[str, Any]:
    """Return the stored scores and curve, or an empty dict if the run is unfinished."""
    if not (path := run_directory / _RESULT_NAME).is_file():
        return {}
    try:
        document = json.loads(path.read_bytes())
        version, result = document["format"], {key: document[key] for key in ("scores", "curve")}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged: remove it to recompute that result") from None
    check_format(version, RESULT_FORMAT, str(path))
    return result


def _save_result(
    runs_directory: Path, cell: Cell, result: dict[str, Any], policy_bytes: bytes | None
) -> None:
    result_bytes = json.dumps({"format": RESULT_FORMAT, **cell.labels, **result}).encode()
    for name, content in ((POLICY_NAME, policy_bytes), (_RESULT_NAME, result_bytes)):
        if content:
            with write_atomically(runs_directory / cell.key / name) as temporary_path:
                temporary_path.write_bytes(content)
