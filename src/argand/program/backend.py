"""What the engine asks of a back end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from argand.program.graph import Program


class GuardFailed(Exception):
    """An assumption of the plan does not hold for these inputs. Another plan may serve."""

    def __init__(self, observed: Mapping[str, int]) -> None:
        self.observed = observed
        """The values that the run had given to symbols, by name."""


class Fault(Exception):
    """The inputs break a requirement, or an index is out of range. The interpreter can say which node."""


class Executable(Protocol):
    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """New outputs for inputs that have the program's dtypes, ranks and fixed sizes. Thread-safe."""

    def explain(self) -> list[str]:
        """A line for each kernel, with the nodes that it stands for."""


class Backend(Protocol):
    def compile(self, program: Program) -> Executable: ...
