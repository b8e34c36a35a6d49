"""`grid_sample` where GridSample will not do: opset 18 has it for images only, and ORT for float32 only."""

from __future__ import annotations

import itertools
import math

import torch
from torch import Tensor

from argand.pytorch.nodes import Size
from argand.pytorch.rules.table import aten, is_double, rule

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


def _inside(place: Tensor, size: Size, padding: int, corners: bool) -> Tensor:
    if padding == _REFLECTION:
        start, length = (0, torch.sym_max(size - 1, 1)) if corners else (-0.5, size)
        place = start + length - ((place - start) % (2 * length) - length).abs()
    return place if padding == _ZEROS else place.clamp(min=0).clamp(max=size - 1)


def cubic(distance: Tensor, sharpness: float = -0.75) -> Tensor:
    """Keys' kernel, for distances up to 2."""
    near = ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1
    return torch.where(distance <= 1, near, sharpness * (((distance - 5) * distance + 8) * distance - 4))


def _taps(unit: Tensor, size: Size, mode: int, padding: int, corners: bool) -> list[tuple[Tensor, Tensor]]:
    """On one axis, the index and the weight of each sample that contributes. `unit` runs from -1 to 1."""
    place = (unit + 1) / 2 * (size - 1) if corners else ((unit + 1) * size - 1) / 2
    if mode == _CUBIC:
        around = [place.floor() + step for step in (-1, 0, 1, 2)]
        taps = [(_inside(at, size, padding, corners), cubic((place - at).abs())) for at in around]
    else:
        place = _inside(place, size, padding, corners)
        below = place.floor()
        taps = [(below, 1 - (place - below)), (below + 1, place - below)]
        if mode == _NEAREST:
            taps = [(place.round(), torch.ones_like(place))]
    held = [(at, weight, (at >= 0) & (at < size)) for at, weight in taps]
    return [(torch.where(kept, at, 0).long(), torch.where(kept, weight, 0)) for at, weight, kept in held]


@rule(aten.grid_sampler, aten.grid_sampler_2d, aten.grid_sampler_3d)
def sample(out: Tensor, x: Tensor, grid: Tensor, mode: int, padding: int, corners: bool) -> Tensor:
    if x.ndim == 4 and not is_double(x):
        return NotImplemented
    sizes, units = x.shape[2:], grid.flatten(1, -2).unsqueeze(1).unbind(-1)[::-1]
    terms = []
    for taps in itertools.product(*(_taps(*axis, mode, padding, corners) for axis in zip(units, sizes))):
        flat = sum(at * math.prod(sizes[axis + 1 :]) for axis, (at, _) in enumerate(taps))
        assert isinstance(flat, Tensor)
        picked = x.flatten(2).gather(2, flat.expand(-1, x.shape[1], -1))
        terms.append(picked * math.prod(weight for _, weight in taps))
    return sum(terms[1:], terms[0]).reshape(out.shape)
