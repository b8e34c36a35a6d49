"""Planning a matrix product: its tile, and the packing of its right side into panels of that width."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from argand.cpu.ir import Contraction
from argand.cpu.machine import Machine
from argand.cpu.tactics.loops import far_buffers
from argand.program.allocation import aligned_zeros
from argand.program.builder import compact
from argand.program.graph import Array, Value
from argand.program.steering import choose, pays, prefer
from argand.schedule.expressions import scalar
from argand.schedule.ir import Apply, Branch, Buffer, Launch, Load, Position, Store, extent_of, symbols_in
from argand.schedule.layout import Index, dense, typical_stride
from argand.schedule.nests import axes_in, merge, new_axis, new_index, split
from argand.schedule.site import Site
from argand.types import dims
from argand.types.dims import Dim, Symbol, Symbolic
from argand.types.dtypes import BOOL, FLOAT16, FLOAT32

_MOST_ROWS = 8
"""Each row of a tile needs a pointer, and x86 has few registers for them."""

LONG = 960
"""What a symbolic size is tuned for: large, and divisible by every tile."""


def plan_product(site: Site, machine: Machine) -> None:
    (a, b), (result,) = site.step.inputs, site.step.outputs
    *batch_shape, rows, depth = a.shape
    batch, group = new_index(tuple(batch_shape)), result.dtype.itemsize // a.dtype.itemsize
    row, column, inner, member = map(new_axis, (rows, b.shape[-1], depth // group, group))
    height, vectors, lanes = _tile(rows, b, machine.lanes(result.dtype), machine)
    width = vectors * lanes
    panel = new_axis(dims.ceil_divide(b.shape[-1], width))

    def suits(load: Load) -> bool:
        terms = load.offset.terms if isinstance(load.offset, Symbolic) else {}
        separable = not any({row, inner} <= dims.symbols(*(atom.dim for atom in term)) for term in terms)
        if not separable or (group > 1 and not dims.same(dims.stride(load.offset, member), 1)):
            return False
        return not pays("copy_left", _reads_badly(load, inner, a, dims.hint(b.shape[-1]) // width, machine))

    left = site.load(a, (*batch, row.dim, inner.dim * group + (member.dim if group > 1 else 0)), suits)
    left = replace(left, offset=dims.substitute(left.offset, {member: 0}))
    right = _panels(site, b, batch, inner, panel, (width, group), machine)

    def is_direct(offset: Dim) -> bool:
        """Storing lane by lane costs more than transposing by squares afterwards."""
        sides = typical_stride(offset, column), dims.hint(b.shape[-1]), dims.hint(rows)
        return pays("product_in_place", min(sides) < lanes)

    store = site.finish((*batch, row.dim, column.dim), dense(result.shape), is_direct)
    depths, (left, right) = merge(*split((inner,), (left, right)))

    def kernel(height: int, tiles: int) -> Contraction:
        stack, itemsize = dims.hint(dims.product(batch_shape)), right.buffer.dtype.itemsize
        panel_bytes = dims.hint(depth) * width * itemsize
        block = panels_per_block(dims.hint(extent_of(panel)), panel_bytes, stack * tiles, machine)
        large = dims.hint(right.buffer.size) * itemsize > machine.cache_bytes // 4
        prefetches = right.buffer.contents is not None and pays("prefetch", large and tiles > 1)
        sums, in_flight = height * vectors, machine.issue * machine.latency
        unroll = prefer("product_unroll", (1, 2, 4), min(4 if sums <= 12 else 2, machine.most_steps))
        chains = prefer("product_chains", (1, 2), min(max(in_flight // sums, 1), 4))
        is_fixed = dims.same(b.shape[-1] % width, 0) or isinstance(b.shape[-1], int)
        is_short = dims.hint(depth) // group <= machine.shallow and machine.cycles(store) <= machine.cheap_end
        directly = is_fixed and pays(
            "product_direct_store", is_short and tiles * stack >= machine.shallow // 4
        )
        nests = axes_in(batch), row, column, depths, panel, left, right, store, (height, width), lanes, group
        choices = block, prefetches, unroll, chains, directly, far_buffers(store, machine)
        together = prefer("epilogue_abreast", (1, vectors), vectors if machine.waits_on_itself(store) else 1)
        return Contraction(*nests, *choices, together)

    # A model that makes tokens is planned for its prompt, and then takes a single row each time.
    is_layer = right.buffer.contents is not None and len(depths) == 1 and not batch
    is_large = is_layer and dims.hint(right.buffer.size) * b.dtype.itemsize >= machine.decoder_bytes
    launch_by_rows(site, rows, height, kernel, is_often_one=dims.actual(rows) == 1 or is_large)


def _reads_badly(left: Load, depth: Symbol, a: Value, panels: int, machine: Machine) -> bool:
    """Whether a left side lies crosswise, so that it takes a line at each step, and enough panels read it."""
    step, count = typical_stride(left.offset, depth) * a.dtype.itemsize, dims.hint(a.shape[-1])
    is_crosswise = step >= machine.line_bytes and count * machine.line_bytes >= machine.cache_way_bytes
    is_crowded = not step % machine.cache_way_bytes
    is_compact = dims.hint(a.size) <= 2 * dims.hint(
        left.buffer.size
    )  # Windows overlap, and a copy would not.
    is_large = count * step > machine.first_cache_bytes
    return is_crosswise and is_compact and is_large and panels >= (2 if is_crowded else machine.copied_left)


def launch_by_rows(
    site: Site, rows: Dim, height: int, kernel: Callable[[int, int], Contraction], is_often_one: bool
) -> None:
    """`kernel` takes a tile's height and the number of tiles. A lone row would waste most of a tall one."""
    usual = kernel(height, dims.hint(dims.ceil_divide(rows, height)))
    if isinstance(rows, int) or height == 1 or not pays("lone_row", is_often_one):
        site.launch(usual)
        return
    is_lone, origins = Apply("equal", (Position(rows), Position(1)), BOOL), tuple(site.origins)
    site.storage.actions.append(Branch(is_lone, [Launch(kernel(1, 1), origins)], [Launch(usual, origins)]))


def _tile(rows: Dim, right: Value, lanes: int, machine: Machine) -> tuple[int, int, int]:
    """The rows, vectors and lanes held in registers that finish the whole product in the fewest cycles."""
    height, width = (size if isinstance(size, int) else LONG for size in (rows, right.shape[-1]))
    whole, halved = (-(-width // each) for each in (lanes, max(lanes // 2, 1)))
    if (
        lanes > 4
        and halved < 2 * whole
        and pays("half_vectors", halved * machine.half_vector < 0.9 * whole or halved == 1)
    ):
        lanes //= 2
    cycles, if_long = (_tile_cycles(count, width, lanes, machine) for count in (height, LONG))
    # Large weights get panels of one width whatever the rows, so that all of a model's plans share them.
    is_shared = right.constant is not None and compact(right.constant).nbytes >= machine.shared_bytes
    _, usual = min(if_long, key=if_long.__getitem__)
    return *choose("tile", list(cycles), lambda tile: (is_shared and tile[1] != usual, cycles[tile])), lanes


@functools.lru_cache(256)
def _tile_cycles(height: int, width: int, lanes: int, machine: Machine) -> dict[tuple[int, int], float]:
    def cycles(tile: tuple[int, int]) -> float:
        down, across = tile
        # A step of the depth waits for its multiply-adds, for its loads, or for the sums of the step before.
        step = max(down * across / machine.issue, (down + across) / machine.issue, machine.latency)
        # That alone ties all tiles that are large enough. This breaks the tie in favour of fewer loads, and
        # of tall tiles, which pass over each panel less often. It is an estimate, and was fitted to nothing.
        step += down * machine.tile_row + across * machine.tile_vector
        return -(-height // down) * -(-width // (across * lanes)) * step

    tiles = [
        (down, across)
        for down in range(1, _MOST_ROWS + 1)
        for across in range(1, 9)
        if down * across + (across if down > 1 else 0) + 1 <= machine.registers
    ]
    return {tile: cycles(tile) for tile in tiles}


def panels_per_block(panels: int, panel_bytes: int, tiles: int, machine: Machine) -> int:
    """As many as fill a quarter of the cache and leave threads 8 tasks, in blocks of even sizes."""
    most = max(1, min(machine.cache_bytes // 4 // max(panel_bytes, 1), panels * tiles // 8, panels))
    return prefer("panel_block", (1, 2), -(-panels // -(-panels // most)) if panels else 1)


def _panels(
    site: Site, b: Value, batch: Index, depth: Symbol, panel: Symbol, row: tuple[int, int], machine: Machine
) -> Load:
    """The load of a panel's first column, from a copy of `b` as `[*batch, panel, depth, width, group]`."""
    (*stack, _, columns), (width, group), rows = b.shape, row, site.step.outputs[0].shape[-2]
    if b.constant is None:
        column = new_axis(columns)
        element = site.at(b, (*batch, depth.dim, column.dim))
        usable = group == 1 and _is_in_panels(element, column, width)
        if usable and pays("unpacked", _reads_well_unpacked(b, rows, width, machine)):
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
        weights = b.constant[tuple(slice(size) for size in stack)]
        # The steps of an unrolled loop share one copy. The weights are kept, lest others take their address.
        key = weights.ctypes.data, weights.shape, weights.strides, b.dtype, row
        if key not in site.storage.made:
            packed = pack(_halved(weights, rows, machine), width, group)
            site.storage.made[key] = Buffer(packed.dtype, buffer.size, packed), weights
        buffer = site.storage.made[key][0]
    kept = (0 if dims.same(size, 1) else at for size, at in zip(stack, batch))
    return Load(buffer, dense(shape)((*kept, panel.dim, depth.dim, 0, 0)), b.dtype)


def _halved(weights: Array, rows: Dim, machine: Machine) -> Array:
    """Weights in 16 bits, if that loses nothing. Many that are float32 now were trained so.

    A uint16 is the upper half of a float32: a bfloat16, without the wait for the package that names it.
    """
    if weights.dtype != FLOAT32:
        return weights
    samples = weights[..., :1, :64], weights  # The first few rule out most.
    is_streamed = weights.nbytes > machine.cache_bytes // 4 and dims.hint(rows) <= machine.halved_rows
    if not any((part.view(np.uint32) << 16).any() for part in samples):
        is_wanted = pays("halved_weights", is_streamed)
        return (weights.view(np.uint32) >> 16).astype(np.uint16) if is_wanted else weights
    with np.errstate(over="ignore"):
        is_exact = machine.widens_halves and all((part.astype(FLOAT16) == part).all() for part in samples)
    return weights.astype(FLOAT16) if is_exact and pays("halved_weights", is_streamed) else weights


def _reads_well_unpacked(b: Value, rows: Dim, width: int, machine: Machine) -> bool:
    """A strip of a wider matrix falls in few of a cache's sets, which tells if it is deep and often read."""
    depth, columns = map(dims.hint, b.shape[-2:])
    is_deep = depth * columns * b.dtype.itemsize > machine.first_cache_bytes
    is_crowded = columns > width and is_deep and dims.hint(rows) > 2 * _MOST_ROWS
    return columns <= machine.widest_unpacked and not is_crowded


def _is_in_panels(element: object, column: Symbol, width: int) -> bool:
    """Whether the rows of an operand are whole panels side by side."""
    if not isinstance(element, Load) or element.shift or not isinstance(column.extent, int):
        return False
    return dims.same(dims.stride(element.offset, column), 1) and column.extent % width == 0


def pack(weights: Array, width: int, group: int) -> Array:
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
    whole, rest = b.shape[-1] // width, b.shape[-1] % width
    # The first panel and their number, the first lane and their number, and whether those lanes are spare.
    pieces = [(0, whole, 0, width, False), (whole, panels - whole, 0, rest, False)]
    for first, count, start, lanes, is_spare in [*pieces, (whole, panels - whole, rest, width - rest, True)]:
        *batch, panel, inner, lane = index = new_index((*stack, count, depth, lanes))
        column, offset = (
            (first + panel) * width + lane,
            dense(shape)((*batch, first + panel, inner, start + lane, 0)),
        )
        members = [
            scalar(0, b.dtype) if is_spare else site.at(b, (*batch, inner * group + member, column))
            for member in range(int(group))
        ]
        site.storage.loops(index, [Store(buffer, offset + n, x) for n, x in enumerate(members)], site.origins)
