"""The slots through which a kernel calls one of the runtime's own operators. They alone are Python's."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from argand.abi import descriptions
from argand.abi.loaded import address_of, made, replace_slot, slot, text_at
from argand.abi.records import AttributeKind, Node, Placed, Record, Tensor
from argand.ops.annotations import NodeInfo
from argand.ops.catalogue import Catalogue
from argand.ops.framework.call import Call
from argand.types import dtypes

R = TypeVar("R", bound=Record)

_INVALID_ARGUMENT = 2
_ITEMS: dict[int, Any] = {
    AttributeKind.INT: ctypes.c_int64,
    AttributeKind.FLOAT: ctypes.c_float,
    AttributeKind.STRING: ctypes.c_char_p,
}

_given: dict[int, tuple[Placed, Any]] = {}
"""By its address, each record that is the library's to release, and what it stands for."""


@functools.cache
def offer_built_ins() -> None:
    # A parameter is a word, or a C int.
    for function, parameters in ((CreateOpAttr, "wwiiw"), (CreateOp, "wwwiwwiwiiiw"), (InvokeOp, "wwwiwi")):
        types = [ctypes.c_int if letter == "i" else ctypes.c_int64 for letter in parameters]
        callback = ctypes.CFUNCTYPE(ctypes.c_int64, *types)(functools.partial(_with_status, function))
        replace_slot(function.__name__, callback)
    for name in ("ReleaseOpAttr", "ReleaseOp"):
        replace_slot(name, ctypes.CFUNCTYPE(None, ctypes.c_int64)(_release))


def _with_status(function: Callable[..., None], *arguments: int) -> int:
    try:
        function(*arguments)
    except Exception as error:
        message = ctypes.c_char_p(descriptions.as_bytes(f"{function.__name__}: {error}"))
        return slot("CreateStatus", 2)(_INVALID_ARGUMENT, address_of(message))
    return 0


def _release(address: int) -> None:
    _given.pop(address, None)


def _give(out: int, description: object, meaning: object) -> None:
    placed = Placed(description)
    _items(out, 1, ctypes.c_int64)[0] = placed.address
    _given[placed.address] = placed, meaning


def _meaning(address: int, kind: type) -> Any:
    if not isinstance(meaning := _given.get(address, (None, None))[1], kind):
        raise ValueError("its operator, or an attribute, is not valid")
    return meaning


def _items(address: int, count: int, ctype: Any) -> Any:
    if count and not address:
        raise ValueError("a pointer is null")
    return (ctype * count).from_address(address)


def _checked(address: int, kind: type[R]) -> R:
    if not address or kind.at(address).tag != kind.TAG:
        raise ValueError(f"its {kind.__name__.lower()} is not valid")
    return kind.at(address)


def CreateOpAttr(name: int, data: int, length: int, kind: int, out: int) -> None:
    is_list = kind not in _ITEMS
    if kind == AttributeKind.STRING:
        # Older headers take a terminated string, with a length of 1. Newer ones count its characters.
        value: Any = text_at(data) if length == 1 else _items(data, length, ctypes.c_char).value.decode()
    else:
        items = _items(data, length if is_list else 1, _ITEMS[kind - is_list])
        value = tuple(item.decode() if isinstance(item, bytes) else item for item in items)
        value = value if is_list else value[0]
    _give(out, descriptions.attribute(text_at(name), value), {text_at(name): value})


def CreateOp(
    info: int,
    name: int,
    domain: int,
    version: int,
    variables: int,
    types: int,
    type_count: int,
    attributes: int,
    attribute_count: int,
    input_count: int,
    output_count: int,
    out: int,
) -> None:
    """The type constraints go unread, since the inputs' own types choose the kernel."""
    _checked(info, Node).calls_built_in = True
    title, home = text_at(name), text_at(domain)
    if not (operator := Catalogue().find("" if home == "ai.onnx" else home, title, version)):
        raise ValueError(f"Argand has no kernel for {title} at version {version} of domain {home!r}")
    given = (_meaning(each, dict) for each in _items(attributes, attribute_count, ctypes.c_int64))
    node = NodeInfo(title, version, (True,) * output_count, (None,) * output_count)
    _give(out, [0], Call(operator, {key: value for each in given for key, value in each.items()}, node))


def InvokeOp(context: int, op: int, inputs: int, input_count: int, outputs: int, output_count: int) -> None:
    call = _meaning(op, Call)
    arrays = [tensor and descriptions.array_of(tensor) for tensor in _tensors(inputs, input_count)]
    with np.errstate(all="ignore"):
        results = call.run(arrays, {})
    for position, (tensor, result) in enumerate(zip(_tensors(outputs, output_count), results)):
        if tensor is None:
            continue
        array = descriptions.array_of(tensor)
        if (result.dtype, result.size) != (array.dtype, array.size):
            raise ValueError(
                f"output {position} of {call.operator} is {result.dtype}{list(result.shape)}, "
                f"and the tensor given for it is {array.dtype}{list(array.shape)}"
            )
        array[...] = result.reshape(array.shape)
        for at, text in enumerate(
            map(descriptions.as_bytes, result.flat) if array.dtype == dtypes.STRING else ()
        ):
            room = made(slot("GetResizedStringTensorElementBuffer", 4), tensor.address, at, len(text))
            ctypes.memmove(room, text, len(text))


def _tensors(address: int, count: int) -> list[Tensor | None]:
    return [_checked(each, Tensor) if each else None for each in _items(address, count, ctypes.c_int64)]
