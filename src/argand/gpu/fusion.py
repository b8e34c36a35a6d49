"""Chains of steps that one of PyTorch's kernels does at once."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import ml_dtypes
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from argand.gpu.library.products import product, shared_matrix
from argand.gpu.library.table import kernel
from argand.gpu.run import Run
from argand.gpu.tensors import copied, unrepeated
from argand.program.builder import compact, emit, emit_for
from argand.program.elementwise import Map
from argand.program.graph import Primitive, Program, Step, Value
from argand.program.layers import Softmax
from argand.program.movement import transpose
from argand.program.patterns import Number, Op, Pattern, Var, refuse_unless, rewrite, rule
from argand.types import dtypes


@dataclass(frozen=True)
class Fused(Primitive):
    name: str
    call: Callable[..., Tensor]

    @property
    def label(self) -> str:
        return self.name


@kernel(Fused)
def _fused(primitive: Fused, step: Step, run: Run, *inputs: Tensor) -> Tensor:
    return primitive.call(*inputs)


def fuse(program: Program) -> Program:
    return rewrite(program, _silu, _gelu, _linear, _multiply_add, attention, _packed_weights)


def _call(name: str, function: Callable[..., Tensor], step: Step, *inputs: Value) -> Value:
    refuse_unless(dtypes.is_float(step.outputs[0].dtype), "it is not of floats")
    return emit_for(step, Fused(name, function), inputs)[0]


def _scaled(x: Pattern) -> Pattern:
    return x * Number("factor") | x / Number("divisor")


_X, _A, _B = Var("x"), Var("a"), Var("b")
_GATE = Op("erf", _scaled(_X)) + 1
_PRODUCT = Op("MatMul", _A, _B)
_SCORES = _scaled(_PRODUCT) | _PRODUCT


@rule(Op("multiply", _X, Op("sigmoid", _X), name="step"), exclusive=True)
def _silu(step: Step, x: Value) -> Value:
    return _call("silu", functional.silu, step, x)


_FACTORS: list[tuple[Pattern, Pattern | float]] = [(_X * 0.5, _GATE), (_X * _GATE, 0.5), (_GATE * 0.5, _X)]


@rule(*(Op("multiply", *pair, name="step") for pair in _FACTORS), exclusive=True)
def _gelu(step: Step, x: Value, factor: float = 1, divisor: float = 1) -> Value:
    """`x * 0.5 * (1 + erf(x / sqrt(2)))` in any order."""
    precision = float(ml_dtypes.finfo(x.dtype).eps)
    refuse_unless(math.isclose(factor, divisor * math.sqrt(0.5), rel_tol=precision), "the scale is not 1/√2")
    return _call("gelu", _exact_gelu, step, x)


@rule(Op("add", _PRODUCT, Var("bias"), name="step"), exclusive=True)
def _linear(step: Step, a: Value, b: Value, bias: Value) -> Value:
    return _call("linear", _product_and_bias, step, a, b, bias)


@rule(*(Op(kind, _X, Var("product", _A * _B), name="step") for kind in ("add", "subtract")), exclusive=True)
def _multiply_add(step: Step, x: Value, a: Value, b: Value, product: Value) -> Value:
    refuse_unless(not (product.step and isinstance(product.step.primitive, Fused)), "it is an activation")
    sign = 1 if step.primitive == Map("add") else -1
    return _call("multiply-add", partial(torch.addcmul, value=sign), step, x, a, b)


@rule(
    Op("MatMul", Op("Softmax", _SCORES | _SCORES + Var("mask"), name="softmax"), Var("v"), name="step"),
    exclusive=True,
)
def attention(step: Step, softmax: Step, factor: float = 1, divisor: float = 1, **inputs: Value) -> Value:
    assert isinstance(softmax.primitive, Softmax)
    (a, b, v), mask = map(inputs.pop, "abv"), inputs
    refuse_unless(v.ndim == 4 and softmax.primitive.axis == 3, "it is not over the last of four axes")
    refuse_unless(softmax.primitive.zero_if_masked or not mask, "PyTorch gives zeros for a wholly masked row")
    refuse_unless(factor * divisor > 0, "the scale is not positive")
    (batch, heads, length, width), attend = step.outputs[0].shape, partial(_attend, scale=factor / divisor)
    y = emit(Fused("attention", attend), [a, b, v, *mask.values()], v.dtype, [batch, length, heads, width])
    return transpose(y, [0, 2, 1, 3])


@rule(Op("MatMul", _A, _B, name="step"), optional=False)
def _packed_weights(step: Step, a: Value, b: Value) -> Value:
    return emit_for(step, step.primitive, [_packed(a), _packed(b)])[0]


def _packed(operand: Value) -> Value:
    """A constant batch of matrices in C order. In another, PyTorch may copy it at every run."""
    if operand.constant is None or math.prod(compact(operand.constant).shape[:-2]) == 1:
        return operand
    packed = np.broadcast_to(np.ascontiguousarray(compact(operand.constant)), operand.constant.shape)
    return Value(operand.dtype, operand.shape, packed)


def _exact_gelu(x: Tensor) -> Tensor:
    if x.is_cpu and x.dtype == torch.float32:  # PyTorch's own is 0.2% off at -4 there, past ONNX's tolerance.
        return (x * math.sqrt(0.5)).erf_().add_(1).mul_(x).mul_(0.5)
    return functional.gelu(x)


def _product_and_bias(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
    matrix, row = shared_matrix(b), unrepeated(bias)
    if matrix is None or not a.numel() or row.shape != (*[1] * (a.ndim - 1), b.shape[-1]):
        return product(a, b) + bias
    return functional.linear(a, matrix.T, row.reshape(-1))


def _attend(q: Tensor, keys: Tensor, v: Tensor, mask: Tensor | None = None, *, scale: float) -> Tensor:
    """The result has its heads inside its positions, which is how the fused kernels lay it out."""
    if not v.numel():
        return q.new_zeros((*q.shape[:-1], v.shape[-1])).transpose(1, 2)
    q, k, v = map(_aligned, (q, keys.mT, v))
    mask = None if mask is None else _aligned(mask)
    return functional.scaled_dot_product_attention(q, k, v, mask, scale=scale).transpose(1, 2)


def _aligned(x: Tensor) -> Tensor:
    """The fused kernels load 16 bytes at once, and stop on rows that start elsewhere, as a slice's may."""
    rows = unrepeated(x)
    strides = [stride * x.itemsize for stride, size in zip(rows.stride()[:-1], rows.shape) if size > 1]
    are_whole = rows.is_contiguous() or (rows.stride(-1) == 1 and not any(stride % 16 for stride in strides))
    return x if are_whole and not x.data_ptr() % 16 else copied(rows).expand(x.shape)
