"""Muon for the hidden weight matrices, and Adam for the other parameters."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_MIN_MATRIX_SIDE = 16  # narrower matrices read inputs or write outputs, and do better with Adam
_BLOCK_SIZE = 128
_MOMENTUM = 0.9
_ITERATIONS = 3  # five, the usual number, learn no faster here
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al., "Muon", 2024


def orthogonalise_matrices(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring all but the smallest singular values of each matrix near 1."""
    a, b, c = _NEWTON_SCHULZ
    x = (matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)).to(dtype)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _split_blocks(matrices: Iterable[Tensor]) -> list[Tensor]:
    return [
        block
        for m in matrices
        for rows in m.split(_BLOCK_SIZE)
        for block in rows.split(_BLOCK_SIZE, 1)
    ]


class MuonAdam(torch.optim.Adam):
    """One optimiser with one learning rate. Muon's steps are scaled to the size of Adam's.

    Matrices are split into equal blocks, so that one batched product handles them all. PyTorch's
    Muon processes them one by one and always in bfloat16, which is slow on a CPU that lacks it.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, dtype: torch.dtype) -> None:
        matrices: list[nn.Parameter] = []
        other_parameters: list[nn.Parameter] = []
        for parameter in parameters:
            is_hidden = parameter.ndim == 2 and min(parameter.shape) > _MIN_MATRIX_SIDE
            (matrices if is_hidden else other_parameters).append(parameter)
        super().__init__([{"params": matrices}, {"params": other_parameters}], lr=lr, fused=True)
        self._dtype = dtype
        self._weights = _split_blocks(matrix.detach() for matrix in matrices)
        scales = [-0.2 * max(block.shape) ** 0.5 for block in self._weights]
        device = other_parameters[0].device
        self._padded_blocks = torch.zeros(
            len(self._weights), _BLOCK_SIZE, _BLOCK_SIZE, device=device
        )
        self._block_views = [
            padded[: block.shape[0], : block.shape[1]]
            for padded, block in zip(self._padded_blocks, self._weights, strict=True)
        ]
        self._scales = torch.tensor(scales, device=device).view(-1, 1, 1)
        self.param_groups[0]["momentum"] = torch.zeros_like(self._padded_blocks)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group, padded_blocks = self.param_groups[0], self._padded_blocks
        if self._weights:
            torch._foreach_copy_(
                self._block_views, _split_blocks(matrix.grad for matrix in group["params"])
            )
            momentum = group["momentum"] = group["momentum"].to(padded_blocks.device)
            padded_blocks.lerp_(momentum.lerp_(padded_blocks, 1 - _MOMENTUM), _MOMENTUM)
            torch.mul(
                orthogonalise_matrices(padded_blocks, self._dtype),
                group["lr"] * self._scales,
                out=padded_blocks,
            )
            torch._foreach_add_(self._weights, self._block_views)
        for matrix in group["params"]:
            matrix.grad = None  # so that Adam skips it
        return super().step(closure)
