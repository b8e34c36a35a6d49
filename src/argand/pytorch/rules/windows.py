"""Sliding windows, and the layers that are said in them where ONNX's own operator will not do.

A window of ONNX's has a fixed size, and ORT's convolutions and averages take no float64.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from argand.pytorch.nodes import Form, Size, defer
from argand.pytorch.rules.indexing import cut, pad, resized, slice_, unfold
from argand.pytorch.rules.table import aten, is_double, rule
from argand.pytorch.sizes import fixed, same


class Window(NamedTuple):
    """How windows lie along one axis."""

    size: Size
    step: Size = 1
    padding: Size = 0
    dilation: Size = 1

    @property
    def span(self) -> Size:
        return self.dilation * (self.size - 1) + 1

    def count(self, length: Size, ceil: bool = False) -> Size:
        """With `ceil` the last window may hang over the end, but must start before the padding does."""
        spare = 2 * self.padding - self.span
        if ceil:
            spare = torch.sym_min(spare + self.step, self.padding) - 1
        return (length + spare) // self.step + 1


def per_axis(rank: int, *settings: Any) -> list[Window]:
    """From PyTorch's settings, each of which is one number or has one for each axis."""
    lists = [list(each) if isinstance(each, Sequence) else [each] for each in settings]
    return [Window(*values) for values in zip(*(each * (rank // len(each)) for each in lists))]


def _padded(x: Tensor, axis: int, before: Size, after: Size, fill: float = 0) -> Tensor:
    widths = [0, 0] * (x.ndim - 1 - axis) + [before, after]
    return pad(resized(x, axis, before + x.shape[axis] + after), x, widths, value=fill)


def _along(x: Tensor, axis: int, window: Window, count: Size) -> Tensor:
    """The axis becomes that of the windows, and each window's elements lie along a new last one."""
    form = Form(x.dtype, (*resized(x, axis, count).shape, window.size))
    if None in map(fixed, (window.span, window.step)):
        places = torch.arange(count)[:, None] * window.step + torch.arange(window.size) * window.dilation
        return x.movedim(axis, -1)[..., places].movedim(-2, axis)
    whole = Form(x.dtype, (*form.shape[:-1], window.span))
    return slice_(form, unfold(whole, x, axis, window.span, window.step), -1, step=window.dilation)


def windows(x: Tensor, layout: Sequence[Window], counts: Sequence[Size], fill: float = 0) -> Tensor:
    """`[..., *lengths]` as `[..., *counts, *sizes]`. What lies outside the tensor is `fill`."""
    axes = range(x.ndim - len(layout), x.ndim)
    for axis, window, count in zip(axes, layout, counts):
        after = window.padding
        if not same(count, window.count(x.shape[axis])):
            after = (count - 1) * window.step + window.span - x.shape[axis] - window.padding
        x = _padded(x, axis, window.padding, after, fill)
    for axis, window, count in zip(axes, layout, counts):
        x = _along(x, axis, window, count)
    return x


def convolve(
    x: Tensor, weight: Tensor, layout: Sequence[Window], counts: Sequence[Size], groups: int
) -> Tensor:
    places, taps = "xyz"[: len(layout)], "ijk"[: len(layout)]
    patches, filters = (
        windows(x, layout, counts).unflatten(1, (groups, -1)),
        weight.unflatten(0, (groups, -1)),
    )
    return torch.einsum(f"ngc{places}{taps},goc{taps}->ngo{places}", patches, filters).flatten(1, 2)


def convolve_transposed(
    x: Tensor, weight: Tensor, layout: Sequence[Window], lengths: Sequence[Size], groups: int
) -> Tensor:
    """An ordinary convolution of the input with zeros between its samples, by the reversed filter."""
    for axis, window, length in zip(range(2, x.ndim), layout, lengths):
        spread = _padded(x.unsqueeze(axis + 1), axis + 1, 0, window.step - 1).flatten(axis, axis + 1)
        whole = _padded(spread, axis, window.span - 1, window.span + window.dilation)
        x = cut(whole, axis, window.padding, length + window.span - 1)
    filters = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1).flip(list(range(2, x.ndim)))
    return convolve(x, filters, [each._replace(step=1, padding=0) for each in layout], lengths, groups)


def _average(
    out: Tensor, x: Tensor, layout: Sequence[Window], with_padding: bool, divisor: int | None
) -> Tensor:
    rank = len(layout)
    counts = out.shape[-rank:]
    total = windows(x, layout, counts).sum(list(range(-rank, 0)))
    if divisor:
        return total / divisor
    for axis, window, count in zip(range(-rank, 0), layout, counts):
        starts = torch.arange(count) * window.step - window.padding
        margin = window.padding if with_padding else 0
        terms = (starts + window.size).clamp(max=x.shape[axis] + margin) - starts.clamp(min=-margin)
        total = total / terms.reshape(-1, *[1] * (-1 - axis))
    return total


def _average_pool(
    rank: int,
    out: Tensor,
    x: Tensor,
    size: Sequence[int],
    step: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil: bool = False,
    with_padding: bool = True,
    divisor: int | None = None,
) -> Tensor:
    if not (divisor or is_double(x)):
        return NotImplemented
    return _average(out, x, per_axis(rank, size, step or size, padding), with_padding, divisor)


for _rank, _pool in enumerate((aten.avg_pool1d, aten.avg_pool2d, aten.avg_pool3d), 1):
    rule(_pool)(partial(_average_pool, _rank))


# Stand-ins. PyTorch's own functions would fix a setting that is a dynamic size.


def _is_dynamic(layout: Sequence[Window]) -> bool:
    return any(fixed(setting) is None for window in layout for setting in window)


def _needs_stand_in(layout: Sequence[Window], x: Tensor, ceil: bool) -> bool:
    """PyTorch also assumes that a last window which starts in the padding is dropped as in the example."""
    return _is_dynamic(layout) or any(
        ceil and fixed(length) is None and window.padding + window.step > window.span
        for window, length in zip(layout, x.shape[-len(layout) :])
    )


def _pooled(pool: Callable[..., Tensor], x: Tensor, layout: Sequence[Window], ceil: bool) -> Tensor:
    counts = [window.count(length, ceil) for window, length in zip(layout, x.shape[-len(layout) :])]
    form = Form(x.dtype, (*x.shape[: -len(layout)], *counts))
    return defer(lambda outs, x: pool(outs[0], x), [x], [form])[0]


def _covers(layout: Sequence[Window], x: Tensor) -> bool:
    """Whether there is one window, which holds everything."""
    return all(
        same(window.size, length) and same(window.padding, 0)
        for window, length in zip(layout, x.shape[-len(layout) :])
    )


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    layout = per_axis(rank, kernel_size, _or(stride, kernel_size), padding)
    if not _needs_stand_in(layout, input, ceil_mode):
        return NotImplemented
    if _covers(layout, input) and not divisor_override:
        return input.mean(list(range(-rank, 0)), keepdim=True)
    pool = partial(_average, layout=layout, with_padding=count_include_pad, divisor=divisor_override)
    return _pooled(pool, input, layout, ceil_mode)


def _max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    layout = per_axis(rank, kernel_size, _or(stride, kernel_size), padding, dilation)
    axes = list(range(-rank, 0))
    if rank == 1 and not return_indices and not _needs_stand_in(layout, input, ceil_mode):
        # Only the form of two axes leaves the length free.
        size, step, margin, spacing = zip(Window(1), *layout)
        return F.max_pool2d(input.unsqueeze(-2), size, step, margin, spacing, ceil_mode).squeeze(-2)
    if return_indices or not _needs_stand_in(layout, input, ceil_mode) or not input.is_floating_point():
        return NotImplemented
    if _covers(layout, input):
        return input.amax(axes, keepdim=True)
    return _pooled(
        lambda out, x: windows(x, layout, out.shape[-rank:], -math.inf).amax(axes), input, layout, ceil_mode
    )


def _or(stride: Any, size: Any) -> Any:
    """The truth of a dynamic size would be an assumption."""
    return size if stride is None or (isinstance(stride, Sequence) and not stride) else stride


def _patches(input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    """`F.unfold`. PyTorch's own also asks questions of a size that depends on data."""
    layout = per_axis(2, kernel_size, stride, padding, dilation)
    counts = [window.count(length) for window, length in zip(layout, input.shape[-2:])]
    rows = input.shape[-3] * math.prod(window.size for window in layout)

    def write(outs: Sequence[Tensor], x: Tensor) -> Tensor:
        return windows(x, layout, counts).movedim((-2, -1), (-4, -3)).reshape(outs[0].shape)

    return defer(write, [input], [Form(input.dtype, (*input.shape[:-3], rows, math.prod(counts)))])[0]


def _frames(input: Tensor, dimension: int, size: Size, step: Size) -> Tensor:
    """`Tensor.unfold`."""
    if not _is_dynamic([window := Window(size, step)]):
        return NotImplemented
    axis, count = dimension % input.ndim, window.count(input.shape[dimension])
    form = Form(input.dtype, (*resized(input, axis, count).shape, size))
    return defer(lambda outs, x: _along(x, axis, window, count), [input], [form])[0]


STAND_INS: dict[Any, Callable[..., Any]] = {
    F.unfold: _patches,
    Tensor.unfold: _frames,
    **{getattr(F, f"avg_pool{rank}d"): partial(_avg_pool, rank) for rank in (1, 2, 3)},
    **{getattr(F, f"max_pool{rank}d"): partial(_max_pool, rank) for rank in (1, 2, 3)},
}
