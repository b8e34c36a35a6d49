"""Operators that read a shape, or give the same elements another."""

from collections.abc import Sequence

import numpy as np

from argand import native as xp
from argand.native import axes_of, require
from argand.ops.annotations import T, Tensor
from argand.ops.domains import standard
from argand.types import dims
from argand.types.dims import Dim, Shape


@standard.formula(name="Shape")
def ShapeOf(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor[np.int64]:
    return xp.constant(x.shape[start:end], np.int64)


@standard.formula
def Size(x: Tensor) -> Tensor[np.int64]:
    return xp.constant(x.size, np.int64)


@standard.formula(promoted={"shape": "shape"})
def Reshape(x: Tensor[T], shape: Tensor[np.integer], *, allowzero: bool = False) -> Tensor[T]:
    asked = xp.sizes(shape)
    sizes = [_meaning(asked, axis, x.shape, allowzero) for axis in range(len(asked))]
    if open_axes := [axis for axis, size in enumerate(sizes) if dims.same(size, -1)]:
        require(len(open_axes) == 1, "only one size of a shape may be -1")
        sizes[open_axes[0]] = _remaining(x.shape, [size for size in sizes if not dims.same(size, -1)])
    return xp.reshape(x, sizes)


def _meaning(asked: Shape, axis: int, shape: Shape, allowzero: bool) -> Dim:
    """What an entry of a new shape stands for, where 0 copies the old size and -1 is left open.

    Asking whether a symbolic entry is either of those costs a guard, so it is asked only where it matters.
    """
    size, own = asked[axis], shape[axis] if axis < len(shape) else None
    total = dims.product(shape)
    if not isinstance(size, int) and not isinstance(total, int) and _divides(size, total):
        # It is made of the input's own sizes, so it is 0 only if the input is empty. Copying then gives 0
        # too, or leaves the elements miscounted unless an open size makes up for it.
        zero_is_copied = own is not None and (_divides(size, own) or _multiple(size, own))
        if allowzero or own is None or zero_is_copied or not any(dims.same(other, -1) for other in asked):
            return size
    if size >= (0 if allowzero else 1):
        return size
    if size == -1:
        return -1
    if size != 0:
        raise ValueError(f"the shape {list(asked)} has a size below -1")
    if own is None:
        raise ValueError(f"the shape {list(asked)} copies axis {axis}, which the input lacks")
    return own


def _divides(part: Dim, whole: Dim) -> bool:
    return dims.same(dims.floor_divide(whole, part) * part, whole)


def _multiple(size: Dim, own: Dim) -> bool:
    """Whether `size` is a fixed number of times `own`."""
    return isinstance(dims.floor_divide(size, own), int) and _divides(own, size)


def _remaining(shape: Shape, others: Sequence[Dim]) -> Dim:
    """The size that -1 stands for. As in ORT, the empty axes of both shapes cancel."""
    whole, part = dims.product(shape), dims.product(others)
    if dims.same(part, 0):
        whole, part = (dims.product(n for n in sizes if not dims.same(n, 0)) for sizes in (shape, others))
    if _hides_an_empty_axis(shape, others):
        whole, part = (dims.product(n for n in sizes if n != 0) for sizes in (shape, others))
    if not _divides(part, whole):
        require(part != 0, "a size of -1 is ambiguous beside a size of 0")
    return dims.floor_divide(whole, part)


def _hides_an_empty_axis(shape: Shape, others: Sequence[Dim]) -> bool:
    """Whether one of the `others` is an open size of 0, so that cancelling symbols would go wrong.

    Most often those are whole axes of the input, and then it takes an empty axis among the rest as well.
    """
    given = [size for size in others if not isinstance(size, int) and _is_of_inputs(size)]
    if not given:
        return False
    part, rest = dims.product(given), list(shape)
    for size in others:
        if (axis := next((at for at, own in enumerate(rest) if dims.same(own, size)), None)) is not None:
            del rest[axis]
        elif not isinstance(size, int):
            return bool(part == 0)
    left = dims.product(rest)
    is_plain = _is_of_inputs(left) and _divides(dims.product(others), dims.product(shape))
    return bool(part + left == 0 if is_plain else part == 0)


def _is_of_inputs(size: Dim) -> bool:
    return all(symbol.actual is not None for symbol in dims.symbols(size))


@standard.formula
def Flatten(x: Tensor[T], *, axis: int = 1) -> Tensor[T]:
    require(abs(axis) <= x.ndim, f"axis {axis} is out of range for a tensor of rank {x.ndim}")
    return xp.reshape(x, [dims.product(x.shape[:axis]), dims.product(x.shape[axis:])])


@standard.formula(promoted={"axes": "axes"})
def Squeeze(x: Tensor[T], axes: Tensor[np.integer] | None = None) -> Tensor[T]:
    if axes is None or axes.size == 0:
        return xp.squeeze(x, tuple(axis for axis, size in enumerate(x.shape) if size == 1))
    return xp.squeeze(x, axes_of(xp.integers(axes), x.ndim))


@standard.formula(promoted={"axes": "axes"})
def Unsqueeze(x: Tensor[T], axes: Tensor[np.integer]) -> Tensor[T]:
    return xp.expand_dims(x, xp.integers(axes))
