"""Exports an actor as a policy file, and verifies the file against the actor."""

import io
import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from pursuit_deploy.pilot import Pilot
from pursuit_deploy.policy import (
    INPUTS,
    METADATA_KEY,
    OUTPUTS,
    Policy,
    add_checksum,
    build_metadata,
)
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import ACTION_SIZE, IMAGE_SIZE
from pursuit_sim.env import PursuitVectorEnv
from pursuit_sim.utils.errors import RunError
from pursuit_sim.utils.files import write_atomically
from pursuit_training.learning.networks.actor import Actor
from pursuit_training.task.deterministic_actor import DeterministicActor

_OPSET = 17
_CHECK_ENV_COUNT = 3
ACTION_TOLERANCE = 1e-3  # of an action, whose range is 2


def export_policy(
    actor: Actor, scenario: Scenario, training: Mapping[str, Any], path: Path
) -> float:
    """Write the file, and return the largest difference between its actions and the actor's."""
    model = _trace_actor(actor)
    onnx.helper.set_model_props(
        model, {METADATA_KEY: json.dumps(build_metadata(scenario, training))}
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(add_checksum(model.SerializeToString()))
        difference = measure_action_error(actor, Policy(temporary_path))
        if not difference <= ACTION_TOLERANCE:
            raise RunError(
                f"{path} was not written: its actions differ from the actor's by {difference:.2g} "
                f"(limit {ACTION_TOLERANCE})"
            )
    return difference


def _trace_actor(actor: Actor) -> onnx.ModelProto:
    image_shape = (IMAGE_SIZE, IMAGE_SIZE)
    shapes = (image_shape, image_shape, (ACTION_SIZE,), (actor.gru.size,))
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes a tenth of a second, where `torch.export` takes several.
        torch.onnx.export(
            DeterministicActor(actor),
            tuple(torch.ones(2, *shape) for shape in shapes),
            stream,  # type: ignore[arg-type]
            input_names=INPUTS,
            output_names=OUTPUTS,
            dynamic_axes={name: {0: "N"} for name in INPUTS + OUTPUTS},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(stream.getvalue())
    for output, size in zip(model.graph.output, (ACTION_SIZE, actor.gru.size), strict=True):
        output.type.tensor_type.shape.dim[1].dim_value = size  # tracing may leave it unknown
    return model


@torch.no_grad()
def measure_action_error(actor: Actor, policy: Policy) -> float:
    """Return the largest action difference over one episode length, including resets.

    The actor and the policy get the same observations, and each keeps a separate memory.
    """
    reference, pilot = DeterministicActor(actor), Pilot(policy, _CHECK_ENV_COUNT)
    env = PursuitVectorEnv(_CHECK_ENV_COUNT, policy.scenario)
    observation, _ = env.reset(seed=0)
    memory, differences = torch.zeros(_CHECK_ENV_COUNT, actor.gru.size), []
    for _ in range(policy.scenario.episode.steps):
        inputs = (torch.from_numpy(observation[name]).float() for name in INPUTS[:3])
        expected, memory = reference(*inputs, memory)
        action = pilot.act(observation["depth"], observation["mask"])
        differences.append(np.abs(action - expected.numpy()).max())
        observation, _, terminated, truncated, _ = env.step(action)
        pilot.forget(terminated | truncated)
        memory[terminated | truncated] = 0
    return float(np.max(differences))
