"""Adapts an actor to another thrust range, so that it still hovers.

Body rates remain fractions of `action.max_body_rate`. A slower airframe has a lower limit, and an
actor that kept its rates in rad/s would saturate it and capture less often.
"""

import torch

from pursuit_sim.action_scale import to_thrust, to_thrust_action
from pursuit_sim.config.sections import ActionConfig
from pursuit_training.learning.networks.actor import Actor
from pursuit_training.learning.networks.linear import Linear
from pursuit_training.task.patch_encoder import PatchEncoder
from pursuit_training.task.plugin_encoder import PluginEncoder


@torch.no_grad()
def rescale_thrust(actor: Actor, source: ActionConfig, target: ActionConfig) -> None:
    """Keep the commanded thrust-to-weight ratio, up to the limits of `target`.

    The paper's encoder normalises the previous action with its features, so that input is not
    converted for it.
    """
    source_range, target_range = (
        (config.min_thrust_to_weight, config.max_thrust_to_weight) for config in (source, target)
    )
    if source_range == target_range:
        return
    offset, at_one = (
        to_thrust_action(to_thrust(action, *source_range), *target_range) for action in (0.0, 1.0)
    )
    gain, output = at_one - offset, actor.head.output
    output.weight[-1].mul_(gain)
    output.bias[-1].mul_(gain).add_(offset)
    if isinstance(actor.encoder, PatchEncoder):  # which doubles the previous action
        _convert_last_input(actor.encoder.target, 1 / gain, -2 * offset / gain)
    elif isinstance(actor.encoder, PluginEncoder):
        _convert_last_input(actor.gru.from_input, 1 / gain, -offset / gain)


def _convert_last_input(layer: Linear, gain: float, offset: float) -> None:
    """Make `layer` treat its last input x as it treated `gain` * x + `offset`."""
    layer.bias.add_(offset * layer.weight[:, -1])
    layer.weight[:, -1].mul_(gain)
