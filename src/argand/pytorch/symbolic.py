"""Python's own functions of numbers, in forms that keep a size symbolic.

Each does just what the original does, unless it is given a symbolic number or a tensor.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import SymBool, SymFloat, SymInt, Tensor

from argand.pytorch.internals import fft_references, prims_common, statically_known_true
from argand.pytorch.loops import collected, sequences
from argand.pytorch.sizes import SYMBOLIC, expression

_DIGITS = 12
"""A logarithm is rounded to these, so that the logarithm of a power is a whole number."""


def _int(value: Any = 0, *args: Any, **kwargs: Any) -> Any:
    value = value.item() if isinstance(value, Tensor) else value
    if isinstance(value, SymBool):
        return torch.sym_ite(value, 1, 0)
    return math.trunc(value) if isinstance(value, SymFloat) else _kept(SymInt, int, value, *args, **kwargs)


def _float(value: Any = 0.0) -> Any:
    value = value.item() if isinstance(value, Tensor) else value
    return torch.sym_float(value) if isinstance(value, SYMBOLIC) else float(value)


def _kept(kind: type, convert: Callable[..., Any], value: Any, *args: Any, **kwargs: Any) -> Any:
    return value if isinstance(value, kind) else convert(value, *args, **kwargs)


def _len(value: Any) -> Any:
    if isinstance(value, sequences.Sequence):
        return value.length
    return value.shape[0] if isinstance(value, Tensor) and value.ndim else len(value)


def _isinstance(value: Any, kinds: Any) -> bool:
    plain = value.node.pytype() if isinstance(value, SYMBOLIC) else value
    return isinstance(value, kinds) or isinstance(plain, kinds)


def _divmod(left: Any, right: Any) -> Any:
    return (left // right, left % right) if _any_symbolic(left, right) else divmod(left, right)


def _logarithm(x: Any, base: Any = math.e) -> Any:
    return round(_log2(x) / _log2(base), _DIGITS)


def _log2(x: Any) -> Any:
    return torch._sym_log2(torch.sym_float(x))  # type: ignore[attr-defined]


def _real(name: str) -> Callable[[Any], Any]:
    return lambda x: getattr(torch, f"_sym_{name}")(torch.sym_float(x))


def _as_float(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: torch.sym_float(x if isinstance(x, SymInt) else rounding(x))


def _either(plain: Callable[..., Any], symbolic: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        numbers = [x.item() if isinstance(x, Tensor) and plain.__module__ == "math" else x for x in args]
        if kwargs or not _any_symbolic(*numbers):
            return plain(*args, **kwargs)
        return symbolic(*numbers)

    return function


def _any_symbolic(*values: Any) -> bool:
    return any(
        _any_symbolic(*value) if isinstance(value, list | tuple) else isinstance(value, SYMBOLIC)
        for value in values
    )


def _on_numbers(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: x if isinstance(x, SymInt) else rounding(x)


_OF_REALS: dict[str, Callable[..., Any]] = {
    name: _real(name) for name in ("sqrt", "sin", "cos", "tanh", "log2")
}
_OF_REALS |= {"log": _logarithm, "log10": partial(_logarithm, base=10), "exp": lambda x: math.e**x}
_ROUNDINGS: dict[str, Callable[..., Any]] = {"ceil": math.ceil, "floor": math.floor, "trunc": math.trunc}
_OF_NUMPY: dict[str, Any] = _OF_REALS | {name: _as_float(rounding) for name, rounding in _ROUNDINGS.items()}
_OF_NUMPY |= {"round": _as_float(round), "rint": _as_float(round), "prod": math.prod, "abs": abs}
_OF_NUMPY |= {"maximum": torch.sym_max, "minimum": torch.sym_min, "power": pow}
_OF_NUMPY |= {"max": partial(reduce, torch.sym_max), "min": partial(reduce, torch.sym_min)}
_OF_MATH = _OF_REALS | {name: _on_numbers(rounding) for name, rounding in _ROUNDINGS.items()} | {"pow": pow}
_LEGACY = {"Tensor": None, "FloatTensor": torch.float32, "DoubleTensor": torch.float64}
_LEGACY |= {"IntTensor": torch.int32, "LongTensor": torch.int64}


def _legacy(dtype: torch.dtype | None, *args: Any) -> Tensor:
    dtype = dtype or torch.get_default_dtype()
    is_data = isinstance(args[0], list | tuple) and not isinstance(args[0], torch.Size)
    return torch.tensor(args[0], dtype=dtype) if is_data else torch.empty(*args, dtype=dtype)


PLAIN_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "int": _int,
    "float": _float,
    "len": _len,
    "isinstance": _isinstance,
    "divmod": _divmod,
    "sum": collected.total,
    **sequences.BUILTINS,
    **{f"math.{name}": _either(getattr(math, name), form) for name, form in _OF_MATH.items()},
    **{f"numpy.{name}": _either(getattr(np, name), form) for name, form in _OF_NUMPY.items()},
    **{f"torch.{name}": _either(getattr(torch, name), partial(_legacy, x)) for name, x in _LEGACY.items()},
}
"""By the name of the function that each stands in for."""


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """Have symbolic numbers stay in whole numbers where PyTorch would go through floats, or fix them.

    `ceil(n / 4)` becomes `(n + 3) // 4`. Both PyTorch and the compiler can reason with that.
    """
    divide, either, both = SymInt.__truediv__, SymInt.__or__, SymInt.__and__

    def ratio(original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        def method(dividend: Any, divisor: Any) -> Any:
            quotient, top, bottom = original(dividend, divisor), _whole(dividend), _whole(divisor)
            if isinstance(quotient, SymFloat) and top is not None and bottom is not None:
                if (expression(top) / expression(bottom)).is_integer:
                    vars(quotient)["ratio"] = top // bottom, 1
                elif isinstance(bottom, int) and bottom > 0:
                    vars(quotient)["ratio"] = top, bottom
            return quotient

        return method

    def rounded(original: Callable[[SymFloat], Any], whole: Callable[[Any, int], Any]) -> Any:
        return lambda x: whole(*x.ratio) if hasattr(x, "ratio") else original(x)

    def with_low_bits(n: SymInt, mask: Any) -> Any:
        return n // (mask + 1) * (mask + 1) + mask if _is_low_bits(mask) else either(n, mask)

    def masked(n: SymInt, mask: Any) -> Any:
        if isinstance(mask, int) and _is_low_bits(~mask):
            return n // -mask * -mask
        return n % (mask + 1) if _is_low_bits(mask) else both(n, mask)

    def truncated(top: Any, bottom: int) -> Any:
        return top // bottom if bottom == 1 or statically_known_true(top >= 0) else trunc(divide(top, bottom))

    floats: Any = SymFloat
    trunc = floats.__trunc__
    methods = {
        (SymInt, "__truediv__"): ratio(divide),
        (SymFloat, "__truediv__"): ratio(floats.__truediv__),
        (SymInt, "__or__"): with_low_bits,
        (SymInt, "__and__"): masked,
        (SymInt, "bit_length"): lambda n: math.ceil(_log2(abs(n) + 1)),
        (SymFloat, "__floor__"): rounded(floats.__floor__, lambda top, bottom: top // bottom),
        (SymFloat, "__ceil__"): rounded(floats.__ceil__, _ceiling),
        (SymFloat, "__trunc__"): rounded(trunc, truncated),
    }
    with ExitStack() as stack:
        for (kind, name), method in methods.items():
            stack.enter_context(mock.patch.object(kind, name, method))
        yield


@contextmanager
def real_factors() -> Iterator[None]:
    """Keep a size symbolic where PyTorch scales a complex tensor by it, with `complex` or `math.sqrt`."""
    converter = prims_common.dtype_to_type_ctor

    def for_dtype(dtype: torch.dtype) -> Any:
        return _either(converter(dtype), torch.sym_float) if dtype.is_complex else converter(dtype)

    maths = SimpleNamespace(**{**vars(math), "sqrt": PLAIN_FUNCTIONS["math.sqrt"]})
    with (
        mock.patch.object(prims_common, "dtype_to_type_ctor", for_dtype),
        mock.patch.object(fft_references, "math", maths),
    ):
        yield


def _whole(number: Any) -> Any:
    """A number as an integer, if it is one at every size."""
    if isinstance(number, float):
        return int(number) if number.is_integer() else None
    top, bottom = getattr(number, "ratio", (number, 1))
    return top if isinstance(top, int | SymInt) and bottom == 1 else None


def _ceiling(top: Any, bottom: int) -> Any:
    """In this form, the two halves of a padding add up to the whole."""
    return top - top // 2 if bottom == 2 else (top + bottom - 1) // bottom


def _is_low_bits(mask: Any) -> bool:
    return isinstance(mask, int) and mask > 0 and not mask & (mask + 1)
