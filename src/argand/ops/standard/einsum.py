"""Einstein summation, as diagonals, sums and matrix products."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from argand import native as xp
from argand.native import require
from argand.ops.annotations import Number, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.types import dims
from argand.types.dims import Dim

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Operand(NamedTuple):
    """A tensor with a label for each axis: a letter, or in the ellipsis a place counted from the end."""

    data: Data
    labels: Sequence[str]

    def size(self, label: str) -> Dim:
        return self.data.shape[self.labels.index(label)]

    def arranged(self, *groups: Sequence[str]) -> Data:
        """The axes in this order, with each group merged into one."""
        data = xp.transpose(self.data, [self.labels.index(label) for group in groups for label in group])
        return xp.reshape(data, [dims.product(map(self.size, group)) for group in groups])


@standard.formula(since=12)
def Einsum(*inputs: Tensor[Number], equation: str) -> Tensor[Number]:
    terms, output = _parse(equation, [x.ndim for x in inputs])
    operands = _agreeing([_diagonal(xp.widen(x), term) for x, term in zip(inputs, terms)])
    sizes = {label: operand.size(label) for operand in operands for label in operand.labels}

    def needed(*places: int) -> set[str]:
        """The labels that something besides these operands has."""
        return set(output).union(*(other.labels for at, other in enumerate(operands) if at not in places))

    def cost(pair: tuple[int, int]) -> int:
        return math.prod(
            dims.hint(sizes[label]) for label in {*operands[pair[0]].labels, *operands[pair[1]].labels}
        )

    operands = [_summed(operand, needed(at)) for at, operand in enumerate(operands)]
    while len(operands) > 1:
        left, right = min(itertools.combinations(range(len(operands)), 2), key=cost)
        operands[left] = _contract(operands[left], operands[right], needed(left, right))
        del operands[right]
    return xp.cast(operands[0].arranged(*([label] for label in output)), inputs[0].dtype)


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[list[str]], list[str]]:
    """The labels of each input and of the output."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    require(len(texts) == len(ranks), f"{equation!r} has {len(texts)} terms for {len(ranks)} inputs")
    terms = [_labels(text, rank - len(text.replace("...", ""))) for text, rank in zip(texts, ranks)]
    for text, term, rank in zip(texts, terms, ranks):
        require(len(term) == rank, f"the term {text!r} does not suit an input of rank {rank}")
    every = [label for term in terms for label in term]
    if not arrow:
        right = "..." + "".join(
            sorted(label for label in every if label.isalpha() and every.count(label) == 1)
        )
    output = _labels(right, len({label for label in every if not label.isalpha()}))
    require(len(set(output)) == len(output), f"the output of {equation!r} repeats a label")
    require(set(output) <= set(every), f"the output of {equation!r} has a label that no input has")
    return terms, output


def _labels(term: str, spare: int) -> list[str]:
    """A term's labels, with its ellipsis standing for `spare` axes."""
    if not (match := _TERM.fullmatch(term)):
        raise ValueError(f"the term {term!r} should be letters, with at most one '...'")
    before, ellipsis, after = match.groups()
    return [*before, *map(str, range(-spare, 0) if ellipsis else ()), *after]


def _diagonal(x: Data, labels: list[str]) -> _Operand:
    """`x` with one axis for each label."""
    distinct = list(dict.fromkeys(labels))
    if len(distinct) == len(labels):
        return _Operand(x, labels)
    shape = tuple(x.shape[labels.index(label)] for label in distinct)
    axes = [distinct.index(label) for label in labels]
    x = xp.conform(x, [shape[axis] for axis in axes], "axes of one input that share a label differ in size")
    return _Operand(xp.gather(x, [xp.positions(shape, axis) for axis in axes]), distinct)


def _agreeing(operands: list[_Operand]) -> list[_Operand]:
    """The operands with one size for each label, less their axes of size 1 that stand for a longer one."""
    sizes: dict[str, Dim] = {}
    for operand in operands:
        for label, size in zip(operand.labels, operand.data.shape):
            try:
                (sizes[label],) = xp.broadcast_shapes((sizes.get(label, 1),), (size,))
            except ValueError:
                name = label if label.isalpha() else "..."
                raise ValueError(f"the axes labelled {name!r} differ in size") from None

    def agreeing(operand: _Operand) -> _Operand:
        kept = [at for at in operand.labels if dims.same(sizes[at], 1) or not dims.same(operand.size(at), 1)]
        data = xp.reshape(operand.data, [operand.size(label) for label in kept])
        return _Operand(xp.broadcast_to(data, [sizes[label] for label in kept]), kept)

    return list(map(agreeing, operands))


def _summed(operand: _Operand, needed: Collection[str]) -> _Operand:
    axes = [axis for axis, label in enumerate(operand.labels) if label not in needed]
    data = xp.reduce("add", operand.data, axes) if axes else operand.data
    return _Operand(data, [label for label in operand.labels if label in needed])


def _contract(left: _Operand, right: _Operand, needed: Collection[str]) -> _Operand:
    """The product of two operands, summed over the labels that they share and nothing else needs."""
    batch = [label for label in left.labels if label in right.labels and label in needed]
    inner = [label for label in left.labels if label in right.labels and label not in needed]
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]
    apart = [[label] for label in batch]
    a, b = left.arranged(*apart, rows, inner), right.arranged(*apart, inner, columns)
    shape = [*map(left.size, batch + rows), *map(right.size, columns)]
    return _Operand(xp.reshape(xp.matmul(a, b) if inner else a * b, shape), batch + rows + columns)
