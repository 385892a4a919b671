"""Two critics that each omit one part of the method. A recipe names one as module.Class."""

from torch import Tensor

from pursuit_training.learning.critics import ActorMemory
from pursuit_training.learning.rollout import Sequences


class MemoryOnly(ActorMemory):
    """V(z): the actor's memory without the state."""

    reads_state = False


class NoStopGradient(ActorMemory):
    """V(s, z), whose loss also trains the actor's encoder and GRU."""

    def forward(self, sequences: Sequences) -> Tensor:
        return sequences.live_memories
