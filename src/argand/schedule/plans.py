"""Plans, and pieces of them, that suit any back end."""

from __future__ import annotations

from collections.abc import Callable

from argand.program.movement import Assemble, apart
from argand.program.steering import pays
from argand.schedule.ir import Expr, Store
from argand.schedule.layout import Index, dense, following, in_region
from argand.schedule.nests import new_axis, new_index
from argand.schedule.site import Site
from argand.types import dims
from argand.types.dims import Dim, Symbol

_MOST_SHARING = 8
"""How many parts of an assembly may share one loop."""


def line(site: Site, axis: int) -> tuple[Index, Symbol, Expr, Callable[[Dim], Store]]:
    """For a step along one axis: the other indices, the axis, its source, and the store at a place on it."""
    (x,), (result,) = site.step.inputs, site.step.outputs
    outer, column = new_index(x.shape[:axis] + x.shape[axis + 1 :]), new_axis(x.shape[axis])
    source = site.at(x, (*outer[:axis], column.dim, *outer[axis:]))
    return (
        outer,
        column,
        source,
        lambda at: site.finish((*outer[:axis], at, *outer[axis:]), dense(result.shape)),
    )


def plan_assembly(site: Site) -> None:
    primitive, whole, storage = site.step.primitive, site.final, site.storage
    assert isinstance(primitive, Assemble)
    largest = max(site.step.inputs, key=lambda part: dims.hint(part.size))
    probe = new_index(largest.shape)
    home = storage.home(whole, following(site.at(largest, probe), probe, whole.shape))
    pending = list(zip(primitive.regions, site.step.inputs))
    while pending:
        # Neighbours of one shape, such as real and imaginary parts, share a loop and so their operands.
        group = [pending.pop(0)]
        shape = group[0][0].shape
        while pending and len(group) < _MOST_SHARING and dims.same_shape(pending[0][0].shape, shape):
            if not all(apart(pending[0][0], region) for region, _ in group) or not pays("share_loop"):
                break
            group.append(pending.pop(0))
        index = new_index(shape)
        stores = [
            Store(home.buffer, home.layout(in_region(region, index)), site.at(part, index))
            for region, part in group
        ]
        if stores := [store for store in stores if not store.changes_nothing]:
            storage.loops(index, stores, site.origins)
    storage.placed[whole] = home
