"""What the workloads ask of a card, counted without one: Argand's generated kernels beside eager PyTorch."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import geometric_mean
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import argand
from argand.gpu.kernels import Entry
from argand.gpu.runtime.routine import IdleKernels
from argand.schedule.ir import extent_of
from argand.types import dims
from benchmarks.eager import feeds_of
from benchmarks.report import Report, ratio
from benchmarks.workloads import WORKLOADS, exported

_NO_KERNEL = {
    "empty",
    "empty_like",
    "empty_strided",
    "new_empty",
    "_unsafe_view",
    "_local_scalar_dense",
    "lift_fresh",
}
_ONLY_WRITE = {"copy_", "fill_", "zero_"}
_SHAPED_LIKE = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}


@dataclass
class Count:
    launches: int = 0
    bytes: int = 0
    paused: bool = False

    def add(self, *tensors: object, launches: int = 1) -> None:
        if not self.paused:
            self.launches += launches
            self.bytes += sum(_bytes(x) for x in tree_leaves(tensors) if isinstance(x, torch.Tensor))


def _bytes(x: torch.Tensor) -> int:
    """An element that a view repeats is counted once."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride()))
    return min(x.numel(), span) * x.itemsize if x.numel() else 0


class _Operators(TorchDispatchMode):
    """Each operator is a kernel, or as many as PyTorch's CUDA build is known to make of it."""

    def __init__(self, count: Count) -> None:
        super().__init__()
        self._count = count

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name, count = function.overloadpacket.__name__, self._count
        result = function(*args, **(kwargs or {}))
        if function.is_view or torch.Tag.inplace_view in function.tags or name in _NO_KERNEL:
            return result
        count.add(args[name in _ONLY_WRITE | _SHAPED_LIKE :], result)
        passes = 0
        if name.startswith("_fft_"):  # A pass for each further axis, and one to scale.
            passes = len(args[1]) - 1 + bool(args[2])
        elif name in ("convolution", "_convolution"):  # cuDNN's result has its bias added apart.
            passes = args[2] is not None and not 1 < args[8] == args[0].shape[1]
        for _ in range(passes):
            count.add(result, result)
        return result


class _RecurrentLayers(TorchFunctionMode):
    """The CPU spells these out. For cuDNN a layer is two kernels at the least: projection and steps."""

    def __init__(self, count: Count) -> None:
        super().__init__()
        self._count = count

    def __torch_function__(self, function, types, args=(), kwargs=None):
        is_layer = function in (torch.lstm, torch.gru)
        with patch.object(self._count, "paused", is_layer):
            result = function(*args, **(kwargs or {}))
        if is_layer:
            self._count.add(args[:3], result, launches=2 * args[4])
        return result


@contextmanager
def counting() -> Iterator[Count]:
    """Count PyTorch's operators, and the generated kernels that are launched on its `meta` device."""

    def launch(
        _: IdleKernels, entry: Entry, blocks: int, tensors: list[torch.Tensor], sizes: list[int]
    ) -> None:
        count.launches += 1
        count.bytes += _moved(entry)

    count = Count()
    with patch.object(IdleKernels, "launch", launch), _RecurrentLayers(count), _Operators(count):
        yield count


def _moved(entry: Entry) -> int:
    """Each element that a kernel reads, once, and each that it writes, once. Shared memory is not counted."""
    touched: Counter = Counter()
    for stage in entry.grid.stages:
        places = {(access.buffer, writes, access.offset) for access, writes in stage.accesses()}
        for buffer, writes, offset in places:
            axes = [axis for axis in dims.symbols(offset) if axis.extent is not None]
            touched[buffer, writes] += math.prod(dims.hint(extent_of(axis)) for axis in axes)
        for access, writes in stage.accesses():
            if getattr(access, "shift", None):
                touched[access.buffer, writes] = dims.hint(access.buffer.size)
    accessed = {buffer for buffer, _ in touched}
    touched.update(
        {(table, False): dims.hint(table.size) for table in entry.buffers if table not in accessed}
    )
    in_memory = {key: count for key, count in touched.items() if key[0] in entry.buffers}
    return sum(min(count, dims.hint(x.size)) * x.dtype.itemsize for (x, _), count in in_memory.items())


def generated(path: object, feeds: dict) -> Count:
    """For a second run, with the weights and the inputs on the device."""
    providers = [("TorchExecutionProvider", {"device": "meta", "kernels": "generated"})]
    session = argand.InferenceSession(path, providers=providers, enable_fallback=False)
    feeds = {name: torch.from_numpy(x).to("meta") for name, x in feeds.items()}
    session.run_with_ort_values(None, feeds)
    with counting() as count:
        session.run_with_ort_values(None, feeds)
    assert "NumPy" not in session.explain(), session.explain()
    return count


def eager(name: str) -> Count:
    module, arguments = WORKLOADS[name]()
    with torch.no_grad(), counting() as count:
        module(*arguments)
    return count


def measure(report: Report) -> None:
    report.table(
        "Launches and bytes on a GPU",
        "Counted with no card, by one rule for both. A generated kernel or a call of PyTorch's is a "
        "launch, which moves each element of its operands and its results once. An FFT is one for each axis "
        "and one to scale, a dense convolution's bias is one more, and a recurrent layer is two.",
        ["Workload", "Launches", "PyTorch's", "Share", "MB", "PyTorch's", "Share"],
    )
    shares = []
    for name in report.chosen(WORKLOADS):
        with report.case(name):
            path = exported(name)
            ours, theirs = generated(path, feeds_of(path, WORKLOADS[name]()[1])), eager(name)
            shares.append((ours.launches / theirs.launches, ours.bytes / theirs.bytes))
            megabytes = (f"{count.bytes / 1e6:.4g}" for count in (ours, theirs))
            report.row(
                name, ours.launches, theirs.launches, ratio(shares[-1][0]), *megabytes, ratio(shares[-1][1])
            )
    if shares:
        launches, moved = (ratio(geometric_mean(column)) for column in zip(*shares))
        report.row("Geometric mean", "", "", launches, "", "", moved)
