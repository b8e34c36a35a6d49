"""Calling a built library from Python, through nothing but its C interface."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from argand.model import read_model
from argand.model.timing import Track, timing_of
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
        self._check(self.prepared(feeds, step)())
        return [_copied(tensor, port) for tensor, port in zip(self._results, self.outputs.values())]

    def prepared(self, feeds: Mapping[str, Array], step: bool = False) -> Callable[[], int]:
        """The bare call, which gives a status. The feeds must be contiguous, and must outlive it."""
        holders = (self._session, self._state) if step else (self._session,)
        return partial(
            self._function("step" if step else "run"), *holders, self._tensors(feeds), self._results
        )

    def prepare(self, largest: Mapping[str, Array]) -> None:
        self._check(self._function("state_prepare")(self._session, self._state, self._tensors(largest)))

    def state(self, name: str) -> Array:
        tensor = self._function("state_get", _Tensor)(self._state, list(self.inputs).index(name))
        return _copied(tensor, self.inputs[name])

    def seed(self, value: int) -> None:
        self._function("session_seed")(self._session, ctypes.c_uint64(value))

    def _tensors(self, feeds: Mapping[str, Array]) -> Any:
        tensors = (_Tensor * len(self.inputs))()
        for tensor, name in zip(tensors, self.inputs):
            if name in feeds:
                tensor.data, tensor.shape = feeds[name].ctypes.data, _Shape(*feeds[name].shape)
        return tensors

    def _check(self, status: int) -> None:
        if status:
            raise LibraryError(status, self._function("error", ctypes.c_char_p)(self._session).decode())

    def _function(self, name: str, result: Any = ctypes.c_int) -> Any:
        function = getattr(self._code, f"{self._name}_{name}")
        function.restype = result
        return function

    def _ports(self, side: str) -> dict[str, _Port]:
        ports: dict[str, _Port] = {}
        while port := self._function(f"{side}_port", ctypes.POINTER(_Port))(len(ports)):
            ports[port.contents.name.decode()] = port.contents
        return ports


class Processor(Library):
    """The processor of a library that was built from a streamable file."""

    def __init__(self, folder: Path, model: Path, max_block: int, fixed: Mapping[str, Array] = {}) -> None:
        super().__init__(folder)
        super().__exit__()
        timing = timing_of(read_model(model))
        assert timing
        self._timing, self._handle = timing, ctypes.c_void_p()
        self._check(self._function("processor_create")(ctypes.byref(self._handle), 1))
        self._session = ctypes.c_void_p(self._function("processor_session", ctypes.c_void_p)(self._handle))
        self.set(fixed)
        self.restart(max_block)
        self._given = (ctypes.c_size_t * len(timing.outputs))()

    def __exit__(self, *_: object) -> None:
        self._function("processor_destroy")(self._handle)

    def restart(self, max_block: int, unit: int = 1) -> None:
        self._check(
            self._function("prepare_multiples")(self._handle, *map(ctypes.c_size_t, (max_block, unit)))
        )
        self.latency = self._function("latency", ctypes.c_size_t)(self._handle)
        places = [list(self.outputs).index(track.name) for track in self._timing.outputs]
        self.delays = [self._function("delay", ctypes.c_size_t)(self._handle, place) for place in places]

    def set(self, fixed: Mapping[str, Array]) -> None:
        for place, (tensor, name) in enumerate(zip(self._tensors(fixed), self.inputs)):
            if name in fixed:
                self._check(self._function("set")(self._handle, place, ctypes.byref(tensor)))

    def bound(self, function: str, arrays: Sequence[Array], count: int) -> Callable[[], int]:
        """The bare call of `process` or `flush` on these blocks, which must outlive it."""
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
        return partial(self._function(function), self._handle, *pointers, ctypes.c_size_t(count), self._given)

    def process(self, *blocks: Array) -> list[Array]:
        count = blocks[0].shape[self._timing.inputs[0].axis]
        return self._blocks("process", list(map(np.ascontiguousarray, blocks)), count)

    def flush(self, count: int) -> list[Array]:
        return self._blocks("flush", [], count)

    def result(self, name: str) -> Array:
        tensor = self._function("result", _Tensor)(self._handle, list(self.outputs).index(name))
        return _copied(tensor, self.outputs[name])

    def reset(self) -> None:
        self._check(self._function("reset")(self._handle))

    def _blocks(self, function: str, inputs: Sequence[Array], count: int) -> list[Array]:
        """An open size of an output, other than its time, is taken for a batch of 1."""

        def shape(track: Track, length: int) -> list[int]:
            port = self.outputs[track.name]
            return [length if axis == track.axis else abs(port.shape[axis]) for axis in range(port.rank)]

        tracks, clock = self._timing.outputs, self._timing.inputs[0].rate
        most = [shape(track, -(-count * track.rate // clock)) for track in tracks]
        room = [
            np.empty(math.prod(n), dtypes.from_onnx(self.outputs[x.name].dtype)) for x, n in zip(tracks, most)
        ]
        self._check(self.bound(function, [*inputs, *room], count)())
        shapes = map(shape, tracks, self._given)
        return [array[: math.prod(sizes)].reshape(sizes) for array, sizes in zip(room, shapes)]


def _copied(tensor: _Tensor, port: _Port) -> Array | None:
    if not tensor.data:
        return None
    array = np.empty(tensor.shape[: port.rank], dtypes.from_onnx(port.dtype))
    ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array
