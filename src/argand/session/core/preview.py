"""Explaining a model that has not run, and so has no plan yet."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from argand.engine import Engine
from argand.program.backend import Work
from argand.session.core.feeds import listed
from argand.session.core.ports import Port
from argand.types.specs import DeclaredDim, TensorSpec
from argand.types.tensors import spec_of

_LENGTH = 512
"""A frame of audio, a small image, or a text that most models allow."""


def preview(ports: Sequence[Port], spare_engine: Callable[[], Engine]) -> list[Work]:
    """Plan for made-up inputs, on an engine apart, so that the guess takes the place of no real plan."""
    inputs, guesses = [], []
    named: dict[str, int] = {}
    for port in ports:
        spec = port.spec
        if not isinstance(spec, TensorSpec) or spec.dtype is None or spec.shape is None:
            cure = "Run the model, and ask again."
            return [Work(f"Nothing is compiled yet, and input {port} could be anything. {cure}")]
        shape = _guessed(spec.shape, named)
        inputs.append(np.broadcast_to(np.ones((), spec.dtype), shape))
        if tuple(shape) != spec.shape:
            guesses.append(f"{port.name!r} is {spec_of(inputs[-1])}")
    engine = spare_engine()
    engine.prepare(inputs)
    caveat = Work(f"The model has not run, so this supposes that {listed(guesses)}.")
    return [caveat, *engine.work()] if guesses else engine.work()


def _guessed(declared: Sequence[DeclaredDim], named: dict[str, int]) -> list[int]:
    """The first open axis is taken for the batch, unless it is the last of several. A name keeps its size."""
    shape, has_batch = [], False
    for axis, size in enumerate(declared):
        if not isinstance(size, int):
            guess = _LENGTH if has_batch or 0 < axis == len(declared) - 1 else 1
            size, has_batch = named.setdefault(size, guess) if size else guess, True
        shape.append(size)
    return shape
