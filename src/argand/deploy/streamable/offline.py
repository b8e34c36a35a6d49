"""The model to be streamed: which of its inputs run along time, which are state, and its program."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from argand.lower import lower
from argand.model import Graph
from argand.model.draft import Draft, Term
from argand.model.signature import Signature, StatePair, leaves
from argand.model.state import find_pairs
from argand.program import Value
from argand.program.builder import Check
from argand.program.graph import Program
from argand.rewrite import optimise
from argand.session.core.feeds import did_you_mean, listed
from argand.streaming import Refusal, Timeline
from argand.streaming.timeline import evaluated, holding
from argand.types import dims, dtypes
from argand.types.dims import Symbol
from argand.types.errors import InvalidArgument, Unsupported
from argand.types.specs import Spec, TensorSpec, dtype_of, shape_of, without_shape

_LENGTHS = (2**10 * 3**2 * 5 * 7**2, 3840, 480, 481, 48)
"""The lengths that are planned for, until one suits. The usual strides divide the first."""
_FEW = 3
_TRIED_SIZES = np.arange(1, 1 << 14)


@dataclass(frozen=True)
class Offline:
    graph: Graph
    """Bound and real, with no default for an input, and no output that is state."""
    time: Mapping[str, int]
    program: Program
    names: Mapping[Symbol, str]
    """What each open size is called in the file."""


def axes_of(graph: Graph, time: Mapping[str, int], signature: Signature) -> dict[str, int]:
    """`time` with axes counted from the front, and with the inputs that give one of them the same name."""
    paired = {leaf.name for leaf in leaves(signature.arguments) if leaf.complex}
    axes = {}
    for name, axis in time.items():
        if (shape := shape_of(graph.specs.get(name))) is None:
            raise InvalidArgument(f"input {name!r} declares no shape, so it has no axis {axis}")
        axes[name] = counted_axis(name, axis, len(shape) - (name in paired))
    labels = {(shape_of(graph.specs[name]) or ())[axis] for name, axis in axes.items()}
    for name in graph.required:
        for axis, label in enumerate(shape_of(graph.specs.get(name)) or ()):
            if isinstance(label, str) and label in labels:
                axes.setdefault(name, axis)
    return axes


def counted_axis(name: str, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InvalidArgument(f"{name!r} has {rank} axes, so time cannot be its axis {axis}")
    return axis % rank


def check_time(graph: Graph, time: object) -> None:
    if not (
        isinstance(time, Mapping) and time and all(isinstance(n, int | np.integer) for n in time.values())
    ):
        example = {next(iter(graph.required), "audio"): -1}
        raise InvalidArgument(f"`time` gives the axis of time of each input that streams, as {example} does")
    for name in time:
        if name not in graph.defined or name in graph.constants:
            raise InvalidArgument(
                f"the model has no input or inner tensor {name!r}.{did_you_mean(name, graph.defined)} "
                f"The inputs are {listed(map(repr, graph.required))}"
            )
    if len({name in graph.inputs for name in time}) > 1:
        raise InvalidArgument("`time` names inputs and inner tensors. Name only one kind")


def own_state(graph: Graph, signature: Signature, time: Mapping[str, int]) -> list[StatePair]:
    """The model's own state pairs, as its stream would find them."""
    pairs = list(signature.state)
    with suppress(InvalidArgument):
        pairs = pairs or [StatePair(*pair) for pair in find_pairs(graph, optional=True).items()]
    return [pair for pair in pairs if pair.input not in time]


def lowered(graph: Graph, time: Mapping[str, int]) -> Offline:
    """Open sizes other than time stay open, unless the model takes only one."""
    specs = {name: without_shape(spec) or spec for name, spec in graph.specs.items()}
    specs |= {name: _labelled(name, graph.specs.get(name), time.get(name)) for name in graph.inputs}
    optimised = optimise(replace(graph, specs=specs))
    shapes = {name: shape_of(specs[name]) or () for name in graph.inputs}
    timed = list(dict.fromkeys(shapes[name][axis] for name, axis in time.items()))
    labels = dict.fromkeys(size for shape in shapes.values() for size in shape if isinstance(size, str))

    def attempt(hints: Mapping[Any, int], pinned: Mapping[Any, int]) -> Offline:
        symbols = {label: Symbol(f"n{at}", hints.get(label, _FEW), 1) for at, label in enumerate(labels)}
        sizes: dict[Any, Any] = {label: pinned.get(label, symbol.dim) for label, symbol in symbols.items()}
        inputs = {
            name: Value(np.dtype(dtype_of(specs[name])), tuple(map(sizes.get, shape, shape)))
            for name, shape in shapes.items()
        }
        return Offline(graph, time, _program(optimised, inputs), {symbol: n for n, symbol in symbols.items()})

    # A model may insist on a batch of one, or on no more than a table holds.
    refusals = []
    for length, pinned in itertools.product(_LENGTHS, ({}, {n: 1 for n in labels if n not in timed})):
        try:
            offline = attempt(hints := dict.fromkeys(timed, length), pinned)
            break
        except Refusal as refusal:
            refusals.append(refusal)
    else:
        raise refusals[0]
    symbols = {label: symbol for symbol, label in offline.names.items()}
    only = {n: size for n in labels if n not in timed and (size := _only_size(offline.program, symbols[n]))}
    offline = attempt(hints, pinned | only) if only else offline
    if len(timed) > 1:  # What the model decides by comparing lengths should be decided for ones that suit.
        lengths = Timeline(offline.program, [symbols[str(label)] for label in timed]).around(length) or {}
        offline = attempt(hints | {offline.names[symbol]: n for symbol, n in lengths.items()}, pinned | only)
    return offline


def _labelled(name: str, spec: Spec | None, time: int | None) -> TensorSpec:
    """An input's type, with a name for its axis of time and for each other that is open."""
    if not isinstance(spec, TensorSpec) or spec.shape is None or spec.dtype not in dtypes.NATIVE:
        raise Unsupported(f"input {name!r} ({spec or 'any type'}) must be a tensor of numbers with a shape")
    sizes = (
        size if isinstance(size, str) or (size is not None and axis != time) else f"{name}_{axis}"
        for axis, size in enumerate(spec.shape)
    )
    return TensorSpec(spec.dtype, tuple(sizes))


def _program(graph: Graph, inputs: Mapping[str, Value]) -> Program:
    # An output may be an input, a constant, or there twice, and must be among the program's all the same.
    draft = Draft(graph.names())
    outputs = [draft.term(None) for _ in graph.outputs]
    for name, output in zip(graph.outputs, outputs):
        draft.origin = name
        draft.add("Identity", [Term(draft, name, None)], [output])
    graph = replace(graph, nodes=(*graph.nodes, *draft.scope.nodes), outputs=tuple(y.name for y in outputs))
    named = [
        node if node.name else replace(node, name=str(node).removeprefix("node ")) for node in graph.nodes
    ]
    program, cut = lower(replace(graph, nodes=tuple(named)), inputs, frugal=True, streamed=True)
    if cut.interpreted:
        place, reason = cut.interpreted[0]
        raise Refusal(f"it cannot be compiled for signals of any length: {reason}", named[place].name)
    return program


def _only_size(program: Program, symbol: Symbol) -> int | None:
    """The size at which to fix an open axis: the only one that the model takes, or 1 if that is special."""
    fits, guarded = np.ones(_TRIED_SIZES.size, bool), False
    for check in (step.primitive for step in program.steps if isinstance(step.primitive, Check)):
        if check.condition is not None and dims.symbols(check.condition.dim) == {symbol}:
            holds = holding(check.condition, evaluated(check.condition.dim, {symbol: _TRIED_SIZES}, {}))
            fits, guarded = fits & holds, guarded or (check.message is None and not holds[0])
    return int(_TRIED_SIZES[fits][0]) if fits.sum() == 1 else 1 if guarded else None
