"""What a splitting rule is given: one node, and the draft that its replacement is written to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from argand.model import Node
from argand.model.draft import Draft, Term
from argand.ops.own.pair import Pair
from argand.types.dtypes import DType

Operand: TypeAlias = Term | Pair | None


class NoRule(Exception):
    """This use of the operator has no split form."""


@dataclass(frozen=True, eq=False)
class Zeros(Term):
    """A part that is known to be zero, made because some node asks for it as a tensor."""

    like: Term | None = None


def zeros_like(x: Term) -> Zeros:
    return Zeros(x.draft, x.draft.full(x.draft.shape(x), 0, x.dtype).name, x.dtype, like=x)


def dense(z: Pair) -> Pair:
    """`z` with both of its parts as tensors."""
    return Pair(z.real or zeros_like(z.imag), z.imag or zeros_like(z.real))


@dataclass(frozen=True)
class SplitSite:
    draft: Draft
    node: Node
    inputs: Sequence[Operand]
    dtypes: Sequence[DType | None]
    """Of the outputs."""
    alike: bool = False
    """Whether the inputs are known to have one shape."""

    def operand(self, position: int) -> Any:
        return self.inputs[position] if position < len(self.inputs) else None

    def pairs(self, *positions: int) -> list[Pair]:
        """The inputs at these positions, or all of them, which must be complex."""
        chosen = [self.inputs[at] for at in positions or range(len(self.inputs))]
        pairs = [z for z in chosen if isinstance(z, Pair)]
        if len(pairs) < len(chosen):
            raise NoRule
        return pairs

    def repeat(self, changes: Mapping[int, Term | None], dtype: DType, /, **attributes: Any) -> list[Term]:
        """The outputs of a copy of the node, in which some inputs and attributes are changed."""
        inputs: list[Any] = [changes.get(at, x) for at, x in enumerate(self.inputs)]
        if any(isinstance(x, Pair) for x in inputs):
            raise NoRule
        while inputs and inputs[-1] is None:
            inputs.pop()
        node, outputs = self.node, [self.draft.term(dtype) for _ in self.node.outputs]
        self.draft.add(
            node.op_type, inputs, outputs, {**node.attributes, **attributes}, node.domain, node.version
        )
        return outputs
