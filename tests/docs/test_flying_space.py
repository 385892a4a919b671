"""The dimensions that docs/first-flight.md derives from the margins."""

import pytest

from helpers import ROOT
from pursuit_deploy.policy import Policy
from pursuit_deploy.room.regions import compute_regions
from pursuit_sim import load_scenario
from pursuit_sim.utils.errors import InputError
from support.doc_examples import write_example_files

PAGE = ROOT / "docs/first-flight.md"


def format_size(low, high):
    return "{:g} x {:g} x {:g} m".format(*(high - low))


def read_table_rows():
    """Return the cells of each table row, by its first cell."""
    lines = PAGE.read_text().replace("**", "").splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if line.startswith("| ")]
    return {cells[0]: cells[1:] for cells in rows}


def test_region_table_matches_example_room(tmp_path):
    write_example_files(PAGE, tmp_path)
    rows = read_table_rows()
    for name, (low, high) in compute_regions(load_scenario(tmp_path / "lab.yaml")).items():
        length, width, _ = high - low
        cells = rows[name.replace("guard_", "guard's ").replace("_", " ")]
        assert cells[1:] == [f"{length:g} x {width:g} m", f"{low[2]:g} to {high[2]:g} m"]


def test_small_room_example_matches_scenario():
    regions = compute_regions(load_scenario("flight-open", {"room.size": [3, 3, 2]}))
    for name in ("flying_space", "start_region"):
        assert format_size(*regions[name]) in " ".join(PAGE.read_text().split())


@pytest.mark.parametrize("size", [[1.59, 5, 2], [6, 5, 0.99]])
def test_room_without_start_region_is_refused(size):
    with pytest.raises(InputError, match="spawn"):
        load_scenario("flight-open", {"room.size": size})


@pytest.mark.parametrize("name", ["flight-open", "flight-wall"])
def test_policy_table_matches_shipped_policy(name):
    regions = compute_regions(Policy(name).scenario)
    room_size, flying_space, _ = read_table_rows()[f"`{name}`"]
    assert room_size == format_size(*regions["room"])
    assert flying_space.startswith(format_size(*regions["flying_space"]))
