"""Type patterns: what the annotation of an input or an output accepts, and what it implies."""

from __future__ import annotations

import collections.abc
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from argand.ops.annotations import Tensor
from argand.types import dtypes
from argand.types.dtypes import DType
from argand.types.specs import MapSpec, OptionalSpec, SequenceSpec, Spec, TensorSpec

Bindings: TypeAlias = dict[TypeVar, DType]

_FAMILIES: dict[Any, Callable[[DType], bool]] = {
    np.floating: dtypes.is_float,
    np.integer: dtypes.is_integer,
    np.signedinteger: lambda dtype: dtype.name.startswith("int"),
    np.unsignedinteger: lambda dtype: dtype.name.startswith("uint"),
    np.complexfloating: dtypes.is_complex,
    np.inexact: lambda dtype: dtypes.is_float(dtype) or dtypes.is_complex(dtype),
    np.number: lambda dtype: dtype not in (dtypes.BOOL, dtypes.STRING),
    np.generic: lambda dtype: True,
    Any: lambda dtype: True,
}

_SCALARS: dict[Any, tuple[Any, ...]] = {float: (np.floating,), int: (np.integer,), str: (str,)}
"""The values of a map may be Python's own."""


@dataclass(frozen=True)
class Element:
    """A set of dtypes, and the type variable that ties it to others."""

    allowed: frozenset[DType] = frozenset(dtypes.ALL)
    variable: TypeVar | None = None

    def match(self, dtype: DType | None, bindings: Bindings) -> bool:
        if dtype is None:
            return True
        if dtype not in self.allowed:
            return False
        return self.variable is None or bindings.setdefault(self.variable, dtype) == dtype

    def resolve(self, bindings: Bindings) -> DType | None:
        if self.variable in bindings:
            return bindings[self.variable]
        return next(iter(self.allowed)) if len(self.allowed) == 1 else None

    def spelt_out(self) -> str:
        if len(self.allowed) == len(dtypes.ALL):
            return "a tensor"
        return "|".join(dtypes.name(dtype) for dtype in dtypes.ALL if dtype in self.allowed)

    def __str__(self) -> str:
        if len(self.allowed) <= 4:
            return self.spelt_out()
        if self.variable:
            return self.variable.__name__
        return "any" if len(self.allowed) == len(dtypes.ALL) else f"one of {len(self.allowed)} dtypes"


class Pattern:
    """Accepts any value. An unknown spec, or an unknown part of one, matches every pattern."""

    def match(self, spec: Spec | None, bindings: Bindings) -> bool:
        if isinstance(spec, OptionalSpec):
            spec = spec.element
        return spec is None or self._match(spec, bindings)

    def _match(self, spec: Spec, bindings: Bindings) -> bool:
        return True

    def resolve(self, bindings: Bindings) -> Spec | None:
        return None

    def __str__(self) -> str:
        return "anything"


@dataclass(frozen=True)
class TensorPattern(Pattern):
    element: Element

    def _match(self, spec: Spec, bindings: Bindings) -> bool:
        return isinstance(spec, TensorSpec) and self.element.match(spec.dtype, bindings)

    def resolve(self, bindings: Bindings) -> Spec:
        return TensorSpec(self.element.resolve(bindings))

    def __str__(self) -> str:
        return str(self.element)


@dataclass(frozen=True)
class SequencePattern(Pattern):
    element: Pattern

    def _match(self, spec: Spec, bindings: Bindings) -> bool:
        return isinstance(spec, SequenceSpec) and self.element.match(spec.element, bindings)

    def resolve(self, bindings: Bindings) -> Spec:
        return SequenceSpec(self.element.resolve(bindings))

    def __str__(self) -> str:
        return f"sequence({self.element})"


@dataclass(frozen=True)
class MapPattern(Pattern):
    key: type | None
    """`str`, `int`, or `None` for either."""
    value: Pattern

    def _match(self, spec: Spec, bindings: Bindings) -> bool:
        if not isinstance(spec, MapSpec):
            return False
        keyed = self.key is None or spec.key is None or (self.key is str) == (spec.key == dtypes.STRING)
        return keyed and self.value.match(spec.value, bindings)

    def resolve(self, bindings: Bindings) -> Spec:
        return MapSpec(dtypes.STRING if self.key is str else None, self.value.resolve(bindings))

    def __str__(self) -> str:
        return f"map({self.key.__name__ if self.key else 'any'}, {self.value})"


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or the annotation alone."""
    if type(annotation).__name__ == "TypeAliasType":  # A variable's bound is kept as it was written.
        return alternatives(annotation.__value__)
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def without_none(annotation: Any) -> tuple[Any, bool]:
    """An annotation less its `| None`, and whether it had one."""
    members = alternatives(annotation)
    rest = tuple(member for member in members if member is not type(None))
    return (typing.Union[rest], True) if 0 < len(rest) < len(members) else (annotation, False)  # noqa: UP007


def element_of(annotation: Any) -> Element:
    if isinstance(annotation, TypeVar):
        members = annotation.__constraints__ or alternatives(annotation.__bound__ or Any)
        return Element(_dtypes_of(members), annotation)
    return Element(_dtypes_of(alternatives(annotation)))


def _dtypes_of(members: tuple[Any, ...]) -> frozenset[DType]:
    found: set[DType] = set()
    for member in members:
        if member in _FAMILIES:
            found.update(filter(_FAMILIES[member], dtypes.ALL))
        elif _is_dtype(member):
            found.add(dtypes.as_dtype(member))
        else:
            raise TypeError(f"{member!r} is not a dtype; use one such as np.float32, or str")
    return frozenset(found)


def _is_dtype(member: Any) -> bool:
    """Python's `int` and `float` are not, as they leave the width in doubt."""
    if isinstance(member, np.dtype) or (isinstance(member, type) and issubclass(member, np.generic)):
        return dtypes.as_dtype(member) in dtypes.ALL
    return member in (str, bytes, object, bool)


def pattern_of(annotation: Any) -> Pattern:
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Tensor:
        return TensorPattern(element_of(arguments[0]) if arguments else Element())
    if len(members := alternatives(annotation)) > 1:
        return _any_of(members)
    if origin in (list, collections.abc.Sequence):
        return SequencePattern(pattern_of(arguments[0] if arguments else Any))
    if origin in (dict, collections.abc.Mapping):
        key, value = arguments or (Any, Any)
        values = (
            TensorPattern(Element(_dtypes_of(_SCALARS[value]))) if value in _SCALARS else pattern_of(value)
        )
        return MapPattern(key if key in (str, int) else None, values)
    if origin in (Any, object):
        return Pattern()
    raise TypeError(f"{annotation!r} is not a value's type; use Tensor[...], list[...], dict[...] or Any")


def _any_of(members: tuple[Any, ...]) -> Pattern:
    patterns = [pattern_of(member) for member in members]
    elements = [each.element for each in patterns if isinstance(each, TensorPattern)]
    if len(elements) < len(members) or any(element.variable for element in elements):
        raise TypeError("a union may hold only tensors with no type variable. Write an overload for the rest")
    return TensorPattern(Element(frozenset().union(*(element.allowed for element in elements))))


def spec_of(value: Any) -> Spec | None:
    """The type of a value met at run time, without its shape."""
    if isinstance(value, list):
        return SequenceSpec(spec_of(value[0]) if value else None)
    if isinstance(value, dict):
        if not value:
            return MapSpec()
        key, item = next(iter(value.items()))
        return MapSpec(dtypes.STRING if isinstance(key, str) else dtypes.INT64, spec_of(item))
    return TensorSpec(dtypes.as_dtype(value.dtype)) if hasattr(value, "dtype") else None
