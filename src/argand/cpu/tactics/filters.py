"""Planning a cascade of recursive filters. A sample waits for the one before, so lanes cannot hold time."""

from __future__ import annotations

from dataclasses import dataclass

from argand.program.graph import Step
from argand.schedule.ir import Expr, Kernel, Result, Store
from argand.schedule.layout import dense
from argand.schedule.nests import new_axis
from argand.schedule.site import Site
from argand.types import dims
from argand.types.dims import Symbol

_HIGHEST_ORDER = 64
"""Each delay is a variable of its own, so the code grows with the order."""

_LATENCY = 8
"""The cycles from one output of a section to the next: two multiply-adds, one after the other."""


@dataclass(frozen=True, eq=False)
class Filtering(Kernel):
    """For each channel, `source` along `sample` passes through every section, and is the store's `Result`.

    The coefficients, the first state and the stores of the last have an entry for each tap or delay.
    """

    channel: Symbol
    section: Symbol
    sample: Symbol
    source: Expr
    forward: tuple[Expr, ...]
    feedback: tuple[Expr, ...]
    state: tuple[Expr, ...]
    store: Store
    last: tuple[Store, ...]
    abreast: int
    """How many channels share a vector. If 1, its lanes hold the sections instead."""


def can_filter(step: Step) -> bool:
    """Whether the kernel takes this cascade. Its loops serve otherwise."""
    sizes = [size for value in step.inputs[1:] for size in value.shape[1:]]
    return dims.is_static(sizes) and dims.hint(sizes[-1]) <= _HIGHEST_ORDER


def plan_cascade(site: Site) -> None:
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
    abreast = _channels_abreast(dims.hint(x.shape[0]), products, site.target.lanes(x.dtype))
    site.launch(Filtering(channel, section, sample, source, forward, feedback, state, store, stores, abreast))


def _channels_abreast(channels: int, products: int, lanes: int) -> int:
    """A channel alone takes the latency for each sample. Abreast, two products start in each cycle."""
    width = min(lanes, 1 << (channels - 1).bit_length())
    return width if max(products / 2, _LATENCY) < min(channels, width) * _LATENCY else 1
