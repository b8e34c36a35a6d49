"""What a valid schedule is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from argand.schedule import ir
from argand.schedule.memory import lives
from argand.types import dims
from argand.types.dims import Dim, Symbol


def faults(schedule: ir.Schedule) -> Iterator[str]:
    given = {end.buffer for end in schedule.inputs}
    symbols = dims.symbols(*(size for end in schedule.inputs for size in end.shape))
    donated = {schedule.inputs[donation.input].buffer for donation in schedule.donations}
    yield from _faults(schedule.actions, set(symbols), given - donated, given)
    if schedule.homes:
        yield from _overlaps(schedule)


def _faults(
    actions: Sequence[ir.Action], known: set[Symbol], given: set[ir.Buffer], written: set[ir.Buffer]
) -> Iterator[str]:
    for action in actions:
        match action:
            case ir.Assign(symbol):
                known.add(symbol)
            case ir.Verify(check) if check.condition is not None and not check.condition.dim.symbols <= known:
                yield f"{check.condition} is checked before its symbols are set"
            case ir.Branch(_, if_true, if_false):
                yield from _faults(if_true + if_false, known, given, written)
            case ir.Repeat(index, body):
                yield from _faults(body, known | {index}, given, written)
            case ir.Launch(kernel, origins):
                found = _kernel_faults(kernel, known, given, written)
                yield from (f"{ir.describe(kernel)} of {list(origins)} {fault}" for fault in found)


def _kernel_faults(
    kernel: ir.Kernel, known: set[Symbol], given: set[ir.Buffer], written: set[ir.Buffer]
) -> Iterator[str]:
    pieces = list(ir.parts(kernel))
    axes = {part for part in pieces if isinstance(part, Symbol)}
    if unset := (ir.symbols_in(kernel) | dims.symbols(*map(ir.extent_of, axes))) - known - axes:
        yield f"uses {sorted(unset)}, which nothing has set"
    stores = ir.stores_of(kernel)
    loads = [part for part in pieces if isinstance(part, ir.Load)]
    for store in stores:
        if store.buffer in given or store.buffer.contents is not None:
            yield "writes to an input or a constant"
        if store.value.dtype != store.buffer.dtype:
            yield f"stores {store.value.dtype} in a buffer of {store.buffer.dtype}"
    for buffer in {load.buffer for load in loads} - written:
        if buffer.contents is None and dims.nonnegative(buffer.size - 1):
            yield "reads a buffer that nothing has written"
    written.update(part for part in pieces if isinstance(part, ir.Buffer))
    loops = [symbol for symbol in axes | known if symbol.extent is not None]  # Those around it too.
    runs = all(dims.nonnegative(ir.extent_of(loop) - 1) for loop in loops)
    accesses: list[ir.Load | ir.Store] = [*loads, *stores] if runs else []
    for access in accesses:
        for offset in _corners(access.offset):
            if dims.nonnegative(-1 - offset) or dims.nonnegative(offset - access.buffer.size):
                yield f"reaches element {offset} of a buffer of {access.buffer.size}"


def _corners(offset: Dim) -> tuple[Dim, Dim]:
    """An offset when its loops all begin, and when they all end."""
    axes = [symbol for symbol in dims.symbols(offset) if symbol.extent is not None]
    last = {axis: _corners(ir.extent_of(axis))[1] - 1 for axis in axes}
    return dims.substitute(offset, dict.fromkeys(axes, 0)), dims.substitute(offset, last)


def _overlaps(schedule: ir.Schedule) -> Iterator[str]:
    alive: list[tuple[int, int, int, int]] = []
    for first, last, buffer in lives(schedule):
        slot, start = schedule.homes[buffer]
        end = start + (
            dims.hint(buffer.size) * buffer.dtype.itemsize if slot in (0, schedule.private_slot) else 1
        )
        alive = [other for other in alive if other[0] >= first]
        if any(slot == other and max(start, low) < min(end, high) for _, other, low, high in alive):
            yield f"two buffers that are alive together share slot {slot} at {start}"
        alive.append((last, slot, start, end))
