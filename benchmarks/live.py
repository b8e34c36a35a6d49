"""Audio models for whole clips, each with the twin that one would write by hand to stream it."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


class Past:
    """What a twin remembers. With no `state` it stands for the offline model, which pads instead."""

    def __init__(self, state: Mapping[str, Tensor] | None = None) -> None:
        self.state, self.next = state, {}

    def extended(self, name: str, x: Tensor, reach: int) -> Tensor:
        if self.state is None:
            return nn.functional.pad(x, (reach, 0))
        whole = torch.cat([self.state.get(name, x.new_zeros(*x.shape[:-1], reach)), x], -1)
        self.next[name] = whole[..., -reach:]
        return whole

    def convolved(self, name: str, layer: nn.Conv1d, x: Tensor) -> Tensor:
        reach = layer.dilation[0] * (layer.kernel_size[0] - 1) + 1 - layer.stride[0]
        return layer(self.extended(name, x, reach))

    def recurred(self, name: str, layer: nn.GRU, x: Tensor) -> Tensor:
        y, self.next[name] = layer(x.transpose(1, 2), (self.state or {}).get(name))
        return y


class Live(nn.Module):
    block: int
    """The samples in 10 ms."""
    lag = 0
    """How many elements the twin's output is behind the offline one."""

    def forward(self, audio: Tensor) -> Tensor:
        return self.step(audio, Past())

    def step(self, audio: Tensor, past: Past) -> Tensor:
        raise NotImplementedError


class Twin(nn.Module):
    def __init__(self, model: Live) -> None:
        super().__init__()
        self.model = model

    def forward(self, audio: Tensor, state: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        past = Past(state)
        return self.model.step(audio, past), past.next

    def arguments(self) -> tuple[Tensor, dict[str, Tensor]]:
        audio = torch.zeros(1, self.model.block)
        return audio, {name: torch.zeros(x.shape) for name, x in self(audio, {})[1].items()}


class Denoiser(Live):
    """A centred STFT, two convolutions, a GRU, a mask and the inverse STFT, at 16 kHz."""

    block = lag = 160

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(320).sqrt())
        self.convolutions = nn.ModuleList([nn.Conv1d(161, 128, 3), nn.Conv1d(128, 128, 3, dilation=2)])
        self.gru, self.head = nn.GRU(128, 128, batch_first=True), nn.Linear(128, 161)

    def masked(self, spectrum: Tensor, past: Past) -> Tensor:
        x = torch.log1p(spectrum.abs())
        for number, layer in enumerate(self.convolutions):
            x = past.convolved(f"conv{number}", layer, x).relu()
        return spectrum * self.head(past.recurred("gru", self.gru, x)).sigmoid().transpose(1, 2)

    def forward(self, audio: Tensor) -> Tensor:
        spectrum = torch.stft(audio, 320, 160, window=self.window, return_complex=True)
        return torch.istft(self.masked(spectrum, Past()), 320, 160, window=self.window)

    def step(self, audio: Tensor, past: Past) -> Tensor:
        spectrum = torch.fft.rfft(past.extended("frame", audio, 160) * self.window)
        frame = torch.fft.irfft(self.masked(spectrum[..., None], past)[..., 0]) * self.window
        past.next["overlap"] = frame[:, 160:]
        return frame[:, :160] + (past.state or {}).get("overlap", 0)


class Amplifier(Live):
    """A WaveNet of ten layers that hears 2,047 samples, at 48 kHz."""

    block = 480

    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = nn.Conv1d(1, 16, 1), nn.Conv1d(16, 1, 1)
        self.filters = nn.ModuleList(nn.Conv1d(16, 16, 3, dilation=2**n) for n in range(10))
        self.mixers = nn.ModuleList(nn.Conv1d(16, 16, 1) for _ in range(10))

    def step(self, audio: Tensor, past: Past) -> Tensor:
        x = self.first(audio[:, None])
        for number, (layer, mixer) in enumerate(zip(self.filters, self.mixers)):
            x = x + mixer(past.convolved(f"layer{number}", layer, x).tanh())
        return self.last(x)[:, 0]


class Spotter(Live):
    """Strided convolutions and a GRU, which score 12 keywords every 10 ms, at 16 kHz."""

    block = 160

    def __init__(self) -> None:
        super().__init__()
        sizes = [(1, 32, 10, 5), (32, 64, 8, 4), (64, 64, 8, 4), (64, 96, 4, 2), (96, 96, 5, 1)]
        self.convolutions = nn.ModuleList(nn.Conv1d(*each) for each in sizes)
        self.gru, self.head = nn.GRU(96, 96, batch_first=True), nn.Linear(96, 12)

    def step(self, audio: Tensor, past: Past) -> Tensor:
        x = audio[:, None]
        for number, layer in enumerate(self.convolutions):
            x = past.convolved(f"conv{number}", layer, x).relu()
        return self.head(past.recurred("gru", self.gru, x))


LIVE = {"denoiser": Denoiser, "amplifier": Amplifier, "spotter": Spotter}
