"""Layers as people write them in PyTorch, each over `[batch, 4, time]`, with the latency that it needs."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class Layer(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


class Table(nn.Module):
    def __init__(self, contents):
        super().__init__()
        self.register_buffer("of", contents)


def band(length, back, ahead=0):
    gaps = torch.arange(length)[None] - torch.arange(length)[:, None]
    return (gaps >= -back) & (gaps <= ahead)


def heads(x):
    return x.transpose(1, 2).reshape(x.shape[0], -1, 2, 2).transpose(1, 2)


def rotary_attention(x):
    q = heads(x)
    angles = torch.outer(torch.arange(x.shape[2]).float(), torch.tensor([0.3, 0.3]))
    q = q * angles.cos() + torch.cat([-q[..., 1:], q[..., :1]], -1) * angles.sin()
    return F.scaled_dot_product_attention(q, q, heads(x), band(x.shape[2], 4))


def triangles(x):
    ones = torch.ones(x.shape[2], x.shape[2])
    scores = torch.einsum("bcq,bck->bqk", x, x).masked_fill(ones.tril(1).triu(-3) == 0, -1e9)
    return torch.einsum("bqk,bck->bcq", scores.softmax(-1), x)


def spelt_out(x):
    scores = torch.where(band(x.shape[2], 3, 2), x.transpose(1, 2) @ x, -math.inf)
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    return (weights / weights.sum(-1, keepdim=True)) @ x.transpose(1, 2)


def chunked_attention(x):
    chunks = torch.arange(x.shape[2]) // 4
    gaps = chunks[:, None] - chunks[None]
    return F.scaled_dot_product_attention(*[heads(x)] * 3, (gaps >= 0) & (gaps <= 1))


def buffered_mask(x, table):
    scores = (x.transpose(1, 2) @ x).masked_fill(~table.of[: x.shape[2], : x.shape[2]], float("-inf"))
    return scores.softmax(-1) @ x.transpose(1, 2)


def unfolded_attention(x):
    keys = F.pad(x, (3, 0)).unfold(2, 4, 1)
    return ((x[..., None] * keys).sum(1, keepdim=True).softmax(-1) * keys).sum(-1)


def cumulative_norm(x):
    count = torch.arange(4, 4 * (x.shape[2] + 1), 4, dtype=x.dtype)
    mean, power = (each.sum(1, keepdim=True).cumsum(2) / count for each in (x, x * x))
    return (x - mean) / (power - mean * mean + 1e-3).sqrt()


def dual_path(x, across, along):
    batch, bins, time = x.shape
    y = across(x.transpose(1, 2).reshape(batch * time, bins, 1))[0].reshape(batch, time, bins, 4)
    y = along(y.transpose(1, 2).reshape(batch * bins, time, 4))[0]
    return y.reshape(batch, bins, time, 3).sum(-1)


def codec(x, down, up):
    """As EnCodec pads: to a whole number of frames, worked out in floats."""
    frames = (x.shape[2] - 8 + 4) / 4 + 1
    whole = torch.ceil(frames).long() if torch.is_tensor(frames) else math.ceil(frames)
    return up(down(F.pad(x, (4, (whole - 1) * 4 + 4 - x.shape[2]))))[..., :-4]


def u_net(x, down, up):
    padded = F.pad(x, (0, -x.shape[2] % 4))
    return (up(down(padded).relu()) + padded)[..., : x.shape[2]]


def folded(x):
    frames = F.unfold(x[:, :, None], (1, 4), stride=(1, 2), padding=(0, 1)).tanh()
    return F.fold(frames, (1, x.shape[2]), (1, 4), stride=(1, 2), padding=(0, 1))


def by_convolutions(x, table):
    """An STFT and its inverse, as those write them who must export to old opsets."""
    spectra = F.conv1d(F.pad(x[:, :1], (4, 4), mode="reflect"), table.of, stride=2)
    envelope = F.conv_transpose1d(torch.ones_like(spectra[:, :1]), table.of[:1] ** 2 + 1, stride=2)
    return (F.conv_transpose1d(spectra, table.of, stride=2) / envelope)[..., 4:-4]


def written_in_place(x):
    y = torch.zeros_like(x)
    y[:, :2, 1:] = x[:, 2:, :-1]
    y[:, 3] = x[:, 0]
    return y


def quantised(x, table):
    return F.embedding((x.transpose(1, 2) @ table.of.T).argmax(-1), table.of)


def _attended(x, layer):
    rows = x.permute(2, 0, 1)
    return layer(rows, rows, rows, attn_mask=~band(x.shape[2], 5, 1), need_weights=False)[0]


LAYERS = {
    "chomp": lambda: (Layer(lambda x, f: f(x)[..., :-4], nn.Conv1d(4, 4, 3, padding=4, dilation=2)), 0),
    "replicate": lambda: (nn.Conv1d(4, 4, 5, padding=2, padding_mode="replicate", groups=4), 2),
    "cut to the shorter": lambda: (
        Layer(lambda x, f: (y := f(x)) + x[..., -y.shape[2] :], nn.Conv1d(4, 4, 3)),
        2,
    ),
    "centre crop": lambda: (
        Layer(
            lambda x, f: (y := f(x)) + x[..., (x.shape[2] - y.shape[2]) // 2 :][..., : y.shape[2]],
            nn.Conv1d(4, 4, 5),
        ),
        4,
    ),
    "by flipping": lambda: (
        Layer(lambda x: torch.cat([x[..., 1:3].flip(2), x, x[..., -3:-1].flip(2)], 2)),
        2,
    ),
    "nearest": lambda: (nn.Upsample(scale_factor=3), 0),
    "linear": lambda: (nn.Upsample(scale_factor=4, mode="linear"), 1),
    "to a size": lambda: (
        Layer(lambda x: F.interpolate(x[:, None], (8, 2 * x.shape[2]), mode="bilinear")),
        1,
    ),
    "repeat": lambda: (Layer(lambda x: x.repeat_interleave(2, 2)), 0),
    "pixel shuffle": lambda: (Layer(lambda x: F.pixel_shuffle(x[:, :, None], 2)), 0),
    "stacked frames": lambda: (
        Layer(lambda x: x[..., : x.shape[2] // 3 * 3].transpose(1, 2).reshape(x.shape[0], -1, 12)),
        2,
    ),
    "average": lambda: (nn.AvgPool1d(4, 2, 1, count_include_pad=False), 2),
    "difference": lambda: (Layer(lambda x: F.pad(x[..., 1:] - x[..., :-1], (1, 0))), 0),
    "two layers of LSTM": lambda: (Layer(lambda x, f: f(x.permute(2, 0, 1))[0], nn.LSTM(4, 3, 2)), 0),
    "dual path": lambda: (
        Layer(dual_path, nn.GRU(1, 2, batch_first=True, bidirectional=True), nn.GRU(4, 3, batch_first=True)),
        0,
    ),
    "norm of each frame": lambda: (Layer(lambda x, f: f(x.transpose(1, 2)), nn.LayerNorm(4)), 0),
    "cumulative norm": lambda: (Layer(cumulative_norm), 0),
    "table of positions": lambda: (
        Layer(lambda x, t: x + t.of[:, : x.shape[2]], Table(torch.randn(4, 500))),
        0,
    ),
    "learnt positions": lambda: (
        Layer(lambda x, f: x + f(torch.arange(x.shape[2])).T, nn.Embedding(500, 4)),
        0,
    ),
    "multi-head attention": lambda: (Layer(_attended, nn.MultiheadAttention(4, 2)), 1),
    "rotary attention": lambda: (Layer(rotary_attention), 0),
    "triangles": lambda: (Layer(triangles), 1),
    "spelt-out softmax": lambda: (Layer(spelt_out), 2),
    "chunked attention": lambda: (Layer(chunked_attention), 3),
    "buffered mask": lambda: (Layer(buffered_mask, Table(band(200, 6))), 0),
    "unfolded attention": lambda: (Layer(unfolded_attention), 0),
    "codec": lambda: (Layer(codec, nn.Conv1d(4, 4, 8, 4), nn.ConvTranspose1d(4, 4, 8, 4)), 3),
    "U-Net": lambda: (Layer(u_net, nn.Conv1d(4, 4, 4, 4), nn.ConvTranspose1d(4, 4, 4, 4)), 3),
    "fold": lambda: (Layer(folded), 3),
    "STFT by convolutions": lambda: (Layer(by_convolutions, Table(torch.randn(6, 1, 8))), 8),
    "written in place": lambda: (Layer(written_in_place), 0),
    "quantised": lambda: (Layer(quantised, Table(torch.randn(9, 4))), 0),
}
