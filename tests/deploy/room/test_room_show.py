"""`pursuit room show`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from helpers import LAB
from pursuit_cli.main import app
from pursuit_deploy.room.drawing import resolve_drawing_path
from pursuit_deploy.room.regions import compute_start_mask, load_flight_room
from pursuit_sim.config.scenario import get_scenario_clearance
from pursuit_sim.simulator import Simulator
from pursuit_sim.utils.errors import InputError


def test_show_reports_regions_and_keeps_foreign_files(tmp_path):
    room_path, photo_path = str(shutil.copy(LAB, tmp_path)), tmp_path / "lab.png"
    photo_path.write_text("a photo")
    result = json.loads(CliRunner().invoke(app, ["room", "show", room_path, "--json"]).stdout)
    assert result["regions"]["flying_space"] == {
        "low": [-3.1, -2.35, 0.2],
        "high": [3.1, 2.35, 2.3],
    }
    assert 0.5 < result["free_start_fraction"] < 0.9
    drawing_path = Path(result["drawing"])
    assert (drawing_path.name, photo_path.read_text()) == ("lab-2.png", "a photo")
    with Image.open(drawing_path) as image:
        start_pixels = (np.asarray(image.convert("RGB")) == (0xB5, 0xDF, 0xB0)).all(axis=-1)
    assert start_pixels.mean() > 0.1
    assert resolve_drawing_path(room_path, None) == drawing_path
    assert resolve_drawing_path(room_path, drawing_path) == drawing_path
    for output_path, expected in ((photo_path, "not a drawing"), (Path(room_path), "must be a")):
        with pytest.raises(InputError, match=expected):
            resolve_drawing_path(room_path, output_path)


def test_start_mask_matches_simulated_starts():
    scenario = load_flight_room("flight-random")
    axes, mask = compute_start_mask(scenario, (60, 60, 20))
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)[mask]
    assert get_scenario_clearance(scenario, points).min() >= scenario.spawn_clearance - 1e-9
    simulator = Simulator(scenario, 100)
    simulator.reset(0)
    for position in simulator.get_drone_state("pursuer").position:
        assert np.linalg.norm(points - position, axis=1).min() < 0.12
