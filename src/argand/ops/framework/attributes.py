"""Attributes: checking what a node gives against a keyword parameter's annotation, and converting it."""

from __future__ import annotations

import collections.abc
import enum
import keyword
import re
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from argand.ops.annotations import Subgraph, Tensor
from argand.ops.framework.patterns import Bindings, alternatives, element_of
from argand.types import dtypes
from argand.types.specs import Spec, TensorSpec

Converter: TypeAlias = Callable[[Any, Bindings], Any]
"""Takes a node's value and gives the kernel's, or raises `ValueError` to say what it should have been."""

_NOT_A_GRAPH = int | float | str | bytes | tuple | np.ndarray | Spec
"""The class of graphs belongs to a higher layer."""

_PLAIN: dict[Any, tuple[str, Any, Callable[[Any], Any]]] = {
    int: ("an integer", int, int),
    bool: ("an integer, 0 or 1", int, bool),
    float: ("a number", int | float, float),
    str: ("a string", str, str),
    bytes: ("a string", str | bytes, lambda text: text.encode() if isinstance(text, str) else text),
}


def converter_of(annotation: Any) -> Converter:
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in _PLAIN:
        return _checking(*_PLAIN[origin])
    if origin is TensorSpec:
        return _checking("a tensor's type", TensorSpec, lambda spec: spec)
    if origin is Any or origin is object:
        return lambda value, bindings: value
    if origin is Subgraph:
        return _graph
    if set(alternatives(annotation)) == set(alternatives(Spec)):
        return _checking("a type", Spec, lambda spec: spec)
    if len(options := alternatives(annotation)) > 1:
        return _either([converter_of(option) for option in options])
    if origin is Literal:
        return _one_of({as_stored(choice): choice for choice in arguments})
    if isinstance(origin, enum.EnumType):
        members: Any = origin
        return _one_of({member.value: member for member in members})
    if origin is np.dtype:
        scalar_type = _element_type(Any)
        return lambda value, bindings: dtypes.as_dtype(scalar_type(value, bindings))
    if origin is type:
        return _element_type(arguments[0] if arguments else Any)
    if origin is Tensor:
        return _tensor(arguments[0] if arguments else Any)
    if origin in (list, tuple, collections.abc.Sequence):
        length = len(arguments) if origin is tuple and arguments and ... not in arguments else None
        return _many(
            converter_of(arguments[0] if arguments else Any), list if origin is list else tuple, length
        )
    raise TypeError(
        f"{annotation!r} is not an attribute's type; use int, float, bool, str, bytes, Literal[...], "
        "Tensor, type[T], Subgraph, or a list of one of them"
    )


def as_stored(value: Any) -> Any:
    """An attribute's value as a node holds it, given the value as a kernel takes it."""
    if isinstance(value, enum.Enum):
        return as_stored(value.value)
    if isinstance(value, type | np.dtype):
        return dtypes.to_onnx(value)
    if isinstance(value, list | tuple):
        return tuple(map(as_stored, value))
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, bool) else value


def stored_attributes(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A node's attributes, given a kernel's keywords."""
    return {
        name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name: as_stored(value)
        for name, value in keywords.items()
        if value is not None
    }


def as_keywords(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Attributes under their parameters' names: `lambda` is `lambda_`. ONNX keeps `__names` for tools."""
    return {
        f"{name}_" if keyword.iskeyword(name) else name: value
        for name, value in with_graph_lists(attributes).items()
        if not name.startswith("__")
    }


def with_graph_lists(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """A node holds a list of graphs as `name[0]`, `name[1]`, so that each is a subgraph like any other."""
    gathered: dict[str, Any] = {}
    for name, value in attributes.items():
        if (member := re.fullmatch(r"(.*)\[\d+\]", name)) and not isinstance(value, _NOT_A_GRAPH):
            gathered[member[1]] = (*gathered.get(member[1], ()), value)
        else:
            gathered[name] = value
    return gathered


def _graph(value: Any, bindings: Bindings) -> Any:
    if isinstance(value, _NOT_A_GRAPH):
        raise ValueError("a graph")
    return value


def _checking(wanted: str, accepted: Any, convert: Callable[[Any], Any]) -> Converter:
    def converter(value: Any, bindings: Bindings) -> Any:
        if not isinstance(value, accepted):
            raise ValueError(wanted)
        return convert(value)

    return converter


def _either(options: list[Converter]) -> Converter:
    def converter(value: Any, bindings: Bindings) -> Any:
        wanted = []
        for convert in options:
            try:
                return convert(value, bindings)
            except ValueError as error:
                wanted.append(str(error))
        raise ValueError(", or ".join(wanted))

    return converter


def _one_of(choices: Mapping[Any, Any]) -> Converter:
    def converter(value: Any, bindings: Bindings) -> Any:
        if not isinstance(value, int | float | str | bytes) or value not in choices:
            raise ValueError(f"one of {', '.join(map(repr, choices))}")
        return choices[value]

    return converter


def _element_type(annotation: Any) -> Converter:
    element = element_of(annotation)

    def converter(value: Any, bindings: Bindings) -> Any:
        is_number = isinstance(value, int) and 0 < value <= len(dtypes.ALL)
        if not (is_number and element.match(dtype := dtypes.from_onnx(value), bindings)):
            raise ValueError(f"the ONNX number of a dtype ({element})")
        return dtype.type

    return converter


def _tensor(annotation: Any) -> Converter:
    element = element_of(annotation)

    def converter(value: Any, bindings: Bindings) -> Any:
        if not isinstance(value, np.ndarray) or not element.match(value.dtype, bindings):
            raise ValueError(f"a tensor ({element})")
        view = value.view()
        view.flags.writeable = False
        return view

    return converter


def _many(convert: Converter, container: Callable[[Any], Any], length: int | None) -> Converter:
    def converter(value: Any, bindings: Bindings) -> Any:
        if not isinstance(value, list | tuple) or length not in (None, len(value)):
            raise ValueError(f"a list of {length}" if length else "a list")
        try:
            return container(convert(item, bindings) for item in value)
        except ValueError as error:
            raise ValueError(f"a list, each item {error}") from None

    return converter
