"""Programs written in primitives, compiled for this CPU."""

import numpy as np
import pytest

from argand.engine import CpuBackend
from argand.types.dims import Symbol
from tests.program.support import built

both_widths = pytest.mark.parametrize(
    ("isa", "threads", "guard"), [("avx512", 1, "end"), ("avx2", 2, "start")]
)


def native(function, shapes, dtype=np.float32, isa=None, threads=1, valid=True):
    """The executable for a function of values with these shapes."""
    return CpuBackend(threads, isa).compile(built(function, *shapes, dtype=dtype, valid=valid))


def open_size(name, hint):
    return Symbol(name, hint, 1).dim


def kinds_of_kernel(executable):
    return [work.what.split()[0] for work in executable.work()]
