"""What is known of a value before it exists. `None` in any field means "not known"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from argand.types import dtypes
from argand.types.dtypes import DType
from argand.types.text import one_line

DeclaredDim: TypeAlias = int | str | None


@dataclass(frozen=True)
class TensorSpec:
    """The type of a NumPy array. A dtype or a shape that is not known is `None`."""

    dtype: DType | None = None
    shape: tuple[DeclaredDim, ...] | None = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorSpec):
            return NotImplemented
        return dtypes.same(self.dtype, other.dtype) and self.shape == other.shape

    @property
    def ndim(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    def __str__(self) -> str:
        element = "any" if self.dtype is None else dtypes.name(self.dtype)
        if self.shape is None:
            return element
        return f"{element}[{','.join('?' if size is None else one_line(str(size)) for size in self.shape)}]"


@dataclass(frozen=True)
class SequenceSpec:
    """A list."""

    element: Spec | None = None

    def __str__(self) -> str:
        return f"sequence({self.element or 'any'})"


@dataclass(frozen=True)
class MapSpec:
    """A dict."""

    key: DType | None = None
    value: Spec | None = None

    def __str__(self) -> str:
        return f"map({TensorSpec(self.key)}, {self.value or 'any'})"


@dataclass(frozen=True)
class OptionalSpec:
    """A value, or `None`."""

    element: Spec | None = None

    def __str__(self) -> str:
        return f"optional({self.element or 'any'})"


Spec: TypeAlias = TensorSpec | SequenceSpec | MapSpec | OptionalSpec


def dtype_of(spec: Spec | None) -> DType | None:
    """The dtype of a tensor's spec; `None` for any other."""
    return spec.dtype if isinstance(spec, TensorSpec) else None


def shape_of(spec: Spec | None) -> tuple[DeclaredDim, ...] | None:
    """The shape of a tensor's spec; `None` for any other."""
    return spec.shape if isinstance(spec, TensorSpec) else None


def without_shape(spec: Spec | None) -> Spec | None:
    return TensorSpec(spec.dtype) if isinstance(spec, TensorSpec) else spec


def is_typed(spec: Spec | None) -> bool:
    """Whether every dtype in a type is known, as ONNX asks of a declaration."""
    match spec:
        case TensorSpec(dtype):
            return dtype is not None
        case MapSpec(key, value):
            return key is not None and is_typed(value)
        case SequenceSpec(element) | OptionalSpec(element):
            return is_typed(element)
    return False


def is_complex(spec: Spec | None) -> bool:
    return (dtype := dtype_of(spec)) is not None and dtypes.is_complex(dtype)


def contradicts(one: Spec, other: Spec) -> bool:
    """Whether no value can be of both types."""
    if not (isinstance(one, TensorSpec) and isinstance(other, TensorSpec)):
        return type(one) is not type(other)
    if one.dtype is not None and other.dtype is not None and one.dtype != other.dtype:
        return True
    if one.shape is None or other.shape is None:
        return False
    clashes = (isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(one.shape, other.shape))
    return one.ndim != other.ndim or any(clashes)


def merged(declared: Spec | None, inferred: Spec | None) -> Spec | None:
    """All that either says. If they contradict each other, the declaration is dropped."""
    if not declared or not inferred or contradicts(declared, inferred):
        return inferred or declared
    if not (isinstance(declared, TensorSpec) and isinstance(inferred, TensorSpec)):
        return declared
    shape = inferred.shape if declared.shape is None else declared.shape
    if declared.shape and inferred.shape:
        shape = tuple(
            b if isinstance(b, int) or a is None else a for a, b in zip(declared.shape, inferred.shape)
        )
    return TensorSpec(declared.dtype if inferred.dtype is None else inferred.dtype, shape)
