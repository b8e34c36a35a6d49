"""Instance and group normalisation between convolutions, where channels lie innermost.

A row kernel would gather its rows. Statistics taken for each channel, and then joined, keep to the layout.
"""

from __future__ import annotations

from collections.abc import Sequence

from argand import program as p
from argand.program.elementwise import Map
from argand.program.graph import Program, Step, Value
from argand.program.layers import Normalize
from argand.program.movement import Assemble, Reshape, Slice
from argand.program.products import Conv, ConvTranspose
from argand.program.rebuild import rebuild
from argand.types import dims

_FURTHEST = 32
"""How many steps back a convolution is looked for."""


def normalize_by_channel(program: Program) -> Program:
    normalizes = any(isinstance(step.primitive, Normalize) for step in program.walk())
    convolves = any(isinstance(step.primitive, Conv | ConvTranspose) for step in program.walk())
    return rebuild(program, _rule) if normalizes and convolves else program


def _follows_convolution(value: Value) -> bool:
    pending = [value]
    for value in pending:
        if value.step and isinstance(value.step.primitive, Conv | ConvTranspose):
            return True
        if (
            value.step
            and isinstance(value.step.primitive, Map | Slice | Assemble)
            and len(pending) < _FURTHEST
        ):
            pending += value.step.inputs
    return False


def _rule(step: Step, inputs: Sequence[Value]) -> Value | None:
    norm = step.primitive
    if not isinstance(norm, Normalize) or not norm.centered or not norm.axes:
        return None
    (x,) = (image,) = inputs
    if x.step and isinstance(x.step.primitive, Reshape):
        (image,) = x.step.inputs
    if norm.axes != tuple(range(x.ndim - len(norm.axes), x.ndim)) or not _follows_convolution(image):
        return None
    (batch, channels, *space), length = image.shape, dims.product(x.shape[norm.axes[0] :])
    members = dims.floor_divide(length, dims.product(space))
    whole_channels = (
        isinstance(members, int) and members > 0 and dims.same(members * dims.product(space), length)
    )
    if not whole_channels or not isinstance(channels, int) or channels % members or channels < 4:
        return None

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
