"""Matrix products by the faster of PyTorch's two CPU libraries.

MKL, the default for float32, does not use AVX-512 on AMD processors. oneDNN does.
"""

import torch
from torch import Tensor, nn

_CAPABILITIES = torch.cpu.get_capabilities()
_MKL_IS_SLOW = bool(
    _CAPABILITIES.get("avx512_f") and _CAPABILITIES.get("sse4a")
)  # SSE4a implies AMD
_MIN_MULTIPLICATIONS = 4_000_000  # below this, the layout conversions cost more than they save
_MIN_SIDE = 64


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `torch.nn.functional.linear`, with oneDNN where that is faster."""
    if (
        _MKL_IS_SLOW
        and inputs.is_cpu
        and inputs.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and not (torch.jit.is_tracing() or torch.compiler.is_compiling())
        and inputs.numel() * len(weight) >= _MIN_MULTIPLICATIONS
        and min(weight.shape) >= _MIN_SIDE
    ):
        return nn.functional.linear(inputs.to_mkldnn(), weight, bias).to_dense()
    return nn.functional.linear(inputs, weight, bias)


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)
