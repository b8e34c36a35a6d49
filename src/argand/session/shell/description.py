"""What a session tells of its model, in ORT's terms."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from argand.model.graph import FIRST_IR_WITH_DEFAULTS, Graph, Model
from argand.types import dtypes
from argand.types.dtypes import DType
from argand.types.specs import DeclaredDim, MapSpec, OptionalSpec, SequenceSpec, Spec, TensorSpec, shape_of


@dataclass(frozen=True, repr=False)
class NodeArg:
    """An input or an output."""

    name: str
    spec: Spec | None
    """As the file declares it."""
    _inferred: Callable[[], Mapping[str, Sequence[DeclaredDim]]] = field(default=dict, compare=False)

    @property
    def type(self) -> str:
        return type_name(self.spec)

    @property
    def shape(self) -> list[DeclaredDim]:
        """As in ORT, it is empty for a scalar and for an unknown rank alike. `spec` tells them apart."""
        spec = self.spec.element if isinstance(self.spec, OptionalSpec) else self.spec
        shape = shape_of(spec)
        is_settled = shape is not None and all(isinstance(size, int) for size in shape)
        return list((None if is_settled else self._inferred().get(self.name)) or shape or ())

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


def node_args(graph: Graph, names: Iterable[str]) -> list[NodeArg]:
    return [NodeArg(name, graph.specs.get(name)) for name in names]


def output_args(graph: Graph, infer: Callable[[], Mapping[str, Sequence[DeclaredDim]]]) -> list[NodeArg]:
    """Most callers want only the names, so shapes are not inferred until one is asked for."""
    inferred = functools.cache(infer)
    return [NodeArg(name, graph.specs.get(name), inferred) for name in graph.outputs]


def overridable(model: Model) -> list[str]:
    if model.ir_version < FIRST_IR_WITH_DEFAULTS:
        return []
    return [name for name in model.graph.inputs if name in model.graph.constants]


def type_name(spec: Spec | None) -> str:
    """ONNX's way of writing a type: `seq(map(int64,tensor(float)))`."""
    match spec:
        case TensorSpec(dtype):
            return f"tensor({_element_name(dtype)})"
        case SequenceSpec(element):
            return f"seq({type_name(element)})"
        case MapSpec(key, value):
            return f"map({_element_name(key)},{type_name(value)})"
        case OptionalSpec(element):
            return f"optional({type_name(element)})"
    return "undefined"


def _element_name(dtype: DType | None) -> str:
    return "undefined" if dtype is None else dtypes.onnx_name(dtype)


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]

    @classmethod
    def of(cls, model: Model) -> ModelMetadata:
        return cls(
            model.producer,
            model.graph.name,
            model.domain,
            model.description,
            model.graph_description,
            model.version,
            dict(model.metadata),
        )
