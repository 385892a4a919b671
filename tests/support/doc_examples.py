"""Extracts the examples of the manual, and runs them as a user would."""

import re
import subprocess
import sys

from helpers import ROOT

_CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
# A block whose first line is a comment with a file name is a file that other examples use.
_FILE_HEADER = re.compile(r"# (\w[\w-]*\.(?:py|yaml|csv))\n")
PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").glob("*.md")])


def find_code_blocks(page):
    """Return the language and the text of each fenced block that is not a file."""
    blocks = _CODE_BLOCK.findall(page.read_text())
    return [(language, text) for language, text in blocks if not _FILE_HEADER.match(text)]


def find_examples(page):
    """Return the Python scripts of `page`."""
    return [text for language, text in find_code_blocks(page) if language == "python"]


def read_prose(page):
    """Return the text of `page` without its fenced blocks."""
    return _CODE_BLOCK.sub("", page.read_text())


def write_example_files(page, directory):
    for _, text in _CODE_BLOCK.findall(page.read_text()):
        if header := _FILE_HEADER.match(text):
            (directory / header[1]).write_text(text)


def run_example(code, directory):
    """Return the standard output of `code`, run as a script in `directory`."""
    script = directory / "example.py"
    script.write_text(code)
    result = subprocess.run([sys.executable, script], cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout
