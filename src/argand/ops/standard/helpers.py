"""What the formulas of several families share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from argand import native as xp
from argand.native import require
from argand.ops.annotations import T, Tensor
from argand.ops.formula import Data
from argand.ops.framework.kernel import REQUIRED
from argand.ops.framework.operator import Operator
from argand.types import dtypes
from argand.types.dims import Dim


def scalar(x: Data, name: str) -> Data:
    """An input that is one number, with no axes. Real models often give it one."""
    require(x.size == 1, f"'{name}' must hold one element")
    return xp.reshape(x, ())


def one_size(x: Data, name: str) -> Dim:
    """An input that is one integer, as a dimension."""
    require(x.size == 1, f"'{name}' must hold one element")
    return xp.sizes(x)[0]


def require_all(condition: Data, message: str) -> None:
    """`require`, of every element of a bool tensor."""
    (faults,) = xp.sizes(xp.reduce("add", xp.cast(~condition, np.int64)))
    require(faults == 0, message)


def zero_like(x: Data) -> Data:
    """What fills a gap in `x`: 0, false, or the empty string."""
    return xp.constant("" if x.dtype == dtypes.STRING else np.zeros((), x.dtype), x.dtype)


def in_floats(function: Callable[..., Data]) -> Callable[..., Data]:
    """Work a formula out in float32 if `x` is a narrower float, and in float64 if it is an integer."""

    @functools.wraps(function)
    def widened(x: Data, *inputs: Data, **attributes: Any) -> Data:
        wide = dtypes.FLOAT64 if dtypes.is_integer(x.dtype) else dtypes.widened(x.dtype)
        result = function(xp.cast(x, wide), *inputs, **attributes)
        return result if wide == x.dtype else xp.cast(result, x.dtype)

    return widened


def magnitude(operator: Operator) -> Operator:
    """Let an operator of a real `x` take a complex one too, for which its result is real."""
    operator.overload(_retyped(operator, Tensor[np.complex64], Tensor[np.float32]))
    return operator.overload(_retyped(operator, Tensor[np.complex128], Tensor[np.float64]))


def like_input(operator: Operator) -> Operator:
    """Say that the result has the dtype of `x`, for a node with no `dtype` attribute."""
    attributes = operator.kernels[0].attributes
    attributes["dtype"] = dataclasses.replace(attributes["dtype"], default=REQUIRED)
    same: Any = T
    return operator.overload(_retyped(operator, Tensor[same], Tensor[same], without="dtype"))


def _retyped(operator: Operator, x: Any, result: Any, without: str = "") -> Callable[..., Data]:
    """An operator's first kernel, under a signature with other types and perhaps one attribute fewer."""
    function = operator.definitions[0]

    @functools.wraps(function)
    def kernel(*inputs: Data, **attributes: Any) -> Data:
        return function(*inputs, **attributes)

    signature = inspect.signature(function)
    kept = [parameter for name, parameter in signature.parameters.items() if name != without]
    vars(kernel)["__signature__"] = signature.replace(parameters=kept)
    kernel.__annotations__ = {**function.__annotations__, "x": x, "return": result}
    return kernel
