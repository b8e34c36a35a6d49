"""The slots through which a library learns about a node: at set-up, and while it infers shapes."""

import ctypes
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from argand.abi.table import Address, Enum, Handle, Int64, pointer_to, put, put_sized, slot
from argand.abi.tensors import Tensor, TypeAndShape, as_bytes
from argand.ops.annotations import NodeInfo
from argand.types.specs import Spec, TensorSpec

_logger = logging.getLogger("argand.abi")
_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)

# By OrtOpAttrType: the type of an item, and whether there is a list of them.
ATTRIBUTE_TYPES: dict[int, tuple[type, bool]] = {
    1: (int, False),
    2: (int, True),
    3: (float, False),
    4: (float, True),
    5: (bytes, False),
    6: (bytes, True),
}
_UNDEFINED, _TENSOR = 0, 8
_LAST_VERSION_WITH_TERMINATOR = 22
"""Up to these headers, `ReadOpAttr` ends a single string with a null."""


@dataclass(eq=False)
class Attribute(Handle):
    name: str
    value: Any
    header_version: int = 0

    @cached_property
    def c_name(self) -> bytes:
        return self.name.encode()

    def items(self, kind: type, listed: bool) -> list[Any]:
        items = self.value if isinstance(self.value, tuple) else [self.value]
        items = [as_bytes(item) if isinstance(item, str) else item for item in items]
        if isinstance(self.value, tuple) != listed or not all(isinstance(item, kind) for item in items):
            wanted = f"{'a list of ' * listed}{'string' if kind is bytes else kind.__name__}"
            raise ValueError(f"attribute '{self.name}' is {self.value!r:.60}, and is read as {wanted}")
        return items

    def packed(self, kind: type, listed: bool) -> bytes:
        items = self.items(kind, listed)
        if kind is bytes:
            return b"".join(item + b"\0" for item in items)
        return np.array(items, np.int64 if kind is int else np.float32).tobytes()


class OperatorName(NamedTuple):
    domain: str
    name: str
    since: int


@dataclass(eq=False)
class KernelInfo(Handle):
    operator: OperatorName
    node: NodeInfo
    attributes: Mapping[str, Attribute]
    inputs: Sequence[Spec | None]
    outputs: Sequence[Spec | None]
    entries: Mapping[bytes, bytes] = field(default_factory=dict)
    """The session's configuration."""
    kept: dict[int, Any] = field(default_factory=dict)
    """What has been lent through it."""

    def attribute(self, name: bytes) -> Attribute:
        if name.decode() not in self.attributes:
            raise ValueError(f"the node has no attribute '{name.decode()}'")
        return self.attributes[name.decode()]

    def constant(self, position: int) -> Tensor:
        """An input that is a weight. It may have to be copied, so that is done once."""
        if position not in self.kept:
            self.kept[position] = Tensor.holding(self.node.constants[position])
        return self.kept[position]


@dataclass(eq=False)
class ShapeInferContext(KernelInfo):
    inferred: dict[int, TensorSpec] = field(default_factory=dict)


@slot
def KernelInfoGetAttribute_float(info: KernelInfo, name: bytes) -> float:
    return info.attribute(name).items(float, False)[0]


@slot
def KernelInfoGetAttribute_int64(info: KernelInfo, name: bytes) -> Int64:
    return info.attribute(name).items(int, False)[0]


@slot
def KernelInfoGetAttribute_string(info: KernelInfo, name: bytes, out: Address, size: Address) -> None:
    put_sized(info.attribute(name).packed(bytes, False), out, size)


@slot
def KernelInfoGetAttributeArray_float(info: KernelInfo, name: bytes, out: Address, size: Address) -> None:
    put_sized(info.attribute(name).packed(float, True), out, size, item_size=4)


@slot
def KernelInfoGetAttributeArray_int64(info: KernelInfo, name: bytes, out: Address, size: Address) -> None:
    put_sized(info.attribute(name).packed(int, True), out, size, item_size=8)


@slot
def KernelInfoGetAttribute_tensor(info: KernelInfo, name: bytes, allocator: Address) -> Address:
    return OpAttr_GetTensorAttributeAsOrtValue(info.attribute(name))


@slot
def OpAttr_GetTensorAttributeAsOrtValue(attribute: Attribute) -> Address:
    return Tensor.holding(attribute.items(np.ndarray, False)[0].copy()).given()


@slot
def KernelInfoGetConstantInput_tensor(info: KernelInfo, index: int, is_constant: Address) -> Address:
    put(is_constant, ctypes.c_int(index in info.node.constants))
    return info.constant(index).lent() if index in info.node.constants else 0


@slot
def CopyKernelInfo(info: KernelInfo) -> Address:
    return replace(info).given()


@slot
def KernelInfo_GetNodeName(info: KernelInfo, out: Address, size: Address) -> None:
    put_sized(as_bytes(info.node.name) + b"\0", out, size)


@slot
def KernelInfo_GetOperatorDomain(info: KernelInfo, out: Address, size: Address) -> None:
    put_sized(as_bytes(info.operator.domain) + b"\0", out, size)


@slot
def KernelInfo_GetOperatorType(info: KernelInfo, out: Address, size: Address) -> None:
    put_sized(as_bytes(info.operator.name) + b"\0", out, size)


@slot
def KernelInfo_GetOperatorSinceVersion(info: KernelInfo) -> Enum:
    return info.operator.since


@slot
def KernelInfo_GetInputCount(info: KernelInfo) -> int:
    return len(info.inputs)


@slot
def KernelInfo_GetOutputCount(info: KernelInfo) -> int:
    return len(info.outputs)


@slot
def KernelInfo_GetInputName(info: KernelInfo, index: int, out: Address, size: Address) -> None:
    put_sized(as_bytes(info.node.inputs[index]) + b"\0", out, size)


@slot
def KernelInfo_GetOutputName(info: KernelInfo, index: int, out: Address, size: Address) -> None:
    put_sized(as_bytes(info.node.outputs[index]) + b"\0", out, size)


@slot
def KernelInfo_GetInputTypeInfo(info: KernelInfo, index: int) -> Address:
    return TypeAndShape.of(info.inputs[index]).given()


@slot
def KernelInfo_GetOutputTypeInfo(info: KernelInfo, index: int) -> Address:
    return TypeAndShape.of(info.outputs[index]).given()


@slot
def ShapeInferContext_GetInputCount(context: ShapeInferContext) -> int:
    return len(context.inputs)


@slot
def ShapeInferContext_GetInputTypeShape(context: ShapeInferContext, index: int) -> Address:
    return context.kept.setdefault(index, TypeAndShape.of(context.inputs[index])).lent()


@slot
def ShapeInferContext_GetAttribute(context: ShapeInferContext, name: bytes) -> Address:
    return context.attribute(name).lent()


@slot
def ShapeInferContext_SetOutputTypeShape(context: ShapeInferContext, index: int, info: TypeAndShape) -> None:
    context.inferred[index] = info.spec()


@slot
def OpAttr_GetType(attribute: Attribute) -> Enum:
    listed = isinstance(attribute.value, tuple)
    item = next(iter(attribute.value), 0) if listed else attribute.value
    form = (bytes if isinstance(item, str) else type(item), listed)
    codes = {form: code for code, form in ATTRIBUTE_TYPES.items()} | {(np.ndarray, False): _TENSOR}
    return codes.get(form, _UNDEFINED)


@slot
def OpAttr_GetName(attribute: Attribute) -> Address:
    return pointer_to(attribute.c_name)


@slot
def ReadOpAttr(attribute: Attribute, code: Enum, out: Address, capacity: int, size: Address) -> None:
    kind, listed = ATTRIBUTE_TYPES[code]
    contents = attribute.packed(kind, listed)
    if kind is bytes and not listed and attribute.header_version > _LAST_VERSION_WITH_TERMINATOR:
        contents = contents[:-1]
    put(size, ctypes.c_size_t(len(contents)))
    if capacity < len(contents):
        raise ValueError(f"attribute '{attribute.name}' needs {len(contents)} bytes")
    put(out, contents)


@slot
def KernelInfo_GetLogger(info: KernelInfo) -> Address:
    return id(_logger)


@slot
def KernelContext_GetLogger(context: Address) -> Address:
    return id(_logger)


@slot
def Logger_GetLoggingSeverityLevel(logger: Address) -> Enum:
    return min(sum(not _logger.isEnabledFor(level) for level in _LEVELS), len(_LEVELS) - 1)


@slot
def Logger_LogMessage(logger: Address, severity: Enum, message: bytes, file: bytes, line: Enum) -> None:
    _logger.log(_LEVELS[severity], "%s:%d: %s", file.decode(), line, message.decode(errors="replace"))
