"""Builds a learner and its critics for an actor."""

from collections.abc import Callable

from pursuit_sim.utils.errors import InputError
from pursuit_training.learning.algorithms.base import NO_SUPERVISION, AuxiliarySupervision
from pursuit_training.learning.algorithms.ppo import RecurrentPPO
from pursuit_training.learning.algorithms.td3 import RecurrentTD3
from pursuit_training.learning.critics import Critic, find_features
from pursuit_training.learning.networks.actor import Actor, GaussianActor, ObservationEncoder
from pursuit_training.learning.process_group import SINGLE_PROCESS, ProcessGroup
from pursuit_training.learning.settings import Network, OffPolicySettings, PPOSettings


def build_learner(
    actor: Actor,
    new_encoder: Callable[[], ObservationEncoder],
    state_size: int,
    critic: str,
    network: Network,
    settings: PPOSettings | OffPolicySettings,
    supervision: AuxiliarySupervision = NO_SUPERVISION,
    process_group: ProcessGroup = SINGLE_PROCESS,
) -> RecurrentPPO | RecurrentTD3:
    """Return the learner that `settings` describes, with the critic named `critic`."""
    features_class = find_features(critic)

    def create_critic(action_size: int) -> Critic:
        critic_features = features_class(new_encoder, network.memory)
        model = Critic(state_size, critic_features, network.critic_head, action_size)
        model.device = actor.device  # skrl's agent moves the model to this device
        return model

    if isinstance(settings, PPOSettings):
        return RecurrentPPO(actor, create_critic(0), settings, supervision, process_group)
    if features_class.recurrent:
        raise InputError(
            f"the off-policy learner takes no critic with a memory of its own: {critic}"
        )
    if not isinstance(actor, GaussianActor):
        raise InputError("the off-policy learner needs continuous actions")
    twins = create_critic(actor.action_size), create_critic(actor.action_size)
    return RecurrentTD3(actor, twins, settings, supervision, process_group)
