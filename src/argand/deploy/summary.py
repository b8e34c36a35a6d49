"""What a model holds and how Argand runs it, as plain data that JSON can hold."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from argand.deploy.examples import first_that_runs
from argand.engine import CpuBackend, Engine
from argand.interpret import Interpreter
from argand.interpret.interpreter import describe
from argand.model import Graph, Model, Node, bind
from argand.model.definitions import schema_of
from argand.model.inline import Inliner, has_kernel
from argand.model.signature import Constant, Group, Leaf, Signature, Tree, flat_signature, signature_of
from argand.model.state import find_pairs, suggest_pairs
from argand.ops import Domain
from argand.ops.catalogue import Catalogue
from argand.rewrite import optimise
from argand.session.core.ports import Port
from argand.types.errors import ArgandError, InvalidArgument

Document: TypeAlias = dict[str, Any]

FORMAT = 1

_TIMED_SECONDS = 0.3
_MOST_RUNS = 1000


def summarise(
    model: Model,
    ops: Iterable[Domain] = (),
    feeds: Mapping[str, Any] | None = None,
    threads: int = 0,
    run: bool = True,
) -> Document:
    """It is timed on `feeds`, or on made-up ones. One that cannot run is still described."""
    catalogue, problem, execution = Catalogue(ops), None, None
    graph, inliner = model.graph, Inliner(model, keep=lambda node: has_kernel(catalogue, node))
    try:
        graph = inliner.flat(graph)
        graph = bind(model, catalogue).graph
    except ArgandError as error:
        problem = str(error)
    try:
        signature = signature_of(model) or flat_signature(graph)
    except ArgandError as error:
        signature, problem = flat_signature(graph), problem or str(error)
    if run and not problem:
        try:
            execution = _execution(graph, feeds, threads)
        except ArgandError as error:
            if feeds is not None:
                raise
            problem = str(error)
    weights = [array for scope in graph.scopes() for array in scope.constants.values()]
    return {
        "format": FORMAT,
        "producer": f"{model.producer} {model.producer_version}".strip(),
        "ir_version": model.ir_version,
        "opsets": {domain or "ai.onnx": version for domain, version in model.opsets.items()},
        "functions": len(model.functions),
        "parameters": sum(array.size for array in weights),
        "bytes": sum(array.nbytes for array in weights),
        "inputs": {name: _type(graph, name) for name in graph.required},
        "outputs": {name: _type(graph, name) for name in graph.outputs},
        "signature": {
            "arguments": _tree(signature.arguments, graph),
            "result": _tree(signature.result, graph),
        },
        "state": _state(signature, graph),
        "operators": _operators(graph.walk()),
        "execution": execution,
        "problem": problem,
    }


def _type(graph: Graph, name: str) -> str:
    return str(graph.specs.get(name) or "any")


def _tree(tree: Tree, graph: Graph) -> Document:
    if isinstance(tree, Group):
        entries = {str(key): _tree(entry, graph) for key, entry in tree.entries.items()}
        return {"kind": tree.type_name or tree.kind, "entries": entries}
    if isinstance(tree, Leaf):
        return {"kind": "value", "name": tree.name, "type": _type(graph, tree.name), "complex": tree.complex}
    return (
        {"kind": "constant", "value": repr(tree.value)} if isinstance(tree, Constant) else {"kind": "ignored"}
    )


def _state(signature: Signature, graph: Graph) -> list[Document]:
    """Each pair, and its source: the `file`, the `names`, or only a `guess` from the data flow."""
    pairs, source = {pair.input: pair.output for pair in signature.state}, "file"
    if not pairs:
        try:
            pairs, source = find_pairs(graph), "names"
        except InvalidArgument:
            pairs, source = suggest_pairs(graph) if len(graph.required) > 1 else {}, "guess"
    return [{"input": name, "output": output, "source": source} for name, output in pairs.items()]


def _operators(nodes: Iterable[Node]) -> list[Document]:
    def identity(node: Node) -> tuple[str, str, int, str]:
        schema, operator = schema_of(node), node.call and node.call.operator
        version = schema.since_version if schema else operator.since if operator else node.version
        form = (
            "unknown" if not operator else "native" if operator.lowering or operator.is_external else "NumPy"
        )
        return node.domain or "ai.onnx", node.op_type, version, form

    counted = Counter(map(identity, nodes)).most_common()
    return [dict(zip(("domain", "name", "version", "form", "count"), (*key, n))) for key, n in counted]


def _execution(whole: Graph, given: Mapping[str, Any] | None, threads: int) -> Document:
    graph = replace(whole, inputs=whole.required)
    if given is None:
        interpreter = Interpreter(graph)
        given, _ = first_that_runs(graph, lambda made: interpreter.run([made[name] for name in graph.inputs]))
    values = [Port(name, graph.specs.get(name)).admitted(given[name]) for name in graph.inputs]
    backend = CpuBackend(threads, timed=True)
    engine = Engine(optimise(graph), backend)
    engine.run(values)
    before, started, runs = engine.work(), time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < _TIMED_SECONDS and runs < _MOST_RUNS:
        engine.run(values)
        runs += 1
    work = [w._replace(seconds=(w.seconds - old.seconds) / runs) for old, w in zip(before, engine.work())]
    native = sorted((w for w in work if w.reason is None), key=lambda w: -w.seconds)
    return {
        "inputs": dict(zip(graph.inputs, map(describe, values))),
        "threads": backend.threads,
        "seconds": elapsed / runs,
        "kernels": [{"what": w.what, "nodes": list(w.nodes), "seconds": w.seconds} for w in native],
        "numpy": [{"node": w.nodes[0], "reason": w.reason} for w in work if w.reason is not None],
    }
