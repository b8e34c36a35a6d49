"""What a run was asked for, and the Markdown tables in which it answers."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from benchmarks.models import MODELS, Model, Unavailable

ABSENT = "-"


@dataclass
class Report:
    """A table's module has a function `measure(report)`, which prints through this."""

    names: Sequence[str] = ()
    """The models and workloads to measure; all, if empty."""
    threads: Sequence[int] = (1, 2)
    quick: bool = False
    failures: list[str] = field(default_factory=list)
    speedups: dict[str, dict[str, float]] = field(default_factory=dict)
    """For the chart: each model's speed on each runtime, as a multiple of ORT's."""
    _columns: int = 0

    @property
    def seconds(self) -> float:
        """How long to time one runtime on one case."""
        return 0.15 if self.quick else 0.7

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.names or name in self.names]

    def models(self, keep: Callable[[Model], object] = bool) -> list[Model]:
        return [MODELS[name] for name in self.chosen(MODELS) if keep(MODELS[name])]

    def table(self, title: str, note: str, columns: Sequence[str]) -> None:
        print(f"\n## {title}\n\n{note}\n")
        self._columns = len(columns)
        self.row(*columns)
        print("|---" + "|--:" * (len(columns) - 1) + "|")

    def row(self, *cells: object) -> None:
        padded = [*map(str, cells), *[""] * (self._columns - len(cells))]
        print("|", " | ".join(cell.replace("|", r"\|") for cell in padded), "|", flush=True)

    @contextmanager
    def case(self, name: str) -> Iterator[None]:
        """One case of a table. If it fails, its row says so and the others go on."""
        try:
            yield
        except Unavailable as error:
            self.row(name, f"skipped: {error}")
        except Exception as error:
            self.row(name, "failed")
            self.fail(f"{name}: {type(error).__name__}: {error}")

    def agreement(self, name: str, difference: float, tolerance: float) -> str:
        """The cell for a difference from the reference. One past `tolerance` fails the run."""
        return self.verdict(name, difference <= tolerance, f"{difference:.0e}" if difference else "0")

    def verdict(self, name: str, agrees: bool, difference: str) -> str:
        if not agrees:
            self.fail(f"{name}: differs by {difference}, which is too much")
        return difference if agrees else f"**{difference}, wrong**"

    def fail(self, message: str) -> None:
        self.failures.append(message)
        print(message, file=sys.stderr)


def ratio(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:.0f}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.0f} MB"
