"""Turning stored tensors into read-only arrays."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from argand.cache.originals import Original
from argand.model.external import ExternalFiles
from argand.types import dtypes, limits
from argand.types.arrays import Array
from argand.types.errors import ArgandError, InvalidGraph


class TensorReader:
    """Reads the tensors of one model, given its external data or the folder of that."""

    def __init__(self, files: ExternalFiles | Path | None) -> None:
        self._files = files if isinstance(files, ExternalFiles) else ExternalFiles(files)
        self._contents: dict[Original, memoryview] = {}

    def dense(self, tensor: onnx.TensorProto) -> Array:
        try:
            shape, dtype = tensor.dims[:], dtypes.from_onnx(tensor.data_type)
            _check_shape(shape, dtype)
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                array = _from_bytes(self._external(tensor), dtype, shape)
            elif dtype == dtypes.STRING:
                array = np.array([text.decode() for text in tensor.string_data], dtype).reshape(shape)
            elif tensor.HasField("raw_data"):
                array = _from_bytes(tensor.raw_data, dtype, shape)
            else:
                array = numpy_helper.to_array(tensor)
        except ArgandError:
            raise
        except (ValueError, TypeError, KeyError, IndexError, MemoryError) as error:
            raise InvalidGraph(f"tensor {tensor.name!r} cannot be read: {error}") from None
        if dtype == dtypes.BOOL:  # Generated code counts on bytes of 0 and 1.
            array = np.asarray(array.view(np.uint8) != 0)
        array.flags.writeable = False
        return array

    def sparse(self, tensor: onnx.SparseTensorProto) -> Array:
        values, indices, shape = self.dense(tensor.values), self.dense(tensor.indices), tensor.dims[:]
        try:
            _check_shape(shape, values.dtype)
            if indices.dtype.kind not in "iu" or indices.shape[:1] != values.shape or (indices < 0).any():
                raise ValueError("it needs a vector of values, and for each an index that is not negative")
            array = np.full(shape, "", object) if values.dtype == object else np.zeros(shape, values.dtype)
            flat = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), array.shape)
            array.reshape(-1)[flat] = values
        except (ValueError, TypeError, IndexError, MemoryError) as error:
            raise InvalidGraph(f"sparse tensor {tensor.values.name!r} cannot be read: {error}") from None
        array.flags.writeable = False
        return array

    def _external(self, tensor: onnx.TensorProto) -> memoryview:
        if tensor.name in self._files.tensors:
            return memoryview(self._files.tensors[tensor.name])
        entries = {entry.key: entry.value for entry in tensor.external_data}
        contents = self._contents_of(self._files.open(entries.get("location", ""), tensor.name))
        start = int(entries.get("offset", 0))
        dtype = dtypes.from_onnx(tensor.data_type)
        usual = (
            math.prod(tensor.dims) * dtype.itemsize
            if dtype in dtypes.NATIVE_OR_COMPLEX
            else len(contents) - start
        )
        length = int(entries.get("length", 0)) or usual
        if not 0 <= start <= start + length <= len(contents):
            raise ValueError(f"it lies outside {entries['location']!r}, which may be cut short")
        return contents[start : start + length]

    def _contents_of(self, original: Original) -> memoryview:
        if original not in self._contents:
            contents = original.contents()
            is_steady = original.in_place or isinstance(contents.obj, bytes)
            self._contents[original] = contents if is_steady else memoryview(bytes(contents))
        return self._contents[original]


def _from_bytes(raw: bytes | memoryview, dtype: dtypes.DType, shape: list[int]) -> Array:
    """It shares the memory of `raw` wherever it can."""
    if dtype not in dtypes.NATIVE_OR_COMPLEX:
        stored = onnx.TensorProto(data_type=dtypes.to_onnx(dtype), dims=shape, raw_data=bytes(raw))
        return numpy_helper.to_array(stored)
    if len(raw) != (needed := math.prod(shape) * dtype.itemsize):
        raise ValueError(f"it has {len(raw)} bytes, and {dtypes.name(dtype)}{shape} needs {needed}")
    array: Array = np.ndarray(shape, dtype, raw)
    return array if array.flags.aligned else array.copy()


def _check_shape(shape: list[int], dtype: dtypes.DType) -> None:
    if min(shape, default=0) < 0:
        raise ValueError(f"its shape, {shape}, has a negative size")
    limits.check_tensor(shape, dtype.itemsize)
