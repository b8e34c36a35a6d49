"""Complex values and their parts."""

from typing import Any

import numpy as np

from argand import native as xp
from argand.native import Value
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import own
from argand.ops.own.pair import Pair, quotient
from argand.types import dtypes


def join(real: Tensor, imag: Tensor | None = None) -> Tensor:
    """The array of these parts, in single precision at least. `real + 1j * imag` would lose signed zeros."""
    dtype = dtypes.widened(real.dtype)
    if imag is None:
        return real.astype(dtype, copy=False)
    whole = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(dtype, np.complex64))
    whole.real, whole.imag = real, imag
    return whole


def parts(z: Any, dtype: dtypes.DType) -> tuple[Tensor, Tensor]:
    return z.real.astype(dtype, copy=False), z.imag.astype(dtype, copy=False)


@own.op
def Complex(real: Tensor[np.float32], imag: Tensor[np.float32] | None = None) -> Tensor[np.complex64]:
    return join(real, np.zeros((), real.dtype) if imag is None else imag)


@Complex.overload
def _complex128(real: Tensor[np.float64], imag: Tensor[np.float64] | None = None) -> Tensor[np.complex128]:
    return Complex(real, imag)


@own.op
def Real(z: Tensor[np.complex64]) -> Tensor[np.float32]:
    return z.real


@Real.overload
def _real128(z: Tensor[np.complex128]) -> Tensor[np.float64]:
    return z.real


@own.op
def Imag(z: Tensor[np.complex64]) -> Tensor[np.float32]:
    return z.imag


@Imag.overload
def _imag128(z: Tensor[np.complex128]) -> Tensor[np.float64]:
    return z.imag


class Interleaved:
    """A complex tensor at the edge of a program, which holds it as NumPy does: in pairs of floats."""

    def __init__(self, pairs: Value) -> None:
        self.pairs, self.dtype = pairs, np.result_type(pairs.dtype, np.complex64)


@Complex.lower
def _complex(real: Value, imag: Value | None = None) -> Interleaved:
    both = real, xp.constant(0, real.dtype) if imag is None else imag
    shape = xp.broadcast_shapes(*(part.shape for part in both))
    return Interleaved(xp.stack([xp.broadcast_to(part, shape) for part in both], -1))


def _part(z: Interleaved | Value, place: int) -> Value:
    if not isinstance(z, Interleaved):
        raise xp.Decline("a complex constant has no native form")
    return z.pairs[..., place]


Real.lower(lambda z: _part(z, 0))
Imag.lower(lambda z: _part(z, 1))


@own.formula
def Atan2(y: Tensor[Float], x: Tensor[Float]) -> Tensor[Float]:
    return xp.arctan2(y, x)


@own.formula
def Hypot(x: Tensor[Float], y: Tensor[Float]) -> Tensor[Float]:
    return xp.hypot(x, y)


@own.op
def ComplexDiv(
    a_real: Tensor[Float], a_imag: Tensor[Float], b_real: Tensor[Float], b_imag: Tensor[Float]
) -> tuple[Tensor[Float], Tensor[Float]]:
    return parts(join(a_real, a_imag) / join(b_real, b_imag), a_real.dtype)


@ComplexDiv.lower
def _complex_div(*operands: Value) -> list[Value]:
    wide = [xp.widen(operand) for operand in operands]
    return [xp.cast(part, operands[0].dtype) for part in quotient(Pair(*wide[:2]), Pair(*wide[2:])).parts]
