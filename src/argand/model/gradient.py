"""The body of a Gradient node: the nodes that lead to its `y`, and then their derivatives in reverse."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from argand.model.draft import OPSETS, Draft, Term
from argand.model.graph import Function, Graph, Node
from argand.types.arrays import Array
from argand.types.errors import InvalidGraph, Unsupported


def _filled(like: Term, number: int) -> Term:
    d = like.draft
    return d.op("Expand", d.ops("CastLike", [number, like], [None])[0], d.shape(like))


def _summed_to(gradient: Term, x: Term) -> Term:
    """Undo the broadcasting of `x`."""
    d, shape = x.draft, x.draft.shape(x)
    missing = d.shape(d.shape(gradient)) - d.shape(shape)
    sizes = d.op("Pad", shape, d.concatenate([missing, [0]], 0), 1)
    total = d.op(
        "ReduceSum", gradient, d.squeeze(d.op("NonZero", d.equal(sizes, 1)), 0), noop_with_empty_axes=1
    )
    return d.op("Reshape", total, shape, allowzero=1)


# For each input of an operator: its gradient, from that of the result `g`, the result `y` and the inputs.
_RULES: dict[str, Sequence[Callable[..., Term]]] = {
    "Identity": [lambda d, g, y, x: g],
    "Neg": [lambda d, g, y, x: -g],
    "Exp": [lambda d, g, y, x: g * y],
    "Log": [lambda d, g, y, x: g / x],
    "Sqrt": [lambda d, g, y, x: g / (y + y)],
    "Relu": [lambda d, g, y, x: g * d.op("Sign", y)],
    "Tanh": [lambda d, g, y, x: g - g * (y * y)],
    "Sigmoid": [lambda d, g, y, x: g * (y - y * y)],
    "Add": [lambda d, g, y, a, b: _summed_to(g, a), lambda d, g, y, a, b: _summed_to(g, b)],
    "Sub": [lambda d, g, y, a, b: _summed_to(g, a), lambda d, g, y, a, b: _summed_to(-g, b)],
    "Mul": [lambda d, g, y, a, b: _summed_to(g * b, a), lambda d, g, y, a, b: _summed_to(g * a, b)],
    "Div": [lambda d, g, y, a, b: _summed_to(g / b, a), lambda d, g, y, a, b: _summed_to(-(g * (y / b)), b)],
    "MatMul": [
        lambda d, g, y, a, b: _summed_to(d.op("Einsum", g, b, equation="...ik,...jk->...ij"), a),
        lambda d, g, y, a, b: _summed_to(d.op("Einsum", a, g, equation="...ij,...ik->...jk"), b),
    ],
    **dict.fromkeys(
        ("Flatten", "Reshape", "Squeeze", "Unsqueeze"),
        (lambda d, g, y, x, *rest: d.op("Reshape", g, d.shape(x), allowzero=1),),
    ),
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
    d = Draft(Graph((*inputs, *needed), (), tuple(forward)).names())
    d.scope.nodes += forward
    d.scope.constants |= {name: constants[name] for name in needed}
    gradients = _backward(node, forward, xs, d.term(None, y))
    outputs = [d.op("Identity", gradients.get(x) or _filled(d.term(None, x), 0)).name for x in xs]
    return Function(node.op_type, node.domain, d.scope.graph(inputs, outputs, "gradient"), {"": OPSETS[""]})


def _backward(node: Node, forward: Sequence[Node], xs: Sequence[str], y: Term) -> dict[str, Term]:
    varying = set(xs)
    for step in forward:
        if step.op_type not in ("Shape", "Size") and not varying.isdisjoint(step.reads):
            varying.update(step.outputs)
    d, gradients = y.draft, {y.name: _filled(y, 1)}
    for step in reversed(forward):
        if varying.isdisjoint(gradients.keys() & step.outputs):
            continue
        if step.domain or step.op_type not in _RULES:
            raise Unsupported(f"{node} cannot differentiate {step}. It knows {', '.join(sorted(_RULES))}")
        values = [Term(d, name, None) for name in (step.outputs[0], *step.inputs)]
        for x, rule in zip(step.inputs, _RULES[step.op_type]):
            if x in varying:
                part = rule(d, gradients[step.outputs[0]], *values)
                gradients[x] = gradients[x] + part if x in gradients else part
    return gradients
