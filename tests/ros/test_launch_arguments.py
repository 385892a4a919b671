"""Launch arguments: their validation, the processes that they select and their documentation."""

import re

import pytest
from pursuit_bringup.graph import ARGUMENTS, build_graph

from helpers import ROOT

RADIO_URI = "radio://0/80/2M"
EXTERNAL_CAMERA = {"depth_topic": "/d", "mask_topic": "/m", "camera_info_topic": "/i"}


def get_node_parameters(**arguments):
    return {process.executable: process.parameters for process in build_graph(arguments).processes}


def test_arguments_select_the_nodes():
    default, real = get_node_parameters(), get_node_parameters(uri=RADIO_URI, **EXTERNAL_CAMERA)
    assert list(default) == ["crazyflie", "policy", "camera", "sim_bridge"]
    assert (default["crazyflie"]["autostart"], real["crazyflie"]["autostart"]) == (True, False)
    assert list(real) == ["crazyflie", "policy"]
    assert (real["crazyflie"]["own_camera"], real["crazyflie"]["pose_topic"]) == (True, None)
    assert get_node_parameters(scenario="flight-wall")["policy"]["policy"] == "flight-wall"
    assert list(get_node_parameters(markers="true")) == [*default, "view"]


def test_pair_arguments_reach_their_nodes():
    uris = {"uri": "udp://127.0.0.1:19850", "evader_uri": "udp://127.0.0.1:19851"}
    nodes = get_node_parameters(**uris, evader="hover")
    for name in ("crazyflie", "sim_bridge"):
        assert nodes[name].items() >= uris.items()
    assert nodes["crazyflie"]["evader"] == nodes["camera"]["evader"] == "hover"
    assert not nodes["camera"]["single_drone"]
    assert get_node_parameters(uri=RADIO_URI)["camera"]["single_drone"]
    assert get_node_parameters(scenario="pair-open")["policy"]["policy"] == "pair-random"


def test_manual_lists_every_argument():
    manual = (ROOT / "docs/ros.md").read_text()
    assert not [name for name in ARGUMENTS if f"`{name}`" not in manual]


def test_install_instructions_name_the_apt_packages():
    (line,) = re.findall(
        r"^sudo apt install (.*)", (ROOT / "docs/ros.md").read_text(), re.MULTILINE
    )
    assert set(line.split()) >= {"python3-venv", "ros-dev-tools", "ros-jazzy-ros-base"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"url": RADIO_URI}, "unknown argument url"),
        ({"rviz": "yes"}, "true or false"),
        ({"trials": "-1"}, "non-negative integer"),
        ({"depth_topic": "/d"}, "needs all of"),
        ({"faults": "loss", "uri": RADIO_URI}, "cannot be combined with uri"),
        ({"evader_uri": RADIO_URI}, "evader_uri needs uri"),
        ({"rviz": "true", "markers": "false"}, "cannot be combined with markers"),
        ({"namespace": "cf-1"}, "namespace"),
    ],
)
def test_build_graph_refuses_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        build_graph(arguments)
