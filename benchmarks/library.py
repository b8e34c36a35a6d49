"""Calling a built library from Python, through nothing but its C interface."""

import ctypes
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from argand.types import dtypes
from argand.types.arrays import Array

_Shape = ctypes.c_int64 * 8


class _Tensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("shape", _Shape))


class _Port(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_int),
        ("element_bytes", ctypes.c_size_t),
        ("rank", ctypes.c_int),
        ("shape", _Shape),
    )


class LibraryError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Library:
    """One session of the shared library in a built folder, and one state if the model has any."""

    def __init__(self, folder: Path, threads: int = 1) -> None:
        (path,) = (folder / "lib").glob("*.so")
        self._code, self._name = ctypes.CDLL(str(path)), path.stem.removeprefix("lib")
        self.inputs, self.outputs = self._ports("input"), self._ports("output")
        self._session, self._state = ctypes.c_void_p(), ctypes.c_void_p()
        if status := self._function("session_create")(ctypes.byref(self._session), threads):
            raise LibraryError(status, "no session could be made")
        if hasattr(self._code, f"{self._name}_step"):
            self._function("state_create")(ctypes.byref(self._state), None)
        self._results = (_Tensor * len(self.outputs))()

    def __enter__(self) -> "Library":
        return self

    def __exit__(self, *_: object) -> None:
        self._function("session_destroy")(self._session)
        if self._state:
            self._function("state_destroy")(self._state)

    def run(self, feeds: Mapping[str, Array], step: bool = False) -> list[Array]:
        if status := self.prepared(feeds, step)():
            raise LibraryError(status, self._function("error", ctypes.c_char_p)(self._session).decode())
        return [_copied(tensor, port) for tensor, port in zip(self._results, self.outputs.values())]

    def prepared(self, feeds: Mapping[str, Array], step: bool = False) -> Callable[[], int]:
        """The bare call, which gives a status. The feeds must be contiguous, and must outlive it."""
        tensors = (_Tensor * len(self.inputs))()
        for tensor, name in zip(tensors, self.inputs):
            if name in feeds:
                tensor.data, tensor.shape = feeds[name].ctypes.data, _Shape(*feeds[name].shape)
        holders = (self._session, self._state) if step else (self._session,)
        return partial(self._function("step" if step else "run"), *holders, tensors, self._results)

    def seed(self, value: int) -> None:
        self._function("session_seed")(self._session, ctypes.c_uint64(value))

    def _function(self, name: str, result: Any = ctypes.c_int) -> Any:
        function = getattr(self._code, f"{self._name}_{name}")
        function.restype = result
        return function

    def _ports(self, side: str) -> dict[str, _Port]:
        ports: dict[str, _Port] = {}
        while port := self._function(f"{side}_port", ctypes.POINTER(_Port))(len(ports)):
            ports[port.contents.name.decode()] = port.contents
        return ports


def _copied(tensor: _Tensor, port: _Port) -> Array:
    array = np.empty(tensor.shape[: port.rank], dtypes.from_onnx(port.dtype))
    ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array
