"""Small programs, and their text."""

import textwrap

import numpy as np

from argand.program import printer, verifier
from argand.program.builder import Trace, building, prune
from argand.program.graph import Value


def built(function, *shapes, dtype=np.float32, valid=True):
    """The program for a function of values with these shapes."""
    with building(Trace()) as program:
        program.inputs = tuple(Value(np.dtype(dtype), shape) for shape in shapes)
        results = function(*program.inputs)
        program.outputs = (results,) if isinstance(results, Value) else tuple(results)
    faults = list(verifier.faults(prune(program)))
    assert not (valid and faults), faults
    return program


def assert_text(actual, expected):
    assert actual == textwrap.dedent(expected).strip(), actual


def assert_prints(program, expected):
    assert not list(verifier.faults(program))
    assert_text(printer.show(program), expected)
