"""The shipped Foxglove layout, and the topics and fields that it names."""

import json

from helpers import ROOT

LAYOUT = json.loads((ROOT / "foxglove/pursuit.json").read_text())
LOG_TAB, ROS_TAB = "Flight log", "ROS 2"


def list_panel_ids(tab_title):
    def list_leaves(node):
        if isinstance(node, str):
            return [node]
        return list_leaves(node["first"]) + list_leaves(node["second"])

    tabs = LAYOUT["configById"][LAYOUT["layout"]]["tabs"]
    return list_leaves({tab["title"]: tab["layout"] for tab in tabs}[tab_title])


def list_message_paths(tab_title):
    """Return (topic, field names from the outermost) for everything that the tab subscribes to."""
    paths = []
    for panel_id in list_panel_ids(tab_title):
        config = LAYOUT["configById"][panel_id]
        paths += [*config.get("topics", ()), *(entry["value"] for entry in config.get("paths", ()))]
        if image_topic := config.get("imageMode", {}).get("imageTopic"):
            paths.append(image_topic)
    return [(topic, fields) for topic, *fields in (path.split(".") for path in paths)]
