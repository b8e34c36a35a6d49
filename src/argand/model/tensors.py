"""Turning stored tensors into arrays, external data included."""

from __future__ import annotations

import hashlib
import math
import mmap
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from argand.types import dtypes, limits
from argand.types.errors import InvalidGraph, NoSuchFile


class TensorReader:
    """Reads the tensors of one model, whose external data lies in `folder`."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._files: dict[str, bytes | mmap.mmap] = {}

    def dense(self, tensor: onnx.TensorProto) -> np.ndarray[Any, Any]:
        try:
            _check_size(tensor.dims, dtypes.from_onnx(tensor.data_type))
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                array = self._external(tensor)
            else:
                array = numpy_helper.to_array(tensor)
        except InvalidGraph:
            raise
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise InvalidGraph(f"tensor {tensor.name!r} is damaged: {error}") from None
        array.flags.writeable = False
        return array

    def sparse(self, tensor: onnx.SparseTensorProto) -> np.ndarray[Any, Any]:
        values, indices = self.dense(tensor.values), self.dense(tensor.indices)
        try:
            _check_size(tensor.dims, values.dtype)
            array = np.full(tuple(tensor.dims), "" if values.dtype == dtypes.STRING else 0, values.dtype)
            flat = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), array.shape)
            array.reshape(-1)[flat] = values
        except (ValueError, TypeError, IndexError) as error:
            raise InvalidGraph(f"sparse tensor {tensor.values.name!r} is damaged: {error}") from None
        array.flags.writeable = False
        return array

    def digests(self) -> list[bytes]:
        """A digest of each external file that was read."""
        return [hashlib.sha256(contents).digest() for contents in self._files.values()]

    def _external(self, tensor: onnx.TensorProto) -> np.ndarray[Any, Any]:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        contents = self._open(entries.get("location", ""), tensor.name)
        start = int(entries.get("offset", 0))
        length = int(entries.get("length", len(contents) - start))
        if not 0 <= start <= start + length <= len(contents):
            raise ValueError(f"it lies outside {entries['location']!r}, which may be cut short")
        dtype, raw = dtypes.from_onnx(tensor.data_type), memoryview(contents)[start : start + length]
        if dtype in dtypes.NATIVE and dtype != dtypes.BOOL:
            array = np.frombuffer(raw, dtype, math.prod(tensor.dims)).reshape(tuple(tensor.dims))
            return array if array.flags.aligned else array.copy()
        return numpy_helper.to_array(
            onnx.TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=bytes(raw))
        )

    def _open(self, location: str, name: str) -> bytes | mmap.mmap:
        if location not in self._files:
            with self._locate(location, name).open("rb") as file:
                empty = not file.read(1)
                self._files[location] = b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return self._files[location]

    def _locate(self, location: str, name: str) -> Path:
        about = f"tensor {name!r} is stored in {location!r}"
        relative = PurePath(location.replace("\\", "/"))
        if not location or relative.is_absolute() or ".." in relative.parts:
            raise InvalidGraph(f"{about}. External data must lie inside the model's folder")
        if self.folder is None:
            raise InvalidGraph(f"{about}. Load the model by its path, so that the file can be found")
        path = (self.folder / relative).resolve()
        if not any(path.is_relative_to(home) for home in _homes(self.folder)):
            raise InvalidGraph(f"{about}, which links to a file outside the model's folder. Copy it in")
        if not path.is_file():
            raise NoSuchFile(f"{about}, which is not in {str(self.folder)!r}. Keep the two files together")
        return path


def _homes(folder: Path) -> list[Path]:
    """Where external data may really be: the folder, and the blobs of a Hugging Face cache that holds it."""
    folder = folder.resolve()
    return [folder, *(parent.parent / "blobs" for parent in folder.parents if parent.name == "snapshots")]


def _check_size(shape: Any, dtype: dtypes.DType) -> None:
    if len(shape) > limits.RANK:
        raise ValueError(f"its rank, {len(shape)}, is past the limit of {limits.RANK}")
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > limits.TENSOR_BYTES:
        raise ValueError(
            f"its shape, {list(shape)}, is negative or past the limit of {limits.TENSOR_BYTES} bytes"
        )
