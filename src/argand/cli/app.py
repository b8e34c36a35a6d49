"""The table of commands, and the one place where an exception becomes a message."""

from __future__ import annotations

import importlib.metadata
import os
import sys
import warnings
from typing import Annotated

import typer

from argand.cli import terminal
from argand.cli.bench import bench
from argand.cli.build import build
from argand.cli.check import check
from argand.cli.demo import demo
from argand.cli.export import export
from argand.cli.inspect import inspect
from argand.cli.portable import portable
from argand.cli.prepare import prepare
from argand.cli.run import run
from argand.cli.streamable import streamable
from argand.types.errors import ArgandError

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, run, bench, prepare, inspect, check, export, portable, streamable, build):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        terminal.say(f"argand {importlib.metadata.version('argand')}")
        raise typer.Exit


@app.callback()
def _argand(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Run ONNX models on native code that is generated for them."""


def main(arguments: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: terminal.notice("warning", str(message))
        try:
            app(arguments, prog_name="argand")
        except Exception as error:
            if os.environ.get("ARGAND_TRACEBACK"):
                raise
            terminal.notice("error", _message(error))
            sys.exit(1)


def _message(error: Exception) -> str:
    notes = getattr(error, "__notes__", [])
    if isinstance(error, ArgandError):
        lines = [str(error), *notes]
    elif isinstance(error, OSError) and error.strerror:
        lines = [f"{error.filename!r}: {error.strerror}" if error.filename else error.strerror, *notes]
    elif isinstance(error, MemoryError):
        lines = [f"out of memory. {error}", *notes]
    else:
        lines = [f"{type(error).__name__}: {error}", *notes, "Set ARGAND_TRACEBACK=1 to see where."]
    return "\n".join(lines)
