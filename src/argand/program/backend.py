"""What the engine asks of a back end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from argand.program.graph import Program


class GuardFailed(Exception):
    """An assumption of the plan does not hold for these inputs. Another plan may serve."""

    def __init__(self, observed: Mapping[str, int]) -> None:
        self.observed = observed
        """The values that the run had given to symbols, by name."""


class Fault(Exception):
    """The inputs break a requirement, or an index is out of range. The interpreter can say which node."""


class Work(NamedTuple):
    """One kernel, or one node that runs on NumPy."""

    what: str
    nodes: Sequence[str]
    seconds: float = 0.0
    """The time spent in it so far, if the back end was asked to measure that."""


class Executable(Protocol):
    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """New outputs for inputs that have the program's dtypes, ranks and fixed sizes. Thread-safe."""

    def work(self) -> list[Work]:
        """Its kernels, in order."""


class Backend:
    """One that has a disk cache keeps an executable under a key, with a note that JSON can hold."""

    def compile(self, program: Program) -> Executable:
        """May raise `Decline`, and then the whole program runs on NumPy."""
        raise NotImplementedError

    def keep(self, key: str, note: Any, executable: Executable | None) -> None:
        pass

    def recall_note(self, key: str) -> Any:
        return None

    def recall(self, key: str, note: Any) -> Executable | None:
        """The executable that was kept with this note, if it is still there and whole."""
        return None
