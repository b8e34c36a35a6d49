"""What published modules do with their weights and numbers, besides computing."""

import math

import pytest
import scipy.signal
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


def closes_over_a_memo():
    table = Table()
    return lambda x: table(x) * 2


def is_a_method_with_a_memo():
    return Table().forward


def reads_the_data_of_a_weight():
    layer = nn.Linear(3, 2)
    return Joined(lambda x: x.data @ layer.weight.data.T, layer)


def assigns_data():
    def module(x):
        y, layer.weight.data = x * 2, layer.weight.data.to(x.device)
        y.data = y.data.cos()
        return layer(y)

    return Joined(module, layer := nn.Linear(3, 2))


def recurs_in_float64():
    layers = nn.LSTM(3, 2, bidirectional=True).double(), nn.GRU(4, 2).double()
    return Joined(lambda x: layers[1](layers[0](x[:, None].double())[0]), *layers)


HABITS = [moves_a_part, shares_a_memo, gives_tensors_as_numbers, divides_a_complex_number_by_a_size]
HABITS += [closes_over_a_memo, is_a_method_with_a_memo, reads_the_data_of_a_weight, recurs_in_float64]
HABITS += [assigns_data]


@pytest.mark.parametrize("build", HABITS)
def test_a_module_exports_for_any_length(build, tmp_path):
    module = build()
    path = argand.export(module, r(12, 3), tmp_path / "case.onnx", [{0: "length"}])
    assert_agrees(path, module, (r(21, 3),))


def test_a_padded_transformer_passes_the_check(tmp_path):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()
    module = Joined(lambda x: encoder(x, src_key_padding_mask=torch.arange(5)[None] > 2), encoder)
    x = r(1, 5, 4)
    path = argand.export(module, x, tmp_path / "case.onnx")
    torch.testing.assert_close(torch.tensor(argand.InferenceSession(path)(x)), module(x))


def test_a_write_to_a_tensor_that_nothing_holds_is_refused(tmp_path):
    total = torch.zeros(3)
    with pytest.raises(argand.Unsupported, match=r"(?s)outlives the call.*total\[1:\]\.add_"):
        argand.export(lambda x: total[1:].add_(x) * 2, r(2), tmp_path / "case.onnx")
    assert not total.any()


def test_a_translation_logs_nothing(tmp_path, caplog):
    argand.export(lambda x: x.index_add(0, x.argsort(), x), r(5), tmp_path / "case.onnx", [{0: "n"}])
    assert not [record for record in caplog.records if record.name.startswith("onnx")]


def test_a_running_sum_does_not_drift(tmp_path):
    def oscillator(steps):
        return steps.cumsum(0).sin()

    steps = torch.full((100_000,), 0.1)
    assert_agrees(argand.export(oscillator, steps, tmp_path / "case.onnx"), oscillator, (steps,))


def test_the_compiled_loop_of_torchaudio_is_a_filter(tmp_path):
    """Its wheel's extension needs CUDA's libraries, so the operator is defined here, by SciPy."""
    poles = torch.tensor([[1, -0.5, 0.25], [1, 0.9, 0]])

    def loop(x, flipped, padded):
        for at, a in enumerate(flipped.flip(1).numpy()):
            padded[:, at, 2:] = torch.from_numpy(scipy.signal.lfilter([1], a, x[:, at]))

    def module(x):
        padded = x.new_zeros(*x.shape[:2], x.shape[2] + 2)
        torch.ops.torchaudio._lfilter_core_loop(x, poles.flip(1), padded)
        return padded[..., 2:]

    with torch.library._scoped_library("torchaudio", "FRAGMENT") as library:
        library.define("_lfilter_core_loop(Tensor x, Tensor flipped, Tensor(a!) padded) -> ()")
        library.impl("_lfilter_core_loop", loop, "CPU")
        path = argand.export(module, r(3, 2, 16), tmp_path / "case.onnx", [{2: "time"}])
        assert_agrees(path, module, (r(3, 2, 50),))
