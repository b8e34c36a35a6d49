"""From Python's values to the host's records, and back."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from argand.abi.records import Attribute, AttributeKind, Node, Pairs, Port, Shape, Tensor, words_at
from argand.ops.annotations import NodeInfo
from argand.program.allocation import ALIGNMENT, aligned_zeros
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.specs import Spec, TensorSpec

_LAST_VERSION_WITH_TERMINATOR = 22
"""Up to these headers, `ReadOpAttr` ends a single string with a null."""


class OperatorName(NamedTuple):
    domain: str
    name: str
    since: int
    header_version: int


@dataclass(frozen=True, eq=False)
class LibraryNode:
    """All that a library may learn of a node."""

    operator: OperatorName
    node: NodeInfo
    attributes: Mapping[str, Any]
    inputs: Sequence[Spec | None]
    outputs: Sequence[Spec | None]
    entries: Mapping[bytes, bytes]
    """The session's configuration."""

    def described(self, with_constants: bool) -> Node:
        node, operator = self.node, self.operator
        constants = {at: tensor(array) for at, array in node.constants.items() if with_constants}
        attributes = [attribute(*item, operator.header_version) for item in self.attributes.items()]
        return Node(
            name=as_bytes(node.name),
            domain=as_bytes(operator.domain),
            op_type=as_bytes(operator.name),
            since=operator.since,
            input_count=len(self.inputs),
            inputs=_ports(node.inputs, self.inputs, constants),
            output_count=len(self.outputs),
            outputs=_ports(node.outputs, self.outputs, {}),
            attribute_count=len(attributes),
            attributes=attributes,
            entries=pairs(self.entries),
        )


def _ports(names: Sequence[str], specs: Sequence[Spec | None], constants: Mapping[int, Tensor]) -> list[Port]:
    names = [*names, *[""] * len(specs)]
    return [
        Port(name=as_bytes(names[at]), shape=shape(spec), constant=constants.get(at, 0))
        for at, spec in enumerate(specs)
    ]


def as_bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")


def pairs(entries: Mapping[bytes, bytes]) -> Pairs:
    return Pairs(count=len(entries), keys=list(entries), values=list(entries.values()))


def entries_of(record: Pairs) -> dict[bytes, bytes]:
    keys, values = (
        map(ctypes.string_at, words_at(each, record.count)) for each in (record.keys, record.values)
    )
    return dict(zip(keys, values))


def shape(spec: Spec | None) -> Shape:
    if not isinstance(spec, TensorSpec):
        return Shape()
    sizes = spec.shape or ()
    return Shape(
        dtype=0 if spec.dtype is None else dtypes.to_onnx(spec.dtype),
        is_unranked=spec.shape is None,
        rank=len(sizes),
        sizes=[size if isinstance(size, int) else -1 for size in sizes],
        names=[as_bytes(size) if isinstance(size, str) else 0 for size in sizes],
    )


def sizes_of(record: Shape) -> tuple[int, ...]:
    return tuple(words_at(record.sizes, record.rank))


def spec_of(record: Shape) -> TensorSpec:
    addresses = words_at(record.names, record.rank) if record.names else [0] * record.rank
    names = [ctypes.string_at(name).decode(errors="replace") if name else "" for name in addresses]
    sizes = tuple(name or (size if size >= 0 else None) for size, name in zip(sizes_of(record), names))
    return TensorSpec(dtypes.from_onnx(record.dtype) if record.dtype else None, sizes)


def contents(array: Array) -> Any:
    """The description of a tensor's data."""
    if dtypes.as_dtype(array.dtype) != dtypes.STRING:
        return np.ascontiguousarray(array)
    return [word for text in map(as_bytes, array.flat) for word in (text, len(text), False)]


def tensor(array: Array) -> Tensor:
    data = contents(array)
    if isinstance(data, np.ndarray) and data.ctypes.data % ALIGNMENT:
        data, original = aligned_zeros(data.shape, data.dtype), data
        data[...] = original
    code = dtypes.to_onnx(dtypes.as_dtype(array.dtype))
    return Tensor(dtype=code, rank=array.ndim, sizes=array.shape, count=array.size, data=data)


def array_of(record: Tensor) -> Array:
    """Numbers stay where they lie."""
    dtype, count, sizes = dtypes.from_onnx(record.dtype), record.count, sizes_of(record)
    if dtype == dtypes.STRING:
        words = words_at(record.data, 3 * count)
        texts = map(ctypes.string_at, words[::3], words[1::3])
        return np.array([text.decode(errors="surrogateescape") for text in texts], dtype).reshape(sizes)
    room = (ctypes.c_char * (count * dtype.itemsize)).from_address(record.data) if count else bytearray()
    return np.frombuffer(room, dtype).reshape(sizes)


def attribute(name: str, value: Any, header_version: int = 0) -> Attribute:
    is_list = isinstance(value, tuple)
    items = value if is_list else (value,)
    data: Any
    if all(isinstance(item, int) for item in items):
        kind, data = AttributeKind.INT + is_list, np.array(items, np.int64).tobytes()
    elif all(isinstance(item, float) for item in items):
        kind, data = AttributeKind.FLOAT + is_list, np.array(items, np.float32).tobytes()
    elif all(isinstance(item, str | bytes) for item in items):
        kind, data = AttributeKind.STRING + is_list, b"".join(as_bytes(item) + b"\0" for item in items)
    elif isinstance(value, np.ndarray):
        kind, data = AttributeKind.TENSOR, tensor(value)
    else:
        kind, data = AttributeKind.UNDEFINED, b""
    return Attribute(
        name=as_bytes(name),
        kind=kind,
        count=len(items),
        data=data,
        size=len(data) if isinstance(data, bytes) else 0,
        reads_unterminated=header_version > _LAST_VERSION_WITH_TERMINATOR,
        shown=as_bytes(f"{value!r:.60}"),
    )
