"""Sequences, which are lists of arrays, and optionals, which are a value or `None`."""

import itertools
from typing import Any

import numpy as np

from argand import native as xp
from argand.native import Value
from argand.ops.annotations import Integer, Subgraph, T, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.standard.helpers import scalar
from argand.types import dims, interrupt
from argand.types.specs import Spec

_LONGEST_NATIVE = 256
"""In a lowering a sequence is a list of values, each with code of its own."""


def _place(position: Data, length: int, last: int) -> int:
    """A position counted from the front, by default the `last` that is allowed."""
    if position is None:
        place = last
    else:
        (place,) = xp.integers(scalar(position, "position"))
    if not -length <= place <= last:
        raise ValueError(f"position {place} is out of range for a sequence of {length}")
    return place + length if place < 0 else place


@standard.formula(since=11)
def SequenceEmpty(*, dtype: type[T] = np.float32) -> list[Tensor[T]]:  # type: ignore[assignment]
    return []


@standard.formula(since=11)
def SequenceConstruct(*tensors: Tensor[T]) -> list[Tensor[T]]:
    return list(tensors)


@standard.formula(since=11)
def SequenceLength(sequence: list[Any]) -> Tensor[np.int64]:
    return xp.constant(len(sequence), np.int64)


@standard.formula(since=11)
def SequenceAt(sequence: list[Tensor[T]], position: Tensor[Integer]) -> Tensor[T]:
    return sequence[_place(position, len(sequence), len(sequence) - 1)]


@standard.formula(since=11)
def SequenceInsert(
    sequence: list[Tensor[T]], tensor: Tensor[T], position: Tensor[Integer] | None = None
) -> list[Tensor[T]]:
    place = _place(position, len(sequence), len(sequence))
    return [*sequence[:place], tensor, *sequence[place:]]


@standard.formula(since=11)
def SequenceErase(sequence: list[Tensor[T]], position: Tensor[Integer] | None = None) -> list[Tensor[T]]:
    place = _place(position, len(sequence), len(sequence) - 1)
    return [*sequence[:place], *sequence[place + 1 :]]


@standard.formula(since=11)
def SplitToSequence(
    x: Tensor[T], split: Tensor[Integer] | None = None, *, axis: int = 0, keepdims: bool = True
) -> list[Tensor[T]]:
    length = x.shape[xp.axis_of(axis, x.ndim)]
    if split is None or split.ndim == 0:
        (step,) = (1,) if split is None else xp.integers(split)
        xp.require(step >= 1, f"split is {step}, and should be positive")
        count = dims.ceil_divide(length, step)
        if not isinstance(count, int) or (isinstance(x, Value) and count > _LONGEST_NATIVE):
            raise xp.Decline("the sequence is long, or its length varies")
        sizes = [dims.minimum(step, length - at * step) for at in range(count)]
    else:
        sizes = list(xp.sizes(split))
        for size in sizes:
            xp.require(size >= 0, "a size in split is negative")
        xp.require(sum(sizes) == length, "the sizes in split do not add up to the length of the axis")
    parts = [xp.narrow(x, axis, end - size, size) for size, end in zip(sizes, itertools.accumulate(sizes))]
    return [xp.squeeze(part, axis) for part in parts] if split is None and not keepdims else parts


@standard.formula(since=11)
def ConcatFromSequence(sequence: list[Tensor[T]], *, axis: int, new_axis: bool = False) -> Tensor[T]:
    if not sequence:
        raise ValueError("the sequence is empty, so the result has no shape")
    return xp.stack(sequence, axis) if new_axis else xp.concatenate(sequence, axis)


@standard.formula(since=17)
def SequenceMap(sequence: list[Tensor], *others: Any, body: Subgraph) -> tuple[list[Tensor], ...]:
    if any(isinstance(other, list) and len(other) != len(sequence) for other in others):
        raise ValueError("the sequences differ in length")
    results: tuple[list[Tensor], ...] = tuple([] for _ in body.outputs)
    for at, item in enumerate(sequence):
        interrupt.check()
        outputs = body(item, *(other[at] if isinstance(other, list) else other for other in others))
        for result, output in zip(results, outputs):
            result.append(output)
    return results


@standard.op(since=15)
def Optional(x: Any | None = None, *, type: Spec | None = None) -> Any | None:
    return x


@standard.formula(since=15)
def OptionalHasElement(x: Any | None = None) -> Tensor[np.bool_]:
    return xp.constant(x is not None)


@standard.formula(since=15)
def OptionalGetElement(x: Any | None) -> Any:
    if x is None:
        raise ValueError("the optional is empty. Test it with OptionalHasElement first")
    return x
