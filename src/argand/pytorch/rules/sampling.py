"""`grid_sample` where GridSample will not do: opset 18 has it for images only, and ORT for float32 only."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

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


def _neighbours(x: Tensor, grid: Tensor, *settings: Any) -> Iterator[tuple[Tensor, Any]]:
    """For each neighbour of the grid's points: its place in `x.flatten(2)`, and its weight."""
    sizes, units = x.shape[2:], grid.flatten(1, -2).unsqueeze(1).unbind(-1)[::-1]
    for taps in itertools.product(*(_taps(unit, size, *settings) for unit, size in zip(units, sizes))):
        flat = sum(at * math.prod(sizes[axis + 1 :]) for axis, (at, _) in enumerate(taps))
        assert isinstance(flat, Tensor)
        yield flat.expand(-1, x.shape[1], -1), math.prod(weight for _, weight in taps)


@rule(aten.grid_sampler, aten.grid_sampler_2d, aten.grid_sampler_3d)
def sample(out: Tensor, x: Tensor, grid: Tensor, *settings: Any) -> Tensor:
    if x.ndim == 4 and not is_double(x):
        return NotImplemented
    first, *rest = (x.flatten(2).gather(2, at) * weight for at, weight in _neighbours(x, grid, *settings))
    return sum(rest, first).reshape(out.shape)


@rule(aten.grid_sampler_2d_backward, aten.grid_sampler_3d_backward)
def spread(outs: Any, samples: Tensor, x: Tensor, grid: Tensor, *settings: Any) -> Any:
    """The adjoint of sampling. The last setting tells whether the grid's own derivative is wanted too."""
    if settings[-1][1]:
        return NotImplemented
    total = samples.new_zeros(x.shape).flatten(2)
    for at, weight in _neighbours(x, grid, *settings[:-1]):
        total = total.scatter_add(2, at, samples.flatten(2) * weight)
    return total.reshape(x.shape), torch.zeros_like(grid)
