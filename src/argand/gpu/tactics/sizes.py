"""Sizes, as a GPU's plans are tuned for them."""

from __future__ import annotations

from collections.abc import Iterable

from argand.program.builder import compact
from argand.program.graph import Value
from argand.program.movement import Broadcast
from argand.types import dims
from argand.types.dims import Dim, Shape

_LEAST_OPEN = 256


def typical(*sizes: Dim) -> int:
    """Their product. An open one counts as fairly large, lest a short first run leave it to one block."""
    return dims.hint(dims.product(n if isinstance(n, int) else max(dims.hint(n), _LEAST_OPEN) for n in sizes))


def powers_of_two(most: int) -> Iterable[int]:
    """From 1 to the first that reaches `most`."""
    return (1 << bits for bits in range((max(most, 1) - 1).bit_length() + 1))


def held_shape(x: Value) -> Shape:
    """Its shape, with 1 on each axis that only repeats."""
    if x.constant is not None:
        return compact(x.constant).shape
    return x.step.inputs[0].shape if x.step and isinstance(x.step.primitive, Broadcast) else x.shape


def unrepeated(x: Value) -> Value:
    """The value in that shape."""
    if x.constant is not None:
        return x[tuple(map(slice, held_shape(x)))]
    return x.step.inputs[0] if x.step and isinstance(x.step.primitive, Broadcast) else x
