"""The kernel language: Python that, as it runs, writes a function in LLVM's text.

    module = Module()
    with module.function("scale", [PointerTo(FLOAT32), INT64]) as (data, count):
        with loop(0, count, 8) as i:
            (data + i).store((data + i).load(8) * 2)

Python's own loops and conditions run while the function is written, and so unroll and specialise it.
"""

from argand.llvm.language.flow import Variable, leave, loop, otherwise, repeat, when
from argand.llvm.language.memory import Pointer, PointerTo, call, local_array
from argand.llvm.language.module import Module
from argand.llvm.language.values import (
    Number,
    Var,
    fma,
    intrinsic,
    join,
    lane_numbers,
    literal,
    maximum,
    minimum,
    select,
    shuffle,
)
