"""A denoiser that knows only whole clips becomes a C++ library. `live_denoiser.cc` feeds it live audio."""

import sys
from pathlib import Path

import torch

import argand


class Denoiser(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(320))
        self.conv = torch.nn.Conv1d(161, 64, 3, padding=1)
        self.gru = torch.nn.GRU(64, 64, batch_first=True)
        self.head = torch.nn.Linear(64, 161)

    def forward(self, audio):
        spectrum = torch.stft(audio, 320, 160, window=self.window, return_complex=True)
        features = self.conv(spectrum.abs().log1p()).relu().transpose(1, 2)
        mask = self.head(self.gru(features)[0]).sigmoid().transpose(1, 2)
        return torch.istft(spectrum * mask, 320, 160, window=self.window)


def main(folder):
    denoiser, noisy = Denoiser(), torch.randn(1, 16000)
    folder.mkdir(exist_ok=True)
    argand.export(denoiser, noisy, folder / "offline.onnx", {"audio": {1: "samples"}})
    print(argand.streamable(folder / "offline.onnx", folder / "denoiser.onnx", time={"audio": 1}))
    argand.build(folder / "denoiser.onnx", folder)

    noisy.numpy().tofile(folder / "noisy.raw")
    denoiser(noisy).detach().numpy().tofile(folder / "expected.raw")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "denoiser"))
