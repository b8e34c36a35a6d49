"""Instance and group normalisation between convolutions, where channels lie innermost.

A row kernel would gather its rows. Statistics taken for each channel, and then joined, keep to the layout.
"""

from __future__ import annotations

from argand import program as p
from argand.program.elementwise import Map
from argand.program.graph import Program, Step, Value
from argand.program.layers import Normalize
from argand.program.movement import Assemble, Slice
from argand.program.patterns import Op, Var, refuse_unless, rewrite, rule
from argand.program.products import Conv, ConvTranspose
from argand.types import dims

_FURTHEST = 32
"""How many steps back a convolution is looked for."""
_PASSED = Map, Slice, Assemble


def normalize_by_channel(program: Program) -> Program:
    suits = program.holds(Normalize) and program.holds(Conv, ConvTranspose)
    return rewrite(program, _channel_norm) if suits else program


def _follows_convolution(value: Value) -> bool:
    pending = [value]
    for value in pending:
        if value.step and isinstance(value.step.primitive, Conv | ConvTranspose):
            return True
        if len(pending) < _FURTHEST and value.step and isinstance(value.step.primitive, _PASSED):
            pending += value.step.inputs
    return False


@rule(Op("Normalize", Var("x", Op("Reshape", Var("image")) | Var("image")), name="step"))
def _channel_norm(step: Step, x: Value, image: Value) -> Value:
    norm = step.primitive
    assert isinstance(norm, Normalize)
    trailing = norm.axes and norm.axes == tuple(range(x.ndim - len(norm.axes), x.ndim))
    refuse_unless(norm.centered and trailing, "it does not center the last axes")
    refuse_unless(dims.same(x.size, image.size) and _follows_convolution(image), "it follows no convolution")
    (batch, channels, *space), length = image.shape, dims.product(x.shape[norm.axes[0] :])
    members = dims.floor_divide(length, dims.product(space))
    whole = isinstance(members, int) and members > 0 and dims.same(members * dims.product(space), length)
    refuse_unless(whole and isinstance(channels, int) and not channels % members, "it splits a channel")
    refuse_unless(channels >= 4, "there are too few channels to fill a vector")

    def over_space(y: Value) -> Value:
        for axis in reversed(range(2, image.ndim)):  # Short sums lose less, and give threads more to share.
            y = p.reduce("add", y, axis, keepdims=True)
        return y / dims.product(space)

    def grouped(y: Value) -> Value:
        return p.reshape(y, [batch, channels // members, members])

    wide = p.widen(image)
    means = over_space(wide)
    centered = wide - means
    offsets = grouped(means) - p.mean(grouped(means), -1, keepdims=True)
    variance = p.mean(grouped(over_space(centered * centered)) + offsets * offsets, -1, keepdims=True)
    scale = 1 / p.sqrt(p.broadcast_to(variance, offsets.shape) + norm.epsilon)
    scale, shift = (p.reshape(y, means.shape) for y in (scale, offsets * scale))
    return p.reshape(p.cast(centered * scale + shift, x.dtype), x.shape)
