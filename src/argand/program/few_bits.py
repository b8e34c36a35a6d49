"""Products whose weights are a few bits each, and stay so until they are multiplied."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from argand.program.builder import emit
from argand.program.elementwise import cast, right_shift
from argand.program.graph import Composite, Value
from argand.program.movement import reshape, stack, transpose
from argand.types import dtypes


@dataclass(frozen=True)
class NarrowMatMul(Composite):
    """`[rows, blocks, block]` by weights that have a scale and a zero for each column and block.

    The inputs are that left side, the uint8 codes `[columns, blocks, block * bits / 8]` with a byte's first
    field in its lowest bits, and the float32 scales and uint8 zeros `[columns, blocks]`. An int8 left side
    has a fifth input, its own scales `[rows, blocks]`.
    """

    bits: int

    def decompose(self, a: Value, codes: Value, scales: Value, zeros: Value, *a_scales: Value) -> Value:
        fields = [right_shift(codes, at) & ((1 << self.bits) - 1) for at in range(0, 8, self.bits)]
        steps = cast(reshape(stack(fields, -1), [*scales.shape, a.shape[2]]), np.float32)
        weights = (steps - cast(zeros, np.float32)[..., None]) * scales[..., None]
        return _rows(in_floats(a, *a_scales)) @ transpose(_rows(weights), [1, 0])


def in_floats(a: Value, scales: Value | None = None) -> Value:
    return a if scales is None else cast(a, np.float32) * scales[..., None]


def _rows(x: Value) -> Value:
    return reshape(x, [x.shape[0], x.shape[1] * x.shape[2]])


def narrow_matmul(bits: int, a: Value, codes: Value, *rest: Any) -> Value:
    """See `NarrowMatMul`."""
    return emit(NarrowMatMul(bits), [a, codes, *rest], dtypes.FLOAT32, [a.shape[0], codes.shape[0]])
