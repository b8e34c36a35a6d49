"""Python has many ways to spell a type. Here each is reduced to the one that schemas are read from."""

from __future__ import annotations

import sys
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ForwardRef, Literal, NewType

import numpy as np

from argand.ops.annotations import Tensor


@dataclass(frozen=True)
class Scope:
    """Where an annotation was written."""

    module: dict[str, Any]
    local: Mapping[str, Any]

    def plain(self, hint: Any) -> Any:
        """The hint with no strings, aliases or `Annotated`, and with `Tensor` for NumPy's array types."""
        if isinstance(hint, str | ForwardRef):
            return self.plain(self._evaluated(hint if isinstance(hint, str) else hint.__forward_arg__))
        if isinstance(hint, NewType):
            return self.plain(hint.__supertype__)
        origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
        if type(origin).__name__ == "TypeAliasType":
            given = dict.fromkeys(origin.__type_params__, Any) | dict(zip(origin.__type_params__, arguments))
            return self.plain(_substituted(origin.__value__, given))
        if origin is Annotated:
            return self.plain(arguments[0])
        if origin is np.ndarray:
            return Tensor[self._element(hint)]  # type: ignore[misc]
        if origin is Literal:
            return hint
        if not arguments or (isinstance(origin, type) and issubclass(origin, np.generic | np.dtype)):
            return origin
        members = tuple(map(self.plain, _unpacked(arguments)))
        return (typing.Union if origin is types.UnionType else origin)[members]

    def _evaluated(self, text: str) -> Any:
        try:
            return eval(text, self.module, self.local)
        except (NameError, AttributeError, SyntaxError) as error:
            raise TypeError(f"{error}. An annotation's names must exist when the program runs") from None

    def _element(self, array: Any) -> Any:
        """Of `ndarray[shape, dtype[element]]`. The variable of a bare `NDArray` ties nothing."""
        dtype = (typing.get_args(array) or [Any])[-1]
        element = (typing.get_args(dtype) or [Any])[0]
        is_numpys = isinstance(element, typing.TypeVar) and element.__module__.startswith("numpy.")
        return Any if is_numpys else self.plain(element)

    def fields(self, record: type) -> tuple[Any, ...]:
        """The types of a named tuple's members."""
        scope = Scope(getattr(sys.modules.get(record.__module__), "__dict__", self.module), self.local)
        return tuple(map(scope.plain, record.__annotations__.values()))


def _unpacked(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """`A, *tuple[B, ...]` as `A, B, ...`."""
    *leading, last = arguments
    if typing.get_origin(last) is typing.Unpack:
        return (*leading, *typing.get_args(typing.get_args(last)[0]))
    return (*leading, *typing.get_args(last)) if getattr(last, "__unpacked__", False) else arguments


def _substituted(hint: Any, given: Mapping[Any, Any]) -> Any:
    variables = getattr(hint, "__parameters__", ())
    if given and variables:
        return hint[tuple(given.get(variable, variable) for variable in variables)]
    return given.get(hint, hint)
