"""Convolutions, products and attention."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from argand import program as p
from argand.program import Value
from argand.program.layers import Softmax
from argand.program.products import Conv, MatMul
from argand.streaming.clock import Reader
from argand.streaming.pointwise import pointwise
from argand.streaming.signals import Reach, Signal, Span
from argand.streaming.site import Site, resized
from argand.types import dims


def convolved(site: Site) -> list[Signal]:
    conv: Conv = site.primitive
    (x, weights), (y,) = site.inputs, site.step.outputs
    if weights.axes or len(x.axes) > 1:
        raise site.refusal("it convolves one whole signal with another")
    number = x.axes[0].number if x.axes else 0
    if number == 0:
        return pointwise(site)
    at, source = number - 2, site.plain(x.axes[0])
    before, after = conv.pads[at]
    first = -site.integer(before)
    reach = Reach(
        first, first + site.integer((weights.value.shape[number] - 1) * conv.dilations[at]), conv.strides[at]
    )
    pads = resized((*conv.pads[:at], (0, 0), *conv.pads[at + 1 :]), site.fixed)
    is_padded = first < 0 or site.timeline.probed(after).max() > 0

    def make(reader: Reader, span: Span) -> Value:
        window = (reader.masked if is_padded else reader.read)(x, reach.span(span))
        return p.conv(window, reader.read(weights), conv.strides, conv.dilations, pads, conv.groups)

    return [site.signal(make, [site.axis(number, y.shape[number], reach.delay(source.delay))], site.inputs)]


def multiplied(site: Site) -> list[Signal]:
    a, b, *_ = site.inputs
    rank = a.value.ndim
    keys, queries = a.along(rank - 1), a.along(rank - 2)
    if not keys:
        return pointwise(site)
    if not (keys.band and queries and len(b.axes) == 1 and isinstance(site.step.primitive, MatMul)):
        raise site.refusal("it sums over the whole signal")
    band, values = keys.band, site.plain(b.axes[0])

    def make(reader: Reader, span: Span) -> Value:
        return reader.read(a, span, band.span(span)) @ reader.masked(b, band.span(span))

    delay = max(queries.delay, band.delay(max(keys.delay, values.delay)))
    return [site.signal(make, [replace(queries, delay=delay, repeats=False)], [a, b])]


def weighed(site: Site) -> list[Signal]:
    """A softmax along time streams if masks leave each query a bounded window of keys."""
    softmax: Softmax = site.primitive
    (scores,) = site.inputs
    if not (keys := scores.along(softmax.axis)):
        return pointwise(site)
    if len(scores.axes) < 2:
        raise site.refusal("it normalises over the whole signal")
    for axis in scores.axes:
        site.plain(axis)
    if not (band := site.walk.findings.band(scores, keys)):
        raise site.refusal("its attention is not masked to a bounded window, so it may need the whole signal")

    def make(reader: Reader, *spans: Span) -> Value:
        span, asked = spans if keys is scores.axes[1] else spans[::-1]
        if not dims.same_shape(band.span(span), asked):
            raise site.refusal("its weights are needed for every pair of moments")
        x = reader.mask(reader.read(scores, *spans), [keys], [asked], -np.inf)
        return p.softmax(x, softmax.axis, softmax.zero_if_masked)

    axes = [replace(axis, band=band if axis is keys else None, repeats=False) for axis in scores.axes]
    return [site.signal(make, axes, [scores])]
