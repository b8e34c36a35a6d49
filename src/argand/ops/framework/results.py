"""Holding the results of a user's kernel to what its signature and its inference promise."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from argand.ops.framework.kernel import Choice, Formal
from argand.ops.framework.patterns import Bindings, spec_of
from argand.types import dims, dtypes
from argand.types.arrays import Array
from argand.types.specs import MapSpec, SequenceSpec, Spec, TensorSpec


def is_plainly(result: Any, spec: Any) -> bool:
    """Whether a result is an array of just this dtype and shape, which is the common case."""
    return (
        type(result) is np.ndarray
        and result.dtype is spec.dtype
        and (spec.shape is None or spec.shape == result.shape)
    )


def as_array(value: Any, dtype: dtypes.DType | None) -> Array:
    """Python's numbers and lists have no width, so they take the promised dtype if it is of their kind."""
    array = np.asarray(value)
    if dtype is None or hasattr(value, "dtype"):
        return array
    kind = "f" if dtypes.is_float(dtype) else "i" if dtypes.is_integer(dtype) else dtype.kind
    suits = array.dtype.kind in {"i": "iu", "f": "iuf", "c": "iufc", "O": "US"}.get(kind, "")
    return np.array(value, dtype) if suits or not array.size else array


def fault_of(value: Any, spec: Spec | None, port: Formal, bindings: Bindings) -> str | None:
    """What is wrong with a result, in words that follow "it returned"."""
    if value is None:
        return None if port.optional else f"None, and should return {spec or port}"
    if spec_of(value) is None:
        return f"a {type(value).__name__}, and should return {spec or port}"
    if isinstance(value, np.ndarray) and value.dtype == dtypes.STRING:
        odd = [type(item).__name__ for item in value.flat if not isinstance(item, str | bytes)]
        if odd:
            return f"an array of objects that holds a {odd[0]}, where only strings may be"
    if isinstance(value, dict) and not all(isinstance(key, str | int | np.integer) for key in value):
        return "a map with a key that is neither a string nor an integer"
    for actual in _types_in(value):
        if not _is_a(actual, spec):
            return f"{actual}, and should return {spec}"
        if not port.pattern.match(actual, bindings):
            return f"{actual}, and should return {port}"
    if isinstance(spec, TensorSpec) and not _has_shape(value.shape, spec.shape):
        return f"{TensorSpec(value.dtype, value.shape)}, and its inference says {spec}"
    return None


def _types_in(value: Any) -> list[Spec | None]:
    """The type of a value, as each of its members shows it."""
    if isinstance(value, list) and value:
        return [SequenceSpec(spec) for item in value for spec in _types_in(item)]
    if isinstance(value, dict) and value:
        return [spec_of({key: item}) for key, item in value.items()]
    return [spec_of(value)]


def _is_a(actual: Spec | None, expected: Spec | None) -> bool:
    """Whether a type has the dtype that was promised, wherever in it that lies."""
    match actual, expected:
        case TensorSpec(given), TensorSpec(wanted):
            return wanted is None or given == wanted
        case (SequenceSpec(inner), SequenceSpec(promised)) | (MapSpec(_, inner), MapSpec(_, promised)):
            return _is_a(inner, promised)
    return True


def _has_shape(shape: dims.Shape, expected: Sequence[Any] | None) -> bool:
    if expected is None:
        return True
    return len(shape) == len(expected) and all(
        wanted is None or dims.actual(size) == dims.actual(wanted) for size, wanted in zip(shape, expected)
    )


def as_promised(choice: Choice, result: Any) -> Any:
    """What a call from Python gives: an array for each tensor, in a tuple of the kind that was annotated."""
    if not choice.kernel.returns_tuple:
        return _as_output(result, choice.outputs[0])
    if not isinstance(result, tuple | list):
        return result
    specs = itertools.chain(choice.outputs, itertools.repeat(choice.outputs[-1]))
    return choice.kernel.packed([*map(_as_output, result, specs)])


def _as_output(value: Any, spec: Spec | None) -> Any:
    return as_array(value, spec.dtype) if isinstance(spec, TensorSpec) and value is not None else value
