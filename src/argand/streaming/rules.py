"""Which rule streams each primitive."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from argand import program as p
from argand.program import Value
from argand.program.builder import Check, Sizing
from argand.program.control import GrowingLoop, If, Loop
from argand.program.elementwise import Map
from argand.program.external import External
from argand.program.filters import Cascade
from argand.program.fourier import FFT
from argand.program.graph import Step
from argand.program.indexing import Gather, Scatter
from argand.program.layers import Normalize, Recurrent, Softmax
from argand.program.movement import Assemble, Broadcast, Iota, Reshape, Slice, Transpose, Windows
from argand.program.products import Conv, IntegerMatMul, MatMul
from argand.program.random import Random
from argand.program.reductions import ArgReduce, ArgSort, Reduce, Scan
from argand.streaming import carries, indices, joins, layers, views
from argand.streaming.clock import Clock
from argand.streaming.pointwise import mapped, pointwise
from argand.streaming.signals import Signal, Span
from argand.streaming.site import Site, resized
from argand.streaming.timeline import Refusal
from argand.types import dims

Rule = Callable[[Site], list[Signal]]


def _beside_time(why: str) -> Rule:
    """For a primitive that needs all of the axes that it works along."""

    def rule(site: Site) -> list[Signal]:
        settings = vars(site.step.primitive)
        if any(map(site.inputs[0].along, settings.get("axes") or [settings["axis"]])):
            raise site.refusal(why)
        return pointwise(site)

    return rule


def _refused(why: str) -> Rule:
    def rule(site: Site) -> list[Signal]:
        raise site.refusal(why)

    return rule


def _drawn(site: Site) -> list[Signal]:
    """Noise along time is drawn as it is needed, and any other once."""
    (y,) = site.step.outputs
    shaper, axes = site.shaper(y), [site.axis(number, y.shape[number]) for number in site.time_axes(y)]

    def make(clock: Clock, *spans: Span) -> Value:
        fresh = p.uniform(shaper(clock, [span.size for span in spans]))
        if spans:
            return fresh
        slot = clock.slot("carry", y.dtype, fresh.shape)
        slot.new = p.where(clock.is_reached(clock.first - clock.done), fresh, slot.old)
        return slot.new

    return [site.signal(make, axes, [], has_state=True)]


_RULES: dict[type, Rule] = {
    Map: mapped,
    Iota: views.counted,
    Transpose: views.transposed,
    Broadcast: views.repeated,
    Reshape: views.reshaped,
    Slice: views.sliced,
    Windows: views.windowed,
    Assemble: joins.assembled,
    Gather: indices.gathered,
    Scatter: indices.scattered,
    Conv: layers.convolved,
    MatMul: layers.multiplied,
    IntegerMatMul: layers.multiplied,
    Softmax: layers.weighed,
    Scan: carries.totalled,
    Reduce: carries.totalled,
    Recurrent: carries.recurred,
    Cascade: carries.filtered,
    Loop: carries.looped,
    Random: _drawn,
    Normalize: _beside_time("it normalises over the whole signal"),
    FFT: _beside_time("it transforms the whole signal at once"),
    ArgReduce: _beside_time("it searches the whole signal"),
    ArgSort: _beside_time("it sorts the whole signal"),
    If: _refused("it chooses between branches that hold whole signals"),
    GrowingLoop: _refused("what it carries changes in size from turn to turn"),
    External: _refused("nothing says how much of the signal its C++ code reads"),
}


def has_rule(step: Step) -> bool:
    """A composite that has none is streamed as what it is made of."""
    return type(step.primitive) in _RULES


def apply(site: Site) -> bool:
    """Give each result of a step its signal or its refusal. True if the step has nothing to do with time."""
    step, primitive, timeline = site.step, site.step.primitive, site.timeline
    if isinstance(primitive, Check):
        return primitive.condition is None or not timeline.depends(primitive.condition.dim)
    results: list[Signal] | list[Refusal]
    is_static = False
    try:
        if is_static := _is_static(site):
            results = _static(site)
        elif isinstance(primitive, Sizing) and not has_rule(step):
            why = next((each.due.why for each in site.inputs if each.due.why), None)
            raise why or site.refusal("a size depends on what the signal holds")
        elif _is_timeless(site):
            results = pointwise(site)
        else:
            results = _RULES[type(primitive)](site)
    except Refusal as refusal:
        refusal.origin = refusal.origin or step.origin
        if isinstance(primitive, Sizing):  # Other steps may read its symbols.
            raise
        results = [refusal] * len(step.outputs)
    site.walk.signals.update(zip(step.outputs, results, strict=True))
    return is_static


def _is_static(site: Site) -> bool:
    step, signals = site.step, site.walk.signals
    sizes: list[dims.Dim] = []

    def noted(size: dims.Dim) -> dims.Dim:
        sizes.append(size)
        return size

    for each in (step, *(inner for block in step.primitive.blocks() for inner in block.walk())):
        if isinstance(each.primitive, Random):
            return False
        sizes += (size for y in each.outputs for size in y.shape)
        if not (each.primitive.blocks() or isinstance(each.primitive, Check | Sizing)):
            resized(each.primitive, noted)
        if isinstance(each.primitive, Loop) and each.primitive.index.extent is not None:
            sizes.append(each.primitive.index.extent)
    outer = (x for x in step.reads() if x in signals or x.known is not None)
    return not site.timeline.depends(*sizes) and all(
        not isinstance(signals.get(x), Refusal) and site[x].is_static for x in outer
    )


def _static(site: Site) -> list[Signal]:
    """Pure ones can also be worked out by a probe."""
    step = site.step
    if site.folds and all(site[x].is_pure for x in step.inputs):
        return [replace(signal, is_static=True) for signal in pointwise(site)]

    return list(map(static, step.outputs))


def static(value: Value) -> Signal:
    return Signal(value, (), lambda _: value, is_static=True)


def _is_timeless(site: Site) -> bool:
    """Whether it works on values of fixed size alone, such as a signal's first elements."""
    step = site.step
    if step.primitive.blocks() or isinstance(step.primitive, Random | Sizing):
        return False
    return not any(map(site.time_axes, (*step.inputs, *step.outputs)))
