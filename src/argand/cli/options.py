"""The arguments that several commands take, and the session that they describe."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import typer

import argand
from argand.cli import terminal
from argand.types.errors import InvalidArgument, NoSuchFile

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file.")]
Inputs = Annotated[
    list[str] | None,
    typer.Argument(metavar="INPUT", help="FILE, NAME=FILE or NAME=JSON: .npy, .npz, .json, .pb or audio."),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="NAME=SIZES",
        help="The shape of a random input (x=1x576), or a dimension (batch=4).",
    ),
]
Ops = Annotated[
    list[str] | None,
    typer.Option(
        "--ops",
        metavar="MODULE:NAME",
        help="An argand.Domain of custom operators, or a C++ operator library.",
    ),
]
Threads = Annotated[int, typer.Option(min=0, metavar="N", help="Threads to compute on; 0 for one per core.")]
StatePairs = Annotated[
    list[str] | None,
    typer.Option("--state", metavar="INPUT=OUTPUT", help="An input of recurrent state, and what feeds it."),
]
Target = Annotated[
    str, typer.Option(metavar="RUNTIME", help="A release of ONNX Runtime; `onnxruntime` is the newest known.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_LIBRARY_SUFFIXES = {".so", ".dylib", ".dll"}


def open_session(model: Path, ops: list[str] | None = None, threads: int = 0) -> argand.InferenceSession:
    options = argand.SessionOptions()
    options.intra_op_num_threads = threads
    for library in filter(_is_library, ops or ()):
        options.register_custom_ops_library(library)
    defined = [_domain(reference) for reference in ops or () if not _is_library(reference)]
    with terminal.spinner(f"Loading {model.name}"):
        return argand.InferenceSession(model, options, ops=defined)


def domains(ops: list[str] | None) -> list[argand.Domain]:
    """The operators that `--ops` names, in Python or in C++."""
    from argand.abi import load_library

    return [
        domain
        for reference in ops or ()
        for domain in (load_library(reference) if _is_library(reference) else [_domain(reference)])
    ]


def _is_library(reference: str) -> bool:
    return not _LIBRARY_SUFFIXES.isdisjoint(Path(reference.lower()).suffixes) and Path(reference).is_file()


def _domain(reference: str) -> argand.Domain:
    found = imported(reference)
    if not isinstance(found, argand.Domain):
        raise InvalidArgument(f"--ops takes an argand.Domain, but {reference!r} is a {type(found).__name__}")
    return found


def imported(reference: str) -> Any:
    """The object at `package.module:name` or `path/to/file.py:name`. The current folder is searched."""
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise InvalidArgument(f"{reference!r} should read MODULE:NAME or FILE.py:NAME")
    folder = Path()
    if source.endswith(".py"):
        if not Path(source).is_file():
            raise NoSuchFile(f"{source!r} does not exist")
        folder, source = Path(source).parent, Path(source).stem
    sys.path.insert(0, str(folder.absolute()))
    try:
        module = importlib.import_module(source)
    except ImportError as error:
        raise InvalidArgument(f"cannot import {source!r}: {error}") from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        names = ", ".join(each for each in vars(module) if not each.startswith("_"))
        raise InvalidArgument(f"{module.__file__!r} has no {name!r}. It has: {names}") from None


def assignments(flag: str, texts: Iterable[str] | None) -> dict[str, str]:
    """The pairs that a repeated `--flag NAME=VALUE` gives."""
    pairs = {}
    for text in texts or ():
        name, _, value = text.rpartition("=")
        if not name or not value:
            raise InvalidArgument(f"{flag} takes NAME=VALUE, not {text!r}")
        if name in pairs:
            raise InvalidArgument(f"{flag} is given twice for {name!r}")
        pairs[name] = value
    return pairs


def parse_shape(text: str) -> tuple[int, ...]:
    """`1x3x224`, `1,3,224` or `[1, 3, 224]`."""
    sizes = text.strip("[]() ").replace("x", " ").replace(",", " ").split()
    if not all(size.isdecimal() for size in sizes):
        raise InvalidArgument(f"{text!r} is not a shape. Write one as 1x3x224")
    return tuple(map(int, sizes))
