"""`argand streamable`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

import argand
from argand.cli import options, terminal
from argand.cli.random_feeds import example_feeds
from argand.model import read_model
from argand.types.errors import InvalidArgument
from argand.types.specs import shape_of


def streamable(
    model: options.ModelPath,
    arguments: options.Inputs = None,
    output: options.ModelOutput = None,
    time: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=AXIS", help="The axis of time of an input, or of an inner tensor."),
    ] = None,
    block: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The length of a step, which fixes its shapes.")
    ] = None,
    shapes: options.Shapes = None,
    ops: options.Ops = None,
    verify: options.Verify = True,
    tolerance: options.Tolerance = 1e-3,
) -> None:
    """Turn a model for whole signals into one that takes them in pieces.

    The result is verified on the inputs given, and on random ones for the rest.
    """
    output, arguments = options.model_output(output, arguments)
    axes = {name: _axis(name, text) for name, text in options.assignments("--time", time).items()}
    feeds = example_feeds(model, arguments, shapes, ops)
    with terminal.spinner(f"Converting {model.name}"):
        report = argand.streamable(
            model,
            output,
            axes or _lone_axis(model),
            block,
            ops=options.domains(ops),
            inputs=feeds,
            verify=verify,
            tolerance=tolerance,
        )
    terminal.report(report)


def _axis(name: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InvalidArgument(f"--time takes the number of an axis, as in {name}=-1, not {text!r}") from None


def _lone_axis(model: Path) -> dict[str, int]:
    """Time can only be the first input's one open axis, if it has one beside its batch."""
    graph = read_model(model).graph
    name = next(iter(graph.required), "audio")
    shape = shape_of(graph.specs.get(name)) or ()
    axes = [axis for axis, size in enumerate(shape) if not isinstance(size, int)]
    axes = [axis for axis in axes if "batch" not in str(shape[axis]).lower()]
    if len(axes) != 1:
        raise InvalidArgument(f"say which axis is time, as in --time {name}=-1")
    return {name: axes[0]}
