"""Base classes of the encoders and reward terms that a recipe names as module.Class.

The base class of a critic is `pursuit_training.learning.critics.Features`.
"""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from pursuit_sim.config.scenario import Scenario


class Encoder(nn.Module, ABC):
    """An image encoder, for the recipe key `network.encoder`.

    A subclass has a constructor without arguments, and sets `size`. Its features and the previous
    action are the input of the actor's GRU. It must be exportable to ONNX by tracing, and a
    frame's features must depend on that frame only, which excludes dropout and batch statistics.
    """

    size: int  # features per frame

    @abstractmethod
    def forward(self, depth: Tensor, mask: Tensor) -> Tensor:
        """Return (batch, size) features.

        `depth` (m) and `mask` (1 on the evader, else 0) are float32, of shape (batch, 64, 64).
        """


class RewardTerm(nn.Module, ABC):
    """A reward that is added in training only, for the recipe key `reward_terms`.

    The module is moved to the training device. It is neither trained nor stored in checkpoints.
    """

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self.scenario = scenario

    @abstractmethod
    def forward(self, state: Tensor, action: Tensor, next_state: Tensor) -> Tensor:
        """Return the unweighted, finite reward of each transition, of shape (batch,).

        `state` and `next_state` are privileged states (batch, `scenario.state_size`), and `action`
        is (batch, 4) in [-1, 1]. On the step that ends an episode, `next_state` is that episode's
        final state.
        """
