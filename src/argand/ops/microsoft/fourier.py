"""The contrib Fourier operators. A complex number is a last axis of 2, and scaling is NumPy's."""

from typing import Any, Literal, TypeAlias

import numpy as np

from argand import native as xp
from argand.native import Value
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import microsoft
from argand.ops.own import fourier
from argand.ops.own.complex import join, parts
from argand.ops.own.pair import Pair

Rank: TypeAlias = Literal[1, 2, 3]


def _unpaired(x: Any) -> tuple[Any, Any]:
    xp.require(x.ndim >= 1 and x.shape[-1] == 2, "a complex input needs a last axis of 2")
    return x[..., 0], x[..., 1]


def settings_for(signal_ndim: int, normalized: bool) -> dict[str, Any]:
    return {"axes": list(range(-signal_ndim, 0)), "norm": "ortho" if normalized else "backward"}


@microsoft.formula
def Rfft(
    x: Tensor[Float], *, signal_ndim: Rank = 1, normalized: bool = False, onesided: bool = True
) -> Tensor[Float]:
    return xp.stack(fourier.RealFFT(x, onesided=onesided, **settings_for(signal_ndim, normalized)), -1)


def _lengths(spectrum: Any, given: Any, signal_ndim: int, onesided: bool) -> list[Any]:
    """A length for each transformed axis, of which `given` holds the last ones."""
    defaults = [-1] * (signal_ndim - 1) + [-1 if onesided or spectrum.ndim == 0 else spectrum.shape[-1]]
    xp.require(len(given) <= signal_ndim, f"there are {len(given)} lengths for {signal_ndim} axes")
    return [*defaults[: signal_ndim - len(given)], *given]


@microsoft.formula
def Irfft(
    x: Tensor[Float],
    length: Tensor[np.int32 | np.int64] | None = None,
    *,
    signal_ndim: Rank = 1,
    normalized: bool = False,
    onesided: bool = True,
) -> Tensor[Float]:
    """m bins give 2(m-1) samples. `length` is Argand's addition, without which no odd signal comes back."""
    real, imag = _unpaired(x)
    lengths = xp.constant(_lengths(real, () if length is None else xp.sizes(length), signal_ndim, onesided))
    return fourier.HermitianFFT(real, imag, lengths, inverse=True, **settings_for(signal_ndim, normalized))


@microsoft.op
def ComplexMul(a: Tensor[Float], b: Tensor[Float]) -> Tensor[Float]:
    return np.stack(parts(join(*_unpaired(a)) * join(*_unpaired(b)), a.dtype), axis=-1)


@microsoft.op
def ComplexMulConj(a: Tensor[Float], b: Tensor[Float]) -> Tensor[Float]:
    return np.stack(parts(join(*_unpaired(a)) * join(*_unpaired(b)).conj(), a.dtype), axis=-1)


def _product(a: Value, b: Value, conjugate: bool) -> Value:
    left, right = (Pair(*_unpaired(x)).map(xp.widen) for x in (a, b))
    product = left * (right.conj() if conjugate else right)
    return xp.stack([xp.cast(part, a.dtype) for part in product.parts], -1)


ComplexMul.lower(lambda a, b: _product(a, b, conjugate=False))
ComplexMulConj.lower(lambda a, b: _product(a, b, conjugate=True))
