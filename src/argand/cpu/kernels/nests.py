"""Loop nests: shared among threads on the outside, and in vectors on the inside."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from argand.cpu.kernels.point import Point
from argand.cpu.runtime.native import WORDS
from argand.cpu.runtime.workspace import Word
from argand.llvm.language import (
    Module,
    Pointer,
    Var,
    call,
    leave,
    local_array,
    loop,
    minimum,
    otherwise,
    when,
)
from argand.program.allocation import ALIGNMENT
from argand.schedule.ir import Axes, Buffer, Expr, Load, Store, extent_of, parts
from argand.types import dims
from argand.types.dims import Dim, Symbol
from argand.types.dtypes import FLOAT64, INT64, DType


@contextmanager
def serial(point: Point, axes: Sequence[Symbol]) -> Iterator[Point]:
    """Every point of `axes`, in order."""
    with ExitStack() as loops:
        for axis in axes:
            point = point.at(axis, loops.enter_context(loop(point.extent(axis))))
        yield point


@contextmanager
def parallel(root: Point, axes: Sequence[Symbol], cycles: Dim) -> Iterator[Point]:
    """Every point of `axes`, on any thread. Each takes about `cycles`.

    The body may be another function, so it reads nothing made before, but through the point that it is given.
    """
    total, grain = cycles * dims.product(map(extent_of, axes)), root.setting.grain
    if not axes or (isinstance(total, int) and total < grain):
        with serial(root, axes) as point:
            yield point
        return
    shared, enough = 1, root.machine.enough_tasks
    while shared < len(axes) and dims.hint(dims.product(map(extent_of, axes[:shared]))) < enough:
        shared += 1
    tasks = root.number(dims.product(map(extent_of, axes[:shared])))
    worthwhile = root.workspace[Word.THREADS] > 1
    if not isinstance(total, int):
        worthwhile &= root.number(total).to(FLOAT64) >= grain
    with _outlined(root, tasks, worthwhile) as (point, begin, end), loop(begin, end) as task:
        for axis in axes[1:shared][::-1]:
            extent = point.extent(axis)
            point, task = point.at(axis, task % extent), task // extent
        with serial(point.at(axes[0], task), axes[shared:]) as inner:
            yield inner


@contextmanager
def _outlined(root: Point, tasks: Var | int, worthwhile: Var) -> Iterator[tuple[Point, Var, Var]]:
    """Write a function for a range of tasks, and a call that shares them out."""
    module = root.setting.module
    name = next(name for n in range(99) if (name := f"{root.setting.name}_tasks{n}") not in module)
    words = [root.workspace.address, *(at.address for at in root.buffers.values()), *root.symbols.values()]
    frame = local_array(INT64, len(words))
    for place, word in enumerate(words):
        frame[place] = word
    with when(worthwhile & (tasks > 1)):
        call("argand_parallel", root.workspace, Module.address_of(name), frame, tasks)
    with otherwise():
        call(name, frame, 0, tasks, 0)
    with module.function(name, [WORDS, INT64, INT64, INT64]) as (frame, begin, end, thread):
        places = iter(range(1, len(words)))
        workspace = (frame + 0).load_pointer(INT64)
        buffers = {buffer: (frame + next(places)).load_pointer(buffer.dtype) for buffer in root.buffers}
        symbols = {symbol: frame[next(places)] for symbol in root.symbols}
        yield replace(root, workspace=workspace, buffers=buffers, symbols=symbols, thread=thread), begin, end


def thread_memory(root: Point, dtype: DType, count: Dim) -> Callable[[Point], Pointer]:
    """Set aside elements for each thread. Call this once, before `parallel`, and what it gives inside."""
    if isinstance(count, int) and count * dtype.itemsize <= 1 << 16:
        return lambda point: local_array(dtype, count)
    size = dims.ceil_divide(count * dtype.itemsize, ALIGNMENT) * ALIGNMENT
    root.setting.may_fail = True
    workspace, total = root.workspace, root.workspace[Word.THREADS] * root.number(size)
    with when(call("argand_reserve", workspace, workspace + Word.SCRATCH, total, returns=INT64).equals(0)):
        leave()
    return lambda point: (
        (point.workspace + Word.SCRATCH).load_pointer() + point.thread * point.number(size)
    ).to(dtype)


def strips(
    point: Point, axis: Symbol, lanes: int, span: tuple[Var, int] | None = None, overlap: bool = False
) -> Iterator[Point]:
    """Vectors that cover `axis`. The body is written once for whole vectors, and again for what is left.

    `span` narrows it to a start and a most that are multiples of `lanes`. With `overlap`, the body may
    visit a point twice, and a last vector that is moved back saves writing it again.
    """
    extent = point.extent(axis)
    start, stop = (span[0], minimum(span[0] + span[1], extent)) if span else (0, extent)
    if overlap and isinstance(extent, int) and extent > lanes and extent % lanes:
        with loop(start, stop, lanes) as index:
            yield point.along(axis, minimum(index, extent - lanes), lanes)
        return
    rest = 0 if dims.same(extent_of(axis) % lanes, 0) else extent % lanes
    whole = extent if isinstance(rest, int) and not rest else extent - rest
    if not isinstance(whole, int) or whole:
        with loop(start, minimum(stop, whole) if span else whole, lanes) as index:
            yield point.along(axis, index, lanes)
    if isinstance(rest, int) and not rest:
        return
    with ExitStack() as guard:
        if span or not isinstance(rest, int):
            guard.enter_context(when(stop > whole))
        yield (
            point.along(axis, whole, rest) if isinstance(rest, int) else point.along(axis, whole, lanes, rest)
        )


def fetch_ahead(
    ahead: Point, body: Sequence[Expr | Store], far: Collection[Buffer], moving: set[Symbol]
) -> None:
    """Ask for the vectors of `far` that `body` will touch at a later point, if all of `moving` move them."""
    for each in dict.fromkeys([*body, *parts(tuple(body))]):
        if isinstance(each, Load | Store) and each.buffer in far and moving <= dims.symbols(each.offset):
            ahead.prefetch(each.buffer, each.offset)


def parallel_vectors(root: Point, axes: Axes, lanes: int, cycles: Dim) -> Iterator[Point]:
    """Vectors along the last of `axes` that cover them all, on any thread, some perhaps twice."""
    if not axes:
        yield root
        return
    *outer, last = axes
    extent = extent_of(last)
    size = max(root.machine.piece // max(dims.hint(cycles) // 16, 1) // lanes, 1) * lanes
    few = dims.hint(dims.product(map(extent_of, outer))) < root.machine.enough_tasks // 4
    if few and not dims.nonnegative(2 * size - extent):
        piece = Symbol("piece", extent=dims.ceil_divide(extent, size))
        with parallel(root, [*outer, piece], cycles * (size // lanes)) as point:
            yield from strips(point, last, lanes, (point.number(piece.dim * size), size), overlap=True)
    else:
        with parallel(root, outer, cycles * dims.ceil_divide(extent, lanes)) as point:
            yield from strips(point, last, lanes, overlap=True)
