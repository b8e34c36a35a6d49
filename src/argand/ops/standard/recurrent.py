"""Recurrent layers: RNN, GRU and LSTM."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from argand import native as xp
from argand import program
from argand.native import Turn, require
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.standard.helpers import require_all
from argand.program.builder import is_streamed
from argand.program.movement import View
from argand.types import dims
from argand.types.dims import Dim

Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]
Floats: TypeAlias = Sequence[float] | None
Names: TypeAlias = Sequence[str] | None

# Each activation, with the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Data], tuple[float, ...]]] = {
    "relu": (lambda x: xp.maximum(x, 0), ()),
    "tanh": (xp.tanh, ()),
    "sigmoid": (xp.sigmoid, ()),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1, 0)),
    "leakyrelu": (lambda x, alpha: xp.where(x < 0, x * alpha, x), (0.01,)),
    "thresholdedrelu": (lambda x, alpha: xp.where(x > alpha, x, 0), (1,)),
    "scaledtanh": (lambda x, alpha, beta: xp.tanh(x * beta) * alpha, (1, 1)),
    "hardsigmoid": (lambda x, alpha, beta: xp.clip(x * alpha + beta, 0, 1), (0.2, 0.5)),
    "elu": (lambda x, alpha: xp.where(x < 0, xp.expm1(x) * alpha, x), (1,)),
    "softsign": (lambda x: x / (abs(x) + 1), ()),
    "softplus": (lambda x: xp.maximum(x, 0) + xp.log1p(xp.exp(-abs(x))), ()),
}

# Each kind of cell's number of gates, and its usual activations.
_CELLS = {
    "rnn": (1, ["tanh"]),
    "gru": (3, ["sigmoid", "tanh"]),
    "gru_reset_first": (3, ["sigmoid", "tanh"]),
    "lstm": (4, ["sigmoid", "tanh", "tanh"]),
}


@dataclass(frozen=True)
class _Activation:
    name: str
    parameters: tuple[float, ...]

    def __call__(self, x: Data, limit: float | None = None) -> Data:
        x = x if limit is None else xp.clip(x, -limit, limit)
        return _ACTIVATIONS[self.name][0](x, *self.parameters)


@dataclass(frozen=True)
class _Cell:
    """One direction's step. `weights` and `bias` act on the state; the input comes already projected."""

    kind: Any
    weights: Data
    bias: Data
    activations: Sequence[_Activation]
    clip: float | None
    peepholes: Data
    input_forget: bool

    @property
    def usual(self) -> bool:
        """Whether it is one that back ends take whole."""
        plain = self.clip is None and self.peepholes is None and not self.input_forget
        return plain and self.kind != "rnn" and [f.name for f in self.activations] == _CELLS[self.kind][1]

    def step(self, x: Data, h: Data, c: Data = None) -> list[Data]:
        if self.kind == "rnn":
            return [self.activations[0](h @ self.weights + self.bias + x, self.clip)]
        return self._lstm(x, h, c) if self.kind == "lstm" else [self._gru(x, h)]

    def _gate(self, gates: Data, number: int) -> Data:
        hidden = self.weights.shape[0]
        return gates[..., number * hidden : (number + 1) * hidden]

    def _gru(self, x: Data, h: Data) -> Data:
        (f, g), gate = self.activations, self._gate
        width = (3 if self.kind == "gru" else 2) * self.weights.shape[0]
        inner = h @ self.weights[:, :width] + self.bias[:width]
        update, reset = (f(gate(x, number) + gate(inner, number), self.clip) for number in (0, 1))
        if self.kind == "gru":
            memory = reset * gate(inner, 2)
        else:
            memory = (reset * h) @ gate(self.weights, 2) + gate(self.bias, 2)
        return (1 - update) * g(gate(x, 2) + memory, self.clip) + update * h

    def _lstm(self, x: Data, h: Data, c: Data) -> list[Data]:
        f, g, squash = self.activations
        gates = h @ self.weights + self.bias + x

        def opening(number: int, memory: Data) -> Data:
            gate = self._gate(gates, number)
            if self.peepholes is not None:
                gate = gate + self._gate(self.peepholes, number) * memory
            return f(gate, self.clip)

        admitted = opening(0, c)
        kept = 1 - admitted if self.input_forget else opening(2, c)
        c = kept * c + admitted * g(self._gate(gates, 3), self.clip)
        return [opening(1, c) * squash(c), c]


def _activations(
    kind: str, count: int, names: Names, alphas: Floats, betas: Floats
) -> list[list[_Activation]]:
    """Each direction's activations. They use up the alphas and betas in order, as far as they take them."""
    each = len(usual := _CELLS[kind][1])
    names = names or usual * count
    require(len(names) >= each * count, f"'activations' needs {each} names for each direction")
    supplies = iter(alphas or ()), iter(betas or ())
    found = []
    for name in map(str.lower, names):
        require(name in _ACTIVATIONS, f"{name!r} is not an activation; they are {', '.join(_ACTIVATIONS)}")
        found.append(_Activation(name, tuple(map(next, supplies, _ACTIVATIONS[name][1]))))
    return [found[start : start + each] for start in range(0, each * count, each)]


def _sweep(cell: _Cell, x: Data, states: Sequence[Data], lengths: Data, backwards: bool) -> Sequence[Data]:
    """One direction's last states, and then every `h`."""
    steps = x.shape[0]
    if dims.same(steps, 0):
        return [*states, xp.full((0, *states[0].shape), 0, x.dtype)]

    def turn(time: Dim, *old: Data) -> Turn:
        new = cell.step(x[time], *old)
        if lengths is None:
            return Turn(new, new[:1])
        live = lengths > (steps - 1 - time if backwards else time)
        return Turn([xp.where(live, *pair) for pair in zip(new, old)], [xp.where(live, new[0], 0)])

    x = xp.flip(x, 0) if backwards else x
    if isinstance(x, xp.Value) and cell.usual and lengths is None:
        *last, every = program.recurrent(cell.kind, x, cell.weights, cell.bias, states)
    else:
        *last, every = xp.loop(steps, states, turn)
    if lengths is not None:
        last = [xp.where(lengths > 0, state, 0) for state in last]
    return [*last, xp.flip(every, 0) if backwards else every]


def _are_all(lengths: Data, steps: Dim) -> bool:
    while lengths.step and (
        isinstance(lengths.step.primitive, View) or lengths.step.primitive.label == "cast"
    ):
        lengths = lengths.step.inputs[0]
    return lengths.known is not None and all(dims.same(each, steps) for each in lengths.known.flat)


def _layer(
    kind: str,
    inputs: Sequence[Data],
    states: Sequence[Data],
    activations: tuple[Names, Floats, Floats],
    clip: float | None,
    direction: Direction,
    hidden_size: int | None,
    batch_first: bool,
    peepholes: Data = None,
    input_forget: bool = False,
) -> Any:
    """A whole layer's outputs: every `h`, and then the last states."""
    x, w, r, bias, lengths = inputs
    dtype = x.dtype
    require(x.ndim == w.ndim == r.ndim == 3, "X, W and R must have three axes each")
    x = xp.widen(xp.moveaxis(x, 0, 1) if batch_first else x)
    count = 2 if direction == "bidirectional" else 1
    batch, hidden = x.shape[1], hidden_size or r.shape[2]
    width = _CELLS[kind][0] * hidden

    def checked(name: str, given: Data, *shape: Dim) -> Data:
        if given is None:
            return xp.full(shape, 0, x.dtype)
        message = f"{name} does not suit the batch, the directions, 'hidden_size' or the input's width"
        return xp.widen(xp.conform(given, shape, message))

    w, r = checked("W", w, count, width, x.shape[2]), checked("R", r, count, width, hidden)
    bias = checked("B", bias, count, 2 * width)
    peepholes = None if peepholes is None else checked("P", peepholes, count, 3 * hidden)
    if batch_first:
        states = [None if state is None else xp.moveaxis(state, 0, 1) for state in states]
    states = [checked("an initial state", state, count, batch, hidden) for state in states]
    if lengths is not None and is_streamed() and _are_all(lengths, x.shape[0]):
        lengths = None  # A stream does not know how long a whole sequence is.
    if lengths is not None:
        lengths = checked("sequence_lens", lengths, batch)
        require_all((lengths >= 0) & (lengths <= x.shape[0]), "sequence_lens is negative, or longer than X")
        lengths = lengths[:, None]

    sweeps = []
    for at, functions in enumerate(_activations(kind, count, *activations)):
        holes = None if peepholes is None else peepholes[at]
        cell = _Cell(kind, xp.moveaxis(r[at], 0, 1), bias[at, width:], functions, clip, holes, input_forget)
        projected = x @ xp.moveaxis(w[at], 0, 1) + bias[at, :width]
        backwards = direction == "reverse" or at == 1
        sweeps.append(_sweep(cell, projected, [state[at] for state in states], lengths, backwards))
    *last, every = zip(*sweeps)
    outputs = [xp.stack(every, 1), *(xp.stack(state, 0) for state in last)]
    return tuple(xp.cast(xp.moveaxis(y, -2, 0) if batch_first else y, dtype) for y in outputs)


@standard.formula
def RNN(
    x: Tensor[Float],
    w: Tensor[Float],
    r: Tensor[Float],
    bias: Tensor[Float] | None = None,
    sequence_lens: Tensor[np.int32] | None = None,
    initial_h: Tensor[Float] | None = None,
    *,
    activations: Names = None,
    activation_alpha: Floats = None,
    activation_beta: Floats = None,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: bool = False,
    output_sequence: bool = True,
) -> tuple[Tensor[Float], Tensor[Float]]:
    inputs, functions = (x, w, r, bias, sequence_lens), (activations, activation_alpha, activation_beta)
    return _layer("rnn", inputs, [initial_h], functions, clip, direction, hidden_size, layout)


@standard.formula
def GRU(
    x: Tensor[Float],
    w: Tensor[Float],
    r: Tensor[Float],
    bias: Tensor[Float] | None = None,
    sequence_lens: Tensor[np.int32] | None = None,
    initial_h: Tensor[Float] | None = None,
    *,
    linear_before_reset: bool = False,
    activations: Names = None,
    activation_alpha: Floats = None,
    activation_beta: Floats = None,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: bool = False,
    output_sequence: bool = True,
) -> tuple[Tensor[Float], Tensor[Float]]:
    inputs, functions = (x, w, r, bias, sequence_lens), (activations, activation_alpha, activation_beta)
    kind = "gru" if linear_before_reset else "gru_reset_first"
    return _layer(kind, inputs, [initial_h], functions, clip, direction, hidden_size, layout)


@standard.formula
def LSTM(
    x: Tensor[Float],
    w: Tensor[Float],
    r: Tensor[Float],
    bias: Tensor[Float] | None = None,
    sequence_lens: Tensor[np.int32] | None = None,
    initial_h: Tensor[Float] | None = None,
    initial_c: Tensor[Float] | None = None,
    peepholes: Tensor[Float] | None = None,
    *,
    input_forget: bool = False,
    activations: Names = None,
    activation_alpha: Floats = None,
    activation_beta: Floats = None,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: bool = False,
    output_sequence: bool = True,
) -> tuple[Tensor[Float], Tensor[Float], Tensor[Float]]:
    inputs, functions = (x, w, r, bias, sequence_lens), (activations, activation_alpha, activation_beta)
    states = [initial_h, initial_c]
    return _layer(
        "lstm", inputs, states, functions, clip, direction, hidden_size, layout, peepholes, input_forget
    )
