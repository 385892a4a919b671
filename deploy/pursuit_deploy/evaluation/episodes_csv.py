"""The CSV file of `pursuit eval --episodes-csv`: one row for each policy and episode."""

import csv
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pursuit_deploy.evaluation.metrics import get_contact_mask, get_intervention_counts
from pursuit_deploy.evaluation.records import EpisodeRecords
from pursuit_deploy.reporting.spreadsheet import escape_formula
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import Evader, Outcome
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.files import write_atomically

COLUMNS = (
    "policy",
    "scenario",
    "seed",
    "episode",
    "evader",
    "outcome",
    "seconds",
    "min_separation_m",
    "return",
    "room",  # the index in the pool of `random_rooms`; empty in a fixed room
    "interventions",
    "contact",  # 0 or 1
    "follow_fraction",  # empty in a capture scenario
)
# The files of earlier releases have only the first 9 or 10 columns.
_KNOWN_HEADERS = [",".join(COLUMNS[:count]).encode() for count in (9, 10, len(COLUMNS))]

EpisodeWriter = Callable[[Path, Scenario, int, EpisodeRecords], None]


@contextmanager
def open_episodes_csv(path: str | Path | None) -> Iterator[EpisodeWriter]:
    """Yield `write_episodes(policy_path, scenario, seed, records)`; a no-op without `path`.

    An unusable `path` is refused on entry. The file appears only if the block succeeds.
    """
    if path is None:
        yield lambda *_: None
        return
    path = Path(path).expanduser()
    try:
        _validate_path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.filename}: {error.strerror}") from None
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        yield functools.partial(_write_episodes, writer)


def _validate_path(path: Path) -> None:
    """Allow only an episodes CSV to be replaced: an evader's trajectory is a CSV file too."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"--episodes-csv must be a .csv file, not {path}")
    if not path.exists() or path.is_dir():  # `write_atomically` refuses a directory
        return
    if path.is_file():
        with path.open("rb") as file:
            first_line = file.readline(1024)
        if not first_line or first_line.rstrip() in _KNOWN_HEADERS:
            return
    raise InputError(
        f"--episodes-csv would overwrite {path}, which is not an episodes CSV of `pursuit eval`: "
        "choose another name, or delete the file"
    )


def _write_episodes(
    writer: Any, policy_path: Path, scenario: Scenario, seed: int, records: EpisodeRecords
) -> None:
    labels = (escape_formula(str(policy_path)), escape_formula(scenario.name), seed)
    rooms = scenario.random_rooms
    intervention_counts = get_intervention_counts(records.outcomes, records.intervention_counts)
    contact_mask = get_contact_mask(scenario, records.outcomes, records.min_separations)
    writer.writerows(
        (
            *labels,
            index,
            Evader(records.evaders[index]).name.lower(),
            Outcome(records.outcomes[index]).name.lower(),
            records.seconds[index],
            records.min_separations[index],
            records.returns[index],
            index % rooms.pool_size if rooms else "",
            intervention_counts[index],
            int(contact_mask[index]),
            records.follow_fractions[index] if scenario.is_follow else "",
        )
        for index in range(len(records.outcomes))
    )
