"""A card's kernels on the CPU, run so that their faults show.

Each launch runs three times, with its blocks and threads taken forwards, backwards and shuffled, and must
give the same bits each time. Shared memory starts as NaN. It and every buffer lie against a page that cannot
be touched, at their ends or at their starts, and what a kernel should only read cannot be written.
"""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from argand.codegen.guards import guarded_array
from argand.gpu import ir
from argand.gpu.kernels import Entry, Source
from argand.gpu.runtime import fibres
from argand.llvm import jit
from argand.llvm.language import Module, PointerTo, call
from argand.llvm.language.memory import BYTE
from argand.types.arrays import Array
from argand.types.dtypes import INT64
from argand.types.errors import Fail

_lock = threading.Lock()
"""There is one machine."""


class EmulatedKernels:
    def __init__(self, source: Source) -> None:
        starters = Module()
        for name, entry in source.functions.items():
            with starters.function(f"start_{name}", [PointerTo(INT64)], exported=True) as (words,):
                count = 1 + len(entry.buffers)
                pointers = [(words + place).load_pointer() for place in range(count)]
                call(name, *pointers, *(words[count + place] for place in range(len(entry.symbols))))
        with _lock:
            imports = _machine().imports
        self._library = jit.load(jit.compile_object(starters.beside(str(source.module))), imports)
        self._addresses = {name: self._library.address(f"start_{name}") for name in source.functions}

    def launch(self, entry: Entry, blocks: int, tensors: Sequence[Tensor], sizes: Sequence[int]) -> None:
        arrays = [_bytes_of(tensor) for tensor in tensors]
        written = [entry.may_fail, *(buffer in entry.written for buffer in entry.buffers)]
        outcomes = []
        for order, side in ("forwards", "end"), ("backwards", "start"), ("shuffled", "end"):
            copies = [_guarded(side, array, writable) for array, writable in zip(arrays, written)]
            words = np.array([*(copy.ctypes.data for copy in copies), *sizes], INT64)
            with _lock:
                _machine().run(self._addresses[entry.name], words, entry.grid, blocks, order, side)
            outcomes.append([copy for copy, writable in zip(copies, written) if writable])
        first = outcomes[0]
        # Atomic sums round differently in each order, and what follows a bad index means nothing.
        is_free = any(isinstance(stage, ir.Updates) for stage in entry.grid.stages) or (
            entry.may_fail and first[0].any()
        )
        if not is_free and not all(
            np.array_equal(a, b) for other in outcomes[1:] for a, b in zip(first, other)
        ):
            raise Fail("a generated kernel's results depend on the order of its threads; please report this")
        for array, result in zip((array for array, writable in zip(arrays, written) if writable), first):
            array[:] = result


def _bytes_of(tensor: Tensor) -> Array:
    return (
        tensor.as_strided([tensor.numel()], [1]).view(torch.uint8).numpy()
        if tensor.numel()
        else np.empty(0, BYTE)
    )


def _guarded(side: str, contents: Array, writable: bool) -> Array:
    copy = guarded_array(side, contents.shape, BYTE, None if writable else contents)
    if writable:
        copy[:] = contents
    return copy


class _Machine:
    def __init__(self) -> None:
        self._library = library = jit.load(jit.compile_object(fibres.source()))
        self.imports = {name: library.address(name) for name in fibres.FOR_KERNELS}
        self._words = (ctypes.c_int64 * fibres.Word.BLOCK).from_address(library.address("machine"))
        self._emulate = ctypes.CFUNCTYPE(ctypes.c_int32)(library.address("emulate"))
        self._stacks = guarded_array("start", ((ir.Card.threads + 1) * fibres.STACK_BYTES,), BYTE)

    def run(self, kernel: int, parameters: Array, grid: ir.Grid, blocks: int, order: str, side: str) -> None:
        shared, counts = guarded_array(side, (grid.shared_bytes,), BYTE), (blocks, grid.threads)
        orders = [_ordered(count, order) for count in counts]
        memory = parameters.ctypes.data, shared.ctypes.data, shared.size, self._stacks.ctypes.data
        self._words[:] = [kernel, *memory, *counts, *(each.ctypes.data for each in orders)]
        if not self._emulate():
            raise Fail("some threads of a generated kernel miss a barrier; please report this")


_machine = functools.cache(_Machine)


def _ordered(count: int, order: str) -> Array:
    if order == "shuffled":
        return np.random.default_rng(count).permutation(count)
    return np.arange(count)[:: 1 if order == "forwards" else -1].copy()
