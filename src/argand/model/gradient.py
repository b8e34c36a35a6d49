"""The body of a Gradient node: the nodes that lead to its `y`, and then their derivatives in reverse."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from argand.model.graph import Function, Graph, Node
from argand.ops.framework.operator import STANDARD_VERSION
from argand.types.arrays import Array
from argand.types.errors import InvalidGraph, Unsupported


class _Tape:
    """Called with an operator's name and inputs, it adds a node and gives the name of the result."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def __call__(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"gradient#{len(self.nodes)}"
        self.nodes.append(Node(op_type, inputs, (name,), attributes, version=STANDARD_VERSION))
        return name

    def filled(self, like: str, number: float) -> str:
        scalar = self("CastLike", self("Constant", value_float=number), like)
        return self("Expand", scalar, self("Shape", like))

    def summed_to(self, gradient: str, x: str) -> str:
        """Undo the broadcasting of `x`."""
        shape, zero = self("Shape", x), self("Constant", value_ints=(0,))
        missing = self("Sub", self("Shape", self("Shape", gradient)), self("Shape", shape))
        sizes = self(
            "Pad", shape, self("Concat", missing, zero, axis=0), one := self("Constant", value_int=1)
        )
        axes = self("Squeeze", self("NonZero", self("Equal", sizes, one)), zero)
        total = self("ReduceSum", gradient, axes, noop_with_empty_axes=1)
        return self("Reshape", total, shape, allowzero=1)


# For each input of an operator: its gradient, from that of the result `g`, the result `y` and the inputs.
_RULES: dict[str, Sequence[Callable[..., str]]] = {
    "Identity": [lambda op, g, y, x: g],
    "Neg": [lambda op, g, y, x: op("Neg", g)],
    "Exp": [lambda op, g, y, x: op("Mul", g, y)],
    "Log": [lambda op, g, y, x: op("Div", g, x)],
    "Sqrt": [lambda op, g, y, x: op("Div", g, op("Add", y, y))],
    "Relu": [lambda op, g, y, x: op("Mul", g, op("Sign", y))],
    "Tanh": [lambda op, g, y, x: op("Sub", g, op("Mul", g, op("Mul", y, y)))],
    "Sigmoid": [lambda op, g, y, x: op("Mul", g, op("Sub", y, op("Mul", y, y)))],
    "Add": [lambda op, g, y, a, b: op.summed_to(g, a), lambda op, g, y, a, b: op.summed_to(g, b)],
    "Sub": [lambda op, g, y, a, b: op.summed_to(g, a), lambda op, g, y, a, b: op.summed_to(op("Neg", g), b)],
    "Mul": [
        lambda op, g, y, a, b: op.summed_to(op("Mul", g, b), a),
        lambda op, g, y, a, b: op.summed_to(op("Mul", g, a), b),
    ],
    "Div": [
        lambda op, g, y, a, b: op.summed_to(op("Div", g, b), a),
        lambda op, g, y, a, b: op.summed_to(op("Neg", op("Mul", g, op("Div", y, b))), b),
    ],
    "MatMul": [
        lambda op, g, y, a, b: op.summed_to(op("Einsum", g, b, equation="...ik,...jk->...ij"), a),
        lambda op, g, y, a, b: op.summed_to(op("Einsum", a, g, equation="...ij,...ik->...jk"), b),
    ],
    **{
        name: [lambda op, g, y, x, *rest: op("Reshape", g, op("Shape", x), allowzero=1)]
        for name in ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
    },
}


def gradient_function(node: Node, earlier: Sequence[Node], constants: Mapping[str, Array]) -> Function:
    """The derivatives of the sum of `y` by each of `xs`, at the point that the node's inputs give."""
    xs, y = tuple(node.attributes.get("xs", ())), node.attributes.get("y", "")
    inputs = (*xs, *node.attributes.get("zs", ()))
    if not xs or not y or len(inputs) != len(node.inputs):
        raise InvalidGraph(f"{node} needs attributes 'xs' and 'y', and an input for each of 'xs' and 'zs'")
    forward: list[Node] = []
    needed = {y} - set(inputs)
    for step in reversed(earlier):
        if not needed.isdisjoint(step.outputs):
            forward.insert(0, replace(step, call=None))
            needed = (needed | set(step.reads)) - {*step.outputs, *inputs}
    if unknown := needed - constants.keys():
        raise InvalidGraph(f"{node}: {min(unknown)!r} is made by no earlier node. List it in 'xs' or 'zs'")
    tape = _Tape()
    gradients = _backward(node, forward, xs, y, tape)
    outputs = tuple(tape("Identity", gradients.get(x) or tape.filled(x, 0.0)) for x in xs)
    body = Graph(inputs, outputs, (*forward, *tape.nodes), {name: constants[name] for name in needed})
    return Function(node.op_type, node.domain, body, {"": STANDARD_VERSION})


def _backward(node: Node, forward: Sequence[Node], xs: Sequence[str], y: str, tape: _Tape) -> dict[str, str]:
    varying = set(xs)
    for step in forward:
        if step.op_type not in ("Shape", "Size") and not varying.isdisjoint(step.reads):
            varying.update(step.outputs)
    gradients = {y: tape.filled(y, 1.0)}
    for step in reversed(forward):
        if varying.isdisjoint(gradients.keys() & step.outputs):
            continue
        if step.domain or step.op_type not in _RULES:
            raise Unsupported(f"{node} cannot differentiate {step}. It knows {', '.join(sorted(_RULES))}")
        for x, rule in zip(step.inputs, _RULES[step.op_type]):
            if x in varying:
                part = rule(tape, gradients[step.outputs[0]], step.outputs[0], *step.inputs)
                gradients[x] = tape("Add", gradients[x], part) if x in gradients else part
    return gradients
