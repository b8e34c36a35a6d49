"""A compiled program, loaded into this process."""

from __future__ import annotations

import ctypes
import itertools
import math
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from argand.cpu.artifact import Artifact
from argand.cpu.calls import Calling
from argand.cpu.runtime.host import Host, host
from argand.cpu.runtime.workspace import UNSET, Regions, Status, Word
from argand.llvm import loader
from argand.program.backend import Fault, GuardFailed, Work
from argand.types import dtypes, limits
from argand.types.arrays import Array
from argand.types.dtypes import DType
from argand.types.errors import Fail

_REMEMBERED_SHAPES = 256


class _Sizes(NamedTuple):
    given: Array
    outputs: list[tuple[tuple[int, ...], DType]]
    """What to allocate. One whose size depends on data is empty for now."""


class CpuExecutable:
    flushes_denormals = False
    """To be set before the first run."""

    def __init__(self, artifact: Artifact, threads: int, runtime: Mapping[str, int] | None = None) -> None:
        """`runtime` gives the addresses of functions to call in place of the runtime's own."""
        self.artifact, self._threads = artifact, threads
        self._manifest = manifest = artifact.manifest
        self._regions = Regions(**manifest.regions)
        self._host = host()
        self._call = self._host.call
        self._empty: Callable[[tuple[int, ...], DType], Array] = np.empty
        self._library = loader.load(artifact.code, {**self._host.imports, **(runtime or {})})
        self._entry = self._library.address("argand_run")
        self._measure = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._library.address("argand_measure"))
        starts = [block.ctypes.data for block in artifact.blocks]
        self._table = np.array([starts[block] + offset for block, offset in manifest.constants], np.uint64)
        self._internal = [place for place, port in enumerate(manifest.outputs) if not port["external"]]
        self._idle: list[Array] = []
        self._workspaces: list[Array] = []
        self._sizes: dict[Any, _Sizes] = {}
        self._fixed: _Sizes | None = None
        self._finaliser = weakref.finalize(self, _release, self._host, self._workspaces, self._regions)
        self._finaliser.atexit = False

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._new_workspace()
        try:
            given, wanted = self._fixed or self._sizes_for(inputs, workspace)
            outputs = [self._empty(shape, dtype) for shape, dtype in wanted]
            if status := self._call(workspace, given, *inputs, *outputs):
                if status == Status.NOT_CONTIGUOUS:
                    status = self._call_on_copies(workspace, given, inputs, outputs)
                self._check(status, workspace)
            for place in self._internal:
                outputs[place] = self._copy_out(place, workspace)
            return outputs
        except MemoryError as error:
            raise Fail(f"there is not enough memory for the outputs: {error}") from None
        finally:
            self._idle.append(workspace)

    def link(self, callees: Mapping[int, Any]) -> None:
        """Give it the C++ operators that it calls, by the serials of their steps."""
        self._call = Calling(self._call, self._manifest, callees)

    def work(self) -> list[Work]:
        times = sum(workspace[self._regions.times :] for workspace in self._workspaces)
        seconds = itertools.chain(np.atleast_1d(times) / 1e9, itertools.repeat(0.0))
        return [
            Work(what, nodes, float(time)) for (what, nodes), time in zip(self._manifest.kernels, seconds)
        ]

    def _call_on_copies(
        self, workspace: Array, given: Array, inputs: Sequence[Any], outputs: list[Any]
    ) -> int:
        plain = [np.require(x, requirements=["C", "A", "E"]) for x in inputs]
        return self._call(workspace, given, *plain, *outputs)

    def _new_workspace(self) -> Array:
        workspace = self._host.workspace(
            self._regions.end, self._entry, self._table.ctypes.data, self._threads
        )
        workspace[Word.FLUSHES] = self.flushes_denormals
        self._workspaces.append(workspace)
        return workspace

    def _sizes_for(self, inputs: Sequence[Any], workspace: Array) -> _Sizes:
        if sizes := self._sizes.get(key := tuple([x.shape for x in inputs])):
            return sizes
        manifest, first = self._manifest, self._regions.symbols
        named = {
            name: n for port, shape in zip(manifest.inputs, key) for name, n in zip(port["shape"], shape)
        }
        given = np.array([named[name] for name in manifest.symbols[: manifest.given]], np.int64)
        workspace[first : first + given.size] = given
        self._measure(workspace.ctypes.data)
        self._check(workspace[Word.STATUS], workspace)
        outputs = [
            (shape if port["external"] else (0,), dtypes.from_onnx(port["dtype"]))
            for port, shape in zip(manifest.outputs, self._shapes(workspace))
        ]
        for shape, dtype in outputs:
            _check_size(shape, dtype)
        if len(self._sizes) >= _REMEMBERED_SHAPES:
            self._sizes.clear()
        self._sizes[key] = sizes = _Sizes(given, outputs)
        self._fixed = None if manifest.given else sizes
        return sizes

    def _shapes(self, workspace: Array) -> list[tuple[int, ...]]:
        sizes = iter(workspace[self._regions.shapes : self._regions.slots].tolist())
        return [tuple(itertools.islice(sizes, len(port["shape"]))) for port in self._manifest.outputs]

    def _copy_out(self, place: int, workspace: Array) -> Array:
        shape, dtype = (
            self._shapes(workspace)[place],
            dtypes.from_onnx(self._manifest.outputs[place]["dtype"]),
        )
        _check_size(shape, dtype)
        output = np.empty(shape, dtype)
        if math.prod(shape):
            address = int(workspace[Word.PORTS + len(self._manifest.inputs) + place])
            ctypes.memmove(output.ctypes.data, address, output.nbytes)
        return output

    def _check(self, status: int, workspace: Array) -> None:
        if status == Status.GUARD_FAILED:
            values = workspace[self._regions.symbols : self._regions.shapes].tolist()
            raise GuardFailed({name: n for name, n in zip(self._manifest.symbols, values) if n != UNSET})
        if status == Status.OUT_OF_MEMORY:
            raise Fail(
                "there is not enough memory for the tensors that these inputs lead to; try smaller ones"
            )
        if status:
            raise Fault


def _check_size(shape: tuple[int, ...], dtype: DType) -> None:
    """NumPy refuses even an empty array if the product of its other sizes overflows."""
    limits.check_tensor(shape, dtype.itemsize)
    if math.prod(filter(None, shape)) * dtype.itemsize > sys.maxsize:
        raise MemoryError(f"the shape {list(shape)} is too large")


def _release(runtime: Host, workspaces: Sequence[Array], regions: Regions) -> None:
    for workspace in workspaces:
        runtime.release(workspace[Word.SCRATCH :].ctypes.data, 1)
        runtime.release(workspace[regions.slots :].ctypes.data, (regions.times - regions.slots) // 2)
