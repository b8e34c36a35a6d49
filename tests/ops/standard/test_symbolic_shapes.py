"""Chains of shape operators stay symbolic, and tie a plan to no length."""

import numpy as np
import pytest

from argand import program as p
from argand.ops.standard.arithmetic import Div, Equal, Where
from argand.ops.standard.generators import Range
from argand.ops.standard.indexing import Gather, ScatterND
from argand.ops.standard.movement import Concat, Expand, Slice
from argand.ops.standard.padding import Pad
from argand.ops.standard.selection import NonZero
from argand.ops.standard.shapes import Reshape, ShapeOf
from argand.program.builder import Check, Trace, building
from argand.program.indexing import Measure, Scatter
from argand.program.movement import View
from argand.types import dims, dtypes

BATCH, LENGTH = dims.Symbol("batch", 2).dim, dims.Symbol("length", 9).dim


def vector(*sizes):
    return p.constant(sizes, np.int64)


def counted(start, limit, delta, dtype):
    ends = [p.constant(number, dtype) for number in (start, limit, delta)]
    return Range.lowering(*ends, stash_type=1)


def split_heads(x):
    halved = Div(Gather(ShapeOf(x), vector(2)), vector(2))
    return Reshape(x, Concat(Slice(ShapeOf(x), vector(0), vector(-1)), vector(2), halved, axis=0))


def expand_as_pytorch_does(x):
    shape = vector(4, BATCH, -1, -1)
    return Expand(x, Where(Equal(shape, vector(-1)), vector(1), shape))


def selected(x):
    found = p.transpose(NonZero(x), (1, 0))
    return p.conform(Reshape(found, vector(found.shape[0], -1)), found.shape, "differs")[:0]


CHAINS = [
    (split_heads, (BATCH, LENGTH, 2, 3)),
    (expand_as_pytorch_does, (4, BATCH, LENGTH, 6)),
    (selected, (0, 3)),
    (lambda x: Reshape(x, vector(0, -1)), (BATCH, 6 * LENGTH)),
    (lambda x: Reshape(x, vector(2 * BATCH, -1, 3)), (2 * BATCH, LENGTH, 3)),
    (lambda x: Reshape(x, vector(BATCH * LENGTH, 6)), (BATCH * LENGTH, 6)),
    (lambda x: Slice(x, vector(-1), vector(-(2**63) + 1), vector(1), vector(-1)), (BATCH, LENGTH, 6)),
    (lambda x: Slice(x, vector(0), vector(2**31 - 1), vector(1)), (BATCH, LENGTH, 6)),
    (lambda x: Pad(x, vector(3, 4), None, vector(1), mode="reflect"), (BATCH, LENGTH + 7, 6)),
    (lambda x: counted(0, LENGTH, 1, np.int64), (LENGTH,)),
    (lambda x: counted(0, LENGTH, 2, np.float32), ((LENGTH + 1) // 2,)),
]


def lowered(function, shape):
    with building(Trace()) as block:
        result = function(p.Value(dtypes.FLOAT32, shape))
    return result, [step.primitive for step in block.steps]


@pytest.mark.parametrize(("chain", "shape"), CHAINS)
def test_no_guard_and_no_size_read_at_run_time(chain, shape):
    result, primitives = lowered(chain, (BATCH, LENGTH, 6))
    assert dims.same_shape(result.shape, shape), result
    assert not [each for each in primitives if isinstance(each, Check) and each.message is None]
    assert not [each for each in primitives if isinstance(each, Measure)]


@pytest.mark.parametrize("indices", [[[1, 0], [1, 1]], [[-1, -3], [-1, -2]]])
def test_a_scatter_at_constant_indices_is_a_plain_write(indices):
    updates = p.Value(dtypes.FLOAT32, (2, 4))
    _, primitives = lowered(lambda x: ScatterND(x, p.constant(indices), updates), (2, 3, 4))
    assert not [each for each in primitives if isinstance(each, Scatter)]


def test_a_gather_of_sliding_windows_is_a_view():
    result, primitives = lowered(lambda x: Gather(x, p.constant([[1, 3], [2, 4], [3, 5]]), axis=1), (2, 6, 4))
    assert result.shape == (2, 3, 2, 4)
    assert all(isinstance(each, View) for each in primitives)
