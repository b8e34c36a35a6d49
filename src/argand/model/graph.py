"""A model as plain data. Values are joined by name, and a rewrite makes new objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from argand.types.arrays import Array
from argand.types.files import Stamp
from argand.types.specs import Spec
from argand.types.text import one_line

if TYPE_CHECKING:
    from argand.ops.framework.call import Call

FIRST_IR_WITH_DEFAULTS = 4
"""Before it, every initializer had to be listed as an input, which so says nothing of its author's wish."""


@dataclass(frozen=True)
class Reference:
    """Inside a function: the value of one of the caller's attributes."""

    name: str
    kind: int
    """ONNX's number for the attribute's type."""


@dataclass(frozen=True, eq=False)
class Node:
    op_type: str
    inputs: tuple[str, ...]
    """An empty name is an optional input or output left out."""
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Numbers, strings, arrays, specs, graphs, and tuples of them."""
    domain: str = ""
    version: int = 0
    """The version of its domain that the model or function around it imports."""
    name: str = ""
    overload: str = ""
    call: Call | None = None
    """Its operator, once the model is bound."""

    subgraphs: dict[str, Graph] = field(init=False, repr=False)
    reads: tuple[str, ...] = field(init=False, repr=False)
    """Its inputs, and the outer values that its subgraphs use."""

    def __post_init__(self) -> None:
        subgraphs = {name: value for name, value in self.attributes.items() if isinstance(value, Graph)}
        reads = dict.fromkeys(self.inputs)
        for graph in subgraphs.values():
            reads |= dict.fromkeys(graph.captures)
        reads.pop("", None)
        vars(self).update(subgraphs=subgraphs, reads=tuple(reads))

    def with_call(self, call: Call) -> Node:
        """As `replace(node, call=call)`, but many times quicker."""
        bound = object.__new__(Node)
        vars(bound).update(vars(self), call=call)
        return bound

    def with_subgraphs(self, change: Callable[[Graph], Graph]) -> Node:
        """The node with `change` made to each of its subgraphs."""
        changed = {name: change(graph) for name, graph in self.subgraphs.items()}
        return replace(self, attributes={**self.attributes, **changed}) if changed else self

    @property
    def operator_name(self) -> str:
        return f"{self.domain}::{self.op_type}" if self.domain else self.op_type

    def __str__(self) -> str:
        label = repr(self.name) if self.name else f"that makes {next(iter(self.outputs), '')!r}"
        return f"node {label} ({one_line(self.operator_name)})"


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    constants: Mapping[str, Array] = field(default_factory=dict)
    """Read-only arrays. One that is also an input is that input's default."""
    specs: Mapping[str, Spec] = field(default_factory=dict)
    """The declared types, and once the model is bound, the dtypes that follow from them."""
    name: str = "graph"
    donated: Mapping[str, str] = field(default_factory=dict)
    """For some inputs, the output that may take over its memory."""

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The inputs that have no default."""
        return tuple(name for name in self.inputs if name not in self.constants)

    @cached_property
    def defined(self) -> frozenset[str]:
        made = (name for node in self.nodes for name in node.outputs if name)
        return frozenset((*self.inputs, *self.constants, *made))

    @cached_property
    def captures(self) -> tuple[str, ...]:
        """The values that it takes from the graphs around it."""
        used = dict.fromkeys((*(name for node in self.nodes for name in node.reads), *self.outputs))
        return tuple(name for name in used if name not in self.defined)

    def names(self) -> set[str]:
        """Those of all its values and nodes, in subgraphs too."""
        values = {name for scope in self.scopes() for name in scope.defined}
        return values | {node.name for node in self.walk()}

    def renamed(
        self, rename: Callable[[str], str], revise: Callable[[Node], Mapping[str, Any]] = lambda node: {}
    ) -> Graph:
        """With every value renamed, in subgraphs too. `revise` gives any other fields to change in a node."""

        def wired(old: Node | Graph) -> dict[str, Any]:
            return {"inputs": tuple(map(rename, old.inputs)), "outputs": tuple(map(rename, old.outputs))}

        nodes = (node.with_subgraphs(lambda graph: graph.renamed(rename, revise)) for node in self.nodes)
        return replace(
            self,
            **wired(self),
            nodes=tuple(replace(node, **wired(node), **revise(node)) for node in nodes),
            constants={rename(name): array for name, array in self.constants.items()},
            specs={rename(name): spec for name, spec in self.specs.items()},
        )

    def scopes(self) -> Iterator[Graph]:
        """The graph itself, and every subgraph."""
        yield self
        for node in self.walk():
            yield from node.subgraphs.values()

    def walk(self) -> Iterator[Node]:
        """Every node, with those of the subgraphs."""
        for node in self.nodes:
            yield node
            for graph in node.subgraphs.values():
                yield from graph.walk()


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    domain: str
    body: Graph
    opsets: Mapping[str, int]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Each attribute's default, or `None`."""
    overload: str = ""


@dataclass(frozen=True, eq=False)
class Model:
    graph: Graph
    opsets: Mapping[str, int]
    functions: tuple[Function, ...] = ()
    metadata: Mapping[str, str] = field(default_factory=dict)
    ir_version: int = 8
    producer: str = ""
    producer_version: str = ""
    domain: str = ""
    version: int = 0
    description: str = ""
    graph_description: str = ""
    fingerprint: str = ""
    """A digest of the file and its external data; empty for a model that was not read."""
    denotations: Mapping[tuple[str, int], str] = field(default_factory=dict)
    """What an axis of an input means, such as `DATA_BATCH`, by the input's name and the axis."""
    mapped: tuple[Stamp, ...] = ()
    """The files that its constants are windows on. The fingerprint is true only while these hold."""
