"""Putting a model on disk: whole or not at all, and with external data if protobuf cannot hold it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import onnx
from onnx import numpy_helper

from argand.model.graph import Model
from argand.model.write import write_model
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.files import drafted

INLINE_BYTES = 2**31 - 2**26
"""The most that a file holds of constants. Protobuf's limit is 2 GB, and the graph needs room too."""

_SMALL_BYTES = 1024
"""Up to this, a constant stays in the model, where shape inference can read it."""

_ALIGNMENT = 4096

_SLAB = 1 << 22
"""How many elements are packed at a time. Those of any width then fill whole bytes."""


@contextmanager
def staged(model: Model, path: Path) -> Iterator[Path]:
    """Write a model in a scratch folder beside `path`, and move it there if the block raises nothing.

    Past 2 GB, its constants go into a second file, whose name is the model's with `.data` added.
    """
    with drafted(path) as draft:
        _write(model, draft)
        yield draft


def save_model(model: Model, path: Path) -> None:
    with staged(model, path):
        pass


def _write(model: Model, path: Path) -> None:
    if _tensor_bytes(model) <= INLINE_BYTES:
        proto = write_model(model)
    else:
        with path.with_name(f"{path.name}.data").open("wb") as file:
            proto = write_model(model, partial(_stored_outside, file))
    path.write_bytes(proto.SerializeToString())


def _tensor_bytes(model: Model) -> int:
    """Of all its tensors, wherever they are: in branches, functions and attributes too."""
    sizes = []

    def count(array: Array, name: str | None) -> onnx.TensorProto:
        sizes.append(array.nbytes)
        return onnx.TensorProto()

    write_model(model, count)
    return sum(sizes)


def _stored_outside(file: BinaryIO, array: Array, name: str | None) -> onnx.TensorProto:
    if array.nbytes <= _SMALL_BYTES or array.dtype == dtypes.STRING:
        return numpy_helper.from_array(array, name)
    file.write(bytes(-file.tell() % _ALIGNMENT))
    offset, flat = file.tell(), array.reshape(-1)
    for start in range(0, flat.size, _SLAB):
        file.write(numpy_helper.from_array(flat[start : start + _SLAB]).raw_data)
    tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=dtypes.to_onnx(array.dtype))
    tensor.data_location = onnx.TensorProto.EXTERNAL
    place = {"location": Path(file.name).name, "offset": offset, "length": file.tell() - offset}
    for key, value in place.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor
