import torch

from pursuit_training.learning.algorithms.muon import orthogonalise_matrices


def test_muon_equalises_singular_values_and_keeps_padding_zero():
    torch.manual_seed(0)
    matrix = torch.zeros(1, 128, 128)
    matrix[0, :, :32] = torch.randn(128, 32) * torch.linspace(0.7, 3, 32)
    result = orthogonalise_matrices(matrix, torch.float32)[0]
    assert not result[:, 32:].any()
    assert (torch.linalg.svdvals(result[:, :32]) - 1).abs().max() < 0.35
