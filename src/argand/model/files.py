"""The files that a model is made of, opened and identified but not parsed."""

from __future__ import annotations

import copy
import hashlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union, cast

from argand.cache.originals import Original
from argand.model.external import ExternalFiles, Supplied
from argand.types.errors import Fail, InvalidArgument, InvalidProtobuf, NoSuchFile

if TYPE_CHECKING:
    import onnx

Source: TypeAlias = Union[str, os.PathLike[str], bytes, bytearray, memoryview, "onnx.ModelProto"]

_LARGEST_FILE = 2**31 - 1
"""Protobuf's own limit."""


class ModelFiles:
    def __init__(self, source: Source, supplied: Supplied | None = None) -> None:
        self.label, folder = "the data", None
        self.proto: onnx.ModelProto | None = None
        """The caller's message, which serves for the first reading."""
        self.main: Original | None
        """The `.onnx` file. A message that is too large or too deep for bytes has none."""
        # onnx is never imported for this: a caller who has one of its messages has done that.
        if isinstance(source, getattr(sys.modules.get("onnx"), "ModelProto", ())):
            self.proto, self.main = cast("onnx.ModelProto", source), _serialised(source)
        elif isinstance(source, bytes | bytearray | memoryview):
            self._check_size(len(contents := bytes(source)))
            self.main = Original(contents)
        elif isinstance(source, str | os.PathLike):
            path = Path(source)
            self.label, folder = repr(str(path)), path.absolute().parent
            self.main = self._opened(path)
        else:
            raise InvalidArgument(f"a model is a path, bytes or a ModelProto, not a {type(source).__name__}")
        self.external = ExternalFiles(folder, supplied)

    def _opened(self, path: Path) -> Original:
        if not os.path.isfile(path):
            cause = "is a folder. Name the .onnx file in it" if os.path.isdir(path) else "does not exist"
            raise NoSuchFile(f"model {self.label} {cause}")
        try:
            self._check_size(path.stat().st_size)
            return Original(path)
        except OSError as error:
            raise Fail(f"cannot read model {self.label}: {error.strerror}") from None

    def _check_size(self, size: int) -> None:
        if size > _LARGEST_FILE:
            cure = "Save its weights as external data"
            raise InvalidProtobuf(f"{self.label} is past ONNX's limit of 2 GB. {cure}")

    @property
    def originals(self) -> list[Original]:
        return list(dict.fromkeys(filter(None, [self.main, *self.external.originals.values()])))

    @property
    def fingerprint(self) -> str:
        """A digest of the model and of the external data that has been opened. Empty if it has no bytes."""
        if not self.main:
            return ""
        return hashlib.sha256(bytes.fromhex(self.main.digest) + self.external.digest()).hexdigest()

    def secure(self, at_any_cost: bool) -> None:
        """Make sure that they can be read again. See `Original.secure`."""
        self.proto = None
        for original in self.originals:
            original.secure(at_any_cost)

    def in_memory(self) -> ModelFiles:
        """With the contents themselves, for a machine that lacks the files."""
        held = {original: Original(bytes(original.contents())) for original in self.originals}
        twin = copy.copy(self)
        twin.main, twin.external = self.main and held[self.main], ExternalFiles(None)
        twin.external.originals = {name: held[each] for name, each in self.external.originals.items()}
        return twin


def _serialised(proto: Any) -> Original | None:
    from google.protobuf.message import DecodeError, EncodeError

    if not proto.HasField("graph"):
        raise InvalidProtobuf("the ModelProto is not an ONNX model: it has no graph")
    try:
        type(proto).FromString(contents := proto.SerializeToString())
    except (EncodeError, DecodeError, ValueError, RecursionError):
        return None
    return Original(contents) if len(contents) <= _LARGEST_FILE else None
