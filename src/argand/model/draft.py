"""Building an ONNX graph: new names, constants, subgraphs, and nodes written as formulas."""

from __future__ import annotations

import hashlib
from collections import ChainMap, Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from argand.model.graph import Graph, Node
from argand.ops.annotations import NodeInfo
from argand.ops.catalogue import Catalogue
from argand.ops.domains import own
from argand.ops.framework.call import Call
from argand.ops.framework.operator import STANDARD_VERSION
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.dtypes import DType
from argand.types.specs import Spec, TensorSpec

OPSETS = {"": STANDARD_VERSION, own.name: own.newest, "com.microsoft": 1}
"""The versions that drafts are written in, unless they say otherwise."""

_FIXED_DTYPES = {
    **dict.fromkeys(["Equal", "Less", "LessOrEqual"], dtypes.BOOL),
    **dict.fromkeys(["Shape", "ArgMax", "ArgMin", "NonZero"], dtypes.INT64),
}
RANDOM = frozenset(
    {"Bernoulli", "Dropout", "Multinomial"}
    | {f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")}
)


def _operator(op_type: str, swapped: bool = False) -> Callable[[Term, Any], Term]:
    return lambda x, other: x.draft.apply(op_type, *((other, x) if swapped else (x, other)))


@dataclass(frozen=True, eq=False)
class Term:
    """A value of a draft. Its operators add nodes, and a plain number beside it takes its dtype."""

    draft: Draft
    name: str
    dtype: Any
    """`None` if it is not known, or the value is not a tensor."""
    constant: Array | None = None

    __add__, __radd__ = _operator("Add"), _operator("Add", swapped=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swapped=True)
    __lt__, __gt__ = _operator("Less"), _operator("Less", swapped=True)
    __and__, __or__ = _operator("And"), _operator("Or")

    def __neg__(self) -> Term:
        return self.draft.op("Neg", self)

    def __abs__(self) -> Term:
        return self.draft.op("Abs", self)


def identity(value: Any) -> Hashable:
    """A key that two constants or attributes share only if they are equal bit for bit."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    return repr(value.tolist() if isinstance(value, np.ndarray) else value)


@dataclass
class Scope:
    """One graph of a draft."""

    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, Any] = field(default_factory=dict)
    specs: dict[str, Spec] = field(default_factory=dict)
    shared: ChainMap[Hashable, Any] = field(default_factory=ChainMap)
    """The constants and the results made so far, by what they are."""

    def graph(self, inputs: Iterable[str], outputs: Iterable[str], name: str) -> Graph:
        return Graph(tuple(inputs), tuple(outputs), tuple(self.nodes), self.constants, self.specs, name)


class Draft:
    """A bound graph being written, whose new names begin with `prefix` and avoid those `taken`."""

    def __init__(
        self, taken: Iterable[str] = (), prefix: str = "", opsets: Mapping[str, int] = OPSETS
    ) -> None:
        self.scope, self._prefix, self._opsets = Scope(), prefix, opsets
        self.origin: str | None = ""
        """What new nodes' names begin with, to lead back to the model. With `None` they have no names."""
        self._taken = set(taken)
        self._serials: Counter[str] = Counter()
        self._catalogue = Catalogue()

    @contextmanager
    def nested(self, sharing: bool = False) -> Iterator[Scope]:
        """Write to a subgraph for a while. If it hides no outer name, it may be `sharing` outer results."""
        outer, origin = self.scope, self.origin
        self.scope = Scope(shared=outer.shared.new_child() if sharing else ChainMap())
        try:
            yield self.scope
        finally:
            self.scope, self.origin = outer, origin

    def term(self, dtype: DType | None, name: str = "", shape: Any = None) -> Term:
        """A value that is yet to be made. It gets a new name unless it is given one."""
        name = name or self.fresh("part")
        self._taken.add(name)
        if dtype is not None:
            self.scope.specs[name] = TensorSpec(dtype, shape)
        return Term(self, name, dtype)

    def fresh(self, stem: str) -> str:
        """A name that nothing else bears: `stem`, with a number if need be."""
        name = stem = self._prefix + stem
        while name in self._taken:
            self._serials[stem] += 1
            name = f"{stem}_{self._serials[stem]}"
        self._taken.add(name)
        return name

    def constant(self, contents: Any, dtype: Any = None) -> Term:
        array = np.array(contents, dtype, order="C")
        array.flags.writeable = False
        if (key := identity(array)) not in self.scope.shared:
            name = self.term(array.dtype, self.fresh("constant"), array.shape).name
            self.scope.constants[name] = array
            self.scope.shared[key] = Term(self, name, array.dtype, array)
        return self.scope.shared[key]

    def add(
        self,
        op_type: str,
        inputs: Sequence[Term | None],
        outputs: Sequence[Term | None],
        attributes: Mapping[str, Any] | None = None,
        domain: str = "",
        version: int | None = None,
    ) -> None:
        """Add a node of a built-in operator."""
        attributes, version = attributes or {}, version or self._opsets[domain]
        operator = self._catalogue.find(domain, op_type, version)
        assert operator, f"{op_type} is not built in"
        name = "" if self.origin is None else self.fresh(f"{self.origin}/{op_type}".removeprefix("/"))
        declared = tuple(self.scope.specs.get(term.name) if term else None for term in outputs)
        call = Call(operator, attributes, NodeInfo(name, version, tuple(map(bool, outputs)), declared))
        reads, makes = (tuple(term.name if term else "" for term in terms) for terms in (inputs, outputs))
        self.scope.nodes.append(Node(op_type, reads, makes, attributes, domain, version, name, call=call))

    def op(self, op_type: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> Term:
        """A node with one output, by default of its first input's dtype. Lists are int64 constants."""
        terms = self._terms(inputs)
        dtype = _FIXED_DTYPES.get(op_type, terms[0].dtype) if dtype is None else np.dtype(dtype)
        return self.ops(op_type, terms, [dtype], **attributes)[0]

    def ops(
        self, op_type: str, inputs: Sequence[Any], results: Sequence[Any], domain: str = "", **attributes: Any
    ) -> list[Term]:
        """As `op`, for a node with an output of each dtype in `results`."""
        terms = self._terms(inputs)

        def made() -> list[Term]:
            self.add(op_type, terms, outputs := [self.term(dtype) for dtype in results], attributes, domain)
            return outputs

        names = tuple(term.name if term else "" for term in terms)
        return list(self.once(Node(op_type, names, (), attributes, domain), len(results), made))

    def once(self, node: Node, count: int, make: Callable[[], Any]) -> Any:
        """What `make` gives, or gave for an earlier node that is bound to have the same `count` results."""
        if node.subgraphs or node.op_type in RANDOM:
            return make()
        attributes = tuple((name, identity(value)) for name, value in sorted(node.attributes.items()))
        if (key := (node.domain, node.op_type, node.inputs, attributes, count)) not in self.scope.shared:
            self.scope.shared[key] = make()
        return self.scope.shared[key]

    def _terms(self, inputs: Sequence[Any]) -> list[Any]:
        return [x if x is None or isinstance(x, Term) else self.constant(x, np.int64) for x in inputs]

    def apply(self, op_type: str, *operands: Any, domain: str = "") -> Term:
        """An operator on operands of one dtype."""
        return self.op(op_type, *self._alike(operands), domain=domain)

    def _alike(self, operands: Sequence[Any]) -> list[Term]:
        dtype = next(x.dtype for x in operands if isinstance(x, Term))
        return [x if isinstance(x, Term) else self.constant(x, dtype) for x in operands]

    def cast(self, x: Term, dtype: Any) -> Term:
        if x.dtype is not None and x.dtype == dtype:
            return x
        if x.constant is not None and x.constant.ndim == 0 and x.constant.dtype.kind in "biuf":
            return self.constant(x.constant, dtype)
        return self.op("Cast", x, dtype=dtype, to=dtypes.to_onnx(dtype))

    def where(self, condition: Term, chosen: Any, other: Any) -> Term:
        operands = self._alike([chosen, other])
        return self.op("Where", condition, *operands, dtype=operands[0].dtype)

    def equal(self, left: Any, right: Any) -> Term:
        return self.apply("Equal", left, right)

    def signed_like(self, magnitude: Term, x: Term) -> Term:
        """`magnitude` with the sign of `x`. It is a product, because ORT's Where loses the sign of a zero."""
        return magnitude * self.where(self.signbit(x), self.constant(-1, x.dtype), 1)

    def signbit(self, x: Term) -> Term:
        return x + 1 / x < 0

    def full(self, shape: Term, fill: Any, dtype: Any) -> Term:
        return self.op("ConstantOfShape", shape, dtype=dtype, value=np.full(1, fill, dtype))

    def shape(self, x: Term) -> Term:
        return self.op("Shape", x)

    def size(self, x: Term, axis: int) -> Term:
        """The size of one axis, as a vector of one element."""
        return self.op("Gather", self.shape(x), [axis])

    def arange(self, count: Term) -> Term:
        return self.op("Range", 0, self.squeeze(count, 0), 1)

    def expand_dims(self, x: Term, axis: int) -> Term:
        return self.op("Unsqueeze", x, [axis])

    def squeeze(self, x: Term, axis: int) -> Term:
        return self.op("Squeeze", x, [axis])

    def concatenate(self, xs: Sequence[Any], axis: int) -> Term:
        return self.op("Concat", *xs, axis=axis)

    def interleave(self, *parts: Term) -> Term:
        """Parts as one tensor, whose last axis chooses among them."""
        return self.concatenate([self.expand_dims(part, -1) for part in parts], -1)

    def deinterleave(self, pairs: Term) -> tuple[Term, Term]:
        return self.op("Gather", pairs, 0, axis=-1), self.op("Gather", pairs, 1, axis=-1)

    def from_front(self, x: Term, axes: Any) -> Term:
        """Axes of `x`, none of them negative. ORT 1.14 crashes on a Pad with a negative one."""
        return self.op("Mod", axes, self.shape(self.shape(x)))


def distinctly_named(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """Inlining can give two nodes one name, which ORT refuses."""
    first = {node.name: node for node in reversed(nodes)}
    fresh = Draft(first).fresh
    return tuple(replace(x, name=fresh(x.name)) if x.name and x is not first[x.name] else x for x in nodes)
