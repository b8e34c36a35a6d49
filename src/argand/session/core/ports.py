"""Holding what a caller gives to the type that an input declares."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from argand.types import dtypes, tensors
from argand.types.arrays import Array
from argand.types.dtypes import DType
from argand.types.errors import InvalidArgument
from argand.types.specs import (
    DeclaredDim,
    MapSpec,
    OptionalSpec,
    SequenceSpec,
    Spec,
    TensorSpec,
    dtype_of,
    shape_of,
    without_shape,
)

_PYTHON_VALUES = (list, tuple, range, numbers.Number, np.generic, str, bytes)
"""What has no dtype that its owner chose, and so is given the input's."""


class Misfit(InvalidArgument):
    """A value does not suit its input."""


class Wrapper:
    """What a caller may give in place of the value that it holds."""

    def __init__(self, contents: Any) -> None:
        self._contents = contents


class Port:
    """An input of a graph. With `takes_tensors`, PyTorch's tensors pass through where they lie."""

    __slots__ = ("_dtype", "_number", "_seen", "name", "spec", "takes_tensors")

    def __init__(self, name: str, spec: Spec | None, takes_tensors: bool = False) -> None:
        self.name, self.spec, self.takes_tensors = name, spec, takes_tensors
        self._dtype = None if dtype_of(spec) == dtypes.STRING else dtype_of(spec)
        self._seen: tuple[int, ...] | None = None
        self._number: tuple[Any, Any] = (object(), None)

    def takes(self, value: Any) -> bool:
        """Whether a value is an array that can go in as it is. Every run asks, so this is kept short."""
        if type(value) is not np.ndarray:
            return False
        if value.dtype is not self._dtype and not dtypes.same(value.dtype, self._dtype):  # As if unpickled.
            return False
        if value.shape != self._seen:
            if not _has_shape(value.shape, shape_of(self.spec)):
                return False
            self._seen = value.shape
        return True

    def admitted(self, value: Any) -> Any:
        """A value in the form that the engine takes."""
        if self.takes(value):
            return value
        number, array = self._number  # A sample rate or a flag is most often the same object at each call.
        if value is not number:
            array = self._conformed(value, self.spec, repr(self.name))
            if type(value) in (bool, int, float):
                self._number = value, array
        return array

    def __str__(self) -> str:
        return f"{self.name!r} ({self.spec or 'any type'})"

    def _conformed(self, value: Any, spec: Spec | None, label: str) -> Any:
        if isinstance(value, Wrapper):
            value = value._contents
        match spec or _spec_for(value):
            case OptionalSpec(element):
                return None if value is None else self._conformed(value, element, label)
            case SequenceSpec(element) if isinstance(value, list | tuple):
                element = without_shape(element)  # As in ORT, a sequence may hold any shapes.
                return [self._conformed(item, element, f"{label}[{at}]") for at, item in enumerate(value)]
            case MapSpec(key, element) if isinstance(value, Mapping):
                element = without_shape(element) if is_scalar(element) else element
                return {
                    _key(name, key, label): self._conformed(item, element, f"{label}[{name!r}]")
                    for name, item in value.items()
                }
            case TensorSpec() as wanted if not isinstance(value, Mapping | None):
                return self._tensor(value, wanted, label)
        raise Misfit(f"input {label} takes {spec}, and is given {tensors.described(value)}")

    def _tensor(self, value: Any, spec: TensorSpec, label: str) -> Any:
        alone = label == repr(self.name)  # Sequences and maps are the host's.
        try:
            if self.takes_tensors and alone and (resident := tensors.in_place(value)) is not None:
                tensor = resident
            elif isinstance(value, _PYTHON_VALUES):
                tensor = _converted(value, spec.dtype)
            else:
                tensor = tensors.normal_array(value)
            actual = tensors.spec_of(tensor)
        except (ValueError, TypeError, OverflowError, RuntimeError, BufferError) as error:
            raise Misfit(
                f"input {label} takes {spec}, and cannot be made from what is given: {error}"
            ) from None
        assert actual.dtype is not None
        if not dtypes.is_onnx(actual.dtype) or (spec.dtype is not None and actual.dtype != spec.dtype):
            raise Misfit(f"input {label} takes {spec}, and is given {actual}. {_dtype_cure(actual, spec)}")
        if not _has_shape(tuple(tensor.shape), spec.shape):
            raise Misfit(f"input {label} takes {spec}, and is given {actual}: {_shape_fault(actual, spec)}")
        return tensor


def is_scalar(spec: Spec | None) -> bool:
    return shape_of(spec) == ()


def _spec_for(value: Any) -> Spec:
    """The kind of value that an input with no declared type is taken to be given."""
    if isinstance(value, list) and all(
        tensors.is_tensor(item) or isinstance(item, Mapping) for item in value
    ):
        return SequenceSpec()
    return OptionalSpec() if value is None else MapSpec() if isinstance(value, Mapping) else TensorSpec()


def _has_shape(shape: tuple[int, ...], declared: tuple[DeclaredDim, ...] | None) -> bool:
    if declared is None:
        return True
    for size, wanted in zip(shape, declared):
        if size != wanted and type(wanted) is int:
            return False
    return len(shape) == len(declared)


def _shape_fault(actual: TensorSpec, spec: TensorSpec) -> str:
    if actual.ndim != spec.ndim:
        return f"its rank should be {spec.ndim}"
    sizes = enumerate(zip(actual.shape or (), spec.shape or ()))
    axis, size = next((axis, b) for axis, (a, b) in sizes if isinstance(b, int) and a != b)
    return f"axis {axis} should have size {size}"


def _dtype_cure(actual: TensorSpec, spec: TensorSpec) -> str:
    assert actual.dtype is not None
    if spec.dtype is None:
        return "ONNX has no such element type"
    if dtypes.is_complex(actual.dtype) and spec.shape and spec.shape[-1] == 2:
        return (
            "The file holds complex numbers as pairs on a last axis. Call the session itself, or give pairs"
        )
    return f"Convert it with .astype({dtypes.name(spec.dtype).replace('string', 'str')!r})"


def _converted(value: Any, dtype: DType | None) -> Array:
    """Python's numbers, strings and lists as an array. Floats may round, but nothing else may change."""
    value = tensors.to_host(list(value) if isinstance(value, tuple) else value)
    array = np.asarray(value)
    if dtype is None or dtype == dtypes.STRING:
        return tensors.normal_array(
            np.array(value, object) if array.dtype.kind in "US" or not array.size else value
        )
    if array.dtype.kind in "OUSMm":
        raise ValueError("it holds something other than numbers")
    if dtypes.is_complex(array.dtype) and not dtypes.is_complex(dtype):
        raise ValueError("it holds complex numbers")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if not dtypes.is_float(dtype) and not dtypes.is_complex(dtype) and (lost := converted != array).any():
        raise ValueError(f"{dtypes.name(dtype)} cannot hold {array[lost].flat[0]}")
    return converted


def _key(key: Any, dtype: DType | None, label: str) -> str | int:
    if isinstance(key, str) and (dtype is None or dtype == dtypes.STRING):
        return str(key)
    if isinstance(key, numbers.Integral) and not isinstance(key, bool) and dtype != dtypes.STRING:
        span = np.iinfo(dtype if dtype is not None and dtype.kind in "iu" else dtypes.INT64)
        if span.min <= int(key) <= span.max:
            return int(key)
    wanted = "string or integer" if dtype is None else dtypes.name(dtype)
    raise Misfit(f"input {label} is a map with {wanted} keys, and is given the key {key!r}")
