"""What a library takes and gives: its inputs, outputs and state, and the sizes that a caller may choose."""

from __future__ import annotations

import itertools
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from argand.deploy.build.names import identifiers
from argand.engine.checks import Sizes
from argand.engine.compiled import Interface
from argand.model import Graph
from argand.model.signature import Signature, leaves
from argand.model.state import checked_pairs, find_pairs, opening_shape
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.dtypes import DType
from argand.types.errors import InvalidArgument, Unsupported
from argand.types.specs import Spec, TensorSpec, shape_of

MAX_RANK = 8

Feeds: TypeAlias = Mapping[str, Array]


@dataclass(frozen=True)
class LibraryPort:
    """An input or output, as a caller sees it. To a plan, a complex one is floats with a last axis of 2."""

    name: str
    identifier: str
    dtype: DType
    shape: tuple[int | str, ...]
    """Each size of an input is a number or a symbol. An output's are left to the plans, and are empty."""

    @property
    def stored(self) -> TensorSpec:
        """Its type in a plan."""
        shape = (
            *(None if size == "" else size for size in self.shape),
            *(2,) * dtypes.is_complex(self.dtype),
        )
        return TensorSpec(np.empty(0, self.dtype).real.dtype, shape)

    def shape_of(self, array: Array) -> tuple[int, ...]:
        """The shape that a caller sees, whether the array is complex or holds pairs."""
        return array.shape[: len(self.shape)]


@dataclass(frozen=True)
class Carried:
    """An input of state, and the output that feeds it, by their places."""

    input: int
    output: int
    initial: Array | None
    opening: tuple[int | str, ...] | None
    """Its shape at the first step, in numbers and the other inputs' symbols; `None` if nothing tells."""


@dataclass(frozen=True)
class Api:
    """A library as C sees it."""

    inputs: list[LibraryPort]
    outputs: list[LibraryPort]
    state: list[Carried]
    labels: dict[str, str]
    """For each symbol, what people call that size."""

    @property
    def data(self) -> list[LibraryPort]:
        """The inputs that are not state."""
        carried = {pair.input for pair in self.state}
        return [port for place, port in enumerate(self.inputs) if place not in carried]

    @property
    def interface(self) -> Interface:
        return Interface(*({port.name: port.stored for port in side} for side in (self.inputs, self.outputs)))

    def sizes_in(self, feeds: Feeds) -> Sizes:
        found = (pair for port in self.inputs for pair in zip(port.shape, feeds[port.name].shape))
        return {symbol: size for symbol, size in found if isinstance(symbol, str)}


def check_types(graph: Graph) -> None:
    for side, names in {"input": graph.required, "output": graph.outputs}.items():
        for name in names:
            if not _is_numeric(spec := graph.specs.get(name)):
                raise Unsupported(
                    f"{side} {name!r} is a {spec}, and a library takes and gives only tensors of booleans, "
                    "whole-byte integers, and real or complex floats of 16 bits or more"
                )


def _is_numeric(spec: Spec | None) -> bool:
    if not isinstance(spec, TensorSpec):
        return spec is None
    return spec.dtype is None or spec.dtype in dtypes.NATIVE or dtypes.is_complex(spec.dtype)


def state_pairs(graph: Graph, signature: Signature, given: Mapping[str, str] | None) -> dict[str, str]:
    """Those of `session.stream(given)`, except that a library may do without."""
    if given is not None:
        return {pair.input: pair.output for pair in signature.buffers} | checked_pairs(graph, given)
    try:
        return {pair.input: pair.output for pair in signature.state} or find_pairs(graph, optional=True)
    except InvalidArgument:
        warnings.warn(
            "the model's names do not settle which inputs are state, so the library has none. "
            "Give the pairs with --state INPUT=OUTPUT, or state={'input': 'output'}",
            stacklevel=3,
        )
        return {}


def describe(
    graph: Graph,
    signature: Signature,
    pairs: Mapping[str, str],
    examples: Sequence[Feeds],
    results: Sequence[Array],
) -> Api:
    """`results` are those of the first example. With it, they give the types that the file leaves out."""
    trees = (signature.arguments, signature.result)
    paired = {leaf.name for tree in trees for leaf in leaves(tree) if leaf.complex}
    paired |= {name for pair in pairs.items() if not paired.isdisjoint(pair) for name in pair}
    shapes, labels = _input_shapes(graph, examples, paired)

    def ports(
        side: str, arrays: Mapping[str, Array], known: Mapping[str, tuple[int | str, ...]]
    ) -> list[LibraryPort]:
        made = []
        for name, identifier in identifiers(arrays, side).items():
            array = arrays[name]
            holds_pairs = name in paired and array.dtype in (dtypes.FLOAT32, dtypes.FLOAT64)
            dtype = np.result_type(array.dtype, np.complex64) if holds_pairs else array.dtype
            rank = array.ndim - holds_pairs
            if rank > MAX_RANK:
                raise Unsupported(f"{side} {name!r} has rank {rank}, and a library's limit is {MAX_RANK}")
            made.append(LibraryPort(name, identifier, dtype, known.get(name, ("",) * rank)[:rank]))
        return made

    inputs = ports("input", {name: examples[0][name] for name in graph.required}, shapes)
    outputs = ports("output", dict(zip(graph.outputs, results)), {})
    initial = {pair.input: pair.initial for pair in signature.state}
    state = []
    for place, port in enumerate(inputs):
        if port.name in pairs:
            first = initial.get(port.name)
            opening = _opening(graph, port.name, pairs, shapes) if first is None else first.shape
            source = [each.name for each in outputs].index(pairs[port.name])
            if (port.dtype, len(port.shape)) != (outputs[source].dtype, len(outputs[source].shape)):
                raise InvalidArgument(
                    f"output {pairs[port.name]!r} cannot feed input {port.name!r}: the types differ"
                )
            state.append(Carried(place, source, first, opening and opening[: len(port.shape)]))
    return Api(inputs, outputs, state, labels)


def _input_shapes(
    graph: Graph, examples: Sequence[Feeds], paired: set[str]
) -> tuple[dict[str, tuple[int | str, ...]], dict[str, str]]:
    """Axes share a symbol if the file gives them one name, and no example tells them apart."""
    symbols: dict[tuple[str, tuple[int, ...]], str] = {}
    shapes = {}
    for name in graph.required:
        spec, first = graph.specs.get(name), examples[0][name]
        if any((feeds[name].dtype, feeds[name].ndim) != (first.dtype, first.ndim) for feeds in examples):
            raise InvalidArgument(f"the examples of input {name!r} differ in their dtype or rank")
        declared: list[Any] = list(shape_of(spec) or [None] * first.ndim)
        if name in paired:
            declared[-1] = 2
        shape: list[int | str] = []
        for axis, size in enumerate(declared):
            seen_as = tuple(feeds[name].shape[axis] for feeds in examples)
            if all(str(size) == str(actual) for actual in seen_as):  # Some exporters write numbers as names.
                shape.append(seen_as[0])
            else:
                shape.append(symbols.setdefault((size or f"{name}_axis{axis}", seen_as), f"n{len(symbols)}"))
        shapes[name] = tuple(shape)
    seen: Counter[str] = Counter()
    wishes = []
    for label, _ in symbols:
        wishes.append(label + "'" * seen[label])
        seen[label] += 1
    return shapes, dict(zip(symbols.values(), identifiers(wishes, "size").values()))


def _opening(
    graph: Graph, name: str, pairs: Mapping[str, str], shapes: Mapping[str, tuple[int | str, ...]]
) -> tuple[int | str, ...] | None:
    """`opening_shape` only copies sizes, so negative numbers can stand in for the symbols."""
    data = {other: shape for other, shape in shapes.items() if other not in pairs}
    symbols = dict.fromkeys(size for shape in data.values() for size in shape if isinstance(size, str))
    codes = dict(zip(symbols, itertools.count(-1, -1)))
    fed = {
        other: tuple(codes[size] if isinstance(size, str) else size for size in shape)
        for other, shape in data.items()
    }
    shape = opening_shape(graph, name, pairs[name], fed)
    return None if shape is None else tuple(list(codes)[-size - 1] if size < 0 else size for size in shape)
