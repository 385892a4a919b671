"""Recovers a torch actor's weights from a policy file. Nothing that the file names is imported."""

import onnx
import torch
from torch import Tensor

from pursuit_deploy.policy import Policy
from pursuit_sim.utils.errors import InputError
from pursuit_training.artifacts.export import ACTION_TOLERANCE, measure_action_error
from pursuit_training.learning.networks.actor import Actor

_NAME_PREFIX = "actor."  # the attribute of `DeterministicActor`
# The exporter stores the weight of a linear layer with more than one batch axis transposed, under
# such a name.
_TRANSPOSED_PREFIX = "onnx::MatMul_"


def recover_weights(actor: Actor, policy: Policy) -> None:
    """Copy the file's weights into `actor`, and verify that both then give the same actions.

    The auxiliary head and the action noise are not in the graph, and do not change.
    """
    initialisers = _read_initialisers(policy)
    transposed_names = [name for name in initialisers if name.startswith(_TRANSPOSED_PREFIX)]
    for name, target in actor.state_dict().items():
        values = initialisers.get(_NAME_PREFIX + name)
        if values is None and target.ndim == 2 and not name.startswith("auxiliary_head."):
            for candidate in transposed_names:
                if initialisers[candidate].shape == target.T.shape:
                    values = initialisers[candidate].T
                    transposed_names.remove(candidate)
                    break
        if values is not None and values.shape == target.shape:
            target.copy_(values)
    difference = measure_action_error(actor, policy)
    if not difference <= ACTION_TOLERANCE:
        raise InputError(
            f"cannot start from {policy.path}: its graph is not the actor that its recipe "
            f"describes. With its weights, that actor's actions differ by {difference:.2g} (limit "
            f"{ACTION_TOLERANCE}). Give the file as it was exported, or its run directory"
        )


def _read_initialisers(policy: Policy) -> dict[str, Tensor]:
    graph = onnx.load_from_string(policy.content).graph
    tensors = {
        tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in graph.initializer
        if tensor.data_type == tensor.FLOAT and tensor.data_location != tensor.EXTERNAL
    }
    for node in graph.node:  # of equal tensors, the exporter stores one and aliases the others
        if node.op_type == "Identity" and node.input[0] in tensors:
            tensors[node.output[0]] = tensors[node.input[0]]
    return tensors
