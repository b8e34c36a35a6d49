"""Offline PyTorch models, written with no thought of streaming."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class Denoiser(nn.Module):
    """A centred STFT, convolutions that look one frame ahead, a GRU, and the inverse STFT."""

    def __init__(self, size=320, hop=160, hidden=64):
        super().__init__()
        self.size, self.hop, bins = size, hop, size // 2 + 1
        self.register_buffer("window", torch.hann_window(size))
        self.encode = nn.Sequential(
            nn.Conv2d(1, 4, 3, padding=1),
            nn.BatchNorm2d(4),
            nn.PReLU(),
            nn.Flatten(1, 2),
            nn.Conv1d(4 * bins, hidden, 1),
        )
        self.memory, self.mask = nn.GRU(hidden, hidden, batch_first=True), nn.Linear(hidden, bins)

    def forward(self, audio):
        spectrum = torch.stft(audio, self.size, self.hop, window=self.window, return_complex=True)
        features = self.encode(torch.log(spectrum.abs() + 1e-3)[:, None])
        mask = self.mask(self.memory(features.mT)[0]).sigmoid().mT
        return torch.istft(spectrum * mask, self.size, self.hop, window=self.window, length=audio.shape[-1])


class Vocoder(nn.Module):
    """HiFi-GAN's generator, narrow."""

    def __init__(self, mels=20, width=32):
        super().__init__()
        self.first, self.last = nn.Conv1d(mels, width, 7, padding=3), nn.Conv1d(width // 4, 1, 7, padding=3)
        self.ups, self.blocks = nn.ModuleList(), nn.ModuleList()
        for stride in 8, 4:
            self.ups.append(nn.ConvTranspose1d(width, width := width // 2, 2 * stride, stride, stride // 2))
            self.blocks.append(
                nn.ModuleList(
                    nn.ModuleList(
                        nn.Conv1d(width, width, taps, dilation=gap, padding="same") for gap in (1, 3)
                    )
                    for taps in (3, 7)
                )
            )

    def forward(self, mel):
        x = self.first(mel)
        for up, blocks in zip(self.ups, self.blocks):
            x, total = up(F.leaky_relu(x, 0.1)), 0
            for block in blocks:
                y = x
                for layer in block:
                    y = y + layer(F.leaky_relu(y, 0.1))
                total = total + y
            x = total / len(blocks)
        return torch.tanh(self.last(F.leaky_relu(x)))


class LogMel(nn.Module):
    """From 44.1 kHz to 16, by torchaudio's method, and then to log-mel frames."""

    def __init__(self, down=441, up=160, margin=17):
        super().__init__()
        self.down, self.up, self.margin = down, up, margin
        times = (torch.arange(-margin, margin + down) / down - torch.arange(up)[:, None] / up) * up * 0.99
        taper = torch.cos(times.clamp(-6, 6) * math.pi / 12) ** 2
        self.register_buffer("kernels", (torch.sinc(times) * taper * up / down)[:, None])
        self.register_buffer("window", torch.hann_window(400))
        self.register_buffer("filters", torch.rand(40, 201))

    def forward(self, audio):
        padded = F.pad(audio, (self.margin, self.margin + self.down))[:, None]
        slow = F.conv1d(padded, self.kernels, stride=self.down).mT.flatten(1)
        slow = slow[:, : math.ceil(self.up * audio.shape[-1] / self.down)]
        spectrum = torch.stft(slow, 400, 160, window=self.window, return_complex=True)
        return torch.log10((self.filters @ spectrum.abs() ** 2).clamp(min=1e-10))
