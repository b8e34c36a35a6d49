"""A library as a plug-in for stock ONNX Runtime (ORT).

The file has one node. The plug-in registers that node's operator, and the file defines it too, as a function.
ORT prefers a registered operator, so the file runs with the plug-in or without.
"""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from argand.abi.slots import SLOTS
from argand.deploy.build.interface import Api, Feeds, LibraryPort
from argand.deploy.build.sources import Sources
from argand.deploy.build.toolchain import Toolchain
from argand.deploy.portable.rewrite import portable
from argand.model import Graph, Model, Node, Source, read_model
from argand.model.draft import Draft
from argand.model.graph import Function
from argand.model.write import write_model
from argand.ops import Domain
from argand.rewrite import prune
from argand.types.errors import Unsupported
from argand.types.specs import Spec, TensorSpec, shape_of

_OLDEST = "onnxruntime==1.16"
"""The first in which an operator in C can report an error."""

_FIRST_IR_WITH_FUNCTIONS = 8


@dataclass(frozen=True)
class Plugin:
    library: Path
    model: Path
    is_standard: bool
    """Whether the file's body is made of operators that ORT 1.16 has. If not, it is the model as it was."""

    def lines(self) -> list[str]:
        alone = "its standard body" if self.is_standard else "the original model, as far as ONNX Runtime can"
        return [
            f"  for ONNX Runtime, register {self.library} and open {self.model}",
            f"  alone, that runs {alone}",
        ]


class Body(NamedTuple):
    model: Model
    is_standard: bool


def standard_body(
    source: Source, ops: Sequence[Domain], feeds: Feeds, allowed: Sequence[float], verify: bool, scratch: Path
) -> Body:
    """What ORT runs without the plug-in."""
    path = scratch / "body.onnx"
    try:
        portable(source, path, _OLDEST, ops=ops, inputs=feeds, verify=verify, tolerance=max(allowed))
    except Unsupported as refusal:
        reasons = str(refusal).partition("nothing was written:")[2] or f" {refusal}"
        warnings.warn(
            f"the file has the original for its body, since ONNX Runtime 1.16 lacks some of it:{reasons}",
            stacklevel=3,
        )
        return Body(read_model(source), False)
    return Body(read_model(path.read_bytes()), True)


def write(
    body: Body, sources: Sources, toolchain: Toolchain, draft: Path, scratch: Path, folder: Path
) -> Plugin:
    """Add the plug-in and its file to the `draft` of a `folder`, which has the library."""
    name = sources.name
    model = _as_one_node(body.model, name, sources.api)
    file = Path(f"{name}_ort.onnx")
    (draft / file).write_bytes(write_model(model).SerializeToString())
    sources.write(
        "plugin.c.in",
        scratch / "plugin.c",
        domain=model.graph.nodes[0].domain,
        has_standard_body=body.is_standard,
        slot=SLOTS.index,
    )
    library = toolchain.plugin(name, scratch / "plugin.c", draft / "lib")
    return Plugin(folder / library.relative_to(draft), folder / file, body.is_standard)


def _as_one_node(model: Model, name: str, api: Api) -> Model:
    """Its domain is a digest of its body, so no plug-in answers for another model, or clashes with one."""
    inputs, outputs = (tuple(port.name for port in side) for side in (api.inputs, api.outputs))
    graph, opsets = model.graph, {"": 18, **model.opsets}
    specs = {port.name: _declared(port, graph.specs) for port in (*api.outputs, *api.inputs)}
    made = tuple(output for output in outputs if output not in inputs)
    fresh = Draft(graph.names()).fresh
    results = tuple(output if output in made else fresh(output) for output in outputs)
    function = Function(name, "", _as_function(replace(graph, inputs=inputs, outputs=outputs)), opsets)
    unnamed = Model(Graph(inputs, outputs, (), specs=specs), opsets, (*model.functions, function))
    digest = hashlib.sha256(write_model(unnamed).SerializeToString()).hexdigest()
    function = replace(function, domain=f"ai.argand.built.{name}_{digest[:16]}")
    node = Node(name, inputs, results, domain=function.domain, name=name)
    return replace(
        model,
        graph=Graph(inputs, graph.outputs, (node,), specs=specs, name=graph.name),
        opsets=opsets | {function.domain: 1},
        functions=(*model.functions, function),
        ir_version=max(model.ir_version, _FIRST_IR_WITH_FUNCTIONS),
    )


def _declared(port: LibraryPort, specs: Mapping[str, Spec]) -> TensorSpec:
    """As the library has it, with the model's names for the sizes that are open."""
    stored: Any = port.stored
    declared = shape_of(specs.get(port.name)) or ()
    names = declared if len(declared) == stored.ndim else (None,) * stored.ndim
    return TensorSpec(
        stored.dtype, tuple(n if isinstance(n, int) else name for n, name in zip(stored.shape, names))
    )


def _as_function(graph: Graph) -> Graph:
    """Old releases refuse a function that leaves an input unread, or whose output none of its nodes makes."""
    graph = prune(graph)
    fresh = Draft(graph.names()).fresh
    read = {*graph.outputs, *(name for node in graph.nodes for name in node.reads)}
    readers = [Node("Shape", (name,), (fresh(name),)) for name in graph.inputs if name not in read]
    copies = {name: fresh(name) for name in graph.outputs if name in graph.inputs or name in graph.constants}
    return replace(
        graph,
        nodes=(*graph.nodes, *readers, *(Node("Identity", (old,), (new,)) for old, new in copies.items())),
        outputs=tuple(copies.get(name, name) for name in graph.outputs),
    )
