"""Reading inputs as people save them. Nothing here knows what the model expects."""

from __future__ import annotations

import json
import tokenize
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from argand.cli.files.audio import Recording
from argand.model.external import LFS_POINTER
from argand.model.tensors import TensorReader
from argand.types.errors import InvalidArgument, NoSuchFile

_NUMPY_STARTS = (b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")
_DAMAGE = (
    ValueError,
    EOFError,
    RecursionError,
    SyntaxError,
    DecodeError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def read(path: Path) -> Any:
    """What a file holds: an array, a `Recording`, a `NamedTensor`, or JSON's lists, dicts and scalars.

    An .npz file is a dict. An .npy file is mapped and audio only opened, so either may be of any size.
    """
    if not path.is_file():
        cause = "is a folder. Name a file in it" if path.is_dir() else "does not exist"
        raise NoSuchFile(f"input file {str(path)!r} {cause}")
    try:
        return _parsed(path)
    except _DAMAGE as error:
        raise InvalidArgument(f"cannot read {str(path)!r}: {error}") from None


def _parsed(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(32)
    suffix = path.suffix.lower()
    if not start:
        raise ValueError("it is empty")
    if start.startswith(LFS_POINTER):
        raise ValueError("it is a Git LFS pointer. Fetch the file with `git lfs pull`")
    if suffix in (".npy", ".npz"):
        if not start.startswith(_NUMPY_STARTS):
            raise ValueError("it was not written by numpy.save or numpy.savez")
        return _numpy(path)
    if suffix == ".json":
        return parse_json(path.read_bytes())
    if suffix == ".pb":
        return NamedTensor(onnx.TensorProto.FromString(path.read_bytes()), path.parent)
    return Recording.open(path)


def _numpy(path: Path) -> Any:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except ValueError as error:
        if "object" in str(error).lower():
            raise ValueError(
                "it holds pickled objects, which are never loaded. Save text as dtype str"
            ) from None
        raise ValueError(f"it is cut short or damaged ({error})") from None


def parse_json(text: str | bytes) -> Any:
    """JSON in any of its encodings, with or without a byte-order mark."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON: {error}") from None
    except UnicodeDecodeError:
        raise ValueError("its text is not Unicode. Save it as UTF-8") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} is there {count} times")
    return dict(pairs)


class NamedTensor:
    """An ONNX `TensorProto`, as in a model zoo's test data. Its name may be empty, or stale."""

    def __init__(self, proto: onnx.TensorProto, folder: Path) -> None:
        if not proto.data_type:
            raise ValueError("it is not an ONNX TensorProto")
        self.name = proto.name
        self.array = TensorReader(folder).dense(proto)
