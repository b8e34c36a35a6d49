"""Attention. Its scores have two axes of time, and are made only for the keys that masks leave open."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from argand import program as p
from argand.program import Value
from argand.program.layers import Softmax
from argand.program.movement import filling
from argand.program.products import MatMul
from argand.program.reductions import Reduce
from argand.streaming.clock import Reader
from argand.streaming.signals import Axis, Reach, Signal, Span
from argand.streaming.site import Site
from argand.types import dims, dtypes

_UNBOUNDED = "its attention is not masked to a bounded window, so it may need the whole signal"


def follow_masks(site: Site, function: str, result: Signal) -> None:
    """Note what a map leaves of its inputs' masks and bands."""
    inputs = site.inputs
    result.keeps_masks = (
        function in ("add", "subtract", "cast")
        or (function == "where" and inputs[0].is_pure)
        or (function in ("multiply", "divide", "minimum", "maximum") and any(x.is_pure for x in inputs))
    )

    def band(axis: Axis) -> Reach | None:
        bands = [own.band if (own := x.along(axis.number)) else None for x in inputs]
        if function == "exp" and axis is result.axes[1] and not result.is_pure:
            return site.walk.findings.band(inputs[0], inputs[0].axes[1])
        if function == "where":
            kept = {each for each, x in zip(bands[1:], inputs[1:]) if not dims.same(filling(x.value), 0)}
            return kept.pop() if len(kept) == 1 else None
        return next(
            filter(None, {"multiply": bands, "cast": bands, "divide": bands[:1]}.get(function, [])), None
        )

    result.axes = tuple(replace(axis, band=band(axis)) for axis in result.axes)


def _masked_band(site: Site, scores: Signal, keys: Axis) -> Reach:
    for axis in scores.axes:
        site.plain(axis)
    if not (dtypes.is_float(scores.value.dtype) and (band := site.walk.findings.band(scores, keys))):
        raise site.refusal(_UNBOUNDED)
    return band


def weighed(site: Site, keys: Axis) -> Signal:
    """A softmax over the keys."""
    softmax: Softmax = site.primitive
    (scores,) = site.inputs
    band = _masked_band(site, scores, keys)

    def make(reader: Reader, *spans: Span) -> Value:
        span, asked = spans if keys is scores.axes[1] else spans[::-1]
        if not dims.same_shape(band.span(span), asked):
            raise site.refusal("its weights are needed for every pair of moments")
        x = reader.mask(reader.read(scores, *spans), [keys], [asked], -np.inf)
        return p.softmax(x, softmax.axis, softmax.zero_if_masked)

    axes = [replace(axis, band=band if axis is keys else None, repeats=False) for axis in scores.axes]
    return site.signal(make, axes, [scores])


def attended(site: Site, keys: Axis) -> Signal:
    """The product of the weights and the values."""
    weights, values, *_ = site.inputs
    if len(weights.axes) < 2 or len(values.axes) > 1 or not isinstance(site.primitive, MatMul):
        raise site.refusal("it sums over the whole signal")

    def combine(reader: Reader, x: Value, span: Span) -> Value:
        return x @ reader.masked(values, span)

    return _over_keys(site, keys, keys.band, 0, combine, [site.plain(values.axes[0])])


def pooled(site: Site, keys: Axis) -> Signal:
    """The largest score of each query, or the sum of its weights, as a softmax that is spelt out has them."""
    total: Reduce = site.primitive
    (scores,) = site.inputs
    if total.function not in ("add", "maximum") or all(axis.number in total.axes for axis in scores.axes):
        raise site.refusal("it combines every moment of the signal with every other")
    band, fill = (keys.band, 0.0) if total.function == "add" else (_masked_band(site, scores, keys), -np.inf)
    return _over_keys(site, keys, band, fill, lambda _, x, __: p.reduce(total.function, x, total.axes, True))


def _over_keys(
    site: Site,
    keys: Axis,
    band: Reach | None,
    fill: float,
    combine: Callable[[Reader, Value, Span], Value],
    beside: Sequence[Axis] = (),
) -> Signal:
    if band is None:
        raise site.refusal(_UNBOUNDED)
    scores = site.inputs[0]
    (queries,) = (axis for axis in scores.axes if axis is not keys)

    def make(reader: Reader, span: Span) -> Value:
        seen = band.span(span)
        x = reader.read(scores, *(seen if axis is keys else span for axis in scores.axes))
        return combine(reader, reader.mask(x, [keys], [seen], fill), seen)

    delay = max(queries.delay, *(band.delay(axis.delay) for axis in (keys, *beside)))
    return site.signal(make, [replace(queries, delay=delay, repeats=False, band=None)], site.inputs)
