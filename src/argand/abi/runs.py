"""The slots that a kernel calls while it computes."""

import itertools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from argand.abi.stubs import call, stub
from argand.abi.table import Address, Handle, slot
from argand.abi.tensors import Tensor, sizes_at
from argand.cpu.runtime.cores import available_cores
from argand.types.dtypes import DType

_WORTH_THREADS = 300e-6
"""Seconds of work. Starting and joining a thread costs about a third of this."""


@dataclass(frozen=True)
class Output:
    dtype: DType
    fixed: bool
    """Whether the kernel itself named the dtype."""


@dataclass(eq=False)
class KernelContext(Handle):
    inputs: Sequence[Tensor | None]
    output_count: int
    offered: Sequence[Output | None]
    """`None` for an optional output that the node leaves out."""
    threads: Callable[[], int]
    results: dict[int, Tensor] = field(default_factory=dict)


@slot
def KernelContext_GetInputCount(context: KernelContext) -> int:
    return len(context.inputs)


@slot
def KernelContext_GetOutputCount(context: KernelContext) -> int:
    return context.output_count


@slot
def KernelContext_GetInput(context: KernelContext, index: int) -> Address:
    tensor = context.inputs[index] if index < len(context.inputs) else None
    return tensor.lent() if tensor else 0


@slot
def KernelContext_GetOutput(context: KernelContext, index: int, shape: Address, rank: int) -> Address:
    output = context.offered[index] if index < len(context.offered) else None
    if output is None:
        return 0
    sizes = sizes_at(shape, rank)
    if index not in context.results:
        context.results[index] = Tensor.new(output.dtype, sizes, roomy=not output.fixed)
    if (earlier := list(context.results[index].array.shape)) != sizes:
        raise ValueError(f"output {index} was made as {earlier}, and is now asked for as {sizes}")
    return context.results[index].lent()


@slot
def KernelContext_GetGPUComputeStream(context: KernelContext) -> Address:
    return 0


@slot
def KernelContext_ParallelFor(
    context: KernelContext, task: Address, total: int, batches: int, data: Address
) -> None:
    def run(start: int, stop: int) -> None:
        if start < stop:
            call(stub("each"), task, data, start, stop)

    workers = min(context.threads() or available_cores(), batches or total, total)
    # A small first slice shows whether the rest is worth threads. A few large tasks are not sampled.
    first = total // (16 * workers) if total else 0
    began = time.perf_counter()
    run(0, first)
    if workers < 2 or (time.perf_counter() - began) * (total - first) < _WORTH_THREADS * first:
        run(first, total)
        return
    bounds = [first + (total - first) * part // workers for part in range(workers + 1)]
    own, *others = itertools.pairwise(bounds)
    with ThreadPoolExecutor(len(others)) as pool:
        futures = [pool.submit(run, *span) for span in others]
        run(*own)
        for future in futures:
            future.result()
