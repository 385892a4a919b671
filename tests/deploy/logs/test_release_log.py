"""A flight log of release 0.3.0 must stay readable, so its stored names pin the schema."""

import json

from mcap.reader import make_reader

from pursuit_deploy.logs import schema
from pursuit_deploy.logs.recording import Recording
from pursuit_deploy.logs.replay import replay_log
from pursuit_deploy.logs.summary import show_log
from support.flight_logs import RELEASE_LOG


def list_schema_constants(suffix):
    return {value for name, value in vars(schema).items() if name.endswith(suffix)}


def test_release_log_opens_complete():
    recording = Recording(RELEASE_LOG)
    assert recording.complete
    assert recording.scenario.name == "flight-open"
    pair_keys = {schema.EVADER_URI_KEY, schema.EVADER_DRONE_KEY, schema.SHARED_RADIO_KEY}
    assert recording.metadata.keys() == list_schema_constants("_KEY") - pair_keys
    assert recording.preflight_checks
    assert all(passed for _, passed, _ in recording.preflight_checks)


def test_schema_lists_every_topic_and_field_of_release_log():
    with RELEASE_LOG.open("rb") as file:
        summary = make_reader(file).get_summary()
    expected_fields = {
        topic: {field.name for field in fields} for topic, fields in schema.NUMERIC_FIELDS.items()
    } | {topic: set(names) for topic, names in schema.TEXT_FIELDS.items()}
    for channel in summary.channels.values():
        stored_schema = summary.schemas[channel.schema_id]
        assert channel.topic in list_schema_constants("_TOPIC")
        if channel.topic in schema.POSE_TOPICS:
            assert stored_schema.name == "foxglove.PoseInFrame"
        elif channel.topic in schema.IMAGE_ENCODINGS:
            assert stored_schema.name == "foxglove.RawImage"
        else:
            stored_fields = json.loads(stored_schema.data)["properties"].keys()
            assert stored_fields <= expected_fields[channel.topic]


def test_show_summarises_release_log(tmp_path):
    result = show_log(RELEASE_LOG, tmp_path / "page.html")
    assert result["complete"]
    assert [episode["outcome"] for episode in result["trials"]] == ["capture"]
    assert result["guard_trips"] == 0
    assert (tmp_path / "page.html").read_text().count("<img") == 4


def test_release_log_replays_with_its_attached_policy(tmp_path):
    result = replay_log(RELEASE_LOG, output_path=tmp_path / "replay.html")
    actions = result["actions"]
    assert (actions["own_policy"], actions["match"]) == (True, True)
    assert actions["frames"] == actions["recorded"] > 0
    assert max(result["model"]["errors"].values()) < 0.2
