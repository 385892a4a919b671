"""A GRU whose memory is reset where an episode starts, even in the middle of a sequence."""

from typing import Any

import torch
from torch import Tensor, nn

from pursuit_training.learning.networks.linear import Linear, linear


def _step_cell(from_input: Tensor, from_memory: Tensor, memory: Tensor) -> tuple[Tensor, ...]:
    """Apply PyTorch's GRU equations. Return the new memory, then the backward pass's inputs."""
    size = memory.shape[-1]
    input_gates, input_candidate = from_input.split([2 * size, size], -1)
    memory_gates, memory_candidate = from_memory.split([2 * size, size], -1)
    reset, update = (input_gates + memory_gates).sigmoid().split([size, size], -1)
    # tanh(x) as 2 sigmoid(2 x) - 1, which is three times faster on a CPU.
    candidate = 2 * torch.addcmul(input_candidate, reset, memory_candidate).mul_(2).sigmoid_() - 1
    return torch.lerp(candidate, memory, update), reset, update, candidate, memory_candidate


class _Unroll(torch.autograd.Function):
    """Explicit backpropagation through time: four operations per step, where autograd runs thirty.

    Matrix products use the dtype of `from_inputs`. The memory keeps its dtype, which may be wider.
    """

    @staticmethod
    def forward(
        ctx: Any,
        from_inputs: Tensor,
        memory: Tensor,
        continue_masks: Tensor,
        weight: Tensor,
        bias: Tensor,
    ) -> Tensor:
        product_dtype, memory_dtype = from_inputs.dtype, memory.dtype
        weight, bias = weight.to(product_dtype), bias.to(product_dtype)
        steps = []
        for from_input, continue_mask in zip(
            from_inputs.to(memory_dtype), continue_masks, strict=True
        ):
            previous = memory * continue_mask
            from_memory = linear(previous.to(product_dtype), weight, bias).to(memory_dtype)
            memory, *gates = _step_cell(from_input, from_memory, previous)
            steps.append((memory, previous, *gates))
        memories, *saved = (torch.stack(column) for column in zip(*steps, strict=True))
        ctx.save_for_backward(continue_masks, weight, *saved)
        return memories

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        continue_masks, weight, previous, reset, update, candidate, memory_candidate = (
            ctx.saved_tensors
        )
        # Derivatives of the new memory with respect to each gate's input, for all steps at once.
        complement = 1 - update
        candidate_slope = complement * (1 - candidate * candidate)
        memory_candidate_slope = candidate_slope * reset
        reset_slope = memory_candidate_slope * memory_candidate * (1 - reset)
        update_slope = (previous - candidate) * update * complement
        slopes = torch.stack((reset_slope, update_slope, memory_candidate_slope), dim=2)

        grad_memories = gradients[0].clone()
        grad_gates = torch.empty_like(slopes, dtype=weight.dtype)
        flat_grad_gates, transposed = grad_gates.flatten(2), weight.t().contiguous()
        for step in reversed(range(len(slopes))):
            grad_memory = grad_memories[step]
            torch.mul(slopes[step], grad_memory.unsqueeze(1), out=grad_gates[step])
            if step:
                grad_previous = torch.addcmul(
                    linear(flat_grad_gates[step], transposed).to(update.dtype),
                    grad_memory,
                    update[step],
                )
                grad_memories[step - 1].addcmul_(grad_previous, continue_masks[step])

        rows = flat_grad_gates.flatten(0, 1)
        grad_weight = linear(rows.t(), previous.flatten(0, 1).to(weight.dtype).t()).to(update.dtype)
        grad_bias = rows.sum(0).to(update.dtype)
        torch.mul(
            candidate_slope, grad_memories, out=grad_gates[:, :, 2]
        )  # inputs skip the reset gate
        return flat_grad_gates, None, None, grad_weight, grad_bias


class GRU(nn.Module):
    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.from_input = Linear(input_size, 3 * size)
        self.from_memory = Linear(size, 3 * size)
        for layer in (self.from_input, self.from_memory):
            nn.init.orthogonal_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, features: Tensor, memory: Tensor, starts: Tensor | None = None) -> Tensor:
        """Return the memory after one step or, given `starts` (steps, batch), after each step.

        The initial `memory` of a sequence is a stored value, and gets no gradient.
        """
        from_input = self.from_input(features)
        if starts is None:
            return _step_cell(from_input.float(), self.from_memory(memory).float(), memory)[0]
        continue_masks = (~starts).unsqueeze(-1).to(memory.dtype)
        recurrent = self.from_memory
        return _Unroll.apply(from_input, memory, continue_masks, recurrent.weight, recurrent.bias)
