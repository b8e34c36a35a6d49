"""`argand export`."""

from __future__ import annotations

import importlib.util
import os
import re
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import argand
from argand.cli import options, terminal
from argand.cli.conform import conform
from argand.cli.files.audio import Recording
from argand.cli.files.reading import NamedTensor, read
from argand.model import read_model
from argand.types.errors import Fail, InvalidArgument
from argand.types.specs import TensorSpec

_SHAPE = re.compile(r"(?P<sizes>\d+(x\d+)*)(:(?P<dtype>\w+))?")


def export(
    source: Annotated[
        str,
        typer.Argument(
            metavar="MODULE:NAME",
            help="A torch.nn.Module, or a class or function that makes one, alone or with its arguments.",
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The ONNX file to write.")],
    examples: Annotated[
        list[str] | None,
        typer.Argument(metavar="EXAMPLE", help="Each argument: a file, or a shape (1x257x9:complex64)."),
    ] = None,
    weights: Annotated[Path | None, typer.Option(metavar="FILE", help="A state dict to load first.")] = None,
    dynamic: Annotated[
        list[str] | None, typer.Option(metavar="INPUT:AXIS=NAME", help="An axis whose size may vary.")
    ] = None,
    state: options.StatePairs = None,
    check: Annotated[bool, typer.Option(help="Compare the file's results with PyTorch's.")] = True,
) -> None:
    """Export a PyTorch module to standard ONNX."""
    if not all(map(importlib.util.find_spec, ["torch", "onnxscript"])):
        raise Fail("exporting needs torch and onnxscript. Install Argand with its `torch` extra")
    dynamic_shapes, pairs = _dynamic_shapes(dynamic), options.assignments("--state", state)
    with terminal.spinner(f"Exporting {source}"):
        module, arguments = _module(source, weights)
        arguments = tuple(map(_example, examples)) if examples else arguments
        if arguments is None:
            raise InvalidArgument("give an example of each argument, as a file or as a shape such as 1x16000")
        argand.export(module, arguments, output, dynamic_shapes or None, state=pairs or None, check=check)
    graph = read_model(output).graph
    sides = {"input": graph.inputs, "output": graph.outputs}
    terminal.table(
        ["", "Name", "Type"], [(side, name, graph.specs.get(name)) for side in sides for name in sides[side]]
    )
    terminal.say(f"Saved {output}" + (", which agrees with PyTorch." if check else ""))


def _module(source: str, weights: Path | None) -> tuple[Any, Any]:
    """The module in evaluation mode, and the arguments that came with it, if any."""
    import torch

    found = options.imported(source)
    if callable(found) and not isinstance(found, torch.nn.Module):
        found = found()
    module, arguments = found if isinstance(found, tuple) and len(found) == 2 else (found, None)
    if not isinstance(module, torch.nn.Module):
        raise InvalidArgument(f"{source!r} gives a {type(module).__name__}, not a torch.nn.Module")
    if weights:
        module.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    return module.eval(), arguments


def _dynamic_shapes(texts: list[str] | None) -> dict[str, dict[int, str]]:
    shapes: dict[str, dict[int, str]] = {}
    for place, name in options.assignments("--dynamic", texts).items():
        path, _, axis = place.rpartition(":")
        if not path or not axis.isdecimal():
            raise InvalidArgument(f"--dynamic takes INPUT:AXIS=NAME, such as audio:1=length, not {place!r}")
        shapes.setdefault(path, {})[int(axis)] = name
    return shapes


def _example(text: str) -> Any:
    import torch

    shape = _SHAPE.fullmatch(text)
    if not shape or os.path.exists(text):
        return _tensors(read(Path(text)), text)
    dtype = getattr(torch, shape["dtype"] or "float32", None)
    if not isinstance(dtype, torch.dtype):
        raise InvalidArgument(f"{shape['dtype']!r} is not a dtype of PyTorch, such as int64 or complex64")
    sizes, seeded = options.parse_shape(shape["sizes"]), torch.Generator().manual_seed(0)
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(sizes, dtype=dtype, generator=seeded)
    return torch.randint(2, sizes, dtype=dtype, generator=seeded)


def _tensors(value: Any, origin: str) -> Any:
    """A file's contents as an argument. Audio is [1, samples], and JSON's floats are float32."""
    import torch

    if isinstance(value, dict):
        return {key: _tensors(part, origin) for key, part in value.items()}
    try:
        array = conform(value.array if isinstance(value, NamedTensor) else value, TensorSpec())
        is_typed = isinstance(value, np.ndarray | NamedTensor | Recording)
        return torch.from_numpy(array if is_typed or array.dtype != np.float64 else array.astype(np.float32))
    except (ValueError, TypeError) as error:
        raise InvalidArgument(f"{origin!r} cannot be an argument: {error}") from None
