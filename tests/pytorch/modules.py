"""Modules of the kinds that users write. Each is listed with its arguments and its dynamic axes."""

import math

import torch
import torch.nn.functional as F
from torch import fft, linalg, nn

from tests.pytorch.further_ops import c, r, stft

SIGNAL = {0: "batch", 1: "length"}
SPECTROGRAM = {0: "batch", -1: "frames"}
IMAGE = {0: "batch", 2: "height", 3: "width"}


def griffin_lim(magnitude):
    window, spectrum, previous = torch.hann_window(64), magnitude + 0j, 0
    for _ in range(2):
        rebuilt = stft(torch.istft(spectrum, 64, 16, window=window), 64, 16, window=window)
        phase, previous = rebuilt - 0.5 * previous, rebuilt
        spectrum = magnitude * phase / (phase.abs() + 1e-3)
    return torch.istft(spectrum, 64, 16, window=window)


def phase_vocoder(spectrum):
    steps = torch.arange(0, spectrum.size(-1), 1.25)
    padded = F.pad(spectrum, [0, 2])
    early, late = (padded.index_select(-1, (steps + ahead).long()) for ahead in (0, 1))
    turn = late.angle() - early.angle()
    turn = turn - 2 * math.pi * torch.round(turn / (2 * math.pi))
    phase = torch.cat([spectrum[..., :1].angle(), turn[..., :-1]], -1).cumsum(-1)
    return torch.polar(torch.lerp(early.abs(), late.abs(), steps % 1), phase)


def instantaneous_frequency(x):
    size = x.shape[-1]
    gain = torch.zeros(size)
    gain[0], gain[1 : (size + 1) // 2] = 1, 2
    jumps = fft.ifft(fft.fft(x) * gain).angle().diff()
    return (torch.remainder(jumps + math.pi, 2 * math.pi) - math.pi).cumsum(-1)


def delay_by_gcc_phat(x, y):
    size = x.shape[-1] + y.shape[-1]
    cross = fft.rfft(x, size) * fft.rfft(y, size).conj()
    correlation = fft.fftshift(fft.irfft(cross / cross.abs().clamp(min=1e-6), size), -1)
    return correlation, correlation.argmax(-1) - size // 2


def propagate(field):
    fy, fx = torch.meshgrid(*(fft.fftfreq(size, 0.5) for size in field.shape[-2:]), indexing="ij")
    transfer = torch.exp(2j * math.pi * torch.sqrt((0.7 - fx**2 - fy**2).to(torch.complex64)))
    return fft.ifft2(fft.fft2(field) * transfer).abs() ** 2


def gev_beamformer(spectrum):
    x = spectrum.transpose(1, 2)
    mask = x[:, :, :1].abs().tanh()
    speech, noise = (x * weight @ x.mH / x.shape[-1] for weight in (mask, 1 - mask))
    whiten = linalg.inv(linalg.cholesky(noise + 0.1 * torch.eye(x.shape[-2])))
    weights = whiten.mH @ linalg.eigh(whiten @ speech @ whiten.mH)[1][..., -1:]
    return ((weights * weights[..., :1, :].sgn().conj()).mH @ x).squeeze(-2)


def dereverberate(spectrum):
    """Weighted prediction error, with three taps."""
    x = spectrum.transpose(1, 2)
    past = F.pad(x, (4, 0))[..., :-2].unfold(-1, 3, 1).transpose(-1, -2).flatten(2, 3)
    weighted = past / x.abs().square().mean(-2, keepdim=True).clamp(min=0.1)
    return x - linalg.solve(weighted @ past.mH + torch.eye(past.shape[-2]), weighted @ x.mH).mH @ past


def rotary_attention(x):
    angles = torch.outer(torch.arange(x.shape[1]), 100 ** -(torch.arange(4) / 4))
    pairs = torch.view_as_complex(x.reshape(*x.shape[:-1], -1, 2))
    q = torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(-2)
    return F.scaled_dot_product_attention(q, q, x, is_causal=True)


class DiagonalStateSpace(nn.Module):
    def __init__(self):
        super().__init__()
        self.poles, self.readout = nn.Parameter(c(3, 4).imag * 1j - 0.3), nn.Parameter(r(3, 4, 2))

    def forward(self, u):
        length = u.size(-1)
        powers = torch.exp(self.poles.unsqueeze(-1) * torch.arange(length))
        kernel = 2 * torch.einsum("hn,hnl->hl", torch.view_as_complex(self.readout), powers).real
        return fft.irfft(fft.rfft(u, 2 * length) * fft.rfft(kernel, 2 * length))[..., :length]


class SpectralConv3d(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(c(2, 3, 2, 2, 2))

    def forward(self, x):
        spectrum = fft.rfftn(x, dim=[-3, -2, -1])
        out = torch.zeros(x.size(0), 3, *spectrum.shape[2:], dtype=torch.cfloat)
        out[:, :, -2:, :2, :2] += torch.einsum("bixyz,ioxyz->boxyz", spectrum[:, :, -2:, :2, :2], self.weight)
        return fft.irfftn(out, s=x.shape[-3:])


class ComplexBlock(nn.Module):
    """A convolution, batch normalisation that whitens the two parts, pooling by magnitude, and upsampling."""

    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect", dtype=torch.cfloat)
        self.up = nn.ConvTranspose2d(4, 2, 2, 2, dtype=torch.cfloat)
        self.register_buffer("mean", c(4, 1, 1))
        self.register_buffer("covariance", torch.eye(2) + 0.3 * torch.rand(4, 1, 1))

    def forward(self, z):
        pairs = torch.view_as_real(self.down(z) - self.mean)
        white = torch.einsum("cij,bchwj->bchwi", linalg.inv(linalg.cholesky(self.covariance)), pairs)
        z = torch.view_as_complex(white.contiguous())
        _, places = F.max_pool2d(z.abs(), 2, return_indices=True)
        return self.up(z.flatten(2).gather(2, places.flatten(2)).view_as(places))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 16)
        self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2)

    def forward(self, tokens):
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        return self.layers(self.embed(tokens), mask, is_causal=True) @ self.embed.weight.T


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 6, 2, batch_first=True, bidirectional=True)
        self.rnn = nn.RNN(12, 5, batch_first=True, nonlinearity="relu")

    def forward(self, x):
        return self.rnn(self.lstm(x)[0])


def classifier():
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.GroupNorm(2, 8), nn.Hardswish()),
        *(nn.Upsample(scale_factor=2, mode="bilinear"), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        *(nn.Dropout(), nn.Linear(8, 5), nn.LogSoftmax(-1)),
    )


with torch.random.fork_rng(devices=[]):
    torch.manual_seed(0)
    MODULES = {
        "griffin_lim": (griffin_lim, (r(1, 33, 20).abs(),), [SPECTROGRAM]),
        "phase_vocoder": (phase_vocoder, (c(1, 9, 23),), [SPECTROGRAM]),
        "instantaneous_frequency": (instantaneous_frequency, (r(1, 50),), [SIGNAL]),
        "gcc_phat": (delay_by_gcc_phat, (r(1, 40), r(1, 31)), [SIGNAL, {0: "batch", 1: "other"}]),
        "optics": (propagate, (c(1, 2, 12, 15),), [IMAGE]),
        "gev_beamformer": (gev_beamformer, (c(1, 3, 5, 40),), [SPECTROGRAM]),
        "dereverberation": (dereverberate, (c(1, 2, 5, 40),), [SPECTROGRAM]),
        "rotary_attention": (rotary_attention, (r(1, 7, 8),), [SIGNAL]),
        "state_space": (DiagonalStateSpace(), (r(1, 3, 21),), [SPECTROGRAM]),
        "fno3d": (SpectralConv3d(), (r(1, 2, 8, 6, 9),), [IMAGE]),
        "complex_block": (ComplexBlock(), (c(1, 2, 8, 12),), [IMAGE]),
        "transformer": (Transformer().eval(), (torch.randint(20, (1, 9)),), [SIGNAL]),
        "recurrent": (Recurrent(), (r(1, 1, 4),), [SIGNAL]),
        "classifier": (classifier().eval(), (r(1, 3, 24, 20),), [IMAGE]),
    }
