"""Making tensors, and changing their shape or dtype. These rules serve real and complex tensors alike."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.nodes import Form, Size, defer, emit, emit_all, translator
from argand.pytorch.promote import operand
from argand.pytorch.rules.table import aten, prefer_decomposition, prims, rule
from argand.pytorch.sizes import fixed, same, same_shape
from argand.types.errors import Unsupported
from argand.types.torch_arrays import onnx_dtype

# PyTorch's translations of these make sequences, or fix a rank or a size that is known here.
prefer_decomposition(aten.atleast_1d, aten.atleast_2d, aten.atleast_3d, aten.mH, aten.mT, aten.concat)
prefer_decomposition(aten.concatenate, aten.tile, prims.broadcast_in_dim)


@rule(
    aten.alias, aten.clone, aten.contiguous, aten.detach, aten.detach_, aten.lift_fresh, aten.lift_fresh_copy
)
@rule(aten.resolve_conj, aten.resolve_neg, prims.view_of, prims.clone, prims.device_put)
def identity(out: Tensor, x: Tensor, *_: Any, **__: Any) -> Tensor:
    return x


@rule(aten.dropout, aten.feature_dropout, aten.alpha_dropout, aten.feature_alpha_dropout)
def dropout(out: Tensor, x: Tensor, rate: float, train: bool) -> Tensor:
    return NotImplemented if train and rate else x


@rule(aten.to, aten._to_copy, aten.type_as, prims.convert_element_type)
def cast(out: Tensor, x: Tensor, *_: Any, **__: Any) -> Tensor:
    return emit("Cast", x, like=out, to=onnx_dtype(out.dtype))


@rule(aten.item, aten._local_scalar_dense, aten.is_nonzero)
def item(number: Any, x: Tensor) -> Any:
    translator().learn_number(number, x.reshape(1))
    return number


def filled(out: Tensor, value: Any) -> Tensor:
    return expand(out, operand(value, out.dtype))


def _fill_with(value: int, out: Tensor, *_: Any, **__: Any) -> Tensor:
    return filled(out, value)


rule(aten.ones, aten.ones_like, aten.new_ones)(partial(_fill_with, 1))
rule(aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero)(partial(_fill_with, 0))
rule(aten.empty, aten.empty_like, aten.new_empty)(partial(_fill_with, 0))
rule(aten.empty_strided, aten.empty_permuted, aten.new_empty_strided)(partial(_fill_with, 0))


@rule(aten.full, aten.full_like, aten.new_full, aten.fill, aten.scalar_tensor, prims.fill)
def full(out: Tensor, *args: Any, **_: Any) -> Tensor:
    return filled(out, args[-1])


@rule(aten.copy)
def copy(out: Tensor, target: Tensor, source: Any, *_: Any) -> Tensor:
    return filled(out, source)


@rule(aten.expand, aten.expand_as, aten.broadcast_to)
def expand(out: Tensor, x: Tensor, *_: Any, **__: Any) -> Tensor:
    before = [1] * (out.ndim - x.ndim) + list(x.shape)
    if same_shape(before, out.shape):
        return reshape(out, x)
    return emit("Expand", x, [1 if same(old, new) else new for old, new in zip(before, out.shape)], like=out)


@rule(aten.view.default, aten._unsafe_view, aten.view_as, aten.view_copy.default, aten._reshape_alias)
@rule(aten.reshape, aten.reshape_as, aten.flatten, aten.unflatten, aten.ravel, aten.squeeze, aten.unsqueeze)
@rule(prims.reshape, prims.squeeze, prims.split_dim, prims.collapse, prims.collapse_view)
def reshape(out: Form | Tensor, x: Tensor, *_: Any) -> Tensor:
    if same_shape(x.shape, out.shape):
        return x
    if axes := _added_ones(x.shape, out.shape):
        return emit("Unsqueeze", x, axes, like=out)
    if axes := _added_ones(out.shape, x.shape):
        return emit("Squeeze", x, axes, like=out)
    sizes = [fixed(size) for size in out.shape]
    if 0 in sizes:
        return emit("Reshape", x, out.shape, like=out, allowzero=1)
    if sizes.count(None) == 1:
        return emit("Reshape", x, [-1 if size is None else size for size in sizes], like=out)
    # To Reshape, 0 is the size that the input has on that axis.
    kept = [sizes[axis] is None and same(old, new) for axis, (old, new) in enumerate(zip(x.shape, out.shape))]
    shape = [0 if axis < len(kept) and kept[axis] else size for axis, size in enumerate(out.shape)]
    return emit("Reshape", x, shape, like=out)


def _added_ones(short: Sequence[Size], long: Sequence[Size]) -> list[int] | None:
    """The axes of size 1 that, put into one shape, make the other."""
    remaining, axes = list(short), []
    for axis, size in enumerate(long):
        if remaining and same(size, remaining[0]):
            remaining.pop(0)
        elif same(size, 1):
            axes.append(axis)
        else:
            return None
    return None if remaining else axes


@rule(aten.view.dtype)
def reinterpret(out: Tensor, x: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype == x.dtype:
        return x
    if dtype == x.dtype.to_real():
        return torch.view_as_real(x).reshape(out.shape)
    if dtype.to_real() == x.dtype:
        return torch.view_as_complex(x.reshape(*out.shape, 2))
    raise Unsupported(f"opset 18 cannot read the bits of {x.dtype} as {dtype}")


@rule(aten.permute, prims.transpose)
def permute(out: Tensor, x: Tensor, order: Sequence[int]) -> Tensor:
    return emit("Transpose", x, like=out, perm=[axis % x.ndim for axis in order]) if x.ndim > 1 else x


@rule(aten.transpose.int, aten.t)
def transpose(out: Tensor, x: Tensor, first: int = 0, second: int = -1) -> Tensor:
    order = list(range(max(x.ndim, 1)))
    order[first], order[second] = order[second], order[first]
    return permute(out, x, order)


@rule(aten.cat, prims.cat)
def concatenate(out: Tensor, tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    pieces = [x.to(out.dtype) for x in tensors if x.ndim == out.ndim and not same(x.shape[axis], 0)]
    return emit("Concat", *pieces, like=out, axis=axis) if pieces else filled(out, 0)


@rule(aten.stack)
def stack(out: Tensor, tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concatenate(out, [x.unsqueeze(axis) for x in tensors], axis)


@rule(aten.split, aten.split_with_sizes, aten.chunk, aten.unsafe_split, aten.unsafe_split_with_sizes)
@rule(aten.unsafe_chunk)
def split(outs: Sequence[Form | Tensor], x: Tensor, _: Any, axis: int = 0) -> list[Tensor]:
    if len(outs) == 1:
        return [x]
    return emit_all("Split", x, [out.shape[axis] for out in outs], like=outs, axis=axis)


@rule(aten.unbind)
def unbind(outs: Sequence[Tensor], x: Tensor, axis: int = 0) -> list[Tensor]:
    return [x.select(axis, at) for at in range(len(outs))]


@rule(aten.repeat_interleave.self_int)
def repeat_each_alike(out: Tensor, x: Tensor, count: Size, axis: int | None = None, **_: Any) -> Tensor:
    x, after = (x.flatten(), 1) if axis is None else (x, axis % x.ndim + 1)
    return reshape(out, x.unsqueeze(after).expand(*x.shape[:after], count, *x.shape[after:]))


@rule(aten.repeat)
def repeat(out: Tensor, x: Tensor, repeats: Sequence[Size]) -> Tensor:
    return emit("Tile", x.reshape([1] * (out.ndim - x.ndim) + list(x.shape)), repeats, like=out)


def end_to_end(rows: Tensor, axis: int) -> Tensor:
    """The rows of a tensor, of which there may be none, concatenated along one of their own axes."""
    form, moved = _end_to_end(rows, axis), rows.movedim(0, axis % (rows.ndim - 1))
    if same(rows.shape[1:][axis], 1):
        return reshape(form, moved)
    return emit("Reshape", moved, form.shape, like=form, allowzero=1)


def chained(rows: Tensor, axis: int) -> Tensor:
    """The same while capturing. PyTorch's own reshape would assume that there is a row."""
    return defer(lambda _, x: [end_to_end(x, axis)], [rows], [_end_to_end(rows, axis)])[0]


def _end_to_end(rows: Tensor, axis: int) -> Form:
    shape = list(rows.shape[1:])
    shape[axis] *= rows.shape[0]
    return Form(rows.dtype, shape)
