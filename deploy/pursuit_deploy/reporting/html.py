"""Self-contained HTML pages. Every string is escaped, unless it is an `Html` instance."""

import base64
import io
from collections.abc import Iterable
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from pursuit_sim.utils.files import write_atomically

MEASURED_COLOUR = "#1f77b4"
EXPECTED_COLOUR = "#ff7f0e"
ALARM_COLOUR = "#d62728"
# The pages of every release contain this CSS rule, which distinguishes them from a user's files.
SIGNATURE = "body{font:16px system-ui;max-width:68em;margin:2em auto;padding:0 1em}"
_STYLE = SIGNATURE + (
    "img{max-width:100%}"
    "table{border-collapse:collapse;margin:1em 0}td,th{padding:.2em 2em .2em 0;text-align:left;"
    "vertical-align:top;overflow-wrap:anywhere}th{border-bottom:1px solid #999}"
)


class Html(str):
    """Markup that is already escaped."""


def _format_element(tag: str, *parts: object) -> Html:
    content = "".join(part if isinstance(part, Html) else escape(str(part)) for part in parts)
    return Html(f"<{tag}>{content}</{tag}>")


def _format_row(cell_tag: str, cells: Iterable[object]) -> Html:
    return _format_element("tr", *(_format_element(cell_tag, cell) for cell in cells))


def format_heading(text: str) -> Html:
    return _format_element("h2", text)


def format_list(items: Iterable[object]) -> Html:
    return _format_element("ul", *(_format_element("li", item) for item in items))


def format_table(rows: Iterable[Iterable[object]], *headers: str) -> Html:
    header_rows = [_format_row("th", headers)] if headers else []
    return _format_element("table", *header_rows, *(_format_row("td", row) for row in rows))


def format_figure(figure: Figure, description: str) -> Html:
    """Embed `figure` as a PNG image, with `description` as its alternative text."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    data = base64.b64encode(png.getvalue()).decode()
    return Html(f'<img alt="{escape(description)}" src="data:image/png;base64,{data}">')


def write_page(path: Path, title: str, *parts: str) -> None:
    """Write the page atomically. Each plain string in `parts` becomes a paragraph."""
    body = (part if isinstance(part, Html) else _format_element("p", part) for part in parts)
    head = f'<meta charset="utf-8">{_format_element("title", title)}<style>{_STYLE}</style>'
    heading = _format_element("h1", title)
    page = f'<!doctype html><html lang="en">{head}{heading}{"".join(body)}</html>\n'
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace")
