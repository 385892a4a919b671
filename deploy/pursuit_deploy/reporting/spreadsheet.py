"""Values for CSV files that users open in a spreadsheet."""

from typing import Any

_FORMULA_PREFIXES = tuple("=+-@\t\r")


def escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES) else value
