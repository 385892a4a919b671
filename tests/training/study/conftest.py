import json

import pytest

from helpers import TINY

SMALL_STUDY = {
    "scenarios": ["open"],
    "steps": 512,
    "evaluation_episodes": 4,
    "set": TINY | {"episode.seconds": 0.4},
}


@pytest.fixture
def write_study(tmp_path):
    """A function that writes SMALL_STUDY with the given keys replaced, and returns its path."""

    def write_study_file(**overrides):
        path = tmp_path / "study.yaml"
        path.write_text(json.dumps(SMALL_STUDY | overrides))
        return path

    return write_study_file
