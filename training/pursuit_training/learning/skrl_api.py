"""The classes used from skrl, whose modules turn off torch.distributions' checks when imported.

Importing them all here restores that setting for the user's process.
"""

from torch.distributions import Distribution

_was_validating = Distribution._validate_args
try:
    from skrl.agents.torch.ppo import PPO_CFG, PPO_RNN
    from skrl.agents.torch.td3 import TD3_CFG, TD3_RNN
    from skrl.envs.wrappers.torch import Wrapper
    from skrl.memories.torch import RandomMemory
    from skrl.models.torch import CategoricalMixin, DeterministicMixin, GaussianMixin, Model
    from skrl.resources.noises.torch import GaussianNoise
    from skrl.resources.preprocessors.torch import RunningStandardScaler
    from skrl.resources.schedulers.torch import KLAdaptiveLR
    from skrl.trainers.torch import SequentialTrainer
    from skrl.utils import ScopedTimer
    from skrl.utils.tensorboard import SummaryWriter
finally:
    Distribution.set_default_validate_args(_was_validating)

__all__ = [
    "PPO_CFG",
    "PPO_RNN",
    "TD3_CFG",
    "TD3_RNN",
    "CategoricalMixin",
    "DeterministicMixin",
    "GaussianMixin",
    "GaussianNoise",
    "KLAdaptiveLR",
    "Model",
    "RandomMemory",
    "RunningStandardScaler",
    "ScopedTimer",
    "SequentialTrainer",
    "SummaryWriter",
    "Wrapper",
]
