"""Stand-ins for the functions that make a tensor from numbers, where PyTorch's own would fix a size.

Each returns `NotImplemented` if none of its numbers is symbolic.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.internals import tree_leaves
from argand.pytorch.nodes import Size
from argand.pytorch.sizes import SYMBOLIC


def from_data(data: Any, dtype: torch.dtype | None = None, device: Any = None, **_: Any) -> Tensor:
    """`torch.tensor` and `torch.as_tensor`, of nested lists that hold symbolic numbers or tensors."""
    leaves = tree_leaves(list(data) if isinstance(data, torch.Size) else data)
    if isinstance(data, Tensor) or not any(isinstance(leaf, (Tensor, *SYMBOLIC)) for leaf in leaves):
        return NotImplemented
    dtype = dtype or reduce(torch.promote_types, map(_dtype_of, leaves))

    def built(item: Any) -> Tensor:
        if isinstance(item, list | tuple):
            return torch.stack([built(each) for each in item])
        if isinstance(item, Tensor):
            return item.reshape(()).to(device, dtype)
        return torch.full((), item, dtype=dtype, device=device)

    return built(data)


def new_tensor(
    like: Tensor, data: Any, dtype: torch.dtype | None = None, device: Any = None, **_: Any
) -> Tensor:
    return from_data(data, dtype or like.dtype, device or like.device)


def _dtype_of(item: Any) -> torch.dtype:
    if isinstance(item, Tensor):
        return item.dtype
    return torch.tensor(item.node.pytype() if isinstance(item, SYMBOLIC) else item).dtype


def arange(*ends: Any, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    """For whole floats, as in `arange(0.0, n)`, whose length PyTorch would work out in floats."""
    floats = [end for end in ends if not isinstance(end, int | torch.SymInt)]
    is_whole = all(isinstance(end, float) and end.is_integer() for end in floats)
    if (
        not floats
        or not is_whole
        or {"start", "end", "step"} & options.keys()
        or not any(isinstance(end, torch.SymInt) for end in ends)
    ):
        return NotImplemented
    whole = (int(end) if isinstance(end, float) else end for end in ends)
    return torch.arange(*whole, **options).to(dtype or torch.get_default_dtype())


def linspace(
    start: Any, end: Any, steps: Size, *, dtype: torch.dtype | None = None, device: Any = None, **_: Any
) -> Tensor:
    if not any(isinstance(number, SYMBOLIC) for number in (start, end, steps)):
        return NotImplemented
    return _spaced(start, end, steps, device).to(dtype or torch.get_default_dtype())


def logspace(start: Any, end: Any, steps: Size, base: float = 10.0, **options: Any) -> Tensor:
    exponents = linspace(start, end, steps, **{**options, "dtype": torch.float64})
    if exponents is NotImplemented:
        return NotImplemented
    return (base**exponents).to(options.get("dtype") or torch.get_default_dtype())


def _spaced(start: Any, end: Any, steps: Size, device: Any) -> Tensor:
    """In float64. As in PyTorch, the second half is counted back from the end, which so is met exactly."""
    start, end, last = (_wide(number, device) for number in (start, end, steps - 1))
    places, step = torch.arange(steps, device=device).double(), (end - start) / last.clamp(min=1)
    return torch.where(2 * places <= last, start + step * places, end - step * (last - places))


def _wide(number: Any, device: Any) -> Tensor:
    if isinstance(number, Tensor):
        return number.double()
    return torch.full((), number, dtype=torch.float64, device=device)


def _window(
    shape: Callable[..., Tensor],
    window_length: Size,
    periodic: bool = True,
    *settings: Any,
    dtype: torch.dtype | None = None,
    device: Any = None,
    **named: Any,
) -> Tensor:
    """`shape` gives the window's height at places from 0 to 1."""
    if isinstance(window_length, int):
        return NotImplemented
    length = _wide(window_length, device)
    places = torch.arange(window_length, device=device) / (length if periodic else (length - 1).clamp(min=1))
    heights = shape(places, *settings, **{key: named[key] for key in ("alpha", "beta") if key in named})
    return torch.where(length == 1, 1, heights).to(dtype or torch.get_default_dtype())


def _cosines(places: Tensor, weights: Sequence[float]) -> Tensor:
    terms = (weight * torch.cos(2 * math.pi * order * places) for order, weight in enumerate(weights))
    return reduce(torch.add, terms)


def _kaiser(places: Tensor, beta: float = 12.0) -> Tensor:
    return torch.i0(beta * (1 - (2 * places - 1) ** 2).clamp(min=0).sqrt()) / torch.i0(
        places.new_tensor(beta)
    )


STAND_INS: dict[Any, Callable[..., Any]] = {
    torch.tensor: from_data,
    torch.as_tensor: from_data,
    torch.asarray: from_data,
    Tensor.new_tensor: new_tensor,
    torch.arange: arange,
    torch.linspace: linspace,
    torch.logspace: logspace,
    torch.hann_window: partial(_window, lambda x: _cosines(x, (0.5, -0.5))),
    torch.hamming_window: partial(_window, lambda x, alpha=0.54, beta=0.46: _cosines(x, (alpha, -beta))),
    torch.blackman_window: partial(_window, lambda x: _cosines(x, (0.42, -0.5, 0.08))),
    torch.bartlett_window: partial(_window, lambda x: 1 - (2 * x - 1).abs()),
    torch.kaiser_window: partial(_window, _kaiser),
}
