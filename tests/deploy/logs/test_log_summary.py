"""`pursuit log show`: its result, its page and the page's path."""

import pytest

from pursuit_deploy.logs import schema
from pursuit_deploy.logs.pages import resolve_page_path
from pursuit_deploy.logs.replay import replay_log
from pursuit_deploy.logs.summary import count_guard_violations, show_log
from pursuit_deploy.reporting.html import write_page
from pursuit_sim.utils.errors import InputError
from support.flight_logs import STORED_LOG, rewrite_log

PULSE_LANDING = (5.2, "land", "the guard stopped a test pulse (wall)")


def test_show_summarises_stored_log(tmp_path):
    result = show_log(STORED_LOG, tmp_path / "page.html")
    assert [(entry["outcome"], entry["frames"]) for entry in result["trials"]] == [("capture", 15)]
    assert result["lowest_battery_volts"] == 4.0
    assert 0 < result["latency_p99_ms"] < 10
    assert (result["task"], result["drones"], result["interventions"]) == ("capture", 1, 0)
    assert result["trials"][0]["min_separation_m"] < 0.5
    assert (tmp_path / "page.html").read_text().count("<img") == 4


@pytest.mark.parametrize("fraction", [0.0, 0.6])
def test_show_and_replay_accept_truncated_log(tmp_path, fraction):
    content, path = STORED_LOG.read_bytes(), tmp_path / "flight.mcap"
    path.write_bytes(content[: max(int(fraction * len(content)), 6000)])
    assert not show_log(path)["complete"]
    assert not replay_log(path)["complete"]
    assert "is truncated" in path.with_suffix(".html").read_text()


def test_pages_escape_text_and_skip_null_numbers(tmp_path):
    def corrupt_message(topic, index, message):
        if topic == schema.EPISODE_TOPIC:
            return message | {"outcome": r"<script>$\x$"}
        null_fields = {"position": [None] * 3, "battery_volts": None, "action": [None] * 4}
        return message | null_fields if index % 7 == 3 else message

    path = rewrite_log(STORED_LOG, tmp_path / "<b>.mcap", corrupt_message, uri="<i>")
    assert show_log(path)["lowest_battery_volts"] == 4.0
    page = path.with_suffix(".html").read_text()
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script", "<b>", "<i>"))
    assert replay_log(path)["model"]["departures"] == []


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([(9.0, "land", "asked for")], 0),
        ([PULSE_LANDING], 1),
        ([(5.0, "guard", "wall"), PULSE_LANDING], 1),
        ([(1.0, "guard", "wall"), PULSE_LANDING], 2),
        ([(5.0, "guard", "tilt"), (5.0, "land", "the guard stopped the manoeuvre (tilt)")], 1),
    ],
)
def test_each_guard_violation_counts_once(events, expected):
    assert count_guard_violations(events) == expected


def test_page_path_must_be_html(tmp_path):
    with pytest.raises(InputError, match=r"must be an \.html"):
        show_log(STORED_LOG, tmp_path / "flight.mcap")


def test_default_page_replaces_only_an_earlier_page(tmp_path):
    log_path = tmp_path / "notes.mcap"
    (tmp_path / "notes.html").write_text("<p>the user's notes</p>")
    page_path = resolve_page_path(log_path, None, ".html")
    assert page_path == tmp_path / "notes-2.html"
    write_page(page_path, "Flight")
    assert resolve_page_path(log_path, None, ".html") == page_path
