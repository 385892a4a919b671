"""Builds the actor and the agent that a recipe describes."""

import functools
from collections.abc import Callable

import torch
from gymnasium import spaces

from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import ACTION_SIZE, IMAGE_SIZE
from pursuit_sim.simulator import BYTES_PER_ENV
from pursuit_sim.utils.memory import require_memory
from pursuit_training.learning.algorithms.base import Learner
from pursuit_training.learning.algorithms.factory import build_learner
from pursuit_training.learning.critics import ObservationFeatures, find_features
from pursuit_training.learning.networks.actor import GaussianActor, ObservationEncoder
from pursuit_training.learning.process_group import SINGLE_PROCESS, ProcessGroup
from pursuit_training.recipe import Recipe
from pursuit_training.task.paper_encoder import PaperEncoder
from pursuit_training.task.patch_encoder import NearestPatchEncoder, PatchEncoder
from pursuit_training.task.plugin_encoder import PluginEncoder, load_encoder_class
from pursuit_training.task.supervision import PURSUIT_SUPERVISION, get_auxiliary_size

ENCODERS: dict[str, type[ObservationEncoder]] = {
    "patches": PatchEncoder,
    "nearest-patches": NearestPatchEncoder,
    "paper": PaperEncoder,
}

# Bytes per frame: stored in the rollout, and held by the encoder during a gradient step.
_FRAME_BYTES = {
    "patches": (1_100, 8_000),
    "nearest-patches": (1_100, 8_000),
    "paper": (11_000, 200_000),
}
_PLUGIN_FRAME_BYTES = (21_000, 200_000)  # whole frames, and activations like the paper's


def find_encoder(name: str) -> Callable[[], ObservationEncoder]:
    """Return a factory of the built-in encoder `name`, or of the one imported as module.Class."""
    return ENCODERS.get(name) or functools.partial(PluginEncoder, load_encoder_class(name))


def build_actor(
    scenario: Scenario,
    recipe: Recipe,
    device: str = "cpu",
    encoder: ObservationEncoder | None = None,
) -> GaussianActor:
    """Return an untrained actor. `encoder`, if given, replaces the one that the recipe names."""
    network = recipe.network
    actor = GaussianActor(
        spaces.Box(-1.0, 1.0, (ACTION_SIZE,)),
        find_encoder(network.encoder)() if encoder is None else encoder,
        network,
        get_auxiliary_size(scenario) if recipe.learner.auxiliary_weight else 0,
        device,
    )
    if network.start_at_hover:
        with torch.no_grad():
            actor.head.output.weight.mul_(0.1)
            actor.head.output.bias.copy_(torch.tensor([0.0, 0.0, 0.0, scenario.action.hover]))
    return actor


def build_agent(
    scenario: Scenario,
    recipe: Recipe,
    device: str = "cpu",
    process_group: ProcessGroup = SINGLE_PROCESS,
) -> Learner:
    """Return an untrained learner, after checking that its batch fits in memory."""
    learner, network = recipe.learner, recipe.network
    if device == "cpu" and process_group.rank == 0:
        require_memory(
            estimate_memory_bytes(scenario, recipe),
            f"a batch of {learner.environments:,} environments x {learner.rollout_steps:,} steps",
            "lower off_policy.replay_steps or off_policy.sequences"
            if recipe.off_policy
            else "lower ppo.environments or ppo.rollout_steps, or raise ppo.minibatches",
        )
    actor, encoder = build_actor(scenario, recipe, device), find_encoder(network.encoder)
    return build_learner(
        actor,
        encoder,
        scenario.state_size,
        recipe.critic,
        network,
        learner,
        PURSUIT_SUPERVISION,
        process_group,
    )


def estimate_memory_bytes(scenario: Scenario, recipe: Recipe) -> float:
    """Return the approximate memory that a run needs in addition to its libraries."""
    ppo, off_policy, network = recipe.ppo, recipe.off_policy, recipe.network
    steps = off_policy.ring_steps if off_policy else ppo.rollout_steps
    samples = (
        off_policy.sequences * off_policy.window_steps
        if off_policy
        else ppo.batch_steps / ppo.minibatches
    )
    stored_bytes, working_bytes = _FRAME_BYTES.get(network.encoder, _PLUGIN_FRAME_BYTES)
    encoder_count = 2 if issubclass(find_features(recipe.critic), ObservationFeatures) else 1
    widths = 2 * sum(network.actor_head) + sum(network.critic_head)
    per_env = BYTES_PER_ENV + 4 * 4 * IMAGE_SIZE**2  # with the images of `prepare_inputs`
    per_step = stored_bytes + 4 * (4 * scenario.state_size + encoder_count * network.memory)
    per_sample = stored_bytes + encoder_count * (working_bytes + 120 * network.memory) + 12 * widths
    return recipe.learner.environments * (per_env + (steps + 2) * per_step) + samples * per_sample
