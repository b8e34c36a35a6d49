"""What stands for each value and each size of a program, in the graph being written."""

from __future__ import annotations

import functools
import itertools
import operator
from collections import ChainMap
from collections.abc import Iterable

from argand.lift.maps import write_map
from argand.model.draft import Draft, Term
from argand.program import Value
from argand.program.builder import compact
from argand.types import dims
from argand.types.dims import Dim, Shape
from argand.types.dtypes import INT64


def ranked(shape: Shape, rank: int) -> Shape:
    """A shape, after as many sizes of 1 as make up the rank."""
    return (1,) * (rank - len(shape)) + shape


class Terms:
    """Nodes are written as soon as they might be needed, so the graph wants pruning afterwards."""

    def __init__(self, draft: Draft, outer: Terms | None = None) -> None:
        self.draft = draft
        self.values: ChainMap[Value, Term] = outer.values.new_child() if outer else ChainMap()
        self.sizes: ChainMap[Dim, Term] = outer.sizes.new_child() if outer else ChainMap()
        """Each is a vector of one element."""
        self.repeats: dict[Value, Value] = outer.repeats if outer else {}
        """For a value that only repeats a smaller one, that one."""

    def bind(self, value: Value, term: Term) -> None:
        """Let a term stand for a value, and its shape for the sizes that are new."""
        self.values[value] = term
        for axis, size in enumerate(value.shape, -value.ndim):
            if isinstance(size, dims.Symbolic) and size not in self.sizes:
                self.sizes[size] = self.draft.size(term, axis)

    def term(self, value: Value) -> Term:
        if value.known is None:
            return self.values[value]
        array = compact(value.known)
        if value.constant is not None:
            return self.expanded(self.draft.constant(array), array.shape, value.shape)
        items = self.draft.cast(self.vector(array.ravel().tolist()), value.dtype)
        return self.expanded(self.reshaped(items, (array.size,), array.shape), array.shape, value.shape)

    def unrepeated(self, x: Value) -> Value:
        """The least value that broadcasts to `x`. ONNX's operators broadcast by themselves."""
        if x.known is None:
            return self.repeats.get(x, x)
        array = compact(x.known)
        array = array.reshape(()) if array.size == 1 else array
        return Value(x.dtype, array.shape, array)

    def repeated(self, x: Value, y: Value) -> Term:
        """Note that `y` is `x` broadcast, and write it out for those who need it whole."""
        x = self.repeats[y] = self.unrepeated(x)
        return self.expanded(self.term(x), x.shape, y.shape)

    def size(self, size: Dim) -> Term:
        if not isinstance(size, dims.Symbolic):
            return self.draft.constant([size], INT64)
        if size not in self.sizes:
            products = (
                functools.reduce(
                    operator.mul, [*map(self._atom, atoms), *[self.size(n)] * (n != 1 or not atoms)]
                )
                for atoms, n in size.terms.items()
            )
            self.sizes[size] = functools.reduce(operator.add, products)
        return self.sizes[size]

    def _atom(self, atom: dims.Atom) -> Term:
        if atom.dim not in self.sizes:
            assert isinstance(atom, dims.Compound), f"nothing gives {atom} a value"
            function = {"floordiv": "floor_divide", "min": "minimum", "max": "maximum"}[atom.function]
            left, right = self.size(atom.left), self.size(atom.right)
            if function == "floor_divide" and not dims.nonnegative(atom.right - 1):
                right += self.draft.cast(self.draft.equal(right, 0), INT64)  # ORT would crash on a zero.
            elif function == "floor_divide" and dims.nonnegative(atom.left):
                function = "divide"
            self.sizes[atom.dim] = write_map(self.draft, function, [left, right], INT64)
        return self.sizes[atom.dim]

    def vector(self, sizes: Iterable[Dim]) -> Term:
        parts: list[Term] = []
        for is_open, group in itertools.groupby(sizes, lambda size: isinstance(size, dims.Symbolic)):
            run = list(group)
            parts += map(self.size, run) if is_open else [self.draft.constant(run, INT64)]
        if len(parts) > 1:
            return self.draft.concatenate(parts, 0)
        return parts[0] if parts else self.draft.constant([], INT64)

    def positions(self, start: Dim, step: Dim, count: Dim) -> Term:
        """`count` integers, from `start` in steps."""
        limits = (self.reshaped(self.size(size), (1,), ()) for size in (start, start + step * count, step))
        return self.draft.op("Range", *limits)

    def expanded(self, x: Term, old: Shape, new: Shape) -> Term:
        if dims.same_shape(ranked(old, len(new)), new):
            return self.reshaped(x, old, new)
        return self.draft.op("Expand", x, self.vector(new))

    def reshaped(self, x: Term, old: Shape, new: Shape) -> Term:
        """With no arithmetic on sizes, where that can be avoided."""
        d = self.draft
        if dims.same_shape(old, new):
            return x
        if x.constant is not None and dims.is_static(new):
            return d.constant(x.constant.reshape(list(map(dims.hint, new))))
        spelt = [size if isinstance(size, int) else -1 for size in new]
        if spelt.count(-1) <= 1 and 0 not in spelt:
            return d.op("Reshape", x, spelt)
        if not dims.same_shape(
            *(tuple(size for size in shape if not dims.same(size, 1)) for shape in (old, new))
        ):
            return d.op("Reshape", x, self.vector(new), allowzero=1)
        for op_type, shape in ("Squeeze", old), ("Unsqueeze", new):
            if axes := [axis for axis, size in enumerate(shape) if dims.same(size, 1)]:
                x = d.op(op_type, x, axes)
        return x
