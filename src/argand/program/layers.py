"""Composites: layers that a back end may take whole, each with its definition in primitives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from argand.program.builder import Decline, emit, emit_many, require
from argand.program.control import Turn, loop
from argand.program.elementwise import cast, equal, exp, sigmoid, sqrt, tanh, where, widen
from argand.program.graph import Composite, Value
from argand.program.movement import axis_of, broadcast_to, conform, moveaxis
from argand.program.reductions import Axes, axes_of, mean, reduce
from argand.types import dtypes
from argand.types.dims import Dim


@dataclass(frozen=True)
class Softmax(Composite):
    axis: int
    zero_if_masked: bool
    """Whether a row that is all -inf gives zeros, rather than NaN."""

    def decompose(self, x: Value) -> Value:
        peak = reduce("maximum", widen(x), self.axis, keepdims=True)
        weights = exp(widen(x) - peak)
        weights = weights / reduce("add", weights, self.axis, keepdims=True)
        return cast(
            where(equal(peak, float("-inf")), 0, weights) if self.zero_if_masked else weights, x.dtype
        )


@dataclass(frozen=True)
class Normalize(Composite):
    """Divides by the root mean square over `axes`, after subtracting the mean if `centered`."""

    axes: tuple[int, ...]
    epsilon: float
    centered: bool

    def decompose(self, x: Value) -> Value:
        y = widen(x) - mean(widen(x), self.axes, keepdims=True) if self.centered else widen(x)
        return cast(y / sqrt(mean(y * y, self.axes, keepdims=True) + self.epsilon), x.dtype)


@dataclass(frozen=True)
class Recurrent(Composite):
    """One direction of a recurrent layer with the usual activations, and its gates in ONNX's order.

    The inputs are the projected sequence `[time, batch, gates * hidden]`, the recurrent weights
    `[hidden, gates * hidden]` with their bias, and the states `[batch, hidden]`: `h`, and `c` for an
    LSTM. The results are the last states, then every `h`. In `gru`, the reset gate acts after the
    recurrent product, as in PyTorch; in `gru_reset_first`, before it.
    """

    cell: Literal["lstm", "gru", "gru_reset_first"]

    def decompose(self, x: Value, weights: Value, bias: Value, *states: Value) -> tuple[Value, ...]:
        hidden = weights.shape[0]

        def gate(gates: Value, number: int) -> Value:
            return gates[..., number * hidden : (number + 1) * hidden]

        def lstm(time: Dim, h: Value, c: Value) -> Turn:
            gates = h @ weights + bias + x[time]
            c = sigmoid(gate(gates, 2)) * c + sigmoid(gate(gates, 0)) * tanh(gate(gates, 3))
            h = sigmoid(gate(gates, 1)) * tanh(c)
            return Turn([h, c], [h])

        def gru(time: Dim, h: Value) -> Turn:
            width = (3 if self.cell == "gru" else 2) * hidden
            inner = h @ weights[:, :width] + bias[:width]
            update, reset = (sigmoid(gate(x[time], number) + gate(inner, number)) for number in (0, 1))
            memory = (
                reset * gate(inner, 2)
                if self.cell == "gru"
                else (reset * h) @ gate(weights, 2) + gate(bias, 2)
            )
            candidate = tanh(gate(x[time], 2) + memory)
            h = candidate + update * (h - candidate)
            return Turn([h], [h])

        return loop(x.shape[0], states, lstm if self.cell == "lstm" else gru)


def softmax(x: Value, axis: int, zero_if_masked: bool = False) -> Value:
    return emit(Softmax(axis_of(axis, x.ndim), zero_if_masked), [_floating(x)], x.dtype, x.shape)


def normalize(x: Value, axes: Axes, epsilon: float, centered: bool = True) -> Value:
    """See `Normalize`."""
    return emit(Normalize(axes_of(axes, x.ndim), epsilon, centered), [_floating(x)], x.dtype, x.shape)


def attention(
    q: Value, k: Value, v: Value, scale: float, bias: Value | None = None, zero_if_masked: bool = False
) -> Value:
    """`softmax(scale * q @ kᵀ + bias) @ v`, for `[..., length, width]` inputs. Planning fuses this form."""
    scores = (q @ moveaxis(k, -1, -2)) * scale
    if bias is not None:
        scores = scores + broadcast_to(bias, scores.shape)
    return softmax(scores, -1, zero_if_masked) @ v


def recurrent(
    cell: Literal["lstm", "gru", "gru_reset_first"],
    x: Value,
    weights: Value,
    bias: Value,
    states: Sequence[Value],
) -> tuple[Value, ...]:
    """See `Recurrent`."""
    require(x.ndim == 3 and weights.ndim == 2, "a recurrent layer takes a sequence of batches")
    (time, batch, _), hidden = x.shape, weights.shape[0]
    width = (4 if cell == "lstm" else 3) * hidden
    message = "the shapes of a recurrent layer disagree"
    shapes = [
        (time, batch, width),
        (hidden, width),
        (width,),
        *[(batch, hidden)] * (2 if cell == "lstm" else 1),
    ]
    inputs = [
        conform(_floating(value), shape, message)
        for value, shape in zip([x, weights, bias, *states], shapes, strict=True)
    ]
    results = [(x.dtype, shape) for shape in (*shapes[3:], (time, batch, hidden))]
    return emit_many(Recurrent(cell), inputs, results)


def _floating(x: Value) -> Value:
    if not dtypes.is_float(x.dtype):
        raise Decline(f"this layer has no native form for {dtypes.name(x.dtype)}")
    return x
