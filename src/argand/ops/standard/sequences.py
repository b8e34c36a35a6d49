"""Sequences, which are lists of arrays, and optionals, which are a value or `None`."""

from typing import Any

import numpy as np

from argand import program as p
from argand.ops.annotations import Integer, Subgraph, T, Tensor
from argand.ops.domains import standard
from argand.ops.formula import formula
from argand.program import Value
from argand.types import interrupt
from argand.types.specs import Spec


def _place(position: Tensor, length: int, last: int) -> int:
    """A position counted from the front. `last` is the largest that is allowed."""
    if position.size != 1 or not -length <= position.item() <= last:
        raise ValueError(f"position {position.tolist()} is out of range for a sequence of {length}")
    return position.item() + (length if position.item() < 0 else 0)


@standard.op(since=11)
def SequenceEmpty(*, dtype: type[T] = np.float32) -> list[Tensor[T]]:  # type: ignore[assignment]
    return []


@standard.op(since=11)
def SequenceConstruct(*tensors: Tensor[T]) -> list[Tensor[T]]:
    return list(tensors)


@standard.op(since=11)
def SequenceLength(sequence: list[Any]) -> Tensor[np.int64]:
    return np.array(len(sequence), np.int64)


@standard.op(since=11)
def SequenceAt(sequence: list[Tensor[T]], position: Tensor[Integer]) -> Tensor[T]:
    return sequence[_place(position, len(sequence), len(sequence) - 1)]


@standard.op(since=11)
def SequenceInsert(
    sequence: list[Tensor[T]], tensor: Tensor[T], position: Tensor[Integer] | None = None
) -> list[Tensor[T]]:
    place = len(sequence) if position is None else _place(position, len(sequence), len(sequence))
    return [*sequence[:place], tensor, *sequence[place:]]


@standard.op(since=11)
def SequenceErase(sequence: list[Tensor[T]], position: Tensor[Integer] | None = None) -> list[Tensor[T]]:
    place = _place(np.array(-1) if position is None else position, len(sequence), len(sequence) - 1)
    return [*sequence[:place], *sequence[place + 1 :]]


@standard.op(since=11)
def SplitToSequence(
    x: Tensor[T], split: Tensor[Integer] | None = None, *, axis: int = 0, keepdims: bool = True
) -> list[Tensor[T]]:
    axis = p.axis_of(axis, x.ndim)
    length, before = x.shape[axis], (slice(None),) * axis
    if split is None and not keepdims:
        return [x[(*before, at, ...)] for at in range(length)]
    if split is None or split.ndim == 0:
        step = 1 if split is None else int(split)
        if step < 1:
            raise ValueError(f"split is {step}, and should be positive")
        return [x[(*before, slice(start, start + step))] for start in range(0, length, step)]
    if split.ndim != 1 or (split < 0).any() or split.sum() != length:
        raise ValueError(f"split is {split.tolist()}, and should be sizes that add up to {length}")
    return [x[(*before, slice(end - size, end))] for size, end in zip(split, np.cumsum(split))]


@standard.op(since=11)
def ConcatFromSequence(sequence: list[Tensor[T]], *, axis: int, new_axis: bool = False) -> Tensor[T]:
    if not sequence:
        raise ValueError("the sequence is empty, so the result has no shape")
    return np.stack(sequence, axis) if new_axis else np.concatenate(sequence, axis)


@standard.op(since=17)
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


@standard.op(since=15)
def OptionalHasElement(x: Any | None = None) -> Tensor[np.bool_]:
    return np.array(x is not None)


@OptionalHasElement.lower
def _has_element(x: Value | None) -> Value:
    return p.constant(x is not None)


@formula
@standard.op(since=15)
def OptionalGetElement(x: Any | None) -> Any:
    if x is None:
        raise ValueError("the optional is empty. Test it with OptionalHasElement first")
    return x
