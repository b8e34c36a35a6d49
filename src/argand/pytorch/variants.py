"""Exporting both sides of a branch on a size.

The module is captured again at sizes that take the other side. The file holds each variant whole, with one
copy of the weights, and chooses by the sizes of its input.
"""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from argand.model import Graph, Model, Node
from argand.pytorch import dynamic, places
from argand.pytorch.assumptions import Assumption
from argand.pytorch.capture import Captured, Capturer
from argand.pytorch.convert import Converted
from argand.pytorch.nearby import Nearby
from argand.pytorch.nodes import OPSET
from argand.types.arrays import Array
from argand.types.errors import ArgandError
from argand.types.specs import TensorSpec

MOST_VARIANTS = 4
"""Each costs as long to export as the first."""


def variants_of(
    capturer: Capturer, convert: Callable[[Captured], Converted]
) -> tuple[list[Converted], set[places.Place]]:
    """The variants of the example and the sizes near it, and the one-sided branches, of which it warns."""
    found = [convert(capturer.example())]
    tensors, attempts = capturer.arguments.tensors, MOST_VARIANTS - 1
    missed: dict[places.Place | None, str] = {}
    for variant, branch, sizes in _other_sides(found, dynamic.sizes(capturer.axes, tensors)):
        if sizes is not None and attempts:
            attempts -= 1
            try:
                other = convert(capturer.at(dynamic.with_sizes(tensors, sizes)))
            except ArgandError:
                other = None
            if other and _form(other) == _form(found[0]) and _inputs(other) <= _inputs(found[0]):
                found.append(other)
                continue
        missed.setdefault(branch.place, variant.assumptions.worded(branch.condition))

    for axis in capturer.axes:
        if all(axis in variant.assumptions.fixed for variant in found):
            found[0].assumptions.require_free(by_branches_too=True)
    for place, condition in missed.items():
        warnings.warn(
            f"the file takes only sizes at which {condition}, and refuses the others, because the module "
            f"branches on that:{places.quoted(place)}\nUse torch.cond to export both sides",
            stacklevel=5,
        )
    return found, set(filter(None, missed))


def _other_sides(
    found: Sequence[Converted], example: Mapping[dynamic.Axis, int]
) -> Iterator[tuple[Converted, Assumption, Mapping[dynamic.Axis, int] | None]]:
    """Each branch that can go another way, with sizes that no variant yet takes, if some can be found."""
    for variant in found:  # The list grows meanwhile.
        nearby = Nearby(variant.assumptions.symbols, example)
        earlier: list[Any] = []
        for assumption in variant.assumptions.made.values():
            if assumption.is_branch and not nearby.settles(assumption.condition):
                yield variant, assumption, None
            elif assumption.is_branch:
                # The example itself is on the other side if it was captured at a larger size.
                is_missed = nearby.holds(assumption.condition, example) is False
                for sizes in (
                    example if is_missed else None,
                    nearby.breaking(assumption.condition, earlier, with_edges=True),
                ):
                    if sizes and not any(each.assumptions.branches_hold(sizes) for each in found):
                        yield variant, assumption, sizes
            earlier.append(assumption.condition)


def _form(variant: Converted) -> Any:
    graph, signature = variant.model.graph, variant.signature
    specs = [(name, spec.dtype, len(spec.shape or ())) for name, spec in _specs(graph, graph.outputs).items()]
    return signature.result, [(pair.input, pair.output) for pair in signature.state], specs


def _inputs(variant: Converted) -> set[str]:
    return {*variant.model.graph.inputs, *variant.selector.inputs}


def _specs(graph: Graph, names: Sequence[str]) -> dict[str, TensorSpec]:
    return {name: spec for name in names if isinstance(spec := graph.specs.get(name), TensorSpec)}


def chosen(variants: Sequence[Converted], sizes: Mapping[dynamic.Axis, int]) -> Converted:
    """The variant that the file runs at these sizes. The first is the last resort, and does the refusing."""
    return next((each for each in variants[:0:-1] if each.assumptions.branches_hold(sizes)), variants[0])


def merged(variants: Sequence[Converted]) -> tuple[Model, dict[str, Any]]:
    """One model of them all, and the shapes that are known of its values."""
    first = variants[0].model
    if not variants[1:]:
        return first, dict(variants[0].shapes)
    inputs, outputs = first.graph.inputs, first.graph.outputs
    graphs = [variant.model.graph for variant in variants]
    ports = {
        name: _widest([_specs(graph, [name]) for graph in graphs], name in inputs)
        for name in inputs + outputs
    }
    weights = _Weights()
    shapes: dict[str, Any] = {}

    def apart(graph: Graph, prefix: str) -> tuple[Graph, dict[str, str]]:
        """As a subgraph whose names are its own, and whose weights are in the main graph."""
        names = {name: prefix + name for name in graph.names() if name and name not in inputs}
        names |= {name: weights.name_of(array, names[name]) for name, array in graph.constants.items()}
        graph = graph.renamed(lambda name: names.get(name, name))
        specs = {name: spec for name, spec in graph.specs.items() if name not in inputs}
        return replace(graph, inputs=(), constants={}, specs=specs, name=prefix), names

    choice = None
    for number, variant in enumerate(variants):
        body, names = apart(variant.model.graph, f"variant{number}/")
        shapes |= {names[name]: shape for name, shape in variant.shapes.items() if name in names}
        if choice:
            selector, _ = apart(variant.selector, f"selector{number}/")
            results = (
                tuple(f"choice{number}/{name}" for name in outputs) if variants[number + 1 :] else outputs
            )
            branch = Node(
                "If", selector.outputs, results, {"then_branch": body, "else_branch": choice}, version=OPSET
            )
            specs = {result: ports[name] for result, name in zip(results, outputs)}
            body = Graph((), results, (*selector.nodes, branch), {}, specs, f"choice{number}")
        choice = body
    assert choice
    graph = replace(choice, inputs=inputs, constants=weights.arrays, specs=ports, name=first.graph.name)
    opsets = {domain: version for each in variants for domain, version in each.model.opsets.items()}
    return replace(first, graph=graph, opsets=opsets), shapes


def _widest(found: Sequence[Mapping[str, TensorSpec]], is_input: bool) -> TensorSpec:
    """A type that covers each variant's. An input's axis keeps its name."""
    specs = [spec for each in found for spec in each.values()]

    def size(options: Sequence[Any]) -> Any:
        names = [option for option in options if isinstance(option, str) and is_input]
        return options[0] if len(set(options)) == 1 else next(iter(names), None)

    return replace(specs[0], shape=tuple(map(size, zip(*(spec.shape or () for spec in specs)))))


class _Weights:
    """Equal arrays, stored once."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._names: dict[Any, str] = {}

    def name_of(self, array: Array, wanted: str) -> str:
        key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        name = self._names.setdefault(key, wanted)
        self.arrays[name] = array
        return name
