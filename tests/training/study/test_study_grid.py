"""Validation of study files, and their expansion into cells."""

import pytest

from pursuit_sim import InputError
from pursuit_training.study.grid import STUDIES, list_cells, load_study


def test_built_in_studies_expand_to_documented_grids():
    grids = {name: list_cells(load_study(name)) for name in STUDIES.list_names() if name != "base"}
    assert len({cell.key for cell in grids["paper"]}) == 4 * 2 * 20
    assert {(c.recipe.name, c.recipe.steps) for c in grids["paper"]} == {("paper", 51_200_000)}
    assert len(grids["laptop"]) >= 4 * 2 * 5
    for cell in grids["laptop"]:
        ppo = cell.recipe.ppo
        assert ppo.auxiliary_weight == ppo.teacher_weight == cell.recipe.route_reward == 0


def test_study_accepts_relative_paths_and_nested_overrides(tmp_path, write_study):
    (tmp_path / "room.yaml").write_text("extends: wall")
    variants = {"short": {"ppo": {"epochs": 5}}, "plain": None}
    path = write_study(scenarios=["room.yaml"], critics=["state"], seeds=[3], variants=variants)
    cells = list_cells(load_study(path))
    assert [(cell.task, cell.variant, cell.recipe.ppo.epochs) for cell in cells] == [
        ("room", "short", 5),
        ("room", "plain", 2),
    ]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"seeds": [1, 2, 1]}, "1 is listed twice"),
        ({"seeds": list(range(3000))}, "the limit is 10,000"),
        ({"scenarios": []}, "at least one"),
        ({"critics": ["memory"]}, "should be 'memory-state'"),
        ({"set": {"ppo.epoch": 1}}, "did you mean `epochs`"),
        ({"variants": {"a": {"critic": "state"}}}, "under `critics`"),
    ],
)
def test_invalid_study_is_rejected_before_any_run(write_study, overrides, message):
    with pytest.raises(InputError, match=message):
        list_cells(load_study(write_study(**overrides)))
