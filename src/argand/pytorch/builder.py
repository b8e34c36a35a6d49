"""The exporter's way into a draft. It knows each value's shape, so it simplifies and folds new nodes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from argand.model import Graph, Model, Node, bind
from argand.model.draft import RANDOM, Draft, identity
from argand.model.patterns import Nodes
from argand.ops.catalogue import Catalogue
from argand.program.patterns import Op, Var, refuse_unless, rule
from argand.pytorch.nodes import OPSET, OWN_DOMAIN
from argand.rewrite.fold import evaluate
from argand.rewrite.prune import prune
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.errors import ArgandError
from argand.types.specs import TensorSpec


def worth_folding(input_bytes: int, output_bytes: int) -> bool:
    """Whether a constant is better stored than computed. The spectrum of a padded filter just is."""
    return output_bytes <= 2.1 * input_bytes + (1 << 16)


class Builder:
    def __init__(self, reserved: Iterable[str]) -> None:
        self.draft = Draft(reserved)
        self.nodes, self.constants = self.draft.scope.nodes, self.draft.scope.constants
        """Of the main graph, which holds the constants of its subgraphs too."""
        self.specs: dict[str, TensorSpec] = {}
        """What is known of each value. Two sizes are equal if their labels are."""
        self.opsets = {"": OPSET}
        self.pinned: set[str] = set()
        """Large constants with several readers, which folding would store twice."""
        self.hint = "value"
        """The stem of the next values' names."""
        self.place = ""
        """The source line that the next nodes come from."""
        self._so_far = Nodes()
        self._by_content: dict[Hashable, str] = {}
        self._declared: set[str] = set()
        self._catalogue = Catalogue()

    def fresh(self, stem: str | None = None) -> str:
        return self.draft.fresh(stem or self.hint)

    def weight(self, array: Array, stem: str | None = None) -> str:
        name = self.fresh(stem)
        self.constants[name] = array
        self.specs[name] = TensorSpec(array.dtype, array.shape)
        return name

    def constant(self, array: Array) -> str:
        """Like `weight`, but equal arrays are stored once."""
        if (key := identity(array)) not in self._by_content:
            self._by_content[key] = self.weight(array, f"{self.hint}.constant")
        return self._by_content[key]

    def foldable(self, name: str) -> bool:
        return name in self.constants and name not in self.pinned

    def is_zero(self, name: str) -> bool:
        while before := _REARRANGED.find(self._so_far, name):
            name = before["x"]
        return name in self.constants and not self.constants[name].any()

    def add(self, node: Node, specs: Sequence[TensorSpec]) -> tuple[str, ...]:
        """The names of values equal to a node's outputs. The node's own `outputs` are not looked at."""
        node = self._merged(node)
        if same := self._bypass(node, specs[0]):
            return (same,)
        return self.draft.once(
            node, len(specs), lambda: self._folded(node, len(specs)) or self.append(node, specs)
        )

    def append(self, node: Node, specs: Sequence[TensorSpec], declare: bool = False) -> tuple[str, ...]:
        """Add a node just as it is. With `declare`, the file will state its outputs' types."""
        outputs = tuple(self.fresh() for _ in specs)
        version = self.opsets.setdefault(node.domain, node.version)
        name = f"{outputs[0]} ({self.place})" if self.place else outputs[0]
        node = replace(node, outputs=outputs, name=name, version=version)
        self.draft.scope.nodes.append(node)
        self.specs.update(zip(outputs, specs))
        if declare:
            self._declared.update(outputs)
        else:
            self._so_far.makers.update(dict.fromkeys(outputs[:1], node))
        return outputs

    def subgraph(self, inputs: Sequence[str], outputs: Sequence[str]) -> Graph:
        return self._graph(inputs, {self.fresh(f"{self.hint}.result"): name for name in outputs})

    def finish(self, inputs: Sequence[str], outputs: Mapping[str, str]) -> Graph:
        """The main graph. `outputs` gives, for the name of each output, the value that it is."""
        return prune(replace(self._graph(inputs, outputs), constants=self.constants, name="main"))

    def _graph(self, inputs: Sequence[str], outputs: Mapping[str, str]) -> Graph:
        written = self.draft.scope.nodes
        made = {name for node in written for name in node.outputs}
        made -= {name for node in written for graph in node.subgraphs.values() for name in graph.captures}
        renamed = {value: name for name, value in reversed(list(outputs.items())) if value in made}

        graph = Graph((), (), tuple(written)).renamed(lambda name: renamed.get(name, name))
        copies = (
            Node("Identity", (renamed.get(value, value),), (name,), version=OPSET)
            for name, value in outputs.items()
            if renamed.get(value) != name
        )
        specs = {name: self.specs[name] for name in (*inputs, *sorted(self._declared & made))}
        specs |= {name: self.specs[value] for name, value in outputs.items()}
        return Graph(tuple(inputs), tuple(outputs), (*graph.nodes, *copies), {}, specs, self.hint)

    def _merged(self, node: Node) -> Node:
        """A node that does the work of this one and the one before it, or does the same more plainly."""
        if node.op_type == "CastLike" and (dtype := self.specs[node.inputs[1]].dtype) is not None:
            return replace(
                node, op_type="Cast", inputs=node.inputs[:1], attributes={"to": dtypes.to_onnx(dtype)}
            )
        return _transposed_twice(self._so_far, node) or node

    def _bypass(self, node: Node, result: TensorSpec) -> str | None:
        """An existing value that a node would only copy."""
        sources = list(node.inputs[:1])
        match node.op_type:
            case "Identity":
                return sources[0]
            case "Transpose":
                order = list(node.attributes.get("perm", (1, 0)))
                return sources[0] if order == sorted(order) else None
            case "Concat":
                return None if node.inputs[1:] else sources[0]
            case "Cast":
                dtype = self.specs[sources[0]].dtype
                return sources[0] if dtype is not None and dtypes.same(dtype, result.dtype) else None
            case "Real" | "Imag" if part := _part(self._so_far, node):
                sources = [part]
            case "Reshape" | "Squeeze" | "Unsqueeze":
                while before := _RESHAPED.find(self._so_far, sources[-1]):
                    sources.append(before["x"])
            case "Expand" | "Tile":
                pass
            case _:
                return None
        known = result.shape is not None and None not in result.shape
        return next((name for name in sources if known and self.specs[name] == result), None)

    def _folded(self, node: Node, count: int) -> tuple[str, ...] | None:
        if node.subgraphs or node.op_type in RANDOM or not all(map(self.foldable, node.reads)):
            return None
        known = {name: self.constants[name].view() for name in node.reads}
        node = replace(node, outputs=tuple(f"#{at}" for at in range(count)))
        try:
            alone = bind(Model(Graph((), node.outputs, (node,), known), self.opsets), self._catalogue).graph
        except ArgandError:
            return None
        results = evaluate(alone.nodes[0], known) if len(alone.nodes) == 1 else None
        if not results or not worth_folding(_bytes(known), _bytes(results)):
            return None
        return tuple(map(self.constant, results.values()))


_X = Var("x")
_RESHAPED = Op("Reshape", _X, ...) | Op("Squeeze", _X, ...) | Op("Unsqueeze", _X, ...)
_REARRANGED = (
    _RESHAPED | Op("Expand", _X, ...) | Op("Slice", _X, ...) | Op("Gather", _X, ...) | Op("Transpose", _X)
)
_REAL, _IMAG, _COMPLEX = (f"{OWN_DOMAIN}::{name}" for name in ("Real", "Imag", "Complex"))


@rule(Op(_REAL, Op(_COMPLEX, _X, ...)), Op(_IMAG, Op(_COMPLEX, Var("real"), _X)))
def _part(x: str, real: str = "") -> str:
    return x


@rule(Op("Transpose", Op("Transpose", _X, name="before"), name="after"))
def _transposed_twice(x: str, before: Node, after: Node) -> Node:
    first, second = before.attributes.get("perm", ()), after.attributes.get("perm", ())
    refuse_unless(first and second, "an order is left to its default")
    return replace(after, inputs=(x,), attributes={"perm": tuple(first[axis] for axis in second)})


def _bytes(arrays: Mapping[str, Array]) -> int:
    return sum(array.nbytes for array in arrays.values())
