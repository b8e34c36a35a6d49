"""Cutting a model at inner tensors: into a front that runs once, and the rest, which streams."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from argand.deploy.portable.convert import Conversion
from argand.deploy.portable.tidy import tidied
from argand.deploy.releases import OLDEST, release_of
from argand.deploy.streamable.offline import counted_axis
from argand.interpret import Interpreter
from argand.model import Graph, Model, Node
from argand.model.annotate import renamed
from argand.model.draft import OPSETS, Draft, Term
from argand.model.signature import Leaf, Signature, signature_of, with_signature
from argand.model.timing import Front, timing_of, with_timing
from argand.ops.catalogue import Catalogue
from argand.rewrite import prune
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.errors import ArgandError, InvalidArgument
from argand.types.specs import DeclaredDim, TensorSpec, shape_of

FLAG = "stream.begin"


@dataclass(frozen=True)
class Halves:
    front: Graph
    back: Graph
    """Its inputs are the front's outputs, in order, under other names."""
    time: dict[str, int]
    example: dict[str, Array]
    """What the back is given, for the example of the whole."""


def cut(graph: Graph, time: Mapping[str, int], example: Mapping[str, Any]) -> Halves:
    """All that the rest reads crosses. What is as long as a named tensor, as its mask is, streams too."""
    later, fixed, nodes = set(time), set(graph.constants), []
    for node in graph.nodes:
        if not later.isdisjoint(node.reads) and time.keys().isdisjoint(node.outputs):
            later.update(node.outputs)
            nodes.append(node)
        elif fixed.issuperset(node.reads) and not node.op_type.startswith("Random"):
            fixed.update(node.outputs)
            nodes.append(node)
    read = (*(name for node in nodes for name in node.reads), *graph.outputs)
    crossing = [*time, *(name for name in dict.fromkeys(read) if name not in later and name not in fixed)]
    front = prune(replace(graph, outputs=tuple(crossing)))
    first = second = Interpreter(front).run([example[name] for name in graph.inputs])
    with suppress(ArgandError):  # Longer inputs show which other sizes vary.
        second = Interpreter(front).run([_doubled(example[name], graph, name) for name in graph.inputs])
    if strange := [name for name, x in zip(crossing, first) if not isinstance(x, np.ndarray)]:
        raise InvalidArgument(f"{strange[0]!r}, which would cross the cut, is not a tensor. Cut elsewhere")
    sizes = {name: list(zip(x.shape, y.shape)) for name, x, y in zip(crossing, first, second)}
    axes = {name: counted_axis(name, axis, len(sizes[name])) for name, axis in time.items()}
    lengths = {sizes[name][axis] for name, axis in axes.items()}
    if min(map(max, lengths)) < 2:
        raise InvalidArgument(
            f"on the example, {crossing[0]!r} is too short to tell time by. Give real inputs"
        )
    for name in crossing[len(time) :]:
        axes.update((name, axis) for axis, pair in enumerate(sizes[name]) if pair in lengths)

    def declared(name: str, x: Array) -> TensorSpec:
        shape: list[DeclaredDim] = [
            f"size_{a}_{b}" if a != b or axis == axes.get(name) else a
            for axis, (a, b) in enumerate(sizes[name])
        ]
        return TensorSpec(x.dtype, tuple(shape))

    names = {name: f"stream.inner.{at}" for at, name in enumerate(crossing)}
    specs = {**graph.specs, **{name: declared(name, x) for name, x in zip(crossing, first)}}
    back = renamed(replace(graph, inputs=tuple(crossing), nodes=tuple(nodes), specs=specs), names)
    d = Draft()
    for name in set(graph.outputs).intersection(crossing):
        d.add("Identity", [Term(d, names[name], None)], [Term(d, name, None)])
    back = prune(replace(back, nodes=(*back.nodes, *d.scope.nodes), outputs=graph.outputs))
    return Halves(front, back, {names[n]: axis for n, axis in axes.items()}, dict(zip(names.values(), first)))


def _doubled(value: Any, graph: Graph, name: str) -> Any:
    """Twice as long on each open axis but a batch of one."""
    shape = shape_of(graph.specs.get(name))
    if not shape or not isinstance(value, np.ndarray):
        return value
    return np.tile(
        value, [1 if isinstance(size, int) or n == 1 else 2 for size, n in zip(shape, value.shape)]
    )


def joined(live: Model, halves: Halves, signature: Signature, catalogue: Catalogue) -> Model:
    """The streaming model, with the front in a branch that is taken only when it is asked for."""
    front, graph = halves.front, live.graph
    conversion = Conversion(release_of(OLDEST), catalogue)
    converted = tidied(conversion.run(front, {**live.opsets, "": OPSETS[""]}), front.constants, Counter())
    # Within the branch, no name may be one of the graph around it.
    hidden = renamed(
        converted, {n: f"stream.front/{n}" for n in converted.names() if n and n not in front.inputs}
    )
    examples = list(halves.example.values())
    outputs = [f"stream.front.{at}" for at in range(len(examples))]
    specs = [TensorSpec(x.dtype, (None,) * x.ndim) for x in examples]
    empties = {f"{name}.none": np.zeros((0,) * x.ndim, x.dtype) for name, x in zip(outputs, examples)}
    branches = {
        "then_branch": _branch(replace(hidden, inputs=()), "made", specs),
        "else_branch": _branch(Graph((), tuple(empties), (), empties, name="nothing"), "given", specs),
    }
    own = {name: front.specs[name] for name in front.inputs if name in front.specs}
    graph = replace(
        graph,
        inputs=(*front.inputs, *graph.inputs, FLAG),
        outputs=(*graph.outputs, *outputs),
        nodes=(
            Node("If", (FLAG,), tuple(outputs), branches, version=OPSETS[""], name="stream.front"),
            *graph.nodes,
        ),
        constants={**graph.constants, FLAG: np.array(False)},
        specs={**graph.specs, **own, **dict(zip(outputs, specs)), FLAG: TensorSpec(dtypes.BOOL, ())},
    )
    opsets = {node.domain: conversion.opsets.get(node.domain, node.version) for node in converted.walk()}
    model = replace(live, graph=graph, opsets={**opsets, **live.opsets})
    back, timing = signature_of(live), timing_of(live)
    assert back and timing
    keyword = {**signature.keyword, **{name: Leaf(name) for name in halves.back.inputs}}
    model = with_signature(model, replace(signature, keyword=keyword, state=back.state))
    return with_timing(model, replace(timing, front=Front(FLAG, dict(zip(halves.back.inputs, outputs)))))


def _branch(graph: Graph, word: str, specs: Sequence[TensorSpec]) -> Graph:
    """With outputs that its own nodes make, as runtimes ask."""
    outputs = [f"stream.front.{at}.{word}" for at in range(len(specs))]
    copies = (
        Node("Identity", (old,), (new,), version=OPSETS[""]) for old, new in zip(graph.outputs, outputs)
    )
    return replace(
        graph, nodes=(*graph.nodes, *copies), outputs=tuple(outputs), specs=dict(zip(outputs, specs))
    )
