"""The composites that runtimes have kernels for, written whole where their operands allow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from argand.lift.terms import Terms
from argand.model.draft import Term
from argand.program import Value
from argand.program.builder import compact
from argand.program.graph import Array, Step
from argand.program.layers import Recurrent
from argand.program.movement import Broadcast, Slice
from argand.types import dims
from argand.types.dtypes import FLOAT32, INT32

UINT8 = np.dtype(np.uint8)


def _repeated(x: Value, rank: int) -> Array | None:
    """The constant of this rank that a value repeats along its first axes, if it does."""
    if x.step and isinstance(x.step.primitive, Broadcast):
        x = x.step.inputs[0]
    if x.constant is None or x.ndim < rank or set(compact(x.constant).shape[: x.ndim - rank]) - {1}:
        return None
    return x.constant[(0,) * (x.ndim - rank)] if x.constant.size else None


def _in_order(x: Value) -> Value:
    """A sequence as it was before it was turned round, for a layer that runs backwards."""
    if x.step and isinstance(cut := x.step.primitive, Slice) and cut.region.steps == (-1, 1, 1):
        return x.step.inputs[0] if dims.same_shape(x.shape, x.step.inputs[0].shape) else x
    return x


def _projection(x: Value) -> tuple[Value, Array, Array] | None:
    """`x` as `sequence @ weights + bias`. ONNX's recurrent layers do that themselves."""
    product = x.step.inputs[0].step if x.step and x.step.primitive.label == "add" else None
    if not (x.step and product and product.primitive.label == "MatMul"):
        return None
    weights, bias = _repeated(product.inputs[1], 2), _repeated(x.step.inputs[1], 1)
    return None if weights is None or bias is None else (product.inputs[0], weights, bias)


def has_layer(inputs: Sequence[Value]) -> bool:
    """ORT has them for float32 alone, and dies of an empty sequence or batch."""
    x, weights, bias = inputs[:3]
    is_filled = all(dims.nonnegative(size - 1) for size in x.shape)
    is_known = weights.constant is not None and bias.constant is not None
    return x.dtype == FLOAT32 and is_filled and is_known and _projection(_in_order(x)) is not None


def recurrent(t: Terms, layer: Recurrent, step: Step) -> list[Term]:
    d, (x, weights, bias, *states) = t.draft, step.inputs
    projection = _projection(_in_order(x))
    assert projection and weights.constant is not None and bias.constant is not None
    sequence, own_weights, own_bias = projection
    parameters = own_weights.T, weights.constant.T, np.concatenate([own_bias, bias.constant])
    rows = t.term(sequence)
    if _in_order(x) is not x:
        rows = d.op("Slice", rows, [-1], [-dims.LARGEST], [0], [-1])
    inputs = [rows, *(d.constant(each[None]) for each in parameters), None]
    inputs += (d.expand_dims(t.term(state), 0) for state in states)
    settings: dict[str, Any] = (
        {} if layer.cell == "lstm" else {"linear_before_reset": int(layer.cell == "gru")}
    )
    op_type, results = "LSTM" if layer.cell == "lstm" else "GRU", [FLOAT32] * len(step.outputs)
    every, *last = d.ops(op_type, inputs, results, hidden_size=weights.shape[0], **settings)
    return [*(d.squeeze(state, 0) for state in last), d.squeeze(every, 1)]


def has_integer_product(inputs: Sequence[Value]) -> bool:
    """ORT takes one zero point for the left side, and one for each column of a matrix on the right."""
    a, b, a_zero, b_zero = inputs
    is_by_column = b_zero.ndim == 1 and _repeated(b, 2) is not None
    is_filled = dims.nonnegative(a.shape[-1] - 1)
    return is_filled and dims.same(a_zero.size, 1) and (dims.same(b_zero.size, 1) or is_by_column)


def integer_product(t: Terms, a: Value, b: Value, a_zero: Value, b_zero: Value) -> Term:
    """Both sides are made unsigned: without VNNI, ORT's product of unsigned by signed saturates."""
    d, matrix = t.draft, _repeated(b, 2)

    def unsigned(x: Term) -> Term:
        if x.dtype == UINT8:
            return x
        if x.constant is not None:
            return d.constant(x.constant.astype(INT32) + 128, UINT8)
        return d.cast(d.cast(x, INT32) + 128, UINT8)

    zeros = (
        t.reshaped(t.term(x), x.shape, () if dims.same(x.size, 1) else x.shape) for x in (a_zero, b_zero)
    )
    operands = t.term(a), t.term(b) if matrix is None else d.constant(matrix), *zeros
    return d.op("MatMulInteger", *map(unsigned, operands), dtype=INT32)


def filtered(t: Terms, x: Value, forward: Value, feedback: Value, state: Value) -> list[Term]:
    """The operands of `ai.argand`'s Filter, whose denominators begin with their 1."""
    d = t.draft
    whole = d.op("Pad", t.term(feedback), [0, 0, 1, 0, 0, 0], d.constant(1, x.dtype))
    return [t.term(x), t.term(forward), whole, t.term(state)]
