"""Samples, scenarios and utilities for the flight tests."""

import json
import os
import subprocess
from contextlib import suppress

import numpy as np
from mcap.exceptions import McapError
from mcap.records import Attachment, Channel, Message
from mcap.stream_reader import StreamReader

from helpers import COMMAND, DATA, TINY_FLAGS
from pursuit_deploy.policy import METADATA_KEY, Policy
from pursuit_hardware.telemetry import State, SupervisorFlags
from pursuit_sim import load_scenario
from pursuit_sim.config.scenario import MAX_OBSTACLES, get_scenario_clearance

IDENTITY_QUATERNION = np.array([1.0, 0, 0, 0])
ZERO = np.zeros(3)
TURNED_ORIGIN = {"room.tracker_origin": [2.0, -1.5, -0.6], "room.tracker_heading_deg": -115}
FAR_PURSUER = np.array([200.0, 200, 1])
TURNED_ROOM = DATA / "room-turned-origin.yaml"
HEAVY_PLUS = DATA / "room-heavy-plus.yaml"


def make_state(stamp, position, quaternion=IDENTITY_QUATERNION, velocity=ZERO):
    position, velocity = np.array(position, float), np.array(velocity, float)
    return State(
        stamp, position, quaternion, velocity, ZERO, SupervisorFlags(0), round(1000 * stamp)
    )


def make_crowded_room(side, count=MAX_OBSTACLES, extra_obstacles=()):
    random = np.random.default_rng(0)
    count -= len(extra_obstacles)
    centers, heights = random.uniform(-0.48, 0.48, (count, 2)) * side, random.uniform(1, 2, count)
    boxes = [
        {"center": [x, y, height / 2], "size": [0.4, 0.4, height]}
        for (x, y), height in zip(centers.tolist(), heights.tolist(), strict=True)
    ]
    overrides = {"room.size": [side, side, 3], "obstacles": [*boxes, *extra_obstacles]}
    return load_scenario("flight-open", overrides)


def sample_free_points(scenario, count):
    points = np.random.default_rng(1).uniform(*scenario.start_region, (20 * count, 3))
    return points[get_scenario_clearance(scenario, points) > 0.75][:count]


def read_log(path):
    """Return the messages by topic, from a complete or truncated file."""
    topics, messages = {}, {}
    with path.open("rb") as file, suppress(McapError, EOFError):
        for record in StreamReader(file).records:
            if isinstance(record, Channel):
                topics[record.id] = record.topic
            elif isinstance(record, Attachment):
                messages[record.name] = record.data
            elif isinstance(record, Message):
                messages.setdefault(topics[record.channel_id], []).append(json.loads(record.data))
    return messages


def create_policy_for_scenario(source, directory, overrides=None):
    """Return a policy with the network of flight-open, labelled as trained in another scenario."""
    import onnx

    policy, path = Policy("flight-open"), directory / "policy.onnx"
    model, scenario = onnx.load_from_string(policy.content), load_scenario(source, overrides)
    metadata = policy.metadata | {"scenario": scenario.model_dump(mode="json")}
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(metadata)})
    onnx.save(model, path)
    return Policy(path)


def export_untrained_policy(scenario, out, *flags):
    """Use one thread at the lowest priority, so that concurrent flights meet their deadlines."""
    train = [*COMMAND, "train", scenario, "--steps=1", "--workers=1", "--out", out, *TINY_FLAGS]
    threads = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
    subprocess.run(["nice", "-n", "19", *train, *flags], env=os.environ | threads, check=True)
