"""The Foxglove layout against a flight log. The ROS tests check its other tab on a live graph."""

import json

from mcap.reader import make_reader

from support.flight_logs import write_pair_log
from support.foxglove_layout import LAYOUT, LOG_TAB, ROS_TAB, list_message_paths, list_panel_ids


def test_each_panel_is_configured_and_placed_once():
    panel_ids = [LAYOUT["layout"], *list_panel_ids(LOG_TAB), *list_panel_ids(ROS_TAB)]
    assert sorted(panel_ids) == sorted(LAYOUT["configById"])
    panel_types = {panel_id.partition("!")[0] for panel_id in panel_ids}
    assert panel_types == {"Tab", "3D", "Image", "Plot", "StateTransitions"}


def test_log_has_every_topic_and_field_of_the_layout(tmp_path):
    with write_pair_log(tmp_path / "pair.mcap", "pair-open", "CAPTURE").open("rb") as file:
        last_messages = {
            channel.topic: (schema, json.loads(message.data))
            for schema, channel, message in make_reader(file).iter_messages()
        }
    paths = list_message_paths(LOG_TAB)
    assert {"/drone/pose", "/evader/pose", "/separation"} <= {topic for topic, _ in paths}
    for topic, fields in paths:
        schema, value = last_messages[topic]
        field_schema = json.loads(schema.data)
        for name in fields:
            field_schema, value = field_schema["properties"][name], value[name]
        if fields:
            assert field_schema["type"] in ("number", "string", "boolean")
        else:
            assert schema.name in ("foxglove.PoseInFrame", "foxglove.RawImage")
    assert (
        last_messages["/evader/pose"][1]["frame_id"] == LAYOUT["configById"]["3D!log"]["followTf"]
    )
    assert round(last_messages["/separation"][1]["distance_m"], 2) == 0.52
