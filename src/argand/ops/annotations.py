"""The types that an operator's signature is written in."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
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
    inputs: tuple[str, ...] = ()
    """The names of its inputs in the model."""
    outputs: tuple[str, ...] = ()
    constants: Mapping[int, np.ndarray[Any, Any]] = field(default_factory=dict, compare=False, repr=False)
    """For a custom operator, the inputs that are weights of the model, by position."""

    @property
    def label(self) -> str:
        return f"node {self.name!r}" if self.name else f"the node that makes {self.output_label(0)}"

    def output_label(self, output: int) -> str:
        return f"output {self.outputs[output]!r}" if output < len(self.outputs) else f"output {output}"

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
