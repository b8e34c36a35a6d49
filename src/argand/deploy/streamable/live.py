"""Writing a streamed program as a model, with its signature and its timing."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from argand.deploy.portable.tidy import tidied
from argand.deploy.streamable.offline import Offline
from argand.lift import lift, standard_form
from argand.lift.terms import Terms
from argand.model import Model
from argand.model.draft import OPSETS, Draft, Term
from argand.model.signature import Signature, StatePair, map_leaves, with_signature
from argand.model.timing import LENGTH, POSITION, TOTAL, Timing, Track, with_timing
from argand.program import Value
from argand.streaming import Refusal, Streamed
from argand.types import dims
from argand.types.dims import Dim, Shape
from argand.types.errors import InvalidArgument
from argand.types.specs import TensorSpec

_IR_VERSION = 8


def live_model(
    original: Model, offline: Offline, live: Streamed, signature: Signature, taken: Collection[str]
) -> Model:
    """`signature` is the original's, with its own state. New names avoid those that are `taken`."""
    graph, step, own = offline.graph, live.step, signature.state
    serials = {kind: itertools.count() for kind in live.kinds}
    states = [POSITION, LENGTH, TOTAL, *(f"stream.{kind}.{next(serials[kind])}" for kind in live.kinds)]
    following = {name: f"next.{name}" for name in (*(pair.input for pair in own), *states)}
    if clashes := {*states, *following.values()}.intersection([*graph.inputs, *graph.outputs]):
        raise InvalidArgument(
            f"the stream needs the name {clashes.pop()!r}. Give another with argand.annotate"
        )
    d = Draft([*taken, *graph.inputs, *graph.outputs, *states, *following.values()])

    def declared(name: str, value: Value, shape: Shape) -> Term:
        names = (size if isinstance(size, int) else dims.spelt(size, offline.names) for size in shape)
        return d.term(value.dtype, name, tuple(names))

    count, sizes = len(graph.inputs), Terms(d)
    inputs = [declared(name, x, x.shape) for name, x in zip(graph.inputs, step.inputs)]
    for x, term in zip(step.inputs, inputs):
        sizes.bind(x, term)
    for name, x in zip(states, step.inputs[count:]):
        inputs.append(sizes.reshaped(declared(name, x, _factored(x.shape)), _factored(x.shape), x.shape))
    results = lift(d, step, inputs)
    d.origin = ""
    for name, y, result in zip(graph.outputs, step.outputs, results):
        if name not in graph.inputs:
            d.add("Identity", [result], [declared(name, y, y.shape)])
    for name, x, result in zip(states, step.inputs[count:], results[len(graph.outputs) :], strict=True):
        kept = sizes.reshaped(result, x.shape, _factored(x.shape))
        d.add("Identity", [kept], [declared(following[name], x, _factored(x.shape))])
    for pair in own:  # It only says how the signal starts, so it goes round as it is.
        at = graph.inputs.index(pair.input)
        d.add(
            "Identity",
            [inputs[at]],
            [declared(following[pair.input], step.inputs[at], step.inputs[at].shape)],
        )
    _name_time(d, offline, live)
    written = d.scope.graph([*graph.inputs, *states], [*graph.outputs, *following.values()], graph.name)
    model = replace(original, opsets={"": OPSETS[""]}, functions=(), ir_version=_IR_VERSION, denotations={})
    model = standard_form(replace(model, graph=tidied(written, written.constants, Counter())))
    model = replace(model, graph=tidied(model.graph, model.graph.constants, Counter()), fingerprint="")
    return with_timing(
        with_signature(model, _signature(signature, states, following)), _timing(offline, live)
    )


def _factored(shape: Shape) -> Shape:
    """A shape in which each open size has an axis to itself, so that a caller can tell it by name."""
    sizes: list[Dim] = []
    for size in shape:
        if isinstance(size, int):
            sizes.append(size)
            continue
        (atoms, factor), *others = size.terms.items()
        if others or not all(isinstance(atom, dims.Symbol) and atom.serial < 0 for atom in atoms):
            raise Refusal(
                "the shape of its state would be a formula of an open axis. Export it with that axis fixed"
            )
        sizes += [*(atom.dim for atom in atoms), *[factor] * (factor != 1)]
    return tuple(sizes)


def _name_time(d: Draft, offline: Offline, live: Streamed) -> None:
    """Open axes of time are named for their rates, as in `160*periods`."""
    for names, side in (offline.graph.inputs, live.inputs), (offline.graph.outputs, live.outputs):
        for at, axis in side.items():
            spec = d.scope.specs[names[at]]
            assert isinstance(spec, TensorSpec) and spec.shape
            size = live.periods * axis.rate if live.periods else f"{axis.rate}*periods".removeprefix("1*")
            d.scope.specs[names[at]] = replace(
                spec, shape=(*spec.shape[: axis.number], size, *spec.shape[axis.number + 1 :])
            )


def _signature(signature: Signature, states: Sequence[str], following: dict[str, str]) -> Signature:
    renamed = {pair.output: following[pair.input] for pair in signature.state}
    own = (replace(pair, output=following[pair.input]) for pair in signature.state)
    return replace(
        signature,
        result=map_leaves(
            signature.result, lambda leaf: replace(leaf, name=renamed.get(leaf.name, leaf.name))
        ),
        state=(*own, *(StatePair(name, following[name]) for name in states)),
    )


def _timing(offline: Offline, live: Streamed) -> Timing:
    inputs, outputs = (
        tuple(Track(names[at], axis.number, axis.rate, axis.delay) for at, axis in side.items())
        for names, side in ((offline.graph.inputs, live.inputs), (offline.graph.outputs, live.outputs))
    )
    return Timing(live.periods, live.latency, live.timeline.longest(), inputs, outputs)
