"""Planning a matrix product: its tile, and the packing of its right side into panels of that width."""

from __future__ import annotations

from dataclasses import replace

from argand.program.allocation import aligned_zeros
from argand.program.builder import compact
from argand.program.graph import Array, Value
from argand.program.target import Target
from argand.schedule.ir import Buffer, Contraction, Load, Store, extent_of, symbols_in
from argand.schedule.layout import Index, dense
from argand.schedule.nests import axes_in, merge, new_axis, new_index, split
from argand.schedule.site import Site
from argand.types import dims
from argand.types.dims import Dim, Symbol, Symbolic

_MOST_ROWS = 8
"""Each row of a tile needs a pointer, and x86 has few registers for them."""

_LONG = 960
"""What a symbolic size is tuned for: large, and divisible by every tile."""


def plan_product(site: Site) -> None:
    (a, b), (result,) = site.step.inputs, site.step.outputs
    *batch_shape, rows, depth = a.shape
    batch, group = new_index(tuple(batch_shape)), result.dtype.itemsize // a.dtype.itemsize
    row, column, inner, member = map(new_axis, (rows, b.shape[-1], depth // group, group))
    tile = choose_tile(rows, b.shape[-1], site.target, site.target.lanes(result.dtype))
    panel = new_axis(dims.ceil_divide(b.shape[-1], tile[1]))

    def suits(load: Load) -> bool:
        terms = load.offset.terms if isinstance(load.offset, Symbolic) else {}
        separable = not any({row, inner} <= dims.symbols(*(atom.dim for atom in term)) for term in terms)
        return separable and (group == 1 or dims.same(dims.stride(load.offset, member), 1))

    left = site.load(a, (*batch, row.dim, inner.dim * group + (member.dim if group > 1 else 0)), suits)
    left = replace(left, offset=dims.substitute(left.offset, {member: 0}))
    right = _panels(site, b, batch, inner, panel, (tile[1], group))
    store = site.finish((*batch, row.dim, column.dim), dense(result.shape))
    depths, (left, right) = merge(*split((inner,), (left, right)))
    site.launch(Contraction(axes_in(batch), row, column, depths, panel, left, right, store, tile, group))


def choose_tile(rows: Dim, columns: Dim, target: Target, lanes: int) -> tuple[int, int]:
    """The rows and columns held in registers that finish the whole product in the fewest cycles."""
    height, width = (size if isinstance(size, int) else _LONG for size in (rows, columns))
    lanes = (
        lanes // 2 if width <= lanes // 2 and lanes > 4 else lanes
    )  # Many CPUs run two half vectors for a whole one.
    vectors = -(-width // lanes)

    def cycles(tile: tuple[int, int]) -> float:
        down, across = tile
        # Two multiply-adds and two loads issue in a cycle, and a sum waits four cycles for its last term.
        step = max(down * across / 2, (down + across) / 2, 4) + (down + 3 * across) / 16
        return -(-height // down) * -(-vectors // across) * step

    tiles = [
        (down, across)
        for down in range(1, _MOST_ROWS + 1)
        for across in range(1, 9)
        if down * across + (across if down > 1 else 0) + 1 <= target.registers
    ]
    down, across = min(tiles, key=cycles)
    return down, across * lanes


def _panels(site: Site, b: Value, batch: Index, depth: Symbol, panel: Symbol, row: tuple[int, int]) -> Load:
    """The load of a panel's first column, from a copy of `b` as `[*batch, panel, depth, width, group]`."""
    (*stack, _, columns), (width, group) = b.shape, row
    if b.constant is None:
        column = new_axis(columns)
        element = site.at(b, (*batch, depth.dim, column.dim))
        if group == 1 and _usable_in_place(element, column, width):
            assert isinstance(element, Load)
            return replace(element, offset=dims.substitute(element.offset, {column: panel.dim * width}))
        stack = [size if dims.symbols(at) & symbols_in(element) else 1 for size, at in zip(stack, batch)]
    else:
        stack = list(compact(b.constant).shape[:-2])
    shape = (*stack, dims.ceil_divide(columns, width), extent_of(depth), width, group)
    buffer = Buffer(b.dtype, dims.product(shape))
    if b.constant is None:
        _pack_when_run(site, b, buffer, shape)
    else:
        buffer.contents = _pack_now(b.constant[tuple(slice(size) for size in stack)], width, group)
    kept = (0 if dims.same(size, 1) else at for size, at in zip(stack, batch))
    return Load(buffer, dense(shape)((*kept, panel.dim, depth.dim, 0, 0)), b.dtype)


def _usable_in_place(element: object, column: Symbol, width: int) -> bool:
    """Whether the rows of an operand are whole panels side by side, and short enough to stay in cache."""
    if not isinstance(element, Load) or element.shift or not isinstance(column.extent, int):
        return False
    return (
        dims.same(dims.stride(element.offset, column), 1)
        and column.extent % width == 0
        and column.extent <= 128
    )


def _pack_now(weights: Array, width: int, group: int) -> Array:
    *stack, depth, columns = weights.shape
    whole, rest = divmod(columns, width)
    packed = aligned_zeros((*stack, whole + bool(rest), depth // group, width, group), weights.dtype)
    weights = weights.reshape(*stack, depth // group, group, columns).swapaxes(-1, -2)
    full = weights[..., : whole * width, :].reshape(*stack, depth // group, whole, width, group)
    packed[..., :whole, :, :, :] = full.swapaxes(-3, -4)
    packed[..., whole:, :, :rest, :] = weights[..., None, :, whole * width :, :]
    return packed


def _pack_when_run(site: Site, b: Value, buffer: Buffer, shape: dims.Shape) -> None:
    *stack, panels, depth, width, group = shape
    columns = b.shape[-1]
    whole = columns // width
    for first, count, ragged in ((0, whole, False), (whole, panels - whole, True)):
        *batch, panel, inner, lane = index = new_index((*stack, count, depth, width))
        column = (first + panel) * width + lane
        column = dims.minimum(column, columns - 1) if ragged else column
        offset = dense(shape)((*batch, first + panel, inner, lane, 0))
        members = [site.at(b, (*batch, inner * group + member, column)) for member in range(int(group))]
        site.storage.loops(index, [Store(buffer, offset + n, x) for n, x in enumerate(members)], site.origins)
