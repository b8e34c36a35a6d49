"""Faults of a file as a whole: its versions, its functions, its wiring, and its inputs and outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from argand.deploy.check.findings import MEND, Finding, effect_of
from argand.deploy.inference import Typed, depends_on
from argand.deploy.releases import Release, releases
from argand.model import Function, Graph, Model
from argand.ops.catalogue import Catalogue
from argand.types.specs import is_complex

_EMPTY_NAME = 'It then says "failed validating the check: !(it.GetName().empty())", though no name is empty'


def _or_upgrade(suitable: Iterable[Release]) -> str:
    first = next(iter(suitable), None)
    return f" Or use {first} or later." if first else ""


def versions(model: Model, release: Release) -> Iterator[Finding]:
    if model.ir_version > release.ir_version:
        cause = f"its IR version is {model.ir_version}, and {release} reads up to {release.ir_version}"
        newer = _or_upgrade(other for other in releases() if other.ir_version >= model.ir_version)
        yield Finding("refuses", "the file", cause, f"{MEND} converts it.{newer}")
    if not model.ir_version or not model.opsets:
        cause = f"it states no {'opset' if model.ir_version else 'IR version'}"
        yield Finding("refuses", "the file", cause, "Set it, or export the model again.")
    for domain, last in release.opsets.items():
        if (version := model.opsets.get(domain, 0)) > last:
            cause = f"it imports opset {version} of {domain or 'ai.onnx'}, and {release} takes up to {last}"
            newer = _or_upgrade(other for other in releases() if other.opsets[domain] >= version)
            yield Finding("refuses", "the file", cause, f"{MEND} converts it.{newer}")


def functions(model: Model, release: Release) -> Iterator[Finding]:
    """The runtime makes a schema of every function, whether or not it is called."""

    def finding(quirk: str, function: Function, cause: str) -> Iterator[Finding]:
        if quirk in release.quirks:
            newer = _or_upgrade(r for r in releases() if r.series > release.series and quirk not in r.quirks)
            place = f"function {function.domain}::{function.name}"
            cure = f"{MEND} inlines the function.{newer}"
            yield Finding(effect_of(release.quirks[quirk]), place, cause, cure)

    namesakes = Counter((function.domain, function.name) for function in model.functions)
    for function in model.functions:
        body = function.body
        read = {name for node in body.nodes for name in node.reads}
        if returned := [name for name in body.outputs if name in body.inputs]:
            cause = (
                f"it returns its input {_listed(returned)} as it is, which {release} cannot. {_EMPTY_NAME}"
            )
            yield from finding("returned_function_input", function, cause)
        if unread := [name for name in body.inputs if name not in read and name not in returned]:
            cause = (
                f"its body never reads {_listed(unread)}, and {release} needs every input read. {_EMPTY_NAME}"
            )
            yield from finding("unread_function_input", function, cause)
        if namesakes[function.domain, function.name] > 1:
            cause = f"it has several overloads, which {release} does not tell apart"
            yield from finding("function_overloads", function, cause)
        if defaults := [name for name, default in function.attributes.items() if default is not None]:
            cause = f"{release} ignores the default of its attribute {_listed(defaults)}"
            yield from finding("function_attribute_default", function, cause)


def _listed(names: Iterable[str]) -> str:
    return " and ".join(map(repr, names))


def wiring(model: Model) -> Iterator[Finding]:
    for graph in (model.graph, *(function.body for function in model.functions)):
        yield from _wiring(graph, frozenset(), nested=False)


def _wiring(graph: Graph, outer: frozenset[str], nested: bool) -> Iterator[Finding]:
    for name, uses in Counter(node.name for node in graph.nodes if node.name).items():
        if uses > 1:
            yield Finding("refuses", f"node {name!r}", "several nodes have its name", f"{MEND} renames them.")
    for name in graph.outputs:
        if nested and name not in graph.defined:
            cause = f"its output {name!r} is a value of the graph around it"
            yield Finding("refuses", f"subgraph {graph.name!r}", cause, f"{MEND} adds an Identity.")
    visible = {*outer, *graph.inputs, *graph.constants}
    for node in graph.nodes:
        for subgraph in node.subgraphs.values():
            yield from _wiring(subgraph, frozenset(visible), nested=True)
        for name in outer.intersection(filter(None, node.outputs)):
            cause = f"it makes {name!r}, which the graph around it already has"
            yield Finding("refuses", str(node), cause, f"{MEND} renames the value.")
        visible.update(node.outputs)


def as_runtime_reads(graph: Graph, opsets: Mapping[str, int]) -> Graph:
    """The runtime reads every node at the model's opset, even one from a function that imports another."""
    nodes = (
        replace(
            node.with_subgraphs(lambda subgraph: as_runtime_reads(subgraph, opsets)),
            version=opsets.get(node.domain, node.version or 1),
        )
        for node in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes))


def function_versions(graph: Graph, opsets: Mapping[str, int]) -> Iterator[Finding]:
    catalogue = Catalogue()
    for node in graph.walk():
        version = opsets.get(node.domain, node.version)
        if len({catalogue.find(node.domain, node.op_type, each) for each in (version, node.version)}) > 1:
            cause = (
                f"its function imports opset {node.version}, but the runtime reads it at the model's, "
                f"{version}, where the operator means something else"
            )
            yield Finding("miscomputes", str(node), cause, f"{MEND} converts the node.")


def function_constants(model: Model, typed: Sequence[Typed], release: Release) -> Iterator[Finding]:
    """Faults with the Constant nodes of the functions that are called. `typed` has those inlined."""
    outside = {name for scope in model.graph.scopes() for name in scope.defined}
    constants = [
        each.node
        for each in typed
        if each.node.operator_name == "Constant" and outside.isdisjoint(each.node.outputs)
    ]
    cure = f"{MEND} inlines the function."
    if "unread_function_constant" in release.quirks:
        read = {name for each in typed for name in each.node.reads}
        read |= {name for each in typed for graph in each.node.subgraphs.values() for name in graph.outputs}
        cause = f"nothing reads it, and {release} cannot drop a constant of a function"
        unread = (node for node in constants if read.isdisjoint(node.outputs))
        yield from (Finding("refuses", str(node), cause, cure) for node in unread)
    if "function_constant_in_shape" in release.quirks:
        tensors = {name for node in constants if "value" in node.attributes for name in node.outputs}
        cause = (
            f"its shape depends on a Constant of its function, and {release} fails or crashes on reading it"
        )
        readers = (each.node for each in typed if depends_on(each, tensors))
        yield from (Finding("refuses", str(node), cause, cure) for node in readers)


def interface(graph: Graph, typed: Iterable[Typed]) -> Iterator[Finding]:
    read = {name for each in typed for name in each.node.inputs}
    for name in (*graph.inputs, *graph.constants):
        place = f"{'input' if name in graph.inputs else 'initializer'} {name!r}"
        if not (spec := graph.specs.get(name)) or str(spec).startswith("any"):
            yield Finding("refuses", place, "it declares no type", "Declare its element type.")
        elif is_complex(spec) and (name in graph.inputs or name in read):
            cure = f"{MEND} holds it as real numbers."
            yield Finding("refuses", place, "ONNX Runtime has no complex tensors", cure)
