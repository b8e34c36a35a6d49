"""What a rule is given: one node, what is known of its inputs, and the draft that replaces it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from argand.deploy.inference import Typed
from argand.deploy.portable.sizes import Knowledge
from argand.deploy.releases import Release
from argand.model import Node
from argand.model.draft import Draft, Term
from argand.program import Decline, Value
from argand.types import dims, dtypes
from argand.types.arrays import Array
from argand.types.specs import dtype_of, shape_of

_HINT = 4800


@dataclass(frozen=True)
class PortableSite:
    draft: Draft
    typed: Typed
    release: Release
    opsets: Mapping[str, int]
    """Those of the file being written."""
    traced: Callable[[], Mapping[str, Knowledge]]
    settled: set[str]
    """The names of the nodes that a rule made and no rule is to touch again."""

    @property
    def node(self) -> Node:
        return self.typed.node

    @property
    def inputs(self) -> list[Any]:
        """A term for each input, or `None` for one left out."""
        listed = zip(self.node.inputs, self.typed.inputs, self.typed.constants)
        return [
            Term(self.draft, name, dtype_of(spec), array) if name else None for name, spec, array in listed
        ]

    @property
    def outputs(self) -> list[Any]:
        listed = zip(self.node.outputs, self.typed.outputs)
        return [Term(self.draft, name, dtype_of(spec)) if name else None for name, spec in listed]

    def operand(self, position: int) -> Any:
        return self.inputs[position] if position < len(self.node.inputs) else None

    @property
    def attributes(self) -> dict[str, Any]:
        """With their defaults, as the operator's kernel takes them."""
        assert self.node.call
        given = {at: spec for at, spec in enumerate(self.typed.inputs) if self.node.inputs[at]}
        return self.node.call.candidates(given)[0].attributes

    def shape(self, position: int) -> tuple[int | None, ...] | None:
        """An input's sizes, as far as they are the same in every run."""
        shape = shape_of(self.typed.inputs[position])
        is_fixed = shape is not None and all(isinstance(size, int) for size in shape)
        if not is_fixed and (known := self.traced().get(self.node.inputs[position])):
            return known.shape
        return None if shape is None else tuple(size if isinstance(size, int) else None for size in shape)

    def constant(self, position: int) -> Array | None:
        """An input's contents, if they are the same in every run."""
        if (array := self.typed.constants[position]) is not None:
            return array
        known = self.traced().get(self.node.inputs[position])
        return known.contents if known else None

    def values(self) -> list[Value | None]:
        """The inputs, for a lowering. An open size is a symbol, which sizes of one declared name share."""
        symbols: dict[object, dims.Dim] = {}

        def value(position: int, term: Term) -> Value:
            shape, array = self.shape(position), self.constant(position)
            if array is not None and array.dtype != dtypes.STRING:
                return Value(array.dtype, array.shape, array)
            if shape is None or term.dtype is None:
                raise Decline(f"the dtype or the rank of {term.name!r} is not known")
            sizes = []
            for axis, (size, label) in enumerate(zip(shape, shape_of(self.typed.inputs[position]) or shape)):
                fresh = dims.Symbol(f"s{len(symbols)}", _HINT).dim
                sizes.append(symbols.setdefault(label or (position, axis), fresh) if size is None else size)
            return Value(term.dtype, tuple(sizes))

        return [value(position, term) if term else None for position, term in enumerate(self.inputs)]

    def give_named(self, results: Sequence[Term]) -> None:
        """As `give`, with no result for an output that is left out."""
        remaining = iter(results)
        self.give([next(remaining, None) if name else None for name in self.node.outputs])

    def give(self, results: Sequence[Term | None]) -> None:
        """Make these the node's outputs."""
        for result, output in zip(results, self.outputs):
            if output and result:
                converted = result if output.dtype is None else self.draft.cast(result, output.dtype)
                self.draft.add("Identity", [converted], [output])
