"""From an ONNX file to a `Model`. Nothing is inlined or checked here but the encoding."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto

from argand.model.external import LFS_POINTER
from argand.model.files import ModelFiles, Source
from argand.model.graph import Function, Graph, Model, Node, Reference
from argand.model.tensors import TensorReader
from argand.types import dtypes, limits
from argand.types.errors import InvalidGraph, InvalidProtobuf
from argand.types.specs import DeclaredDim, MapSpec, OptionalSpec, SequenceSpec, Spec, TensorSpec

# What other files begin with, and what to do about each.
_IMPOSTORS = {
    LFS_POINTER: "it is a Git LFS pointer. Fetch the model with `git lfs pull`",
    b"PK\x03\x04": "it is a zip archive, such as a PyTorch checkpoint. Unpack it, or export it to ONNX",
    b"\x1f\x8b": "it is compressed with gzip. Unpack it first",
    b"<!": "it is a web page. Download the raw file",
    b"<html": "it is a web page. Download the raw file",
    b"<": "it is text. If that is ONNX's text form, read it with onnx.load and give the result",
    b"\x80": "it is a Python pickle, which is never loaded. Export the model to ONNX",
}


def read_model(source: Source | ModelFiles) -> Model:
    files = source if isinstance(source, ModelFiles) else ModelFiles(source)
    if (proto := files.proto) is None:
        assert files.main
        proto = _parse(files.main.contents(), files.label)
    _check_count(sum(len(body.node) for body in (proto.graph, *proto.functions)))
    tensors = TensorReader(files.external)
    opsets = _opsets(proto.opset_import)
    graph = Reader(opsets, tensors).graph(proto.graph)
    functions = tuple(read_function(function, opsets, tensors) for function in proto.functions)
    for original in files.originals:
        original.check()  # What was read must be what the fingerprint stands for.
    return Model(
        graph,
        opsets,
        functions,
        {_name(entry.key): _name(entry.value) for entry in proto.metadata_props},
        proto.ir_version,
        _name(proto.producer_name),
        _name(proto.producer_version),
        _name(proto.domain),
        proto.model_version,
        _name(proto.doc_string),
        _name(proto.graph.doc_string),
        files.fingerprint,
        _denotations(proto.graph.input),
        tuple(files.external.mapped),
    )


def _denotations(inputs: Iterable[onnx.ValueInfoProto]) -> dict[tuple[str, int], str]:
    axes = ((value, *axis) for value in inputs for axis in enumerate(value.type.tensor_type.shape.dim))
    return {(_name(value.name), at): _name(dim.denotation) for value, at, dim in axes if dim.denotation}


def _parse(contents: memoryview, label: str) -> onnx.ModelProto:
    try:
        proto = onnx.ModelProto.FromString(contents)
        if proto.HasField("graph"):
            return proto
        cause = "it has no graph" if contents else "it is empty"
    except DecodeError as error:
        cause = "it does not parse. It may be cut short, damaged, or in another format"
        if "depth" in str(error).lower():
            cause = "its subgraphs are nested past protobuf's limit, which is about 30"
    start = bytes(contents[:64])
    cause = next((cause for mark, cause in _IMPOSTORS.items() if start.lstrip().startswith(mark)), cause)
    if start[4:8] == b"ORTM":
        cause = "it is in ONNX Runtime's own .ort format. Use the .onnx file that it was made from"
    raise InvalidProtobuf(f"{label} is not an ONNX model: {cause}")


def _check_count(nodes: int) -> None:
    if nodes > limits.NODES:
        raise InvalidGraph(f"the model is past the limit of {limits.NODES} nodes")


def _name(text: str | bytes) -> str:
    """Protobuf gives bytes where text is not UTF-8, as in files from some Windows tools."""
    return text if isinstance(text, str) else text.decode(errors="backslashreplace")


def _names(field: Any) -> tuple[str, ...]:
    return tuple(map(_name, field[:]))  # A slice is much quicker than protobuf's iterator.


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else _name(name)


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def read_function(proto: onnx.FunctionProto, outer: Mapping[str, int], tensors: TensorReader) -> Function:
    opsets = _opsets(proto.opset_import)
    reader = Reader({**outer, **opsets}, tensors)
    defaults = {_name(each.name): reader.attribute(each) for each in proto.attribute_proto}
    name, nodes = _name(proto.name), tuple(map(reader.node, proto.node))
    body = Graph(_names(proto.input), _names(proto.output), nodes, {}, _specs(proto.value_info), name)
    attributes = dict.fromkeys(_names(proto.attribute)) | defaults
    return Function(name, _domain(proto.domain), body, opsets, attributes, _name(proto.overload))


class Reader:
    def __init__(self, opsets: Mapping[str, int], tensors: TensorReader) -> None:
        self.opsets, self.tensors = opsets, tensors
        self._count = self._depth = 0

    def graph(self, proto: onnx.GraphProto) -> Graph:
        self._count += len(proto.node)
        _check_count(self._count)
        if self._depth > limits.NESTING:
            raise InvalidGraph(f"subgraph {proto.name!r} is nested past the limit of {limits.NESTING}")
        self._depth += 1
        nodes = tuple(map(self.node, proto.node))
        self._depth -= 1
        constants = {_name(each.name): self.tensors.dense(each) for each in proto.initializer}
        constants |= {_name(each.values.name): self.tensors.sparse(each) for each in proto.sparse_initializer}
        return Graph(
            tuple(_name(value.name) for value in proto.input),
            tuple(_name(value.name) for value in proto.output),
            nodes,
            constants,
            _specs([*proto.value_info, *proto.output, *proto.input]),
            _name(proto.name),
        )

    def node(self, proto: onnx.NodeProto) -> Node:
        domain = _domain(proto.domain)
        entries = [entry for each in proto.attribute[:] for entry in self._entries(each)]
        node = Node(
            _name(proto.op_type),
            _names(proto.input),
            _names(proto.output),
            dict(entries),
            domain,
            self.opsets.get(domain, 0),
            _name(proto.name),
            _name(proto.overload),
        )
        if len(node.attributes) < len(entries):
            raise InvalidGraph(f"{node} has two attributes of one name. Remove one")
        return node

    def _entries(self, proto: AttributeProto) -> list[tuple[str, Any]]:
        """A list of graphs is spread out, as `with_graph_lists` expects."""
        if proto.graphs:
            return [(f"{proto.name}[{at}]", self.graph(graph)) for at, graph in enumerate(proto.graphs)]
        return [(_name(proto.name), self.attribute(proto))]

    def attribute(self, proto: AttributeProto) -> Any:
        if proto.ref_attr_name:
            return Reference(_name(proto.ref_attr_name), proto.type)
        match proto.type:
            case AttributeProto.INT:
                return proto.i
            case AttributeProto.FLOAT:
                return proto.f
            case AttributeProto.STRING:
                return _text(proto.s)
            case AttributeProto.TENSOR:
                return self.tensors.dense(proto.t)
            case AttributeProto.SPARSE_TENSOR:
                return self.tensors.sparse(proto.sparse_tensor)
            case AttributeProto.GRAPH:
                return self.graph(proto.g)
            case AttributeProto.TYPE_PROTO if spec := read_spec(proto.tp):
                return spec
            case AttributeProto.INTS:
                return tuple(proto.ints[:])
            case AttributeProto.FLOATS:
                return tuple(proto.floats[:])
            case AttributeProto.STRINGS:
                return tuple(map(_text, proto.strings))
            case AttributeProto.TENSORS:
                return tuple(map(self.tensors.dense, proto.tensors))
            case AttributeProto.SPARSE_TENSORS:
                return tuple(map(self.tensors.sparse, proto.sparse_tensors))
            case AttributeProto.GRAPHS if not proto.graphs:
                return ()
            case AttributeProto.TYPE_PROTOS:
                return tuple(map(read_spec, proto.type_protos))
        raise InvalidGraph(f"attribute {proto.name!r} has no type, or no value of the type that it states")


def _text(raw: bytes) -> str | bytes:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw


def _specs(values: Iterable[onnx.ValueInfoProto]) -> dict[str, Spec]:
    return {_name(value.name): spec for value in values if (spec := read_spec(value.type))}


def read_spec(proto: onnx.TypeProto, depth: int = 0) -> Spec | None:
    if depth > limits.NESTING:
        raise InvalidGraph(f"a value's type is nested past the limit of {limits.NESTING}")
    match proto.WhichOneof("value"):
        case "tensor_type" | "sparse_tensor_type" as kind:
            tensor = getattr(proto, kind)
            shape = tuple(map(_dim, tensor.shape.dim[:])) if tensor.HasField("shape") else None
            return TensorSpec(_dtype(tensor.elem_type), shape)
        case "sequence_type":
            return SequenceSpec(read_spec(proto.sequence_type.elem_type, depth + 1))
        case "map_type":
            return MapSpec(_dtype(proto.map_type.key_type), read_spec(proto.map_type.value_type, depth + 1))
        case "optional_type":
            return OptionalSpec(read_spec(proto.optional_type.elem_type, depth + 1))
    return None


def _dtype(code: int) -> dtypes.DType | None:
    try:
        return dtypes.from_onnx(code) if code else None
    except ValueError as error:
        raise InvalidGraph(f"a value's type is unknown: {error}") from None


def _dim(proto: onnx.TensorShapeProto.Dimension) -> DeclaredDim:
    if proto.HasField("dim_value"):
        return proto.dim_value if proto.dim_value >= 0 else None
    return _name(proto.dim_param) or None
