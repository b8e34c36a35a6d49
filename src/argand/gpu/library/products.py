"""Matrix products and convolutions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from argand.gpu.library.table import kernel
from argand.gpu.run import Run
from argand.gpu.tensors import unrepeated
from argand.program.graph import Step
from argand.program.passes.convolutions import may_be_transformed
from argand.program.products import Conv, ConvTranspose, IntegerMatMul, MatMul

_EXACT_BITS = 46
"""float64 holds 53. The rest allow for convolution algorithms that round on the way."""

DEEPEST_IN_FLOAT32 = 1 << 15
"""Deeper than any layer of a network. The libraries' float32 sums drift beyond it."""


@kernel(MatMul)
def _matmul(_: MatMul, step: Step, run: Run, a: Tensor, b: Tensor) -> Tensor:
    return product(a, b) if a.is_floating_point() else _on_integers(product, a, b, a.shape[-1])


def product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, as one large product if the whole batch shares `b`."""
    if a.dtype == torch.float32 and a.shape[-1] > DEEPEST_IN_FLOAT32:
        return product(a.double(), unrepeated(b).double().expand(b.shape)).float()
    return a @ matrix if (matrix := shared_matrix(b)) is not None else a @ b


def shared_matrix(b: Tensor) -> Tensor | None:
    if all(size == 1 or (size and not stride) for size, stride in zip(b.shape[:-2], b.stride())):
        return b[(0,) * (b.ndim - 2)] if b.ndim > 2 else b
    return None


@kernel(IntegerMatMul)
def _integer_matmul(
    _: IntegerMatMul, step: Step, run: Run, a: Tensor, b: Tensor, a_zero: Tensor, b_zero: Tensor
) -> Tensor:
    centred = (unrepeated(b).double() - unrepeated(b_zero)).expand(b.shape)
    return product(a.double() - a_zero, centred).long().int()


def _on_integers(bilinear: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor, depth: int) -> Tensor:
    """A product of integers, which CUDA lacks, from exact ones in float64 of a few bits at a time."""
    width, bits = torch.iinfo(a.dtype).bits, (_EXACT_BITS - depth.bit_length()) // 2
    left, right = (
        {shift: ((x.long() >> shift) & ((1 << bits) - 1)).double() for shift in range(0, width, bits)}
        for x in (a, b)
    )
    first, *others = (
        bilinear(left[one], right[other]).round().long() << (one + other)
        for one in left
        for other in right
        if one + other < width
    )
    return sum(others, first).to(a.dtype)


@kernel(Conv)
def _conv(primitive: Conv, step: Step, run: Run, x: Tensor, weights: Tensor) -> Tensor:
    shape = run.sizes(step.outputs[0].shape)
    if not (x.numel() and weights.numel()):
        return x.new_zeros(shape)
    pads = [run.sizes(ends) for ends in primitive.pads]
    even = [max(min(ends), 0) for ends in pads]  # What the library can add by itself.
    x = _padded(x, [[end - both for end in ends] for ends, both in zip(pads, even)])
    convolve = partial(_convolve, primitive=primitive, padding=even, tf32=run.tf32)
    if x.is_floating_point():
        return convolve(x, weights)
    return _on_integers(convolve, x, weights, math.prod(weights.shape[1:]))


def _padded(x: Tensor, widths: Sequence[Sequence[int]]) -> Tensor:
    flat = [end for ends in reversed(widths) for end in ends]
    if any(end > 0 for end in flat):
        x = functional.pad(x, [max(end, 0) for end in flat])
    for axis, (before, after) in enumerate(widths, 2):
        if min(before, after) < 0:
            x = x.narrow(axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    return x


def _convolve(x: Tensor, weights: Tensor, primitive: Conv, padding: Sequence[int], tf32: bool) -> Tensor:
    strides, dilations = primitive.strides, primitive.dilations
    if x.dtype == torch.float32 and math.prod(weights.shape[1:]) > DEEPEST_IN_FLOAT32:
        return _convolve(x.double(), weights.double(), primitive, padding, tf32).float()
    if len(strides) <= 3:
        return _by_library(x, weights, primitive, padding, tf32)
    # The libraries stop at three axes, so the first one's taps join the channels, and its places the batch.
    x = _padded(x, [[padding[0]] * 2, *[[0, 0]] * (len(strides) - 1)])
    reach = dilations[0] * (weights.shape[2] - 1) + 1
    rows = x.unfold(2, reach, strides[0])[..., :: dilations[0]].movedim((2, -1), (1, 3))
    inner = replace(primitive, strides=strides[1:], dilations=dilations[1:], pads=primitive.pads[1:])
    y = _convolve(rows.flatten(2, 3).flatten(0, 1), weights.flatten(1, 2), inner, padding[1:], tf32)
    return y.unflatten(0, rows.shape[:2]).movedim(1, 2)


def _by_library(
    x: Tensor, weights: Tensor, conv: Conv | ConvTranspose, padding: Sequence[int], tf32: bool
) -> Tensor:
    transposed, extra = isinstance(conv, ConvTranspose), [0] * len(padding)
    operands = x, weights, None, conv.strides, padding, conv.dilations, transposed, extra, conv.groups
    # cuDNN may choose Winograd's form or an FFT. Only this call can do without it, or be told about TF32.
    forgiving, cudnn = isinstance(conv, Conv) and conv.forgiving, torch.backends.cudnn
    allowed = cudnn.enabled and (forgiving or not may_be_transformed(conv.strides, tuple(weights.shape)))
    deterministic = cudnn.deterministic or torch.are_deterministic_algorithms_enabled()
    return torch._convolution(*operands, cudnn.benchmark, deterministic, allowed, tf32)


@kernel(ConvTranspose)
def _conv_transpose(
    primitive: ConvTranspose, step: Step, run: Run, x: Tensor, weights: Tensor, bias: Tensor
) -> Tensor:
    zeros = [0] * len(primitive.strides)
    if x.numel() and weights.numel():
        full = _by_library(x, weights, primitive, zeros, run.tf32)
        y = _padded(full, [[-end for end in run.sizes(ends)] for ends in primitive.crops])
    else:
        y = x.new_zeros(run.sizes(step.outputs[0].shape))
    return y + bias.reshape(len(bias), *[1] * len(zeros))
