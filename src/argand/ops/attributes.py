"""Attributes: checking what a node gives against a keyword parameter's annotation, and converting it."""

from __future__ import annotations

import collections.abc
import typing
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from argand.ops.annotations import Subgraph, Tensor
from argand.ops.patterns import Bindings, alternatives, element_of
from argand.types import dtypes
from argand.types.specs import Spec, TensorSpec

Converter: TypeAlias = Callable[[Any, Bindings], Any]
"""Takes a node's value and gives the kernel's, or raises `ValueError` to say what it should have been."""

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
    if origin is Any or origin is Subgraph:
        return lambda value, bindings: value
    if set(alternatives(annotation)) == set(alternatives(Spec)):
        return _checking("a type", Spec, lambda spec: spec)
    if len(members := alternatives(annotation)) > 1:
        return _either([converter_of(member) for member in members])
    if origin is Literal:
        return _one_of(arguments)
    if origin is type:
        return _element_type(arguments[0] if arguments else Any)
    if annotation is np.ndarray or origin is Tensor:
        return _tensor(arguments[0] if arguments else Any)
    if origin in (list, tuple, collections.abc.Sequence) and arguments:
        return _many(converter_of(arguments[0]), list if origin is list else tuple)
    raise TypeError(
        f"{annotation!r} is not an attribute's type; use int, float, bool, str, bytes, Literal[...], "
        "Tensor, type[T], Subgraph, or a list of one of them"
    )


def as_stored(value: Any) -> Any:
    """An attribute's value as a node holds it, given the value as a kernel takes it."""
    if isinstance(value, type | np.dtype):
        return dtypes.to_onnx(value)
    if isinstance(value, list | tuple):
        return tuple(map(as_stored, value))
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, bool) else value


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


def _one_of(choices: tuple[Any, ...]) -> Converter:
    def converter(value: Any, bindings: Bindings) -> Any:
        if not isinstance(value, int | str) or value not in choices:
            raise ValueError(f"one of {', '.join(map(repr, choices))}")
        return value

    return converter


def _element_type(annotation: Any) -> Converter:
    element = element_of(annotation)

    def converter(value: Any, bindings: Bindings) -> Any:
        dtype = dtypes.as_dtype(value) if isinstance(value, type) else None
        if isinstance(value, int) and 0 < value <= len(dtypes.ALL):
            dtype = dtypes.from_onnx(value)
        if dtype is None or not element.match(dtype, bindings):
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


def _many(convert: Converter, container: Callable[[Any], Any]) -> Converter:
    def converter(value: Any, bindings: Bindings) -> Any:
        if not isinstance(value, list | tuple):
            raise ValueError("a list")
        try:
            return container(convert(item, bindings) for item in value)
        except ValueError as error:
            raise ValueError(f"a list, each item {error}") from None

    return converter
