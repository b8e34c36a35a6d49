"""`argand portable`."""

from __future__ import annotations

from typing import Annotated

import typer

import argand
from argand.cli import options, terminal
from argand.cli.random_feeds import example_feeds
from argand.deploy.releases import OLDEST


def portable(
    model: options.ModelPath,
    arguments: options.Inputs = None,
    output: options.ModelOutput = None,
    target: options.Target = OLDEST,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="A new name for an input or an output.")
    ] = None,
    state: options.StatePairs = None,
    shapes: options.Shapes = None,
    ops: options.Ops = None,
    verify: options.Verify = True,
    tolerance: options.Tolerance = 1e-3,
) -> None:
    """Rewrite a model so that a release of ONNX Runtime runs it.

    The result is verified on the inputs given, and on random ones for the rest.
    """
    output, arguments = options.model_output(output, arguments)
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
