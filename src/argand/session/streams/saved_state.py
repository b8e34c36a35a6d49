"""The stored form of a stream's state. Reading it builds plain data, and unpickles nothing.

8 bytes   "ARGSTATE"
4 bytes   the format's version, little-endian like all that follows
4 bytes   the CRC-32 of the rest
8 bytes   the length of the index
index     JSON: the model's fingerprint, and a tree of values for each input and each custom operator
data      the elements of the tensors in C order, to which the index gives offsets
"""

from __future__ import annotations

import json
import math
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from argand.types import dtypes
from argand.types.errors import InvalidArgument, Unsupported

FORMAT = 1

_MAGIC = b"ARGSTATE"
_HEADER = struct.Struct("<8sIIQ")


@dataclass(frozen=True)
class Saved:
    model: str
    inputs: Mapping[str, Any]
    """`None` is state that has not begun."""
    operators: Mapping[str, Mapping[str, Any]]


def dump(saved: Saved) -> bytes:
    data = bytearray()
    index = {
        "model": saved.model,
        "inputs": {name: _dumped(value, data, name) for name, value in saved.inputs.items()},
        "operators": {key: _dumped(state, data, key) for key, state in saved.operators.items()},
    }
    text = json.dumps(index, separators=(",", ":")).encode()
    return _HEADER.pack(_MAGIC, FORMAT, zlib.crc32(data, zlib.crc32(text)), len(text)) + text + data


def _dumped(value: Any, data: bytearray, owner: str) -> Any:
    """A value as JSON: itself if JSON has its type, and otherwise an object whose first key is its kind."""
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) in (float, complex):
        return {type(value).__name__: repr(value)}
    if type(value) is bytes:
        return {"bytes": value.hex()}
    if type(value) in (list, tuple):
        return {type(value).__name__: [_dumped(item, data, owner) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[_dumped(part, data, owner) for part in item] for item in value.items()]}
    if not isinstance(value, np.ndarray | np.generic) or not dtypes.is_onnx(dtypes.as_dtype(value.dtype)):
        raise InvalidArgument(
            f"the state of {owner!r} holds a {type(value).__name__}, which cannot be saved. "
            "Keep it as arrays, numbers and strings, or lists and dicts of those"
        )
    kind = "array" if isinstance(value, np.ndarray) else "scalar"
    tensor: dict[str, Any] = {"dtype": dtypes.to_onnx(value.dtype), "shape": value.shape}
    if dtypes.as_dtype(value.dtype) == dtypes.STRING:
        return {kind: tensor | {"items": [_dumped(item, data, owner) for item in value.ravel().tolist()]}}
    tensor["offset"] = len(data)
    data += value.tobytes()
    return {kind: tensor}


def load(contents: bytes) -> Saved:
    if len(contents) < _HEADER.size or not contents.startswith(_MAGIC):
        raise InvalidArgument("this is not the state of a stream. Give what stream.save() made")
    _, version, checksum, length = _HEADER.unpack_from(contents)
    if version > FORMAT:
        raise Unsupported(
            f"the state is in format {version}, and this Argand reads up to {FORMAT}. Upgrade Argand"
        )
    body = memoryview(contents)[_HEADER.size :]
    try:
        if version < 1 or zlib.crc32(body) != checksum:
            raise ValueError("its checksum is wrong")
        index, data = json.loads(bytes(body[:length])), body[length:]
        inputs = {name: _loaded(tree, data) for name, tree in index["inputs"].items()}
        operators = {key: dict(_loaded(tree, data)) for key, tree in index["operators"].items()}
        return Saved(index["model"], inputs, operators)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise InvalidArgument(f"the saved state is damaged or cut short: {error}") from None


def _loaded(tree: Any, data: memoryview) -> Any:
    match tree:
        case None | bool() | int() | str():
            return tree
        case {"float": str(text)}:
            return float(text)
        case {"complex": str(text)}:
            return complex(text)
        case {"bytes": str(text)}:
            return bytes.fromhex(text)
        case {"list": list(items)}:
            return [_loaded(item, data) for item in items]
        case {"tuple": list(items)}:
            return tuple(_loaded(item, data) for item in items)
        case {"dict": list(items)}:
            return {_loaded(key, data): _loaded(item, data) for key, item in items}
        case {"scalar": tensor}:
            return _loaded({"array": tensor}, data)[()]
        case {"array": {"shape": list(shape), "items": list(items)}}:
            return np.array([_loaded(item, data) for item in items], object).reshape(shape)
        case {"array": {"dtype": int(code), "shape": list(shape), "offset": int(offset)}}:
            return np.frombuffer(data, dtypes.from_onnx(code), math.prod(shape), offset).reshape(shape).copy()
    raise ValueError("it holds a value of no known kind")
