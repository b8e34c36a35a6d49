"""Planning a cascade of recursive filters. A sample waits for the one before, so lanes cannot hold time."""

from __future__ import annotations

from argand.cpu.ir import Filtering
from argand.cpu.machine import Machine
from argand.program.graph import Step
from argand.program.steering import choose
from argand.schedule.ir import Result, Store
from argand.schedule.layout import dense
from argand.schedule.nests import new_axis
from argand.schedule.site import Site
from argand.types import dims

_HIGHEST_ORDER = 64
"""Each delay is a variable of its own, so the code grows with the order."""


def can_filter(step: Step) -> bool:
    """Whether the kernel takes this cascade. Its loops serve otherwise."""
    sizes = [size for value in step.inputs[1:] for size in value.shape[1:]]
    return dims.is_static(sizes) and dims.hint(sizes[-1]) <= _HIGHEST_ORDER


def plan_cascade(site: Site, machine: Machine) -> None:
    (x, *settings), (y, last) = site.step.inputs, site.step.outputs
    channel, section, sample = new_axis(x.shape[0]), new_axis(last.shape[1]), new_axis(x.shape[1])
    forward, feedback, state = (
        tuple(site.at(value, (channel.dim, section.dim, tap)) for tap in range(dims.hint(value.shape[2])))
        for value in settings
    )
    source = site.at(x, (channel.dim, sample.dim))
    store = site.finish((channel.dim, sample.dim), dense(y.shape))
    site.storage.placed[last] = home = site.storage.home(last, dense(last.shape))
    stores = tuple(
        Store(home.buffer, home.layout((channel.dim, section.dim, delay)), Result(last.dtype))
        for delay in range(len(state))
    )
    products = dims.hint(last.shape[1]) * (len(forward) + len(feedback))
    abreast = _channels_abreast(dims.hint(x.shape[0]), products, machine.lanes(x.dtype), machine)
    site.launch(Filtering(channel, section, sample, source, forward, feedback, state, store, stores, abreast))


def _channels_abreast(channels: int, products: int, lanes: int, machine: Machine) -> int:
    """From one output of a section to the next are two multiply-adds, one after the other."""
    width, wait = min(lanes, 1 << (channels - 1).bit_length()), 2 * machine.latency

    def cycles(abreast: int) -> float:
        return wait if abreast == 1 else max(products / machine.issue, wait) / max(min(channels, width), 1)

    return choose("filter_lanes", sorted({1, width}), cycles)
