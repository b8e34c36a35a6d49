"""From an ONNX file to a `Model`. Nothing is inlined or checked here but the encoding."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto

from argand.model.graph import Function, Graph, Model, Node, Reference
from argand.model.tensors import TensorReader
from argand.types import dtypes
from argand.types.errors import InvalidArgument, InvalidGraph, InvalidProtobuf, NoSuchFile
from argand.types.specs import DeclaredDim, MapSpec, OptionalSpec, SequenceSpec, Spec, TensorSpec

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | onnx.ModelProto

# What other files begin with, and what to do about each.
_IMPOSTORS = {
    b"version https://git-lfs": "it is a Git LFS pointer. Fetch the model with `git lfs pull`",
    b"PK\x03\x04": "it is a zip archive, such as a PyTorch checkpoint. Unpack it, or export it to ONNX",
    b"\x1f\x8b": "it is compressed with gzip. Unpack it first",
    b"<": "it is a web page. Download the raw file",
}


def read_model(source: Source) -> Model:
    contents, folder, label = _contents(source)
    proto = source if isinstance(source, onnx.ModelProto) else _parse(contents, label)
    if not proto.HasField("graph"):
        raise InvalidProtobuf(f"{label} is not an ONNX model: it has no graph")
    digest = hashlib.sha256(contents)
    del contents
    tensors = TensorReader(folder)
    opsets = _opsets(proto.opset_import)
    graph = Reader(opsets, tensors).graph(proto.graph)
    functions = tuple(read_function(function, opsets, tensors) for function in proto.functions)
    digest.update(b"".join(tensors.digests()))
    return Model(
        graph,
        opsets,
        functions,
        {entry.key: entry.value for entry in proto.metadata_props},
        proto.ir_version,
        proto.producer_name,
        proto.producer_version,
        proto.domain,
        proto.model_version,
        proto.doc_string,
        proto.graph.doc_string,
        digest.hexdigest(),
    )


def _contents(source: Source) -> tuple[bytes, Path | None, str]:
    if isinstance(source, onnx.ModelProto):
        return source.SerializeToString(), None, "the ModelProto"
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), None, "the data"
    if not isinstance(source, str | os.PathLike):
        raise InvalidArgument(f"a model is a path, bytes or a ModelProto, not a {type(source).__name__}")
    path = Path(source)
    if not path.is_file():
        cause = "is a folder. Name the .onnx file in it" if path.is_dir() else "does not exist"
        raise NoSuchFile(f"model {str(path)!r} {cause}")
    return path.read_bytes(), path.absolute().parent, repr(str(path))


def _parse(contents: bytes, label: str) -> onnx.ModelProto:
    cause = next(
        (cause for start, cause in _IMPOSTORS.items() if contents[:64].lstrip().startswith(start)), None
    )
    if contents[4:8] == b"ORTM":
        cause = "it is in ONNX Runtime's own .ort format. Use the .onnx file that it was made from"
    try:
        proto = onnx.ModelProto.FromString(contents)
        if proto.HasField("graph"):
            return proto
    except DecodeError:
        cause = cause or "it does not parse. It may be cut short, damaged, or in another format"
    raise InvalidProtobuf(
        f"{label} is not an ONNX model: {cause or ('it has no graph' if contents else 'it is empty')}"
    )


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def read_function(proto: onnx.FunctionProto, outer: Mapping[str, int], tensors: TensorReader) -> Function:
    opsets = _opsets(proto.opset_import)
    reader = Reader({**outer, **opsets}, tensors)
    attributes = dict.fromkeys(proto.attribute) | {a.name: reader.attribute(a) for a in proto.attribute_proto}
    nodes = tuple(map(reader.node, proto.node))
    body = Graph(tuple(proto.input), tuple(proto.output), nodes, {}, _specs(proto.value_info), proto.name)
    return Function(proto.name, _domain(proto.domain), body, opsets, attributes, proto.overload)


class Reader:
    def __init__(self, opsets: Mapping[str, int], tensors: TensorReader) -> None:
        self.opsets, self.tensors = opsets, tensors

    def graph(self, proto: onnx.GraphProto) -> Graph:
        constants = {tensor.name: self.tensors.dense(tensor) for tensor in proto.initializer}
        constants |= {tensor.values.name: self.tensors.sparse(tensor) for tensor in proto.sparse_initializer}
        return Graph(
            tuple(value.name for value in proto.input),
            tuple(value.name for value in proto.output),
            tuple(map(self.node, proto.node)),
            constants,
            _specs([*proto.value_info, *proto.output, *proto.input]),
            proto.name,
        )

    def node(self, proto: onnx.NodeProto) -> Node:
        domain = _domain(proto.domain)
        attributes = {attribute.name: self.attribute(attribute) for attribute in proto.attribute}
        inputs, outputs = tuple(proto.input), tuple(proto.output)
        version = self.opsets.get(domain, 0)
        return Node(proto.op_type, inputs, outputs, attributes, domain, version, proto.name, proto.overload)

    def attribute(self, proto: AttributeProto) -> Any:
        if proto.ref_attr_name:
            return Reference(proto.ref_attr_name, proto.type)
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
            case AttributeProto.TYPE_PROTO:
                return read_spec(proto.tp)
            case AttributeProto.INTS:
                return tuple(proto.ints)
            case AttributeProto.FLOATS:
                return tuple(proto.floats)
            case AttributeProto.STRINGS:
                return tuple(map(_text, proto.strings))
            case AttributeProto.TENSORS:
                return tuple(map(self.tensors.dense, proto.tensors))
            case AttributeProto.SPARSE_TENSORS:
                return tuple(map(self.tensors.sparse, proto.sparse_tensors))
            case AttributeProto.TYPE_PROTOS:
                return tuple(map(read_spec, proto.type_protos))
        raise InvalidGraph(f"attribute {proto.name!r} has no type, or one that no operator can take")


def _text(raw: bytes) -> str | bytes:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw


def _specs(values: Iterable[onnx.ValueInfoProto]) -> dict[str, Spec]:
    return {value.name: spec for value in values if (spec := read_spec(value.type))}


def read_spec(proto: onnx.TypeProto) -> Spec | None:
    match proto.WhichOneof("value"):
        case "tensor_type" | "sparse_tensor_type" as kind:
            tensor = getattr(proto, kind)
            shape = tuple(map(_dim, tensor.shape.dim)) if tensor.HasField("shape") else None
            return TensorSpec(_dtype(tensor.elem_type), shape)
        case "sequence_type":
            return SequenceSpec(read_spec(proto.sequence_type.elem_type))
        case "map_type":
            return MapSpec(_dtype(proto.map_type.key_type), read_spec(proto.map_type.value_type))
        case "optional_type":
            return OptionalSpec(read_spec(proto.optional_type.elem_type))
    return None


def _dtype(code: int) -> dtypes.DType | None:
    try:
        return dtypes.from_onnx(code) if code else None
    except ValueError as error:
        raise InvalidGraph(f"a value's type is unknown: {error}") from None


def _dim(proto: onnx.TensorShapeProto.Dimension) -> DeclaredDim:
    if proto.HasField("dim_value"):
        return proto.dim_value if proto.dim_value >= 0 else None
    return proto.dim_param or None
