"""The types that an operator's signature is written in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from argand.types.specs import Spec

if TYPE_CHECKING:
    import typing_extensions

    _Element = typing_extensions.TypeVar("_Element", default=Any)
    Tensor = typing_extensions.TypeAliasType("Tensor", np.ndarray[Any, Any], type_params=(_Element,))
else:
    _Element = TypeVar("_Element")

    class Tensor(Generic[_Element]):
        """A NumPy array: `Tensor[np.float32]`, `Tensor[T]` for a type variable, or bare for any dtype."""


@dataclass(frozen=True)
class Subgraph:
    """A graph attribute. Call it with arrays in a kernel, and with values in a lowering."""

    run: Callable[..., Sequence[Any]]
    inputs: tuple[Spec | None, ...]
    outputs: tuple[Spec | None, ...]

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        return self.run(*inputs)


@dataclass(frozen=True)
class NodeInfo:
    """Facts about the node being run. A keyword parameter of this type receives them, under any name."""

    name: str
    version: int
    """The version of the operator's domain that the model imports."""
    wanted: tuple[bool, ...]
    """For each output that the node lists, whether it has a name."""
    declared: tuple[Spec | None, ...]
    """For each of those outputs, the type that the model declares."""

    def wants(self, output: int) -> bool:
        return output < len(self.wanted) and self.wanted[output]


# The type variables of the built-in operators. NumPy's abstract types take in ml_dtypes' narrow ones.
T = TypeVar("T")
U = TypeVar("U")
Number = TypeVar("Number", bound=np.number)
Real = TypeVar("Real", bound=np.floating | np.integer)
Float = TypeVar("Float", bound=np.floating)
Inexact = TypeVar("Inexact", bound=np.inexact)
Integer = TypeVar("Integer", bound=np.integer)
