"""Operators that are linear with real coefficients, and so act on each part of a complex tensor alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.internals import OpOverload, tree_map
from argand.pytorch.rules.table import aten, complex_rule, prims

_SELECTING = """
    where masked_fill masked_scatter tril triu flip repeat_interleave embedding
    index _unsafe_index index_select gather take index_put _unsafe_index_put index_add index_copy index_fill
    scatter scatter_add slice_scatter im2col col2im pixel_shuffle pixel_unshuffle channel_shuffle
"""
_AVERAGING = """
    sum mean cumsum trace avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d
    adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d linspace
"""
# The parameters that hold what is selected or summed. The rest are indices, masks and settings.
_DATA = {"self", "other", "value", "values", "src", "source", "weight", "a", "b", "inp"}
_LIMITS = {"start", "end"}


def _by_parts(op: OpOverload, out: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if "multiply" in (*(arg for arg in args if isinstance(arg, str)), kwargs.get("reduce")):
        return NotImplemented
    if isinstance(kwargs.get("alpha"), complex) or not out.is_complex():
        return NotImplemented
    if op is aten.repeat_interleave.self_Tensor:  # Each part would get a size of its own.
        return NotImplemented
    data = _LIMITS if op.overloadpacket is aten.linspace else _DATA
    names = [parameter.name for parameter in op._schema.arguments]
    given: Mapping[str, Any] = {**dict(zip(names, args)), **kwargs}

    def part(take: Callable[[Any], Any]) -> Tensor:
        def convert(name: str, value: Any) -> Any:
            if isinstance(value, torch.dtype):
                return value.to_real()
            if name not in data:
                return value
            return take(value.to(out.dtype) if isinstance(value, Tensor) else complex(value))

        return op(**{name: tree_map(partial(convert, name), value) for name, value in given.items()})

    real, imag = part(lambda z: z.real), part(lambda z: z.imag)
    return torch.complex(real.to(out.dtype.to_real()), imag.to(out.dtype.to_real()))


for _packet in (*(getattr(aten, name) for name in (_SELECTING + _AVERAGING).split()), prims.where, prims.sum):
    for _overload in (getattr(_packet, name) for name in _packet.overloads()):
        complex_rule(_overload)(partial(_by_parts, _overload))
