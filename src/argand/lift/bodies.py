"""The standard body of an `ai.argand` operator: its native form, written for any rank and any sizes."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from argand.lift.fourier import frames
from argand.lift.products import radices_of
from argand.lift.steps import SPELLINGS, lift, native_form
from argand.model import Graph, Node
from argand.model.draft import Draft, Term
from argand.program import Value
from argand.types import dims, dtypes
from argand.types.errors import Unsupported
from argand.types.specs import TensorSpec

_SHAPES = {
    "ComplexDiv": ("", "", "", ""),
    "Frames": ("n",),
    "OverlapAdd": ("*cs", "s", "1"),
    "Solve": ("*nn", "*nk", "*nn", "*nk"),
    **dict.fromkeys(("Inverse", "Cholesky", "Eigh"), ("*nn", "*nn")),
    "Filter": ("*n", "*sb", "*sa", "*sd"),
}
"""The shape that each input is lowered with: a letter is an open size, and `1` is a lone number.

A program has fixed ranks and a body has not, so `*` stands for the batch axes, broadcast and joined into
one. The results are taken to begin with it. An operator whose nodes only touch the last axes needs none.
"""

_HINT = 48
_TRANSFORMS = ("FFT", "RealFFT", "HermitianFFT")


def has_body(node: Node) -> bool:
    return node.op_type in SPELLINGS or node.op_type in _SHAPES


def points_of(node: Node, graph: Graph, shape: Sequence[object] | None) -> tuple[int, ...]:
    """The lengths of a Fourier node whose first input has this shape, if matrix products serve them all."""
    if node.op_type not in _TRANSFORMS or not shape:
        return ()
    axes = node.attributes["axes"]
    given = "".join(node.inputs[1 if node.op_type == "RealFFT" else 2 :])
    if max(axes) >= 0 or (given and (given not in graph.constants or given in graph.inputs)):
        return ()
    sizes = [size if isinstance(size := shape[axis], int) else 0 for axis in axes]
    if node.op_type == "HermitianFFT":
        sizes[-1] = 2 * (sizes[-1] - 1)
    lengths = graph.constants[given].ravel().tolist() if given else sizes
    points = tuple(size if length == -1 else length for size, length in zip(sizes, lengths))
    return points if all(n > 0 and radices_of(n) for n in points) else ()


def write_body(d: Draft, node: Node, inputs: Sequence[Term | None], points: Sequence[int] = ()) -> list[Term]:
    """The named outputs of a bound `ai.argand` node, from standard operators. See `points_of` too."""
    assert node.call
    if any(x and x.dtype is None for x in inputs):
        raise Unsupported(f"{node}: the dtype of an input is not known. Declare it in value_info")
    given = {at: x for at, x in enumerate(inputs) if x}
    wide = {at: d.cast(x, dtypes.widened(x.dtype)) for at, x in given.items()}
    if node.op_type in SPELLINGS:
        attributes = node.call.candidates({at: TensorSpec(x.dtype) for at, x in given.items()})[0].attributes
        known = {"points": points} if points else {}
        spelt = SPELLINGS[node.op_type](d, *wide.values(), **attributes, **known)
        results = [result for result, name in zip(spelt, node.outputs) if name]
    elif node.op_type == "Frames" and min(node.attributes.values()) > 1:
        results = frames(d, wide[0], **node.attributes)
    else:
        results = _lifted(d, node, wide, _SHAPES[node.op_type])
    return [d.cast(result, given[0].dtype) for result in results]


def _lifted(d: Draft, node: Node, inputs: dict[int, Term], shapes: Sequence[str]) -> list[Term]:
    def stand_in(at: int) -> Value:
        dtype = inputs[at].dtype if inputs[at].dtype in dtypes.NATIVE else dtypes.FLOAT32  # It is only moved.
        sizes = (1 if key == "1" else dims.Symbol(key, _HINT, low=int(key != "*")).dim for key in shapes[at])
        return Value(dtype, tuple(sizes))

    program = native_form(node, [stand_in(at) if at in inputs else None for at in range(len(node.inputs))])
    inputs = {at: d.op("Reshape", x, [1]) if shapes[at] == "1" else x for at, x in inputs.items()}
    cores = {at: 1 - len(shapes[at]) for at in inputs if shapes[at].startswith("*")}
    if not cores:
        return lift(d, program, list(inputs.values()), standard=True)

    def broadcast(shape: Term, other: Term) -> Term:
        return d.shape(d.op("Expand", d.full(shape, 0, dtypes.BOOL), other))

    batch = functools.reduce(broadcast, (d.op("Shape", inputs[at], end=axis) for at, axis in cores.items()))
    count = d.op("ReduceProd", d.concatenate([batch, [1]], 0))

    def rebatched(op_type: str, x: Term, front: Term, axis: int, **attributes: int) -> Term:
        return d.op(op_type, x, d.concatenate([front, d.op("Shape", x, start=axis)], 0), **attributes)

    for at, axis in cores.items():
        spread = rebatched("Expand", inputs[at], batch, axis) if len(cores) > 1 else inputs[at]
        inputs[at] = rebatched("Reshape", spread, count, axis, allowzero=1)
    results = lift(d, program, list(inputs.values()), standard=True)
    return [rebatched("Reshape", result, batch, 1, allowzero=1) for result in results]
