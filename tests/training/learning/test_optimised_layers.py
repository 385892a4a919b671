"""The layers that are optimised for a CPU give the values and gradients of plain PyTorch."""

import pytest
import torch
from torch import nn

from helpers import make_simulator
from pursuit_training.learning.networks import linear
from pursuit_training.learning.networks.gru import GRU
from pursuit_training.task.paper_encoder import PaperEncoder, build_published_layers


@pytest.fixture(autouse=True)
def _force_onednn(monkeypatch):
    monkeypatch.setattr(linear, "_MKL_IS_SLOW", torch.backends.mkldnn.is_available())
    torch.manual_seed(0)


def assert_outputs_and_gradients_close(optimised, reference, optimised_model, reference_model):
    weights = torch.randn_like(reference)
    gradients = (
        torch.autograd.grad(output, list(model.parameters()), weights)
        for output, model in ((optimised, optimised_model), (reference, reference_model))
    )
    for actual, expected in ((optimised, reference), *zip(*gradients, strict=True)):
        assert (actual - expected).norm() <= 1e-3 * expected.norm()


def find_differentiable_frames(layers, image):
    """Select frames with no ReLU input near 0, where rounding would decide the gradient."""
    inputs = (layers[:i](image) for i, layer in enumerate(layers) if isinstance(layer, nn.ReLU))
    return torch.cat([values.flatten(1) for values in inputs], dim=1).abs().amin(1) > 1e-6


@pytest.mark.parametrize("mask_fraction", [0, 0.0005, 0.1, 1])
def test_paper_encoder_matches_published_network(mask_fraction):
    depth = torch.from_numpy(make_simulator("wall", 150).render()[0])
    mask = (torch.rand(depth.shape) < mask_fraction).to(torch.uint8)
    encoder, reference = PaperEncoder(), build_published_layers(nn.Linear)
    reference.load_state_dict(encoder.vision.state_dict())
    prepared = encoder.prepare_inputs({"depth": depth, "mask": mask, "previous_action": None})
    image = torch.stack((mask.float(), (depth / 10).clamp(max=1).half().float()), dim=1)
    features = encoder.encode_image(prepared["mask"], prepared["depth"])
    torch.testing.assert_close(features, reference(image))
    frame_mask = find_differentiable_frames(reference, image)
    assert frame_mask.sum() > 100
    assert_outputs_and_gradients_close(
        features[frame_mask], reference(image)[frame_mask], encoder.vision, reference
    )


def test_large_gru_matches_pytorch():
    gru, reference = GRU(132, 256), nn.GRU(132, 256)
    reference_parameters = [
        reference.weight_ih_l0,
        reference.bias_ih_l0,
        reference.weight_hh_l0,
        reference.bias_hh_l0,
    ]
    gru.load_state_dict(dict(zip(gru.state_dict(), reference_parameters, strict=True)))
    features, memory = torch.randn(4, 64, 132), torch.randn(64, 256)
    optimised = gru(features, memory, torch.zeros(4, 64, dtype=torch.bool))
    assert_outputs_and_gradients_close(
        optimised, reference(features, memory[None])[0], gru, nn.ParameterList(reference_parameters)
    )


def test_large_linear_layer_is_exportable():
    layer, inputs = linear.Linear(256, 256), torch.randn(128, 256)
    torch.testing.assert_close(
        torch.export.export(layer, (inputs,)).module()(inputs), layer(inputs)
    )
