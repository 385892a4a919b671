"""Gives a new run's agent the weights of its parent."""

from typing import Any

import torch

from pursuit_deploy.policy import Policy
from pursuit_training.artifacts import checkpoints
from pursuit_training.artifacts.run_directory import RunDirectory, RunSettings
from pursuit_training.fine_tuning.actor_recovery import recover_weights
from pursuit_training.fine_tuning.parent import Parent, read_training_metadata
from pursuit_training.fine_tuning.thrust_rescaling import rescale_thrust
from pursuit_training.learning.algorithms.base import Learner, count_total_steps
from pursuit_training.learning.networks.actor import Tensors
from pursuit_training.task.agent_factory import build_actor


def inherit_from_parent(agent: Learner, parent: Parent, settings: RunSettings) -> None:
    """Load all networks of a run with the same state size, and otherwise only the actor."""

    def inherit_checkpoint(state: dict[str, Any]) -> None:
        if parent.has_critic_for(settings.scenario):
            agent.inherit_weights(state)
        else:
            agent.inherit_actor(state["policy"], count_total_steps(state), fine_tuning)

    fine_tuning = settings.recipe.fine_tuning
    if parent.policy:
        agent.inherit_actor(*_read_actor(parent.policy, settings), fine_tuning)
    else:
        checkpoints.load_trained(RunDirectory(parent.path), inherit_checkpoint)
    for actor in agent.get_actors():
        rescale_thrust(actor, parent.scenario.action, settings.scenario.action)


def _read_actor(policy: Policy, settings: RunSettings) -> tuple[Tensors, int]:
    """Return the actor's weights, and the steps that trained them."""
    metadata = read_training_metadata(policy)
    actor = build_actor(settings.scenario, settings.recipe)
    recover_weights(actor, policy)
    # `inherit_actor` lowers a standard deviation of 1 to `fine_tuning.max_noise`.
    log_std = torch.tensor(metadata.log_std or [0.0] * actor.action_size)
    return actor.state_dict() | {"log_std": log_std}, metadata.steps + metadata.inherited_steps
