import torch

from pursuit_training.learning.networks.gru import GRU


def test_gru_matches_pytorch_outputs_and_gradients():
    torch.manual_seed(0)
    gru, cell = GRU(5, 7).double(), torch.nn.GRUCell(5, 7).double()
    pairs = [
        (gru.from_input.weight, cell.weight_ih), (gru.from_input.bias, cell.bias_ih),
        (gru.from_memory.weight, cell.weight_hh), (gru.from_memory.bias, cell.bias_hh),
    ]  # fmt: skip
    for parameter, reference_parameter in pairs:
        parameter.data.copy_(reference_parameter)
    features = torch.randn(9, 4, 5, dtype=torch.float64, requires_grad=True)
    first, starts = torch.randn(4, 7, dtype=torch.float64), torch.rand(9, 4) < 0.3
    memory, expected = first, []
    for feature, start in zip(features, starts, strict=True):
        expected.append(memory := cell(feature, memory * ~start.unsqueeze(1)))
    outputs = gru(features, first, starts), torch.stack(expected)
    torch.testing.assert_close(*outputs)
    weights = torch.randn_like(outputs[0])
    gradients = (
        torch.autograd.grad(output, [features, *parameters], weights)
        for output, parameters in zip(outputs, zip(*pairs, strict=True), strict=True)
    )
    torch.testing.assert_close(*gradients)
