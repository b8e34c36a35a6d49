"""What the engine asks of a back end."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from argand.types.arrays import Array
from argand.types.dtypes import DType

if TYPE_CHECKING:
    from argand.program.graph import Program


class GuardFailed(Exception):
    """An assumption of the plan does not hold for these inputs. Another plan may serve."""

    def __init__(self, observed: Mapping[str, int]) -> None:
        self.observed = observed
        """The values that the run had given to symbols, by name."""


class Fault(Exception):
    """The inputs break a requirement, or an index is out of range. The interpreter can say which node."""


class Work(NamedTuple):
    """One line of `explain()`: a kernel, a node that runs on NumPy, or a remark."""

    what: str
    nodes: Sequence[str] = ()
    seconds: float = 0.0
    """The time spent in it so far, if the back end was asked to measure that."""
    reason: str | None = None
    """Why the node runs on NumPy, if it does."""

    @classmethod
    def on_numpy(cls, node: object, reason: str) -> Work:
        return cls(f"NumPy, as {reason}", [str(node)], reason=reason)

    def __str__(self) -> str:
        return f"{self.what}: {', '.join(self.nodes)}" if self.nodes else self.what


class Resident:
    """An array in a device's memory. It has NumPy's dtype and shape, so most code need not know."""

    dtype: DType
    shape: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def to_host(self) -> Array:
        """Its contents, which may share its memory."""
        raise NotImplementedError

    def viewed(self, view: Callable[[Any], Any]) -> Resident:
        """What a function makes of the device's own tensor."""
        raise NotImplementedError

    def copy(self) -> Resident:
        raise NotImplementedError


def on_host(value: Any) -> Any:
    return value.to_host() if isinstance(value, Resident) else value


class Executable(Protocol):
    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """New outputs for inputs that have the program's dtypes, ranks and fixed sizes. Thread-safe."""

    def work(self) -> list[Work]:
        """Its kernels, in order."""


class Backend(Protocol):
    rounds_halves: bool
    """Whether 16-bit floats are rounded after each node, which on a GPU is what makes them fast."""
    direct: bool
    """Whether the user wants the plain algorithms, and the same bits from every call."""

    def compile(self, program: Program) -> Executable:
        """May raise `Decline`, and then the whole program runs on NumPy."""
