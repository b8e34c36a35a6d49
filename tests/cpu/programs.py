"""Programs written in primitives, compiled for this CPU."""

import numpy as np

from argand.engine import CpuBackend
from argand.program.builder import Trace, building, prune
from argand.program.graph import Value
from argand.types.dims import Symbol


def native(function, shapes, dtype=np.float32, isa=None, threads=1):
    """The executable for a function of values with these shapes."""
    with building(Trace()) as program:
        program.inputs = tuple(Value(np.dtype(dtype), shape) for shape in shapes)
        program.outputs = tuple(function(*program.inputs))
    return CpuBackend(threads, isa).compile(prune(program))


def open_size(name, hint):
    return Symbol(name, hint, 1).dim


def kinds_of_kernel(executable):
    return [work.what.split()[0] for work in executable.work()]
