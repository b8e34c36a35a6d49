"""`OrtValue`: a tensor on any device, a sequence or a map, in ORT's wrapper."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from argand.session.core.ports import Wrapper
from argand.session.shell.description import type_name
from argand.types import dtypes, tensors
from argand.types.arrays import Array
from argand.types.dtypes import DType
from argand.types.errors import InvalidArgument
from argand.types.specs import MapSpec, SequenceSpec, Spec, TensorSpec


class OrtValue(Wrapper):
    """Make one with a static method. A tensor shares the memory of what it was made from."""

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: Any, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        return OrtValue(tensors.moved(_tensor(numpy_obj), device_type, device_id))

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: Array, /, onnx_element_type: int) -> OrtValue:
        """The bits of `data`, read as another type of the same width."""
        dtype = element_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize or dtypes.STRING in (dtype, dtypes.as_dtype(data.dtype)):
            raise InvalidArgument(f"the bits of {data.dtype} cannot be read as {dtypes.name(dtype)}")
        return OrtValue(data.view(dtype))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """Zeros. The type is one of NumPy's, or ONNX's number for one."""
        return OrtValue(
            tensors.moved(tensors.zeros(shape, element_dtype(element_type)), device_type, device_id)
        )

    @staticmethod
    def from_dlpack(data: Any, /) -> OrtValue:
        if type(data).__name__ == "PyCapsule":
            # A capsule does not show its device, and only PyTorch reads one from any.
            data = sys.modules["torch"].from_dlpack(data) if "torch" in sys.modules else _Capsule(data)
        if tensors.is_torch(data):
            return OrtValue(_tensor(data))
        if not hasattr(data, "__dlpack__"):
            raise InvalidArgument(f"a {type(data).__name__} has no __dlpack__ method. Give the tensor itself")
        if data.__dlpack_device__()[0] == tensors.DLPACK_CPU:
            return OrtValue(_tensor(data))
        import torch

        return OrtValue(torch.from_dlpack(data))

    @staticmethod
    def from_sequence(items: Iterable[Any]) -> OrtValue:
        """A sequence of tensors, or of maps, all of one type."""
        return OrtValue(_alike([_contents(item) for item in items], "items of a sequence"))

    @staticmethod
    def from_map(keys: Mapping[Any, Any] | Iterable[Any], values: Iterable[Any] | None = None) -> OrtValue:
        """A map, from a dict or from keys and as many values. An array of values is cut along its first axis.

        The keys are all strings or all integers. The values have one type, and any shapes.
        """
        if isinstance(keys, Mapping) and values is None:
            values = keys.values()
        names, items = [_key(key) for key in _listed(keys, "keys")], _listed(values, "values")
        if len(names) != len(items):
            raise InvalidArgument(
                f"a map needs a value for each key. It has {len(names)} keys and {len(items)} values"
            )
        if len(set(map(type, names))) > 1:
            raise InvalidArgument("the keys of a map are all strings or all integers, and these are mixed")
        table = dict(zip(names, _alike([_contents(item) for item in items], "values of a map")))
        if len(table) < len(names):
            raise InvalidArgument(
                f"key {next(key for key in table if names.count(key) > 1)!r} is given twice"
            )
        return OrtValue(table)

    def has_value(self) -> bool:
        return self._contents is not None

    def is_tensor(self) -> bool:
        return tensors.is_tensor(self._contents)

    def is_tensor_sequence(self) -> bool:
        return self.is_sequence() and all(map(tensors.is_tensor, self._contents))

    def is_sequence(self) -> bool:
        return isinstance(self._contents, list)

    def is_map(self) -> bool:
        return isinstance(self._contents, dict)

    def is_sparse_tensor(self) -> bool:
        return False

    def data_type(self) -> str:
        return type_name(_type_of(self._contents))

    def element_type(self) -> int:
        tensor = self._contents[0] if self.is_tensor_sequence() and self._contents else self._as_tensor()
        return dtypes.to_onnx(tensors.dtype_of(tensor))

    def shape(self) -> list[int]:
        return list(self._as_tensor().shape)

    def tensor_size_in_bytes(self) -> int:
        return self._as_tensor().nbytes

    def device_name(self) -> str:
        return tensors.device_of(self._contents)[0]

    def data_ptr(self) -> int:
        tensor = self._as_tensor()
        return tensor.data_ptr() if tensors.is_torch(tensor) else tensor.ctypes.data

    def numpy(self) -> Array:
        return tensors.as_array(self._as_tensor())

    def value(self) -> Any:
        """Whatever it holds, on the host: an array, a list, a dict or `None`."""
        return tensors.to_host(self._contents)

    def update_inplace(self, data: Any) -> None:
        target, source = self._as_tensor(), _contents(data)
        if not tensors.is_tensor(source) or tensors.spec_of(source) != tensors.spec_of(target):
            raise InvalidArgument(
                f"the value is {tensors.spec_of(target)}, and is given {tensors.described(source)}"
            )
        tensors.overwrite(target, source)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        tensor = self._as_tensor()
        # NumPy lends only its own dtypes.
        if "torch" in sys.modules and not dtypes.is_numpys(tensors.dtype_of(tensor)):
            tensor = tensors.as_torch(tensor)
        return tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._as_tensor().__dlpack_device__()

    def __repr__(self) -> str:
        return (
            f"OrtValue({tensors.spec_of(self._contents) if self.is_tensor() else _type_of(self._contents)})"
        )

    def _as_tensor(self) -> Any:
        if not self.is_tensor():
            raise InvalidArgument(f"{self} is not a tensor. Read it with .value()")
        return self._contents


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: Any = None) -> None:
    if len(src) != len(dst):
        raise InvalidArgument(f"there are {len(src)} tensors to copy into {len(dst)}")
    for source, target in zip(src, dst):
        target.update_inplace(source)


class _Capsule:
    """A bare DLPack capsule, as an object with the protocol that NumPy asks for."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return tensors.DLPACK_CPU, 0


def element_dtype(element_type: Any) -> DType:
    try:
        dtype = (
            dtypes.from_onnx(element_type) if isinstance(element_type, int) else dtypes.as_dtype(element_type)
        )
    except (ValueError, TypeError) as error:
        raise InvalidArgument(f"{element_type!r} is not an element type: {error}") from None
    if not dtypes.is_onnx(dtype):
        raise InvalidArgument(f"ONNX has no element type for {dtype}")
    return dtype


def _tensor(value: Any) -> Any:
    if isinstance(value, Mapping):
        raise InvalidArgument("a dict is not a tensor. Make a map of it with OrtValue.from_map")
    if tensors.is_torch(value) and value.device.type != "cpu":
        return value.detach().contiguous()
    try:
        array = tensors.normal_array(value)
    except (ValueError, TypeError) as error:
        raise InvalidArgument(f"a tensor cannot be made from this {type(value).__name__}: {error}") from None
    element_dtype(array.dtype)
    return np.asarray(array, order="C")


def _contents(value: Any) -> Any:
    if isinstance(value, OrtValue):
        return value._contents
    if isinstance(value, Mapping):
        return OrtValue.from_map(value)._contents
    # A float of Python's has no width of its own. It takes that of the input which the map is fed to.
    return value if type(value) in (bool, int, float, str) else _tensor(value)


def _listed(items: Any, role: str) -> list[Any]:
    items = items._contents if isinstance(items, OrtValue) else items
    if isinstance(items, str) or not isinstance(items, Iterable) or getattr(items, "ndim", 1) == 0:
        raise InvalidArgument(f"the {role} of a map are a list or an array, not {tensors.described(items)}")
    return list(items)


def _key(key: Any) -> str | int:
    if isinstance(key, bool) or not isinstance(key, str | numbers.Integral):
        raise InvalidArgument(f"the keys of a map are strings or integers, not {key!r}")
    return str(key) if isinstance(key, str) else int(key)


def _alike(items: list[Any], role: str) -> list[Any]:
    types = {str(_type_of(item)) for item in items if not isinstance(item, dict) or item}
    if len(types) > 1 and not all(type(item) in (int, float) for item in items):
        raise InvalidArgument(f"the {role} have one type, and these have several: {', '.join(sorted(types))}")
    return items


def _type_of(contents: Any) -> Spec | None:
    if isinstance(contents, list):
        return SequenceSpec(_type_of(contents[0]) if contents else None)
    if isinstance(contents, dict):
        key, item = next(iter(contents.items()), (None, None))
        return MapSpec(_PYTHON_DTYPES.get(type(key)), _type_of(item))
    if contents is None:
        return None
    return TensorSpec(
        _PYTHON_DTYPES[type(contents)] if type(contents) in _PYTHON_DTYPES else tensors.dtype_of(contents)
    )


_PYTHON_DTYPES: dict[type, DType] = {
    bool: dtypes.BOOL,
    int: dtypes.INT64,
    float: dtypes.FLOAT32,
    str: dtypes.STRING,
}
