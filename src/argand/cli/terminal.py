"""Everything that a command prints goes through here, so that text from a model is only ever text.

Results go to standard output. Messages, spinners and progress bars go to standard error, and the last two
only if that is a terminal.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, TypeVar

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn, track
from rich.table import Table
from rich.text import Text

from argand.types.progress import showing
from argand.types.text import one_line

Item = TypeVar("Item")

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold"}


def say(*lines: str) -> None:
    """Each is one line, whatever it holds."""
    for line in lines or [""]:
        _console(sys.stdout).print(_plain(line, sys.stdout), soft_wrap=True)


def report(text: object) -> None:
    """Several lines, whose writer has passed each name through `one_line`."""
    say(*str(text).split("\n"))


def document(data: object) -> None:
    """JSON, whose own escapes keep control codes out."""
    print(json.dumps(data, indent=2))


def notice(kind: str, text: str) -> None:
    """An error, a warning or a note. Its later lines are indented, so none can pass for another."""
    lines = Text("\n  ").join(_plain(line, sys.stderr) for line in text.split("\n"))
    line = Text.assemble((f"{kind}: ", _STYLES[kind]), lines)
    _console(sys.stderr).print(line, soft_wrap=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    grid = Table(box=None, pad_edge=False)
    for column in columns:
        grid.add_column(_plain(column, sys.stdout), overflow="fold")
    for row in rows:
        grid.add_row(*(_plain(str(cell), sys.stdout) for cell in row))
    _console(sys.stdout).print(grid)


@contextmanager
def spinner(doing: str) -> Iterator[None]:
    console = _console(sys.stderr)
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    hidden = not console.is_terminal
    with (
        showing(title=""),
        Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=hidden) as shown,
    ):
        shown.add_task(_plain(doing, sys.stderr).plain, total=None)
        yield


def progress(items: Iterable[Item], total: int) -> Iterable[Item]:
    console = _console(sys.stderr)
    return track(items, "", total, console=console, transient=True) if console.is_terminal else items


def _console(file: IO[str]) -> Console:
    # A pipe has no width, and whatever reads it wants each row on one line.
    return Console(file=file, width=None if file.isatty() else 10_000)


def _plain(text: str, file: IO[str]) -> Text:
    """`text` with no markup, and with escapes for control codes and for what `file` cannot encode."""
    encoding = getattr(file, "encoding", None) or "utf-8"
    return Text(one_line(text).encode(encoding, "backslashreplace").decode(encoding))
