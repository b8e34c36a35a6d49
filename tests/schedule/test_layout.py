"""Views as offsets, the order of a result's axes, and the shape of a loop nest."""

import itertools

import numpy as np
import pytest

from argand import program as p
from argand.schedule import nests
from argand.schedule.ir import Position
from argand.schedule.layout import regroup
from argand.types import dims
from tests.cpu.programs import open_size
from tests.schedule.support import scheduled, total, work


@pytest.mark.parametrize(
    ("view", "columns", "copy"),
    [
        (lambda x: p.transpose(x, [1, 0]), 6, "b1[4*i0 + i1] = b0[i0 + 6*i1]"),
        (lambda x: x[1:, ::-2], 6, "b1[3*i0 + i1] = b0[6*i0 - 2*i1 + 11]"),
        (lambda x: p.reshape(x, [3, 8]), 6, "b1[8*i0 + i1] = b0[8*i0 + i1]"),
        (lambda x: p.windows(x, [3], [2]), 6, "b1[6*i0 + 3*i1 + i2] = b0[6*i0 + 2*i1 + i2]"),
        (lambda x: p.broadcast_to(x[:, :1], [4, 5]), 6, "b1[5*i0 + i1] = b0[6*i0]"),
        (lambda x: p.reshape(p.transpose(x, [1, 0]), [24]), 6, "b1[i0] = b0[-23*floordiv(i0, 4) + 6*i0]"),
        (lambda x: p.transpose(x, [1, 0])[1:], open_size("n", 5), "b1[4*i0 + i1] = b0[i0 + i1*n + 1]"),
    ],
)
def test_a_view_is_only_another_offset(view, columns, copy):
    assert work(scheduled(view, (4, columns))) == copy


@pytest.mark.parametrize(("follow", "offset"), [(True, "i0 + 8*i1"), (False, "4*i0 + i1")])
def test_a_result_lies_as_its_largest_operand_does(follow, offset):
    def function(x, row):
        y = p.transpose(x, [1, 0]) / row
        return total(y), total(y, 0)

    first, *_ = work(scheduled(function, (4, 8), (4,), follow_layout=follow)).splitlines()
    assert first == f"b4[{offset}] = divide(b0[i0 + 8*i1], b1[i1])"


SHAPES = [(24,), (4, 6), (6, 4), (2, 3, 4), (1, 24, 1), (2, 1, 12), (3, 2, 2, 2)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_reshape_keeps_each_element(shape):
    for new, index in itertools.product(SHAPES, np.ndindex(shape)):
        assert regroup(index, shape, new) == np.unravel_index(np.ravel_multi_index(index, shape), new)


@pytest.mark.parametrize(
    ("extents", "offset", "shaped"),
    [
        ((24,), lambda i: i // 4 + 6 * (i % 4), [6, 4]),
        ((24,), lambda i: i // 5, [24]),
        ((4, 6), lambda i, j: 6 * i + j, [24]),
        ((4, 6), lambda i, j: 7 * i + j, [4, 6]),
        ((2, 12), lambda i, j: 30 * i + 10 * (j // 4) + j % 4, [6, 4]),
    ],
)
def test_axes_are_split_to_be_rid_of_divisions_and_then_merged(extents, offset, shaped):
    index = nests.new_index(extents)
    axes, position = nests.merge(*nests.split(nests.axes_in(index), Position(offset(*index))))
    assert [axis.extent for axis in axes] == shaped
    visited = [dims.substitute(position.dim, dict(zip(axes, at))) for at in np.ndindex(*shaped)]
    assert visited == [offset(*at) for at in np.ndindex(extents)]
