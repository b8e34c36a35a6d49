"""Taking out of a kernel where in its buffers it begins, which the caller then adds to the pointers.

The steps of an unrolled recurrence and the parts of a concatenation differ in nothing else, and so come to
share one function.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from argand.schedule.ir import Buffer, Expr, Kernel, Load, Store
from argand.types import dims
from argand.types.dims import Dim, Symbol

_ACCESSES, _INNER, _NESTED, _RECORDS = (Load, Store), (Expr, Store), (Expr, tuple), (Kernel, Expr, Store)

_SHORT_FORMULA = 12
"""By `dims.size`. One that is no longer stays in the kernel, whose code is better than the driver's."""


def rebased(kernel: Kernel) -> tuple[Kernel, dict[Buffer, Dim]]:
    """The kernel with its offsets counted from a base in each buffer, and the bases that are not 0."""
    accesses, axes, whole = _uses(kernel)
    found = ((buffer, _base(own, axes)) for buffer, own in accesses.items() if buffer not in whole)
    bases = {buffer: base for buffer, base in found if not dims.same(base, 0)}
    return _moved(kernel, bases, {}) if bases else kernel, bases


def _uses(kernel: Kernel) -> tuple[dict[Buffer, list[Load | Store]], set[Symbol], set[Buffer]]:
    """Each buffer's loads and stores, the kernel's loops, and the buffers that are used otherwise."""
    accesses, axes, whole = defaultdict(list), set(), set()
    pending, seen = list(vars(kernel).values()), set()
    for item in pending:
        if isinstance(item, tuple):
            pending += item
        elif isinstance(item, Symbol):
            axes.add(item)
        elif isinstance(item, Buffer):
            whole.add(item)
        elif isinstance(item, _INNER) and item not in seen:
            seen.add(item)
            pending += [field for field in vars(item).values() if isinstance(field, _NESTED)]
            if isinstance(item, _ACCESSES):
                accesses[item.buffer].append(item)
    return accesses, axes, whole


def _base(accesses: list[Load | Store], axes: set[Symbol]) -> Dim:
    """Loads of pairs begin at even offsets, so a base is even unless no load could be one of those."""
    offset = accesses[0].offset
    if isinstance(offset, int):
        return offset - offset % 2
    number = offset.terms.get((), 0) // 2 * 2
    steady = {
        atoms: n
        for atoms, n in offset.terms.items()
        if atoms and all(x.symbols.isdisjoint(axes) for x in atoms)
    }
    if not steady or dims.size(formula := dims.Symbolic(steady)) <= _SHORT_FORMULA:
        return number
    rests = [each.offset - formula for each in accesses if isinstance(each, Load)]
    may_pair = any(not isinstance(rest, int) and isinstance(rest % 2, int) for rest in rests)
    may_pair |= any(
        dims.same(dims.stride(rest, axis), 2) for rest in rests for axis in axes
    )  # Once unrolled.
    return number if may_pair and not dims.same(formula % 2, 0) else formula + number


def _moved(item: Any, bases: Mapping[Buffer, Dim], done: dict[Any, Any]) -> Any:
    if type(item) is tuple:
        return tuple([_moved(part, bases, done) for part in item])
    if not isinstance(item, _RECORDS):
        return item
    if item not in done:
        fields = {name: _moved(value, bases, done) for name, value in vars(item).items()}
        if isinstance(item, _ACCESSES):
            fields["offset"] -= bases.get(item.buffer, 0)
        done[item] = type(item)(**fields)
    return done[item]
