"""Made-up inputs, for trying and timing a model without data."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from argand.cli.feeds import Inputs
from argand.cli.options import assignments, open_session, parse_shape
from argand.deploy.examples import Maker
from argand.types.errors import ArgandError, InvalidArgument
from argand.types.specs import TensorSpec


def random_feeds(inputs: Inputs, known: dict[str, Any], shapes: list[str] | None) -> dict[str, Any]:
    """A value for each missing input. Named dimensions agree with the `known` feeds, and with `--shape`."""
    asked = {name: parse_shape(text) for name, text in assignments("--shape", shapes).items()}
    declared = {name: spec.shape or () for name, spec in inputs.specs.items() if isinstance(spec, TensorSpec)}
    dimensions = {size for shape in declared.values() for size in shape if isinstance(size, str)}
    maker = Maker()
    for name, shape in asked.items():
        if name in dimensions and name not in inputs.missing and len(shape) == 1:
            maker.sizes[name] = shape[0]
        elif name not in inputs.missing:
            choices = ", ".join(map(repr, [*inputs.missing, *sorted(dimensions)]))
            raise InvalidArgument(
                f"--shape takes a random input's shape or a dimension's size, of: {choices}"
            )
    for name, shape in {**asked, **{name: getattr(known[name], "shape", ()) for name in known}}.items():
        maker.sizes |= {dim: size for dim, size in zip(declared.get(name, ()), shape) if isinstance(dim, str)}
    return {name: maker.value(name, inputs.specs[name], asked.get(name)) for name in inputs.missing}


def example_feeds(
    model: Path, arguments: list[str] | None, shapes: list[str] | None, ops: list[str] | None
) -> dict[str, Any] | None:
    """The inputs that a command line gives, and random ones for the rest; `None` if it gives nothing."""
    if not (arguments or shapes):
        return None
    session = open_session(model, ops)
    inputs = Inputs(arguments, session, session.get_inputs())
    feeds = inputs.feeds()
    return feeds | random_feeds(inputs, feeds, shapes)


@contextmanager
def suspecting(made: dict[str, Any]) -> Iterator[None]:
    """A model may refuse made-up inputs for reasons that its file does not declare. Say what they were."""
    try:
        yield
    except ArgandError as error:
        if made:
            shown = ", ".join(f"{name!r} {list(getattr(made[name], 'shape', ()))}" for name in made)
            error.add_note(f"These inputs were random: {shown}. Set sizes with --shape, or give NAME=VALUE.")
        raise
