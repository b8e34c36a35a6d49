"""Slices, shifts, diagonals and padding. These rules serve real and complex tensors alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.internals import free_unbacked_symbols
from argand.pytorch.nodes import Form, Size, defer, emit
from argand.pytorch.promote import operand
from argand.pytorch.rules.parts import own
from argand.pytorch.rules.table import aten, prims, rule
from argand.pytorch.sizes import SYMBOLIC, expression, fixed, own_symbol, same, same_shape

_END = 2**63 - 1


def resized(x: Tensor, axis: int, size: Size) -> Form:
    """The form of a tensor, with another size on one axis."""
    shape = list(x.shape)
    shape[axis] = size
    return Form(x.dtype, shape)


def cut(x: Tensor, axis: int, start: Size, size: Size) -> Tensor:
    """A slice that is known to lie within its tensor, so that PyTorch need assume nothing about sizes."""
    end = _END if same(start + size, x.shape[axis]) else start + size
    return slice_(resized(x, axis, size), x, axis, start, end)


@rule(aten.slice.Tensor)
def slice_(
    out: Form | Tensor,
    x: Tensor,
    axis: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: Size = 1,
) -> Tensor:
    start, end = 0 if start is None else start, _END if end is None else end
    if same(start, 0) and same(step, 1) and (same(end, _END) or same(end, x.shape[axis])):
        return x
    if _wanders(start, out.shape[axis]):
        return emit("Gather", x, torch.arange(out.shape[axis]) * step + start, like=out, axis=axis)
    return emit("Slice", x, [start], [end], [axis], *([] if same(step, 1) else [[step]]), like=out)


def _wanders(start: Size, size: Size) -> bool:
    """Whether a slice has one size wherever data or a loop puts it. A Slice clamps, and would hide that."""
    is_from_data = isinstance(size, torch.SymInt) and free_unbacked_symbols(own_symbol(size))
    return bool(free_unbacked_symbols(start)) and not is_from_data


@rule(aten.narrow.default)
def narrow(out: Tensor, x: Tensor, axis: int, start: Size, size: Size) -> Tensor:
    return cut(x, axis, start + x.shape[axis] if (fixed(start) or 0) < 0 else start, size)


@rule(aten.select.int)
def select(out: Tensor, x: Tensor, axis: int, index: Size) -> Tensor:
    if same(x.shape[axis], 1):
        return x.squeeze(axis)
    return emit("Gather", x, operand(index, torch.int64), like=out, axis=axis)


@rule(aten.slice_scatter)
def slice_scatter(
    out: Tensor,
    x: Tensor,
    new: Tensor,
    axis: int = 0,
    start: Size | None = None,
    end: Any = None,
    step: Size = 1,
) -> Tensor:
    if not same(step, 1):
        return NotImplemented
    if same_shape(new.shape, x.shape):
        return new
    if start is not None and _wanders(start, size := new.shape[axis]):
        places = (torch.arange(size) + start).reshape(size, *[1] * (x.ndim - axis % x.ndim - 1))
        return emit("ScatterElements", x, places.expand(new.shape), new.to(x.dtype), like=out, axis=axis)
    before = aten.slice(x, axis, 0, 0 if start is None else start)
    stop = before.shape[axis] + new.shape[axis]
    return emit_concat(out, [before, new.to(x.dtype), cut(x, axis, stop, x.shape[axis] - stop)], axis)


def emit_concat(out: Form | Tensor, pieces: Sequence[Tensor], axis: int) -> Tensor:
    return emit("Concat", *(x for x in pieces if not same(x.shape[axis], 0)), like=out, axis=axis)


@rule(aten.select_scatter)
def select_scatter(out: Tensor, x: Tensor, new: Tensor, axis: int, index: Size) -> Tensor:
    return slice_scatter(out, x, new.unsqueeze(axis), axis, index)


@rule(aten.masked_select)
def masked_select(out: Tensor, x: Tensor, mask: Tensor) -> Tensor:
    return emit("Compress", *(y.flatten() for y in torch.broadcast_tensors(x, mask)), like=out)


@rule(aten.put)
def put(out: Tensor, x: Tensor, places: Tensor, new: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put((places.flatten(),), new.flatten(), accumulate).reshape(x.shape)


@rule(aten.repeat_interleave.self_Tensor)
def repeat_each(out: Tensor, x: Tensor, counts: Tensor, axis: int | None = None, **_: Any) -> Tensor:
    x, axis = (x.flatten(), 0) if axis is None else (x, axis)
    sources = repeat_indices(Form(torch.int64, [out.shape[axis]]), counts.expand(x.shape[axis]))
    return emit("Gather", x, sources, like=out, axis=axis)


@rule(aten.repeat_interleave.Tensor)
def repeat_indices(out: Form | Tensor, counts: Tensor, **_: Any) -> Tensor:
    """Mark the place at which each run ends, and count the marks up to each place."""
    counts, one = counts.long(), operand(1, torch.int64)
    total, marked = counts.sum().reshape(1), Form(torch.int64, [out.shape[0] + 1])
    blank = emit("Expand", one - 1, total + 1, like=marked)
    ends = emit(
        "ScatterElements", blank, counts.cumsum(0), torch.ones_like(counts), like=marked, reduction="add"
    )
    return emit(
        "Slice", emit("CumSum", ends, one - 1, like=marked), [0], [-1], like=Form(torch.int64, out.shape)
    )


@rule(aten.roll)
def roll(out: Tensor, x: Tensor, shifts: Sequence[Size], axes: Sequence[int] = ()) -> Tensor:
    if not axes:
        return x.flatten().roll(shifts, 0).reshape(x.shape)
    for shift, axis in zip(shifts, axes):
        if not same(x.shape[axis], 0):
            x = rotated(x, axis, -shift % x.shape[axis])
    return x


def rotated(x: Tensor, axis: int, first: Size) -> Tensor:
    """A tensor turned round on an axis, so that it starts at index `first`."""
    return emit_concat(x, [cut(x, axis, first, x.shape[axis] - first), cut(x, axis, 0, first)], axis)


@rule(prims.rev)
def reverse(out: Tensor, x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.flip(list(axes))


@rule(aten.diagonal.default, aten.diagonal_copy)
def diagonal(out: Tensor, x: Tensor, offset: int = 0, first: int = 0, second: int = 1) -> Tensor:
    """Every (columns + 1)th element of the flattened matrix."""
    matrices = x.movedim((first, second), (-2, -1))
    columns = matrices.shape[-1]
    start, step = offset if offset >= 0 else -offset * columns, columns + 1
    return slice_(out, matrices.flatten(-2), -1, start, start + out.shape[-1] * step, step)


@rule(aten.diagonal_scatter)
def diagonal_scatter(
    out: Tensor, x: Tensor, new: Tensor, offset: int = 0, first: int = 0, second: int = 1
) -> Tensor:
    matrices = x.movedim((first, second), (-2, -1))
    rows, columns = torch.arange(matrices.shape[-2])[:, None], torch.arange(matrices.shape[-1])
    place = (rows + min(offset, 0)).clamp(0, new.shape[-1] - 1)
    merged = torch.where(columns - rows == offset, new[..., place], matrices)
    return merged.movedim((-2, -1), (first, second))


@rule(aten.unfold, aten.unfold_copy)
def unfold(out: Form | Tensor, x: Tensor, axis: int, size: int, step: int) -> Tensor:
    if not x.ndim:
        return x.reshape(out.shape)
    signal = x.movedim(axis, -1)
    framed = Form(x.dtype, (*signal.shape[:-1], out.shape[axis % x.ndim], size))
    return own("Frames", signal, like=framed, size=size, hop=step).movedim(-2, axis % x.ndim)


@rule(aten.pad)
def pad(
    out: Form | Tensor, x: Tensor, widths: Sequence[Size], mode: str = "constant", value: Any = None
) -> Tensor:
    """`widths` holds what comes before and after, for the last axis first."""
    if all(same(width, 0) for width in widths):
        return x
    if mode == "circular":
        for axis, before, after in zip(range(-1, -x.ndim - 1, -1), widths[::2], widths[1::2]):
            x = _wrapped(x, axis, before, after)
        return x
    untouched = [0] * (x.ndim - len(widths) // 2)
    pads = [*untouched, *widths[-2::-2], *untouched, *widths[::-2]]
    fill = (
        [] if value is None or (isinstance(value, int | float) and not value) else [operand(value, x.dtype)]
    )
    return emit("Pad", x, pads, *fill, like=out, mode="edge" if mode == "replicate" else mode)


def pad_by_sizes(input: Tensor, pad: Sequence[Size], mode: str = "constant", value: Any = None) -> Tensor:
    """`F.pad` while capturing. PyTorch's own assumes that each symbolic width keeps its sign."""
    if mode == "circular" or isinstance(value, (Tensor, *SYMBOLIC)) or None not in map(fixed, pad):
        return NotImplemented
    shape, widths = list(input.shape), list(pad)
    for axis, before, after in zip(range(-1, -input.ndim - 1, -1), widths[::2], widths[1::2]):
        shape[axis] = _padded_size(shape[axis], before + after)
    return defer(lambda outs, x: _pad(outs[0], x, widths, mode, value), [input], [Form(input.dtype, shape)])[
        0
    ]


_pad = pad  # PyTorch's name for the widths hides it above.


def _padded_size(size: Size, width: Size) -> Size:
    """One that is rounded up to a multiple is written so that PyTorch can see that it is one."""
    term = expression(width)
    if type(term).__name__ in ("Mod", "PythonMod") and term.args[1].is_Integer and term.args[1] > 0:
        step = int(term.args[1])
        if same(width, (step - size % step) % step) or same(width, -size % step):
            return (size + step - 1) // step * step
    return size + width


def _wrapped(x: Tensor, axis: int, before: Size, after: Size) -> Tensor:
    trimmed = [min(fixed(width) or 0, 0) for width in (before, after)]
    x = cut(x, axis, -trimmed[0], x.shape[axis] + sum(trimmed))
    size, before, after = x.shape[axis], before - trimmed[0], after - trimmed[1]
    pieces = [cut(x, axis, size - before, before), x, cut(x, axis, 0, after)]
    return emit_concat(resized(x, axis, before + size + after), pieces, axis)


@rule(aten.constant_pad_nd)
def constant_pad(out: Tensor, x: Tensor, widths: Sequence[Size], value: Any = 0) -> Tensor:
    return pad(out, x, widths, "constant", value)


rule(aten.reflection_pad1d, aten.reflection_pad2d, aten.reflection_pad3d)(partial(pad, mode="reflect"))
rule(aten.replication_pad1d, aten.replication_pad2d, aten.replication_pad3d)(partial(pad, mode="replicate"))


def subscripted(access: Callable[..., Any], x: Tensor, key: Any, *value: Any) -> Any:
    """`x[key]`, or an assignment to it, while capturing. PyTorch's own would fix a symbolic index."""
    items = list(key) if isinstance(key, tuple) else [key]
    if not any(isinstance(item, torch.SymInt) for item in items):
        return NotImplemented
    ranks = list(map(_axes_taken, items))
    ranks = [x.ndim - sum(ranks) if item is ... else rank for item, rank in zip(items, ranks)]
    for at in reversed(range(len(items))):
        if isinstance(items[at], torch.SymInt):
            x = x.select(sum(ranks[:at]), items.pop(at))
    while items and isinstance(items[-1], slice) and items[-1] == slice(None):
        items.pop()
    return access(x, tuple(items), *value) if items or value else x


def _axes_taken(item: Any) -> int:
    if item is None or item is ... or isinstance(item, bool):
        return 0
    return item.ndim if isinstance(item, Tensor) and item.dtype in (torch.bool, torch.uint8) else 1
