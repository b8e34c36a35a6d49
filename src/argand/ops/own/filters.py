"""Recursive filters: SciPy's `lfilter` and `sosfilt` as one operator, with their `zi` as its state."""

from typing import Any

import numpy as np

from argand import native as xp
from argand.native import Value
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import own
from argand.program.filters import cascade
from argand.types import dims, dtypes, interrupt
from argand.types.dims import Shape


def _state_shape(signal: Any, b: Any, a: Any, state: Any) -> Shape:
    """`[..., sections, order]`, with the batch that all broadcast to. The operands are arrays or values."""
    xp.require(signal.ndim >= 1, "the signal needs an axis of time")
    xp.require(min(b.ndim, a.ndim) >= 2, "the coefficients must be [..., sections, taps]")
    xp.require(b.shape[-2] == a.shape[-2], "b and a differ in their number of sections")
    for count in (a.shape[-2], b.shape[-1], a.shape[-1]):
        xp.require(count >= 1, "there must be at least one section, and one coefficient in each of b and a")
    delays = (a.shape[-2], dims.maximum(b.shape[-1], a.shape[-1]) - 1)
    batches = [signal.shape[:-1], b.shape[:-2], a.shape[:-2]]
    if state is not None:
        message = "the state must be [..., sections, order], where the order is one less than the most taps"
        xp.require(state.ndim >= 2, message)
        for size, wanted in zip(state.shape[-2:], delays):
            xp.require(size == wanted, message)
        batches.append(state.shape[:-2])
    return (*xp.broadcast_shapes(*batches), *delays)


@own.op(since=2)
def Filter(
    signal: Tensor[Float], b: Tensor[Float], a: Tensor[Float], state: Tensor[Float] | None = None
) -> tuple[Tensor[Float], Tensor[Float]]:
    *batch, sections, order = map(int, _state_shape(signal, b, a, state))
    wide = dtypes.widened(signal.dtype)
    y = np.broadcast_to(signal, (*batch, signal.shape[-1])).astype(wide)
    b, a = (side.astype(wide) / a[..., :1].astype(wide) for side in (b, a))
    delays = np.zeros((*batch, sections, order + 1), wide)
    if state is not None:
        delays[..., :-1] = state
    for section in range(sections):
        sums, forward, feedback = delays[..., section, :], b[..., section, :], a[..., section, 1:]
        for time in range(y.shape[-1]):
            interrupt.check()
            sums[..., : b.shape[-1]] += forward * y[..., time, None]
            y[..., time] = sums[..., 0]
            sums[..., 1 : a.shape[-1]] -= feedback * sums[..., :1]
            sums[..., :-1], sums[..., -1] = sums[..., 1:], 0
    return y.astype(signal.dtype, copy=False), delays[..., :-1].astype(signal.dtype)


@Filter.lower
def _filter(signal: Value, b: Value, a: Value, state: Value | None) -> list[Value]:
    *batch, sections, order = _state_shape(signal, b, a, state)

    def by_channel(x: Value, *rest: dims.Dim) -> Value:
        return xp.reshape(xp.broadcast_to(xp.widen(x), [*batch, *rest]), [dims.product(batch), *rest])

    b, a = xp.widen(b), xp.widen(a)
    y, last = cascade(
        by_channel(signal, signal.shape[-1]),
        by_channel(b / a[..., :1], sections, b.shape[-1]),
        by_channel(xp.narrow(a, -1, 1, a.shape[-1] - 1) / a[..., :1], sections, a.shape[-1] - 1),
        by_channel(xp.constant(0, signal.dtype) if state is None else state, sections, order),
    )
    return [xp.cast(xp.reshape(x, [*batch, *x.shape[1:]]), signal.dtype) for x in (y, last)]
