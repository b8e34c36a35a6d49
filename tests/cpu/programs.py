"""Programs written in primitives, compiled for this CPU."""

import numpy as np

from argand.engine import CpuBackend
from argand.types.dims import Symbol
from tests.program.support import built


def native(function, shapes, dtype=np.float32, isa=None, threads=1, valid=True):
    """The executable for a function of values with these shapes."""
    return CpuBackend(threads, isa).compile(built(function, *shapes, dtype=dtype, valid=valid))


def open_size(name, hint):
    return Symbol(name, hint, 1).dim


def kinds_of_kernel(executable):
    return [work.what.split()[0] for work in executable.work()]
