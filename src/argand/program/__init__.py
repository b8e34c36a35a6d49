"""What a back end is given: a program of primitives. These functions build it; see `argand.native`.

They follow NumPy's names and broadcasting, but never promote dtypes. Each checks its operands' shapes,
raising `ValueError` where they cannot suit, and recording a check where that depends on the input.
"""

from typing import TYPE_CHECKING

from argand.types.lazy import on_demand

if TYPE_CHECKING:
    from argand.program.builder import Decline, constant, require
    from argand.program.control import Turn, branch, loop
    from argand.program.elementwise import (
        apply,
        arctan2,
        cast,
        clip,
        cos,
        equal,
        erf,
        exp,
        hypot,
        isnan,
        left_shift,
        log,
        maximum,
        minimum,
        power,
        right_shift,
        sigmoid,
        sin,
        sqrt,
        tanh,
        where,
        widen,
    )
    from argand.program.fourier import fft, irfft, rfft
    from argand.program.graph import Value
    from argand.program.indexing import contents, flatnonzero, gather, integers, scatter, sizes, take
    from argand.program.layers import attention, normalize, recurrent, softmax
    from argand.program.movement import (
        arange,
        axis_of,
        broadcast_shapes,
        broadcast_to,
        concatenate,
        conform,
        expand_dims,
        flip,
        full,
        moveaxis,
        narrow,
        pad,
        positions,
        reshape,
        squeeze,
        stack,
        transpose,
        windows,
    )
    from argand.program.products import conv, conv_transpose, integer_matmul, matmul
    from argand.program.random import normal, uniform
    from argand.program.reductions import argreduce, argsort, axes_of, mean, reduce, scan
else:
    __getattr__ = on_demand(__name__)
