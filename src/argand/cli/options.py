"""The arguments that several commands take, and the session that they describe."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

import argand
from argand.cli import terminal
from argand.types.errors import InvalidArgument, NoSuchFile

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file.")]
ModelOutput = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="The .onnx file to write. It may follow MODEL."),
]
Verify = Annotated[bool, typer.Option(help="Compare the result with the original.")]
Tolerance = Annotated[float, typer.Option(min=0, help="The difference allowed, of the largest value.")]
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


def open_session(
    model: Path,
    ops: list[str] | None = None,
    threads: int = 0,
    deterministic: bool = False,
    profiled: bool = False,
) -> argand.InferenceSession:
    options = argand.SessionOptions(
        intra_op_num_threads=threads, use_deterministic_compute=deterministic, enable_profiling=profiled
    )
    for library in filter(_is_library, ops or ()):
        options.register_custom_ops_library(library)
    defined = domains([reference for reference in ops or () if not _is_library(reference)])
    with terminal.spinner(f"Loading {model.name}"):
        return argand.InferenceSession(model, options, ops=defined)


def model_output(output: Path | None, arguments: list[str] | None) -> tuple[Path, list[str] | None]:
    """The model to write, which `--output` or else the first argument names, and the other arguments."""
    if output is not None:
        return output, arguments
    if not arguments or not arguments[0].lower().endswith(".onnx"):
        raise typer.BadParameter("name the file to write", param_hint="--output")
    return Path(arguments[0]), arguments[1:]


def domains(ops: list[str] | None) -> list[argand.Domain]:
    """The operators that `--ops` names, in Python or in C++."""
    from argand.abi import load_library

    return [
        domain
        for reference in ops or ()
        for domain in (load_library(reference) if _is_library(reference) else _defined(reference))
    ]


def _is_library(reference: str) -> bool:
    is_named_so = not _LIBRARY_SUFFIXES.isdisjoint(Path(reference.lower()).suffixes)
    return is_named_so and (Path(reference).is_file() or ":" not in reference)


def _defined(reference: str) -> list[argand.Domain]:
    found = imported(reference)
    listed = list(found) if isinstance(found, list | tuple) else [found]
    if not all(isinstance(each, argand.Domain) for each in listed):
        raise InvalidArgument(
            f"--ops takes an argand.Domain or a list of them, but {reference!r} is a {type(found).__name__}"
        )
    return listed


def imported(reference: str) -> Any:
    """The object at `package.module:name` or `path/to/file.py:name`. The current folder is searched."""
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise InvalidArgument(f"{reference!r} should read MODULE:NAME or FILE.py:NAME")
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise NoSuchFile(f"{source!r} does not exist")
    sys.path.insert(0, str((Path(source).parent if is_file else Path()).absolute()))
    try:
        module = _module_in(Path(source).absolute()) if is_file else importlib.import_module(source)  # noqa: TID251
    except ImportError as error:
        raise InvalidArgument(f"cannot import {source!r}: {error}") from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        names = ", ".join(each for each in vars(module) if not each.startswith("_"))
        raise InvalidArgument(f"{module.__file__!r} has no {name!r}. It has: {names}") from None


def _module_in(path: Path) -> ModuleType:
    """It takes the file's name, so that its siblings share it, unless another module has that name."""
    for name in (path.stem, str(path)):
        if name not in sys.modules:
            break
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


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
