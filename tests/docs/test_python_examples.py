import pytest

from support.doc_examples import PAGES, find_examples, run_example, write_example_files

# tests/isaaclab runs the examples of isaaclab.md, and test_extending.py those of extending.md.
TESTED_ELSEWHERE = ("isaaclab.md", "extending.md")
EXAMPLES = [
    pytest.param(page, code, id=f"{page.name}-{index}")
    for page in PAGES
    if page.name not in TESTED_ELSEWHERE
    for index, code in enumerate(find_examples(page))
]


@pytest.mark.slow
@pytest.mark.parametrize(("page", "code"), EXAMPLES)
def test_python_example_runs(page, code, tmp_path):
    write_example_files(page, tmp_path)
    output = run_example(code, tmp_path)
    assert bool(output.strip()) == ("print(" in code)
