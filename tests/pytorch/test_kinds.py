"""TorchScript, packed sequences, fake quantisation and `as_strided`."""

from typing import NamedTuple

import pytest
import torch
from torch import Tensor, nn
from torch.ao import quantization
from torch.nn.utils import rnn

import argand
from tests.pytorch.support import assert_agrees

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"),
]


def signal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


class Parts(NamedTuple):
    level: Tensor
    frames: Tensor


class Analyser(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(8))
        self.front = nn.Sequential(nn.Conv1d(5, 4, 3, padding=1), nn.BatchNorm1d(4), nn.GELU())
        self.layers = nn.ModuleList([nn.GRU(4, 4, batch_first=True), nn.GRU(4, 2, batch_first=True)])

    def forward(self, x: Tensor, gain: float = 2.0) -> Parts:
        y = self.front(torch.stft(x, 8, 2, window=self.window, return_complex=True).abs()).transpose(1, 2)
        for layer in self.layers:
            y = layer(y)[0]
        half = y.size(1) // 2
        return Parts(y[:, :half].mean(1).to(torch.float64) * gain, y.reshape(x.size(0), y.size(1) * 2))


def follower(x: Tensor, release: float = 0.9) -> dict[str, Tensor]:
    level = torch.zeros(x.shape[0])
    levels: list[Tensor] = []
    for t in range(x.size(1)):
        level = torch.maximum(x[:, t].abs(), level * release)
        levels.append(level)
    return {"levels": torch.stack(levels, 1), "last": level}


def doubled(x: Tensor) -> Tensor:
    return x.mul_(2) if x.device == torch.device("cpu") else x


def forking(x: Tensor) -> Tensor:
    y = x.cos()
    futures = [torch.jit.fork(doubled, part) for part in (y[:, :5], x + 1)]
    return [torch.jit.wait(future) for future in futures][1] * y + torch.arange(torch.tensor(4)).sum()


class Holder(nn.Module):
    def __init__(self, part):
        super().__init__()
        self.part = part

    def forward(self, x):
        return self.part(x * 2), x + 1


SCRIPTS = {
    "scripted module": lambda: torch.jit.script(Analyser().eval()),
    "traced module": lambda: torch.jit.trace(Analyser().eval(), signal(2, 30)),
    "scripted part": lambda: Holder(torch.jit.script(Analyser().eval())),
    "frozen part": lambda: Holder(torch.jit.freeze(torch.jit.script(Analyser().eval()))),
    "scripted loop": lambda: torch.jit.script(follower),
    "scripted tasks": lambda: torch.jit.script(forking),
    "traced function": lambda: Holder(
        torch.jit.trace(lambda x: x.view(x.size(0) * x.size(1), 1) / 2, signal(2, 3))
    ),
}


@pytest.mark.filterwarnings("ignore:the file takes only")
@pytest.mark.parametrize("name", SCRIPTS)
def test_torchscript_keeps_its_sizes_open(name, tmp_path):
    module = SCRIPTS[name]()
    path = argand.export(module, signal(2, 30), tmp_path / "m.onnx", [{0: "batch", 1: "time"}])
    assert_agrees(path, module, (signal(3, 57),))


class Steps(nn.Module):
    def __init__(self):
        super().__init__()
        self.norms = nn.Sequential(*(nn.BatchNorm1d(3) for _ in range(20)))
        for number, norm in enumerate(self.norms):
            norm.running_mean += number

    def forward(self, x):
        return self.norms(x)


def test_a_traced_module_keeps_its_own_buffers(tmp_path):
    module = torch.jit.trace(Steps().eval(), signal(2, 3))
    places = [buffer.data_ptr() for buffer in module.buffers()]
    path = argand.export(module, signal(2, 3), tmp_path / "m.onnx")
    assert [buffer.data_ptr() for buffer in module.buffers()] == places
    assert_agrees(path, Steps().eval(), (signal(2, 3),))


class Ragged(nn.Module):
    def __init__(self, layer, is_sorted, keeps_length):
        super().__init__()
        self.dense, self.layer, self.is_sorted, self.keeps_length = (
            nn.Linear(3, 3),
            layer,
            is_sorted,
            keeps_length,
        )

    def forward(self, x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=self.is_sorted)
        y, state = self.layer(packed._replace(data=self.dense(packed.data)))
        total = x.shape[1] if self.keeps_length else None
        return (
            rnn.pad_packed_sequence(y, batch_first=True, padding_value=-7, total_length=total),
            state,
            y.data.sum(0),
        )


@pytest.mark.parametrize(
    ("layer", "is_sorted", "keeps_length"),
    [
        (nn.LSTM(3, 4, num_layers=2, bidirectional=True), False, True),
        (nn.GRU(3, 4), True, False),
        (nn.RNN(3, 4, bidirectional=True), False, False),
    ],
)
def test_a_packed_sequence_takes_any_lengths(layer, is_sorted, keeps_length, tmp_path):
    module = Ragged(layer, is_sorted, keeps_length)
    axes = [{0: "batch", 1: "time"}, {0: "batch"}]
    path = argand.export(module, (signal(2, 5, 3), torch.tensor([5, 2])), tmp_path / "m.onnx", axes)
    lengths = torch.tensor([7, 7, 3, 1] if is_sorted else [3, 7, 1, 6])
    assert_agrees(path, module, (signal(4, 9, 3), lengths))


PER_CHANNEL = {"observer": quantization.MovingAveragePerChannelMinMaxObserver}
QUANTISERS = {
    "8 bits": lambda: quantization.FakeQuantize(),
    "3 bits by channel": lambda: quantization.FakeQuantize(
        quant_min=-4, quant_max=3, dtype=torch.qint8, ch_axis=1, **PER_CHANNEL
    ),
    "fused": lambda: quantization.FusedMovingAvgObsFakeQuantize(),
    "fused by channel": lambda: quantization.FusedMovingAvgObsFakeQuantize(
        qscheme=torch.per_channel_affine, ch_axis=0, **PER_CHANNEL
    ),
}


@pytest.mark.parametrize("name", QUANTISERS)
def test_fake_quantisation_is_exact(name, tmp_path):
    module = QUANTISERS[name]()
    module(signal(4, 4))
    module.apply(quantization.disable_observer)
    x = signal(4, 4, 2)
    path = argand.export(module, x, tmp_path / "m.onnx", [{2: "n"}])
    scales = (
        module.scale.expand(4, 4)
        if getattr(module, "ch_axis", 0) == 1
        else module.scale[:, None].expand(4, 4)
    )
    ties = (torch.arange(-200, 200.0) + 0.5) * scales[..., None]
    assert_agrees(path, module, (signal(4, 4, 500) * 2,), (ties,), tolerance=0)


def test_a_live_observer_is_refused(tmp_path):
    with pytest.raises(argand.ArgandError, match="disable_observer"):
        argand.export(QUANTISERS["fused"](), signal(9, 4), tmp_path / "m.onnx")


def written_through(x):
    y = x * 2
    y[1:].t().as_strided((3,), (y.stride(0) + y.stride(1),)).neg_()
    return y


STRIDED = {
    "frames": lambda x: x.as_strided((4, x.shape[1] // 2 - 1, 4), (x.stride(0), 2, 1)),
    "of a slice": lambda x: x[1:, 2:].as_strided((2, 5), (x.stride(0), 1)),
    "of a transpose": lambda x: torch.as_strided(x.t(), (3, 2), (1, 3), 2),
    "of a transposed result": lambda x: (x.t() + 1)[1].as_strided((5,), (2,)),
    "of a broadcast": lambda x: x[2].expand(3, -1).as_strided((2, 2), (0, 3)),
    "of complex parts": lambda x: torch.complex(x, x * 2).imag.as_strided((5,), (3,)),
    "written through": written_through,
}


@pytest.mark.parametrize("name", STRIDED)
def test_as_strided_reads_the_memory_behind_a_view(name, tmp_path):
    path = argand.export(STRIDED[name], signal(4, 10), tmp_path / "m.onnx", [{1: "n"}])
    assert_agrees(path, STRIDED[name], (signal(4, 17),))
