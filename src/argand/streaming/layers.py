"""Convolutions, products and the softmax."""

from __future__ import annotations

from argand import program as p
from argand.program import Value
from argand.program.layers import Softmax
from argand.program.products import Conv
from argand.streaming import attention
from argand.streaming.clock import Reader
from argand.streaming.pointwise import pointwise
from argand.streaming.signals import Reach, Signal, Span
from argand.streaming.site import Site, resized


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
    left = site.inputs[0]
    keys = left.along(left.value.ndim - 1)
    return [attention.attended(site, keys)] if keys else pointwise(site)


def weighed(site: Site) -> list[Signal]:
    softmax: Softmax = site.primitive
    (scores,) = site.inputs
    if not (keys := scores.along(softmax.axis)):
        return pointwise(site)
    if len(scores.axes) < 2:
        raise site.refusal("it normalises over the whole signal")
    return [attention.weighed(site, keys)]
