"""Calling a C++ operator. It reads its inputs where they lie, and later kernels read its results likewise."""

from __future__ import annotations

from argand.cpu import ir
from argand.cpu.machine import Machine
from argand.program.external import External
from argand.program.graph import Value
from argand.schedule.ir import Assign, Buffer, Load
from argand.schedule.layout import Placement, dense
from argand.schedule.nests import axes_in, new_index
from argand.schedule.site import Site
from argand.types import dims, dtypes
from argand.types.dims import Dim, Shape


def plan_external(site: Site, machine: Machine) -> None:
    step, storage, primitive = site.step, site.storage, site.step.primitive
    assert isinstance(primitive, External)
    words = Buffer(dtypes.INT64, sum(2 + result.ndim for result in step.outputs))
    outputs, assigns, word = [], [], 0
    for result in step.outputs:
        assumed: list[Dim | None] = []
        for place, size in enumerate(result.shape, word + 2):
            own = dims.symbols(size).intersection(primitive.symbols)
            assigns += [Assign(symbol, Load(words, place, dtypes.INT64)) for symbol in own]
            assumed.append(None if own else size)
        word += 2 + result.ndim
        buffer = Buffer(result.dtype, result.size, is_lent=True)
        storage.placed[result] = Placement(buffer, dense(result.shape))
        outputs.append((buffer, tuple(assumed)))
    inputs = tuple(_in_c_order(site, x) for x in step.inputs)
    storage.launch(ir.Invocation(primitive.serial, inputs, tuple(outputs), words), [step.origin])
    storage.actions += assigns


def _in_c_order(site: Site, value: Value) -> tuple[Buffer, Dim, Shape]:
    index = new_index(value.shape)
    offset = dense(value.shape)(index)
    load = site.load(value, index, lambda x: dims.symbols(x.offset - offset).isdisjoint(axes_in(index)))
    return load.buffer, load.offset - offset, value.shape
