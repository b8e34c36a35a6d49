"""What published modules do with their weights and numbers, besides computing."""

import math

import pytest
import torch
from torch import nn

import argand
from benchmarks.published.catalogue import Joined
from tests.pytorch.further_ops import r
from tests.pytorch.support import assert_agrees

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]


class Table(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("memo", torch.zeros(3), persistent=False)

    def forward(self, x):
        self.memo[:] = torch.arange(3.0)
        return x + self.memo


def moves_a_part():
    layer = nn.Linear(3, 2)
    return Joined(lambda x: layer.to(x.device).float()(x), layer)


def shares_a_memo():
    table = Table()
    return nn.Sequential(nn.Sequential(table), nn.Tanh(), nn.Sequential(table))


def gives_tensors_as_numbers():
    def filtered(x):
        size = (2 ** torch.tensor(2 * x.shape[0]).log2().ceil()).int()
        y = torch.fft.irfft(torch.fft.rfft(x.T, size) * 2, n=size)[:, : x.shape[0]].view(3, x.shape[0])
        return y.index_select(torch.tensor(0), torch.arange(torch.tensor(2)))

    return Joined(filtered)


def divides_a_complex_number_by_a_size():
    return Joined(lambda x: torch.exp(-2j * math.pi / x.shape[0] * x) + (x.shape[0] / 9 - 1j))


@pytest.mark.parametrize(
    "build", [moves_a_part, shares_a_memo, gives_tensors_as_numbers, divides_a_complex_number_by_a_size]
)
def test_a_module_exports_for_any_length(build, tmp_path):
    module = build()
    path = argand.export(module, r(12, 3), tmp_path / "case.onnx", [{0: "length"}])
    assert_agrees(path, module, (r(12, 3),), (r(21, 3),))


def test_a_padded_transformer_passes_the_check(tmp_path):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()
    module = Joined(lambda x: encoder(x, src_key_padding_mask=torch.arange(5)[None] > 2), encoder)
    x = r(1, 5, 4)
    path = argand.export(module, x, tmp_path / "case.onnx")
    torch.testing.assert_close(torch.tensor(argand.InferenceSession(path)(x)), module(x))


def test_a_derivative_is_refused_with_its_line(tmp_path):
    def force(x):
        return torch.func.grad(torch.linalg.norm)(x)

    with pytest.raises(argand.Unsupported, match=r"(?s)takes a derivative.*func\.grad"):
        argand.export(force, r(3), tmp_path / "case.onnx")
