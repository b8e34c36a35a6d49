"""The model to be streamed: which of its inputs run along time, which are state, and its program."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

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
from argand.types.specs import TensorSpec, shape_of, without_shape

_LONG = 2**10 * 3**2 * 5 * 7**2
"""The length that is planned for. The usual strides divide it."""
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
    specs = {
        name: spec if name in graph.inputs else without_shape(spec) for name, spec in graph.specs.items()
    }
    labels: dict[str, list[str | int]] = {}
    for name in graph.inputs:
        spec = graph.specs.get(name)
        if not isinstance(spec, TensorSpec) or spec.shape is None or spec.dtype not in dtypes.NATIVE:
            raise Unsupported(
                f"input {name!r} ({spec or 'any type'}) must be a tensor of numbers with a shape"
            )
        labels[name] = [
            size if isinstance(size, str) or (size is not None and at != time.get(name)) else f"{name}_{at}"
            for at, size in enumerate(spec.shape)
        ]
        specs[name] = TensorSpec(spec.dtype, tuple(labels[name]))
    optimised = optimise(replace(graph, specs={name: spec for name, spec in specs.items() if spec}))
    timed = dict.fromkeys(labels[name][axis] for name, axis in time.items())
    opened = dict.fromkeys(size for sizes in labels.values() for size in sizes if isinstance(size, str))
    symbols = {
        label: Symbol(f"n{at}", _LONG if label in timed else _FEW, 1) for at, label in enumerate(opened)
    }
    sizes: dict[str | int, dims.Dim] = {label: symbol.dim for label, symbol in symbols.items()}

    def program() -> Program:
        inputs = {
            name: Value(spec.dtype, tuple(sizes.get(n, n) for n in labels[name]))  # type: ignore[arg-type]
            for name in graph.inputs
            if isinstance(spec := specs[name], TensorSpec)
        }
        return _program(optimised, inputs)

    first = program()
    pinned = {
        label: size for label in opened if label not in timed and (size := _only_size(first, symbols[label]))
    }
    sizes |= pinned
    result = program() if pinned else first
    if len(timed) > 1:  # What the model decides by comparing lengths should be decided for ones that suit.
        timeline = Timeline(result, [symbols[str(label)] for label in timed])
        for symbol, length in (timeline.around(_LONG) or {}).items():
            label = next(label for label in symbols if symbols[label] is symbol)
            symbols[label] = Symbol(symbol.key, length, 1)
            sizes[label] = symbols[label].dim
        result = program()
    return Offline(graph, time, result, {symbol: label for label, symbol in symbols.items()})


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
