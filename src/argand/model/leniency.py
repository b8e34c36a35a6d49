"""Faults of known exporters that leave a model's meaning clear. It is mended, or runs with a warning."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from argand.model.draft import Draft, Term
from argand.model.graph import Node
from argand.model.patterns import Nodes
from argand.program.patterns import Op, Var, refuse_unless, rule
from argand.types import dtypes
from argand.types.specs import Spec, dtype_of

NEWEST_OPSETS = {"": 29, "ai.onnx.ml": 5}
"""The latest versions that the operators were written against."""

_FIRST_WITH_WHERE = 9


def warn_of_later_opsets(opsets: Mapping[str, int], warn: Callable[[str], None]) -> None:
    for domain, newest in NEWEST_OPSETS.items():
        if opsets.get(domain, 0) > newest:
            warn(
                f"the model imports version {opsets[domain]} of {domain or 'ai.onnx'}, and Argand knows "
                f"up to {newest}. An operator whose meaning has changed since then keeps its old one"
            )


def warn_of_faults(node: Node, inputs: Mapping[int, Spec | None], warn: Callable[[str], None]) -> None:
    """Warn if other runtimes would refuse a node, given its inputs' types by position."""
    if node.operator_name == "ScatterND" and node.version < 29 and dtype_of(inputs.get(1)) == dtypes.INT32:
        warn(
            f"{node} has int32 indices, as in PyTorch's export of istft, and ONNX allows only int64. Argand "
            "runs it, but ONNX Runtime will not. `argand portable` mends the file"
        )


def mended(nodes: Sequence[Node]) -> Sequence[Node]:
    """The nodes, with each atan2 that PyTorch's exporters spelt out given its meaning on the axes.

    As exported it is NaN at the origin, and -pi where `y` is +0 and `x` is negative. A model that takes the
    phase of a spectrum escapes both on ONNX Runtime only by its rounding errors: an exact transform of a
    real signal has no imaginary part in its first and last bin.
    """
    if not any(node.op_type == "Atan" for node in nodes):
        return nodes
    return Nodes(nodes).rewritten(_atan2)


_X, _Y = Var("x"), Var("y")
_ANGLE = Var("angle", Op("Atan", Op("Div", _Y, _X)))
_UP, _DOWN = Op("Add", _ANGLE, Var("pi")), Op("Sub", _ANGLE, ...) | Op("Add", _ANGLE, Var("minus_pi"))
_TURNED = Op("Where", Op("Greater", _Y, ..., name="above"), _UP, _DOWN, name="turned")


@rule(Op("Where", Op("Less", _X, ..., name="left"), _TURNED, _ANGLE, name="node"), optional=False)
def _atan2(node: Node, left: Node, above: Node, turned: Node, y: str, angle: str, **_: str) -> list[Node]:
    malformed = len(node.outputs) != 1 or any(
        len(test.inputs) != 2 or "" in test.inputs for test in (left, above)
    )
    refuse_unless(not malformed and node.version >= _FIRST_WITH_WHERE, "it is malformed")
    d = Draft(prefix=f"{node.outputs[0]}#", opsets={"": node.version})

    def terms(*names: str) -> list[Term]:
        return [Term(d, name, None) for name in names]

    def by_sign(test: Node) -> Term:
        """The same comparison, but against zero it tells +0 from -0, by the infinity that each inverts to."""
        value, bound = terms(*test.inputs)
        is_away = d.cast(value, dtypes.BOOL) | d.cast(bound, dtypes.BOOL)
        return d.op(test.op_type, d.where(is_away, value, d.op("Reciprocal", value)), bound)

    spelt = d.where(by_sign(left), d.where(by_sign(above), *terms(*turned.inputs[1:])), *terms(angle))
    real, imag = (d.cast(part, dtypes.BOOL) for part in terms(left.inputs[0], y))
    away = real | imag
    return [*d.scope.nodes, replace(node, inputs=(away.name, spelt.name, y))]
