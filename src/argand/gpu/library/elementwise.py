"""Maps, and random numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from argand.gpu.library.table import kernel
from argand.gpu.run import Run
from argand.gpu.tensors import TORCH, is_disguised, ordered, unrepeated, working
from argand.program.builder import compact
from argand.program.elementwise import Map
from argand.program.graph import Primitive, Step
from argand.program.random import Random
from argand.types.dtypes import DType

_RENAMED = {
    "equal": "eq",
    "invert": "bitwise_not",
    "mod": "remainder",
    "power": "pow",
    "rint": "round",
}
_DIVISIONS = frozenset({"divide", "floor_divide", "mod", "fmod"})
_ORDERED = frozenset({"less", "less_equal", "minimum", "maximum"})


@dataclass(frozen=True)
class LibraryMap(Primitive):
    """A map that the scheduler leaves to PyTorch."""

    function: str

    @property
    def label(self) -> str:
        return self.function


def _function(name: str) -> Callable[..., Tensor]:
    return getattr(torch, _RENAMED.get(name, name))


@kernel(Map)
@kernel(LibraryMap)
def _map(primitive: Map | LibraryMap, step: Step, run: Run, *inputs: Tensor) -> Tensor:
    if all(0 in x.stride() for x in inputs):
        # What only repeats is worked out once.
        return _apply(primitive.function, step, run, *map(unrepeated, inputs)).expand(inputs[0].shape)
    return _apply(primitive.function, step, run, *inputs)


def _apply(name: str, step: Step, run: Run, *inputs: Tensor) -> Tensor:
    dtype = step.inputs[-1].dtype
    if name == "cast":
        return working(inputs[0].view(TORCH[dtype]).to(TORCH[step.outputs[0].dtype]))
    if dtype.kind not in "iu":
        return _mod(*inputs) if name == "mod" else _function(name)(*inputs)
    if name in _DIVISIONS:
        dividend, divisor = inputs
        known = step.inputs[1].constant
        if known is None or not compact(known).all():
            run.fault_where(zero := unrepeated(divisor) == 0)
            divisor = unrepeated(divisor).masked_fill(zero, 1)
        return _divide_integers(name, dividend, divisor, dtype)
    if name in ("left_shift", "right_shift"):
        return _shift(name, inputs[0], unrepeated(inputs[1]), dtype)
    if name in _ORDERED:
        result = _function(name)(*(ordered(x, dtype) for x in inputs))
        return result if result.dtype == torch.bool else ordered(result, dtype)
    return inputs[0] if name == "absolute" and dtype.kind == "u" else _function(name)(*inputs)


def _mod(dividend: Tensor, divisor: Tensor) -> Tensor:
    """PyTorch leaves a zero the sign of the dividend."""
    return torch.remainder(dividend, divisor).copysign(divisor)


def _divide_integers(name: str, dividend: Tensor, divisor: Tensor, dtype: DType) -> Tensor:
    if is_disguised(dtype):
        quotient = _unsigned_quotient(dividend, divisor, dtype)
    elif dtype.kind == "u":
        quotient = dividend // divisor
    else:
        # The lowest integer over -1 overflows, which some processors trap.
        negates = divisor == -1
        mode = "trunc" if name in ("divide", "fmod") else "floor"
        quotient = torch.div(dividend, divisor.masked_fill(negates, 1), rounding_mode=mode)
        quotient = torch.where(negates, -dividend, quotient)
    return dividend - quotient * divisor if name in ("mod", "fmod") else quotient


def _unsigned_quotient(dividend: Tensor, divisor: Tensor, dtype: DType) -> Tensor:
    """Half the dividend fits the signed type. Twice its quotient is at most one short."""
    half = (dividend >> 1) & torch.iinfo(dividend.dtype).max
    estimate = torch.where(divisor < 0, 0, (half // divisor.clamp(min=1)) << 1)
    return estimate + (ordered(dividend - estimate * divisor, dtype) >= ordered(divisor, dtype))


def _shift(name: str, x: Tensor, count: Tensor, dtype: DType) -> Tensor:
    """PyTorch agrees with NumPy on counts past the width, but would shift a disguised type's sign in."""
    if name == "left_shift":
        return x << count
    if not is_disguised(dtype):
        return x >> count
    return torch.where(count == 0, x, ((x >> 1) & torch.iinfo(x.dtype).max) >> (count - 1))


@kernel(Random)
def _random(_: Random, step: Step, run: Run) -> Tensor:
    generator = None
    if torch.device(run.device).type == "cpu":  # Forked workers would share the state of PyTorch's own.
        generator = torch.Generator()
        generator.seed()
    shape = run.sizes(step.outputs[0].shape)
    return torch.rand(shape, generator=generator, dtype=torch.float32, device=run.device)
