"""What is known of a value before it exists. `None` in any field means "not known"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from argand.types import dtypes
from argand.types.dtypes import DType

DeclaredDim: TypeAlias = int | str | None


@dataclass(frozen=True)
class TensorSpec:
    """A NumPy array."""

    dtype: DType | None = None
    shape: tuple[DeclaredDim, ...] | None = None

    @property
    def ndim(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    def __str__(self) -> str:
        element = "any" if self.dtype is None else dtypes.name(self.dtype)
        if self.shape is None:
            return element
        return f"{element}[{','.join('?' if size is None else str(size) for size in self.shape)}]"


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
