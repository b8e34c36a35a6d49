"""The slots through which a kernel calls one of the runtime's own operators."""

import ctypes
from dataclasses import dataclass

import numpy as np

from argand.abi.nodes import ATTRIBUTE_TYPES, Attribute
from argand.abi.table import Address, Enum, Handle, items_at, slot
from argand.abi.tensors import Tensor
from argand.ops.annotations import NodeInfo
from argand.ops.catalogue import Catalogue
from argand.ops.framework.call import Call

_C_TYPES = {int: ctypes.c_int64, float: ctypes.c_float, bytes: ctypes.c_char_p}


@dataclass(eq=False)
class Op(Handle):
    call: Call


@slot
def CreateOpAttr(name: bytes, data: Address, length: Enum, code: Enum) -> Address:
    kind, listed = ATTRIBUTE_TYPES[code]
    if kind is bytes and not listed:
        # Older headers take a terminated string, with a length of 1. Newer ones count its characters.
        items = [ctypes.string_at(data, -1 if length == 1 else length).rstrip(b"\0")]
    else:
        items = items_at(data, length if listed else 1, _C_TYPES[kind])
    values = tuple(item.decode() if kind is bytes else item for item in items)
    return Attribute(name.decode(), values if listed else values[0]).given()


@slot
def CreateOp(
    info: Address,
    name: bytes,
    domain: bytes,
    version: Enum,
    variables: Address,
    types: Address,
    type_count: Enum,
    attributes: Address,
    attribute_count: Enum,
    input_count: Enum,
    output_count: Enum,
) -> Address:
    """The type constraints go unread, since the inputs' own types choose the kernel."""
    title = name.decode()
    operator = Catalogue().find("" if domain == b"ai.onnx" else domain.decode(), title, version)
    if operator is None:
        raise ValueError(
            f"Argand has no kernel for {title} at version {version} of domain {domain.decode()!r}"
        )
    given = map(Attribute.at, items_at(attributes, attribute_count, ctypes.c_size_t))
    node = NodeInfo(title, version, (True,) * output_count, (None,) * output_count)
    return Op(Call(operator, {attribute.name: attribute.value for attribute in given}, node)).given()


@slot
def InvokeOp(
    context: Address, op: Op, inputs: Address, input_count: Enum, outputs: Address, output_count: Enum
) -> None:
    arrays = [tensor and tensor.result() for tensor in _tensors(inputs, input_count)]
    with np.errstate(all="ignore"):
        results = op.call.run(arrays, {})
    for position, (tensor, result) in enumerate(zip(_tensors(outputs, output_count), results)):
        if tensor is None:
            continue
        if (result.dtype, result.size) != (tensor.array.dtype, tensor.array.size):
            raise ValueError(
                f"output {position} of {op.call.operator} is {result.dtype}{list(result.shape)}, "
                f"and the tensor given for it is {tensor.array.dtype}{list(tensor.array.shape)}"
            )
        tensor.array[...] = result.reshape(tensor.array.shape)
        tensor.texts = Tensor.holding(result).texts


def _tensors(address: Address, count: int) -> list[Tensor | None]:
    return [Tensor.at(item) if item else None for item in items_at(address, count, ctypes.c_size_t)]
