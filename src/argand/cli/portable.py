"""`argand portable`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

import argand
from argand.cli import options, terminal
from argand.cli.random_feeds import example_feeds
from argand.deploy.releases import OLDEST


def portable(
    model: options.ModelPath,
    arguments: options.Inputs = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The .onnx file to write. It may follow MODEL."),
    ] = None,
    target: options.Target = OLDEST,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="A new name for an input or an output.")
    ] = None,
    state: options.StatePairs = None,
    shapes: options.Shapes = None,
    ops: options.Ops = None,
    verify: Annotated[bool, typer.Option(help="Compare the result with the original.")] = True,
    tolerance: Annotated[
        float, typer.Option(min=0, help="The difference allowed, of the largest value.")
    ] = 1e-3,
) -> None:
    """Rewrite a model so that a release of ONNX Runtime runs it.

    The result is verified on the inputs given, and on random ones for the rest.
    """
    if output is None:
        if not arguments or not arguments[0].lower().endswith(".onnx"):
            raise typer.BadParameter("name the file to write", param_hint="--output")
        output, arguments = Path(arguments[0]), arguments[1:]
    names, pairs = options.assignments("--rename", rename), options.assignments("--state", state)
    feeds = example_feeds(model, arguments, shapes, ops)
    with terminal.spinner(f"Rewriting {model.name}"):
        report = argand.portable(
            model,
            output,
            target,
            ops=options.domains(ops),
            names=names,
            state=pairs or None,
            inputs=feeds,
            verify=verify,
            tolerance=tolerance,
        )
    terminal.report(report)
