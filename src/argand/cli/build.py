"""`argand build`."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Annotated, Any

import typer

import argand
from argand.cli import options, terminal
from argand.cli.feeds import Inputs
from argand.types.errors import InvalidArgument


def build(
    model: options.ModelPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="The folder to write.")],
    arguments: options.Inputs = None,
    name: Annotated[str | None, typer.Option(help="The library's name; by default, the file's.")] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="SYSTEM", help="linux, windows, macos or wasm; by default, this one."),
    ] = None,
    cpu: Annotated[
        str | None,
        typer.Option(help="native, avx512, avx2, sse4, aarch64 or dotprod; or several: avx512,avx2,sse4."),
    ] = None,
    shapes: Annotated[
        list[str] | None,
        typer.Option(
            "--shape",
            metavar="NAME=SIZES",
            help="An example's shape (x=1x576) or dimension (batch=4). Repeat a name for another example.",
        ),
    ] = None,
    fix: Annotated[
        list[str] | None, typer.Option(metavar="DIMENSION=N", help="The only size to take for a dimension.")
    ] = None,
    state: options.StatePairs = None,
    ops: options.Ops = None,
    compiler: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="A C compiler for the target, or zig.")
    ] = None,
    verify: Annotated[
        bool, typer.Option(help="Run the library on the examples, if this machine can.")
    ] = True,
    tolerance: Annotated[
        float | None, typer.Option(min=0, help="The difference allowed, of the largest value.")
    ] = None,
    ort: Annotated[
        bool, typer.Option("--ort", help="Add a plug-in for stock ONNX Runtime, and a file that uses it.")
    ] = False,
) -> None:
    """Compile a model into a library for C, C++ or JavaScript, which needs no Python.

    It is tuned for, and checked on, the inputs and shapes given. Whatever is left out is made up.
    """
    sizes = {
        dimension: _size(dimension, text) for dimension, text in options.assignments("--fix", fix).items()
    }
    pairs = options.assignments("--state", state)
    examples = _examples(options.open_session(model, ops), arguments, shapes) if arguments or shapes else []
    with terminal.spinner(f"Building {model.name}"):
        report = argand.build(
            model,
            output,
            name=name,
            target=target,
            cpu=cpu,
            examples=examples,
            sizes=sizes,
            state=pairs or None,
            ops=options.domains(ops),
            compiler=compiler,
            verify=verify,
            tolerance=tolerance,
            ort=ort,
        )
    terminal.report(report)


def _examples(
    session: argand.InferenceSession, arguments: list[str] | None, shapes: list[str] | None
) -> list[dict[str, Any]]:
    """What is given once holds for every example. The values of a repeated name are dealt out in turn."""
    inputs = Inputs(arguments, session, session.get_inputs())
    given = {name: [value] for name, value in inputs.feeds().items()}
    for assignment in shapes or ():
        for name, text in options.assignments("--shape", [assignment]).items():
            given.setdefault(name, []).append(
                options.parse_shape(text) if name in inputs.specs else _size(name, text)
            )
    count = max(map(len, given.values()), default=0)
    if uneven := [name for name, values in given.items() if len(values) not in (1, count)]:
        raise InvalidArgument(f"there are {count} examples, so give {uneven[0]!r} once, or {count} times")
    return [
        dict(zip(given, values))
        for values in itertools.islice(zip(*map(itertools.cycle, given.values())), count)
    ]


def _size(dimension: str, text: str) -> int:
    if not text.isdecimal():
        raise InvalidArgument(
            f"{dimension!r} is taken for a dimension, whose size is one number; not {text!r}"
        )
    return int(text)
