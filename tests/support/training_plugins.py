"""Plug-ins that the training tests name in recipes as support.training_plugins.Class."""

import os
from pathlib import Path

import torch
from torch import distributed, nn

from pursuit_training.learning.critics import ActorMemory
from pursuit_training.plugins import Encoder, RewardTerm


class RecordingCritic(ActorMemory):
    """Saves its parameter and the states of each gradient step, in one file per process."""

    def __init__(self, new_encoder, memory_size):
        super().__init__(new_encoder, memory_size)
        self.scale, self.records = nn.Parameter(torch.ones(memory_size)), []

    def forward(self, sequences):
        if torch.is_grad_enabled():
            self.records.append((self.scale.detach().clone(), sequences.states.clone()))
            torch.save(self.records, Path(os.environ["RECORD_DIRECTORY"], f"{os.getpid()}.pt"))
        return super().forward(sequences) * self.scale


class PooledEncoder(Encoder):
    """Has a lazy layer, and modifies its input in place."""

    size = 8

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.AvgPool2d(16), nn.Flatten(), nn.LazyLinear(8))

    def forward(self, depth, mask):
        return self.layers(torch.stack((1 / depth.add_(1), mask), dim=1))


class WrongSizeEncoder(PooledEncoder):
    size = 9


class NoSizeEncoder(PooledEncoder):
    size = None


class ArgumentEncoder(PooledEncoder):
    def __init__(self, width):
        super().__init__()


class NonFiniteEncoder(PooledEncoder):
    def forward(self, depth, mask):
        return super().forward(depth, mask) / mask.sum((1, 2))[:, None]


class DropoutEncoder(PooledEncoder):
    def forward(self, depth, mask):
        return nn.functional.dropout(super().forward(depth, mask), training=self.training)


class UnexportableEncoder(PooledEncoder):
    def forward(self, depth, mask):
        return super().forward(torch.fft.fft2(depth).abs() / 4096, mask)


class FixedBatchEncoder(PooledEncoder):
    """Tracing turns `len(depth)` into a constant."""

    def forward(self, depth, mask):
        return super().forward(depth, mask).reshape(len(depth), 8)


class YawRate(RewardTerm):
    def forward(self, state, action, next_state):
        return action[:, 2].square()


class StateChange(RewardTerm):
    def forward(self, state, action, next_state):
        return next_state.sub_(state).abs().sum(1)


class ColumnReward(RewardTerm):
    def forward(self, state, action, next_state):
        return action[:, :1]


class FloatReward(RewardTerm):
    def forward(self, state, action, next_state):
        return 1.0


class NonFiniteReward(RewardTerm):
    def forward(self, state, action, next_state):
        return state[:, 0] * torch.nan


class NonFiniteOnSecondWorker(RewardTerm):
    def forward(self, state, action, next_state):
        is_second_worker = distributed.is_initialized() and distributed.get_rank() == 1
        return torch.full((len(state),), torch.inf if is_second_worker else 0.0)
