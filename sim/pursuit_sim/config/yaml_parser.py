"""Parses YAML 1.2 with ruamel.yaml, corrected where that library departs from the specification."""

import functools
import re
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.reader import Reader

from pursuit_sim.utils.errors import InputError

MAX_NESTING = 16
_INDENTATION = re.compile(r"(?<![^\r\n\ufeff])[ \t]++(?![#\r\n\0])")
_TAB_PROBLEM = "found character '\\t' that cannot start any token"


class _Reader(Reader):
    """Presents a tab to the scanner as a space, unless it indents. Scalars keep their tabs."""

    @functools.cached_property
    def _indentation_indices(self) -> set[int]:
        matches = _INDENTATION.finditer(self.buffer)  # the whole input, which is never a stream
        return {index for match in matches for index in range(*match.span())}

    def peek(self, index: int = 0) -> str:
        character = super().peek(index)
        is_separator = character == "\t" and self.pointer + index not in self._indentation_indices
        return " " if is_separator else character


class _Constructor(SafeConstructor):
    def flatten_mapping(self, node: Any) -> None:
        """Refuse a duplicate key. The base class skips that check in a mapping with `<<`."""
        if not node.merge:  # a flattened node also lists the keys that it overrides
            names = set()
            for key in (key for key, _ in node.value if isinstance(key, ScalarNode)):
                if key.value in names:
                    problem = f"found duplicate key `{key.value}`"
                    raise ConstructorError(problem=problem, problem_mark=key.start_mark)
                names.add(key.value)
        super().flatten_mapping(node)


# YAML 1.2 has neither type: `2027-01-08` and `=` are strings.
for _tag in ("timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _Constructor.construct_yaml_str)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Return the one document in `text` as plain data. `origin` names it in an error."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Reader, yaml.Constructor, yaml.max_depth = _Reader, _Constructor, MAX_NESTING
    yaml.composer.warn_double_anchors = False  # redefining an anchor is valid
    try:
        return yaml.load(text)
    # The built-in errors come from a value that contradicts its tag, or an unknown %YAML version.
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        problem = problem.replace(_TAB_PROBLEM, "the line is indented with a tab; use spaces")
        if mark and "\xa0" in mark.buffer:
            line_number = mark.buffer.partition("\xa0")[0].count("\n") + 1
            problem += f" (line {line_number} has a non-breaking space, which is not white space)"
        raise InputError(f"{origin}{line}: not valid YAML: {problem}") from None
