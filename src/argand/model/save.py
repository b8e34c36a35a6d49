"""Putting a model on disk: whole or not at all, and with external data if protobuf cannot hold it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from argand.model.graph import Model
from argand.model.write import write_model
from argand.types import dtypes
from argand.types.files import drafted

INLINE_BYTES = 2**31 - 2**26
"""The most that a file holds of constants. Protobuf's limit is 2 GB, and the graph needs room too."""

_SMALL_BYTES = 1024
"""Up to this, a constant stays in the model, where shape inference can read it."""

_ALIGNMENT = 4096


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
    constants = model.graph.constants
    if sum(array.nbytes for array in constants.values()) <= INLINE_BYTES:
        path.write_bytes(write_model(model).SerializeToString())
        return
    outside = {
        name: x for name, x in constants.items() if x.nbytes > _SMALL_BYTES and x.dtype in dtypes.NATIVE
    }
    inside = {name: array for name, array in constants.items() if name not in outside}
    proto = write_model(replace(model, graph=replace(model.graph, constants=inside)))
    data = path.with_name(f"{path.name}.data")
    with data.open("wb") as file:
        for name, array in outside.items():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            tensor = proto.graph.initializer.add(
                name=name, dims=array.shape, data_type=dtypes.to_onnx(array.dtype)
            )
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": data.name, "offset": file.tell(), "length": array.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    path.write_bytes(proto.SerializeToString())
