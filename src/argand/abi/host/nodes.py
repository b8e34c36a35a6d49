"""The slots through which a library learns about a node: at set-up, and while it infers shapes."""

from __future__ import annotations

from argand.abi.host import shapes, tensors
from argand.abi.host.statuses import add_text
from argand.abi.host.table import argand_host_free
from argand.abi.host.writing import (
    Float,
    Int,
    Text,
    Word,
    below,
    function,
    libc,
    local,
    need,
    put,
    put_sized,
    put_text,
    same_text,
    slot,
    static,
    text,
)
from argand.abi.records import Attribute, AttributeKind, Logger, Node, Port, Shape, Tensor, words_at
from argand.llvm.language import Pointer, Var, Variable, call, leave, literal, loop, otherwise, select, when
from argand.types.dtypes import FLOAT32, INT32

_KINDS = (
    "int",
    "a list of int",
    "float",
    "a list of float",
    "string",
    "a list of string",
    "a graph",
    "a tensor",
)

_WARNING, _LONGEST_LINE = 2, 4096


@function
def attribute_named(node: Node, name: Var) -> int:
    with loop(node.attribute_count) as at:
        attribute = Attribute.at(words_at(node.attributes)[at])
        with when(same_text(attribute.name, name)):
            leave(attribute.address)
    return 0


def _of_kind(attribute: Attribute, kind: Word) -> Attribute:
    """An empty list is of every kind of list."""
    kind, names = literal(kind), words_at(static("kinds", list(map(text, _KINDS))))
    fits = attribute.kind.equals(kind) | (
        attribute.count.equals(0) & (kind & 1).equals(0) & (kind < AttributeKind.TENSOR)
    )
    need(fits, "attribute '%s' is %s, and is read as %s", attribute.name, attribute.shown, names[kind - 1])
    return attribute


def _attribute(node: Node, name: Var, kind: int) -> Attribute:
    return _of_kind(ShapeInferContext_GetAttribute(node, name), kind)


@slot
def ShapeInferContext_GetAttribute(context: Node, name: Text) -> Attribute:
    need((found := attribute_named(context, name)).differs(0), "the node has no attribute '%s'", name)
    return Attribute.at(found)


@slot
def KernelInfoGetAttribute_float(info: Node, name: Text) -> Float:
    return Pointer.at(_attribute(info, name, AttributeKind.FLOAT).data, FLOAT32)[0]


@slot
def KernelInfoGetAttribute_int64(info: Node, name: Text) -> Var:
    return words_at(_attribute(info, name, AttributeKind.INT).data)[0]


@slot
def KernelInfoGetAttribute_string(info: Node, name: Text, out: Var, size: Var) -> None:
    attribute = _attribute(info, name, AttributeKind.STRING)
    put_sized(attribute.data, attribute.size, out, size)


@slot
def KernelInfoGetAttributeArray_float(info: Node, name: Text, out: Var, size: Var) -> None:
    attribute = _attribute(info, name, AttributeKind.FLOATS)
    put_sized(attribute.data, attribute.count, out, size, item_size=4)


@slot
def KernelInfoGetAttributeArray_int64(info: Node, name: Text, out: Var, size: Var) -> None:
    attribute = _attribute(info, name, AttributeKind.INTS)
    put_sized(attribute.data, attribute.count, out, size, item_size=8)


@slot
def KernelInfoGetAttribute_tensor(info: Node, name: Text, allocator: Var) -> Tensor:
    return OpAttr_GetTensorAttributeAsOrtValue(ShapeInferContext_GetAttribute(info, name))


@slot
def OpAttr_GetTensorAttributeAsOrtValue(attribute: Attribute) -> Tensor:
    return tensors.cloned(Tensor.at(_of_kind(attribute, AttributeKind.TENSOR).data))


@slot
def OpAttr_GetType(attribute: Attribute) -> Int:
    return attribute.kind


@slot
def OpAttr_GetName(attribute: Attribute) -> Var:
    return attribute.name


@slot
def ReadOpAttr(attribute: Attribute, kind: Int, out: Var, capacity: Var, size: Text) -> None:
    need(
        (kind >= AttributeKind.INT) & (kind <= AttributeKind.STRINGS),
        "%zd is not a kind of attribute that it reads",
        kind,
    )
    needed = _of_kind(attribute, kind).size - select(
        kind.equals(AttributeKind.STRING), attribute.reads_unterminated, 0
    )
    words_at(size)[0] = needed
    need(~below(capacity, needed), "attribute '%s' needs %zu bytes", attribute.name, needed)
    put(out, attribute.data, needed)


def _port(ports: Var, count: Var, index: Var) -> Port:
    need(below(index, count), "the node has %zu of them, and %zu is asked for", count, index)
    return Port.at(words_at(ports)[index])


@slot
def KernelInfoGetConstantInput_tensor(info: Node, index: Var, is_constant: Text) -> Var:
    constant = Variable(0)
    with when(below(index, info.input_count)):
        constant.value = Port.at(words_at(info.inputs)[index]).constant
    Pointer.at(is_constant, INT32)[0] = constant.value.differs(0).to(INT32)
    return constant.value


@slot
def CopyKernelInfo(info: Node) -> Node:
    """A node outlives its kernel, so it can be lent again."""
    return info


@slot
def KernelInfo_GetNodeName(info: Node, out: Var, size: Var) -> None:
    put_text(info.name, out, size)


@slot
def KernelInfo_GetOperatorDomain(info: Node, out: Var, size: Var) -> None:
    put_text(info.domain, out, size)


@slot
def KernelInfo_GetOperatorType(info: Node, out: Var, size: Var) -> None:
    put_text(info.op_type, out, size)


@slot
def KernelInfo_GetOperatorSinceVersion(info: Node) -> Int:
    return info.since


@slot
def KernelInfo_GetInputCount(info: Node) -> Var:
    return info.input_count


@slot
def KernelInfo_GetOutputCount(info: Node) -> Var:
    return info.output_count


@slot
def KernelInfo_GetInputName(info: Node, index: Var, out: Var, size: Var) -> None:
    put_text(_port(info.inputs, info.input_count, index).name, out, size)


@slot
def KernelInfo_GetOutputName(info: Node, index: Var, out: Var, size: Var) -> None:
    put_text(_port(info.outputs, info.output_count, index).name, out, size)


@slot
def KernelInfo_GetInputTypeInfo(info: Node, index: Var) -> Shape:
    return shapes.copied(Shape.at(_port(info.inputs, info.input_count, index).shape))


@slot
def KernelInfo_GetOutputTypeInfo(info: Node, index: Var) -> Shape:
    return shapes.copied(Shape.at(_port(info.outputs, info.output_count, index).shape))


@slot
def ShapeInferContext_GetInputCount(context: Node) -> Var:
    return context.input_count


@slot
def ShapeInferContext_GetInputTypeShape(context: Node, index: Var) -> Var:
    port = _port(context.inputs, context.input_count, index)
    with when(port.inferred.equals(0)):
        copy = shapes.copied(Shape.at(port.shape))
        port.inferred, copy.is_given = copy.address, 0
    return port.inferred


@slot
def ShapeInferContext_SetOutputTypeShape(context: Node, index: Var, info: Shape) -> None:
    with when(below(index, context.output_count)):
        port, copy = Port.at(words_at(context.outputs)[index]), shapes.copied(info)
        argand_host_free(port.inferred)
        port.inferred = copy.address


@function
def argand_host_logger() -> Var:
    return static("logger", Logger(level=_WARNING).words)


@slot
def KernelInfo_GetLogger(info: Var) -> Var:
    return argand_host_logger()


@slot
def KernelContext_GetLogger(context: Var) -> Var:
    return argand_host_logger()


@slot
def Logger_GetLoggingSeverityLevel(logger: Logger) -> Int:
    return logger.level


@slot
def Logger_LogMessage(logger: Logger, severity: Int, message: Text, file: Text, line: Int) -> None:
    with when(logger.sink.differs(0)):
        call(Pointer.at(logger.sink), severity, message, file, line)
    with otherwise(), when(severity >= logger.level):
        words_at(buffer := local(_LONGEST_LINE // 8))[0] = 0
        add_text(buffer, _LONGEST_LINE, "%s:%zd: %s\n", file, line, message)
        libc("write", 2, buffer, libc("strlen", buffer))
