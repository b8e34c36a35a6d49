"""Which products and layers are left to PyTorch's libraries."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from argand import program as p
from argand.gpu import fusion, recurrent
from argand.gpu.library.products import DEEPEST_IN_FLOAT32
from argand.gpu.tactics.sizes import held_shape, typical, unrepeated
from argand.program.builder import emit
from argand.program.graph import Program, Step, Value
from argand.program.layers import Recurrent
from argand.program.patterns import Op, Var, refuse_unless, rewrite, rule
from argand.program.products import Conv, ConvTranspose, IntegerMatMul
from argand.program.rebuild import decompose
from argand.program.steering import pays
from argand.types import dims, dtypes

# A generated product loads an operand for each multiplication or two, where the libraries use registers.
# These are estimates of where that costs less than a further launch and a further pass over memory.
_TINY = 1 << 22
_MODEST = 1 << 26
"""Multiply-adds."""
_THIN = 16
"""Multiply-adds for each element that is read or written."""
_CACHED_BYTES = 1 << 16


def is_small(step: Step) -> bool:
    """Whether a product or a convolution is best made a sum in a generated kernel."""
    (a, b), y = map(held_shape, step.inputs[:2]), step.outputs[0].shape
    if isinstance(step.primitive, Conv | ConvTranspose):
        work = typical(*(y if isinstance(step.primitive, Conv) else a), *b[1:])
        reused = typical(*b) // step.primitive.groups
    else:
        work, reused = typical(*y, step.inputs[0].shape[-1]), min(typical(*a[-2:]), typical(*b[-2:]))
    is_thin = work <= _THIN * (typical(*a) + typical(*b) + typical(*y))
    return (
        work <= _TINY
        or is_thin
        or (work <= _MODEST and reused * step.inputs[1].dtype.itemsize <= _CACHED_BYTES)
    )


def is_generated(step: Step) -> bool:
    return pays("generated_product", is_small(step))


def is_left_whole(step: Step) -> bool:
    """Whether a composite goes to the library."""
    if isinstance(step.primitive, ConvTranspose):
        suits = len(step.primitive.strides) <= 3 and dtypes.is_float(step.outputs[0].dtype)
        return suits and not is_generated(step)
    return isinstance(step.primitive, IntegerMatMul) and not is_generated(step)


def with_library_layers(program: Program) -> Program:
    """Recurrent layers, attention and linear layers, each as one call."""
    program = recurrent.with_whole_layers(decompose(program, _stays_a_layer))
    return rewrite(program, fusion.attention, _linear)


def _stays_a_layer(step: Step) -> bool:
    """A single step is a few thin products, and a narrow layer's loop fits inside one kernel."""
    if not isinstance(step.primitive, Recurrent):
        return True
    sequence, weights = step.inputs[:2]
    is_narrow = typical(*weights.shape) * weights.dtype.itemsize <= _CACHED_BYTES
    return not pays("generated_recurrence", is_narrow or dims.same(sequence.shape[0], 1))


@rule(Op("add", Op("MatMul", Var("a"), Var("b"), name="product"), Var("bias"), name="step"), exclusive=True)
def _linear(step: Step, product: Step, a: Value, b: Value, bias: Value) -> Value:
    y, row = step.outputs[0], unrepeated(bias)
    refuse_unless(dtypes.is_float(y.dtype) and not is_small(product), "its product is not cuBLAS's")
    refuse_unless(dims.nonnegative(DEEPEST_IN_FLOAT32 - a.shape[-1]), "its sums may be too long")
    refuse_unless(dims.same_shape(y.shape, product.outputs[0].shape), "its product is broadcast")
    refuse_unless(dims.same_shape(row.shape, (*[1] * (y.ndim - 1), y.shape[-1])), "the bias is no row")
    matrices = flattened(a, b)
    refuse_unless(matrices, "the batch shares no matrix")
    operands, shape = [p.reshape(row, y.shape[-1:]), *matrices], (matrices[0].shape[0], y.shape[-1])
    return p.reshape(emit(fusion.Fused("linear", torch.addmm), operands, y.dtype, shape), y.shape)


def flattened(a: Value, b: Value) -> Sequence[Value]:
    """A product's operands as two matrices, if the whole batch shares `b`."""
    if not dims.same(dims.product((shared := unrepeated(b)).shape[:-2]), 1):
        return ()
    matrix = p.broadcast_to(p.reshape(shared, shared.shape[-2:]), b.shape[-2:])
    return p.reshape(a, [dims.product(a.shape[:-1]), a.shape[-1]]), matrix
