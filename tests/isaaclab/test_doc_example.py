from helpers import ROOT
from support.doc_examples import find_examples, run_example


def test_isaac_lab_doc_example_runs(tmp_path):
    (code,) = find_examples(ROOT / "docs/isaaclab.md")
    output = run_example(code + "print(tuple(reward.shape))", tmp_path)
    assert output.splitlines()[-1] == "(16,)"
