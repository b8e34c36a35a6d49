"""Planning a product with narrow weights. Its panels are alike in every plan, so plans can share them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from argand import program as p
from argand.cpu.ir import NarrowContraction
from argand.cpu.machine import Machine
from argand.cpu.tactics.contraction import LONG, launch_by_rows, pack, panels_per_block
from argand.program.builder import emit
from argand.program.few_bits import NarrowMatMul, in_floats
from argand.program.graph import Array, Step, Value
from argand.program.steering import choose, pays
from argand.schedule.expressions import scalar
from argand.schedule.ir import Apply, Buffer, Expr, Load, Result, extent_of
from argand.schedule.layout import dense
from argand.schedule.nests import new_axis
from argand.schedule.site import Site
from argand.types import dims
from argand.types.dtypes import FLOAT32, INT32


def can_decode(step: Step) -> bool:
    _, codes, scales, zeros, *_ = step.inputs
    is_constant = all(x.constant is not None for x in (codes, scales, zeros))
    return is_constant and dims.same(codes.shape[2] % 4, 0) and not dims.same(step.outputs[0].size, 0)


def for_the_kernel(
    narrow: NarrowMatMul, inputs: Sequence[Value], shape: dims.Shape, machine: Machine
) -> Value:
    """The same product, with a left side of floats, or else of bytes in the order of the fields' bits."""
    a, *weights = inputs[:4]
    largest = (1 << narrow.bits) - 1
    is_exact = machine.multiplies_bytes(2 * 128 * largest) and largest <= np.iinfo(machine.left_byte).max
    if a.dtype == FLOAT32 or not (is_exact and pays("narrow_product")):
        return emit(narrow, [in_floats(a, *inputs[4:]), *weights], FLOAT32, shape)
    # One shift and mask takes a field from each of a word's four bytes, so their partners go side by side.
    words = p.reshape(a, [*a.shape[:2], a.shape[2] * narrow.bits // 32, 4, 8 // narrow.bits])
    sums = p.cast(p.reduce("add", p.cast(a, INT32), 2), FLOAT32)
    ordered = p.reshape(p.moveaxis(words, -1, -2), a.shape)
    return emit(narrow, [ordered, *weights, inputs[4], sums], FLOAT32, shape)


def plan_narrow_product(site: Site, machine: Machine) -> None:
    """A left side of bytes comes with two more inputs, `by_block`: each block's scale and its sum."""
    narrow, (result,) = site.step.primitive, site.step.outputs
    a, codes, scales, zeros, *by_block = site.step.inputs
    assert isinstance(narrow, NarrowMatMul)
    (rows, columns), lanes, across = result.shape, machine.lanes(FLOAT32), machine.registers // 8
    width, fields = lanes * across, 32 // narrow.bits
    sizes = rows, columns, a.shape[1], a.shape[2] // fields, dims.ceil_divide(columns, width), width, fields
    row, column, block, word, panel, lane, field = map(new_axis, sizes)

    def in_panels(table: Array, *index: dims.Dim) -> Load:
        """For `[columns, ...]`."""
        packed = pack(table.reshape(len(table), -1).T, width, 1)
        layout = dense((len(packed), *table.shape[1:], width))
        return Load(Buffer(table.dtype, packed.size, packed), layout((panel.dim, *index)), table.dtype)

    def for_each_block(table: Array) -> Expr:
        if table.min() == table.max():
            return scalar(float(table.flat[0]), FLOAT32)
        return Apply("cast", (in_panels(table, block.dim, lane.dim),), FLOAT32)

    def multiply(x: Expr, y: Expr) -> Expr:
        return Apply("multiply", (x, y), FLOAT32)

    at = row.dim, block.dim, word.dim * fields + field.dim
    left = site.load(a, at, lambda load: _is_plain(load, field, [row, block, word]))
    left = replace(left, offset=dims.substitute(left.offset, {field: 0}))
    right = in_panels(np.ascontiguousarray(p.contents(codes)).view("<i4"), block.dim, word.dim, 0)
    scale, zero = for_each_block(p.contents(scales)), for_each_block(p.contents(zeros))
    total: Expr = Result(FLOAT32)
    if by_block:
        own_scale, own_sum = (site.at(x, at[:2]) for x in by_block)
        total = Apply("subtract", (total, multiply(zero, own_sum)), FLOAT32)
        scale = multiply(scale, own_scale)
    store, scaled = site.finish((row.dim, column.dim), dense(result.shape)), multiply(total, scale)

    def kernel(height: int, tiles: int) -> NarrowContraction:
        panels = dims.hint(extent_of(panel))
        together = panels_per_block(panels, dims.hint(right.buffer.size) * 4 // panels, tiles, machine)
        return NarrowContraction(
            batch=(),
            row=row,
            column=column,
            depth=(block, word),
            panel=panel,
            left=left,
            right=right,
            store=store,
            tile=(height, width),
            lanes=lanes,
            group=4 if by_block else 1,
            block=together,
            prefetches=False,
            unroll=1,
            chains=max(machine.latency // (height * across), 1),
            stores_directly=False,
            prefetched=(),
            abreast=across if machine.waits_on_itself(store) else 1,
            bits=narrow.bits,
            lane=lane,
            zero=zero,
            scaled=scaled,
        )

    # Beside the tile, registers hold a row of words, the fields taken from them, and a few constants.
    heights, count = range(1, (machine.registers - 3) // across - 1), rows if isinstance(rows, int) else LONG
    height = choose("narrow_rows", heights, lambda height: -(-count // height) * (height + 1))
    # A model that makes tokens takes a prompt once, and then a single row each time.
    launch_by_rows(site, rows, height, kernel, is_often_one=True)


def _is_plain(load: Load, field: dims.Symbol, others: Sequence[dims.Symbol]) -> bool:
    """Whether a word's fields meet neighbours, and every axis has one stride."""
    strides = [dims.stride(load.offset, axis) for axis in others]
    steady = all(stride is not None and dims.symbols(stride).isdisjoint(others) for stride in strides)
    return steady and dims.same(dims.stride(load.offset, field), 1)
