"""Chains of steps that one of PyTorch's kernels does at once."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from argand.gpu.kernels.products import product, shared_matrix
from argand.gpu.kernels.table import kernel
from argand.gpu.run import Run
from argand.gpu.tensors import unrepeated
from argand.program.builder import compact, prune
from argand.program.control import If, Loop
from argand.program.elementwise import Map
from argand.program.graph import Block, Primitive, Program, Step, Value
from argand.program.layers import Softmax
from argand.program.movement import filling
from argand.program.products import MatMul
from argand.types import dtypes


@dataclass(frozen=True)
class Fused(Primitive):
    name: str
    function: Callable[..., Tensor]


@kernel(Fused)
def _fused(primitive: Fused, step: Step, run: Run, *inputs: Tensor) -> Tensor:
    return primitive.function(*inputs)


def fuse(program: Program) -> Program:
    return prune(_fused_block(program))


def _fused_block(block: Block) -> Block:
    readers = block.readers()
    chains = _Chains({value for step in block.steps for value in step.outputs if readers[value] == 1})
    return replace(block, steps=[chains.fused(step) for step in block.steps])


class _Chains:
    def __init__(self, read_once: set[Value]) -> None:
        self._read_once = read_once

    def fused(self, step: Step) -> Step:
        """The step, or one that also does the work of those that only it reads."""
        match step.primitive:
            case If(branches=(if_true, if_false)) as choice:
                branches = _fused_block(if_true), _fused_block(if_false)
                return replace(step, primitive=replace(choice, branches=branches))
            case Loop(body=body) as loop:
                return replace(step, primitive=replace(loop, body=_fused_block(body)))
            case Map() | MatMul() if dtypes.is_float(step.outputs[0].dtype):
                for rule in (self._activation, self._linear, self._multiply_add, self._attention):
                    if found := rule(step):
                        name, function, *inputs = found
                        return replace(step, primitive=Fused(name, function), inputs=tuple(inputs))
        if step.primitive == MatMul():
            return replace(step, inputs=tuple(map(_packed, step.inputs)))
        return step

    def _operands(self, value: Value, primitive: Primitive) -> tuple[Value, ...]:
        """The inputs of the step that makes `value`, if it is of this kind and nothing else needs it."""
        made = value in self._read_once and value.step and value.step.primitive == primitive
        return value.step.inputs if made and value.step else ()

    def _activation(self, step: Step) -> tuple[Any, ...] | None:
        """`x * sigmoid(x)`, or `x * 0.5 * (1 + erf(x / sqrt(2)))` in any order."""
        if step.primitive != Map("multiply"):
            return None
        for x, gate in _both_ways(step.inputs):
            if self._operands(gate, Map("sigmoid")) == (x,):
                return "silu", functional.silu, x
        for one, other in _both_ways(step.inputs):
            factors = [one, *self._operands(other, Map("multiply"))]
            for gate in factors if len(factors) == 3 else ():
                argument = self._gelu_argument(gate)
                if argument in factors and any(_number(factor) == 0.5 for factor in factors):
                    return "gelu", _gelu, argument
        return None

    def _gelu_argument(self, gate: Value) -> Value | None:
        for one, erf in _both_ways(self._operands(gate, Map("add"))):
            for scaled in self._operands(erf, Map("erf")) if _number(one) == 1 else ():
                x, scale = self._scaled(scaled)
                if math.isclose(scale, math.sqrt(0.5), rel_tol=float(ml_dtypes.finfo(x.dtype).eps)):
                    return x
        return None

    def _scaled(self, value: Value) -> tuple[Value, float]:
        """`value` as another times a number."""
        for x, factor in _both_ways(self._operands(value, Map("multiply"))):
            if number := _number(factor):
                return x, number
        match self._operands(value, Map("divide")):
            case (x, divisor) if number := _number(divisor):
                return x, 1 / number
        return value, 1.0

    def _linear(self, step: Step) -> tuple[Any, ...] | None:
        for made, bias in _both_ways(step.inputs) if step.primitive == Map("add") else ():
            if operands := self._operands(made, MatMul()):
                return "linear", _linear, *operands, bias
        return None

    def _multiply_add(self, step: Step) -> tuple[Any, ...] | None:
        sums: dict[Primitive, list[tuple[Value, ...]]] = {
            Map("add"): _both_ways(step.inputs),
            Map("subtract"): [step.inputs],
        }
        for addend, made in sums.get(step.primitive, ()):
            if (
                made.step
                and (operands := self._operands(made, Map("multiply")))
                and not self._activation(made.step)
            ):
                sign = 1 if step.primitive == Map("add") else -1
                return "multiply-add", partial(torch.addcmul, value=sign), addend, *operands
        return None

    def _attention(self, step: Step) -> tuple[Any, ...] | None:
        """PyTorch's attention gives zeros for a row that is wholly masked, so a mask needs that leave."""
        if step.primitive != MatMul() or step.outputs[0].ndim != 4:
            return None
        weights, v = step.inputs
        for zero_if_masked in (False, True):
            for total in self._operands(weights, Softmax(3, zero_if_masked)):
                masked = _both_ways(self._operands(total, Map("add"))) if zero_if_masked else []
                for scores, *mask in [(total,), *masked]:
                    scores, scale = self._scaled(scores)
                    if scale > 0 and (operands := self._operands(scores, MatMul())):
                        return "attention", partial(_attention, scale=scale), *operands, v, *mask
        return None


def _both_ways(pair: tuple[Value, ...]) -> list[tuple[Value, ...]]:
    return [pair, pair[::-1]] if pair else []


def _number(value: Value) -> float | None:
    """What every element is, if that is one constant."""
    number = filling(value)
    return float(number) if isinstance(number, int | float) else None


def _packed(operand: Value) -> Value:
    """A constant batch of matrices in C order. In another, PyTorch may copy it at every run."""
    if operand.constant is None or math.prod(compact(operand.constant).shape[:-2]) == 1:
        return operand
    packed = np.broadcast_to(np.ascontiguousarray(compact(operand.constant)), operand.constant.shape)
    return Value(operand.dtype, operand.shape, packed)


def _gelu(x: Tensor) -> Tensor:
    if x.is_cpu and x.dtype == torch.float32:  # PyTorch's own is 0.2% off at -4 there, past ONNX's tolerance.
        return (x * math.sqrt(0.5)).erf_().add_(1).mul_(x).mul_(0.5)
    return functional.gelu(x)


def _linear(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
    matrix, row = shared_matrix(b), unrepeated(bias)
    if matrix is None or not a.numel() or row.shape != (*[1] * (a.ndim - 1), b.shape[-1]):
        return product(a, b) + bias
    return functional.linear(a, matrix.T, row.reshape(-1))


def _attention(q: Tensor, keys: Tensor, v: Tensor, mask: Tensor | None = None, *, scale: float) -> Tensor:
    if not v.numel():
        return q.new_zeros((*q.shape[:-1], v.shape[-1]))
    return functional.scaled_dot_product_attention(q, keys.mT, v, mask, scale=scale)
