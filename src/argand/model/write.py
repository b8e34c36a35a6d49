"""From a `Model` back to ONNX."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from argand.model.definitions import schema_of
from argand.model.graph import Function, Graph, Model, Node, Reference
from argand.ops.framework.attributes import with_graph_lists
from argand.types import dtypes, limits
from argand.types.arrays import Array
from argand.types.specs import MapSpec, OptionalSpec, SequenceSpec, Spec, TensorSpec, is_typed

_FIRST_WITH_INTEGERS = 12
"""The opset from which a Constant may list them."""

Store: TypeAlias = Callable[[Array, str | None], onnx.TensorProto]
"""Makes the tensor for an array, given its name if it has one."""


def write_model(model: Model, store: Store = numpy_helper.from_array) -> onnx.ModelProto:
    proto = onnx.ModelProto(
        ir_version=model.ir_version,
        opset_import=_imports(model.opsets),
        graph=write_graph(model.graph, store),
        functions=[_function(function, store) for function in model.functions],
        producer_name=model.producer,
        producer_version=model.producer_version,
        domain=model.domain,
        model_version=model.version,
        doc_string=model.description,
    )
    proto.graph.doc_string = model.graph_description
    helper.set_model_props(proto, dict(model.metadata))
    return proto


def _imports(opsets: Mapping[str, int]) -> list[onnx.OperatorSetIdProto]:
    return [helper.make_opsetid(domain, version) for domain, version in opsets.items()]


def write_graph(graph: Graph, store: Store = numpy_helper.from_array) -> onnx.GraphProto:
    inner = (name for node in graph.nodes for name in node.outputs if name not in graph.outputs)
    return onnx.GraphProto(
        name=graph.name or "graph",
        node=[write_node(node, store) for node in graph.nodes],
        input=_values(graph, graph.inputs),
        output=_values(graph, graph.outputs),
        value_info=_values(graph, [name for name in inner if is_typed(graph.specs.get(name))]),
        initializer=[store(array, name) for name, array in graph.constants.items()],
    )


def _values(graph: Graph, names: Iterable[str]) -> list[onnx.ValueInfoProto]:
    return [onnx.ValueInfoProto(name=name, type=write_spec(graph.specs.get(name))) for name in names]


def _function(function: Function, store: Store) -> onnx.FunctionProto:
    body = function.body
    constants = [
        Node("Constant", (), (name,), _spelt(array, function)) for name, array in body.constants.items()
    ]
    return onnx.FunctionProto(
        name=function.name,
        domain=function.domain,
        overload=function.overload or None,
        input=body.inputs,
        output=body.outputs,
        node=[write_node(node, store) for node in (*constants, *body.nodes)],
        opset_import=_imports(function.opsets),
        attribute=[name for name, default in function.attributes.items() if default is None],
        attribute_proto=[
            _attribute(*item, store) for item in function.attributes.items() if item[1] is not None
        ],
    )


def _spelt(array: Array, function: Function) -> dict[str, Any]:
    """Sizes and axes go as plain integers: ORT 1.14 may crash on reading them from a tensor."""
    are_sizes = array.dtype == np.int64 and array.ndim <= 1 and array.size <= limits.RANK
    if not are_sizes or function.opsets.get("", 0) < _FIRST_WITH_INTEGERS:
        return {"value": array}
    return {"value_ints": tuple(array.tolist())} if array.ndim else {"value_int": array.item()}


def write_node(node: Node, store: Store = numpy_helper.from_array) -> onnx.NodeProto:
    return onnx.NodeProto(
        op_type=node.op_type,
        domain=node.domain or None,
        name=node.name or None,
        overload=node.overload or None,
        input=node.inputs,
        output=node.outputs,
        attribute=[
            _attribute(name, value, store, node) for name, value in with_graph_lists(node.attributes).items()
        ],
    )


def _attribute(name: str, value: Any, store: Store, node: Node | None = None) -> AttributeProto:
    if isinstance(value, Reference):
        return AttributeProto(name=name, ref_attr_name=value.name, type=value.kind)  # type: ignore[arg-type]
    if not isinstance(value, tuple | list):
        return helper.make_attribute(name, _item(value, store))
    if value:
        return helper.make_attribute(name, [_item(item, store) for item in value])
    kind: Any = AttributeProto.INTS
    if node and (schema := schema_of(node)) and name in schema.attributes:
        kind = schema.attributes[name].type.value
    return AttributeProto(name=name, type=kind)


def _item(value: Any, store: Store) -> Any:
    if isinstance(value, np.ndarray):
        return store(value, None)
    if isinstance(value, Graph):
        return write_graph(value, store)
    return write_spec(value) if isinstance(value, Spec) else value


def write_spec(spec: Spec | None) -> onnx.TypeProto | None:
    match spec:
        case TensorSpec(dtype, shape):
            return helper.make_tensor_type_proto(_code(dtype), shape)
        case SequenceSpec(element):
            return helper.make_sequence_type_proto(write_spec(element) or onnx.TypeProto())
        case MapSpec(key, value):
            return helper.make_map_type_proto(_code(key), write_spec(value) or onnx.TypeProto())
        case OptionalSpec(element):
            return helper.make_optional_type_proto(write_spec(element) or onnx.TypeProto())
    return None


def _code(dtype: dtypes.DType | None) -> int:
    return 0 if dtype is None else dtypes.to_onnx(dtype)
