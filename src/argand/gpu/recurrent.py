"""Recurrent layers as cuDNN takes them: with their input's projection, and their weights in one buffer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from argand.gpu.library.table import kernel
from argand.gpu.run import Run
from argand.gpu.settings import recurrences
from argand.program.builder import constant, emit_for
from argand.program.graph import Primitive, Program, Step, Value
from argand.program.layers import Recurrent
from argand.program.movement import Broadcast, Slice, flip
from argand.program.patterns import Op, Var, refuse_unless, rewrite, rule
from argand.types import dims
from argand.types.arrays import Array

_GATES = {"lstm": [0, 2, 3, 1], "gru": [1, 0, 2]}
"""PyTorch's gates, by their places in ONNX's order."""


@dataclass(frozen=True)
class RecurrentLayer(Primitive):
    """As `Recurrent`, for the inputs `sequence, parameters, *states`."""

    cell: str


def with_whole_layers(program: Program) -> Program:
    return rewrite(program, _recurrent_layer) if program.holds(Recurrent) else program


_PROJECTED = Op("MatMul", Var("x"), Var("projection")) + Var("offset")
_EITHER_WAY = _PROJECTED | Op("Slice", _PROJECTED, name="flipped")
_OPERANDS = _EITHER_WAY, Var("weights"), Var("bias"), Var("h")
_PARAMETERS = {"projection": 2, "weights": 2, "offset": 1, "bias": 1}


@rule(Op("Recurrent", *_OPERANDS, name="step"), Op("Recurrent", *_OPERANDS, Var("c"), name="step"))
def _recurrent_layer(step: Step, x: Value, flipped: Step | None = None, **given: Value) -> Sequence[Value]:
    assert isinstance(step.primitive, Recurrent)
    refuse_unless(step.primitive.cell in _GATES, "cuDNN has no such cell")
    refuse_unless(dims.same_shape(x.shape[:-1], step.inputs[0].shape[:-1]), "its input is broadcast")
    if flipped:
        assert isinstance(flipped.primitive, Slice)
        region, whole = flipped.primitive.region, flipped.inputs[0].shape
        refuse_unless(region.steps == (-1, 1, 1) and dims.same_shape(region.shape, whole), "it takes a part")
    found = [_shared(given.pop(name), rank) for name, rank in _PARAMETERS.items()]
    parameters = [array.T for array in found if array is not None and array.size]
    refuse_unless(len(parameters) == len(found), "its weights are not constant")
    order = _GATES[step.primitive.cell]
    flat = np.concatenate([array.reshape(len(order), -1)[order].ravel() for array in parameters])
    inputs = [flip(x, 0) if flipped else x, constant(flat), *given.values()]  # The states are left.
    return emit_for(step, RecurrentLayer(step.primitive.cell), inputs)


def _shared(value: Value, rank: int) -> Array | None:
    """The constant on the last `rank` axes that the value repeats along the others, if it does."""
    shape = value.shape[-rank:]
    if value.step and isinstance(value.step.primitive, Broadcast):
        value = value.step.inputs[0]
    array = value.constant
    if array is None or not array.size or not dims.is_static(shape):
        return None
    if any(size > 1 and stride for size, stride in zip(array.shape[:-rank], array.strides)):
        return None
    return np.broadcast_to(array[(0,) * (array.ndim - rank)], [dims.hint(size) for size in shape])


@kernel(RecurrentLayer)
def _layer(
    layer: RecurrentLayer, step: Step, run: Run, sequence: Tensor, flat: Tensor, *states: Tensor
) -> tuple[Tensor, ...]:
    if not sequence.numel():
        return (*states, sequence.new_empty(run.sizes(step.outputs[-1].shape)))
    features, hidden = sequence.shape[-1], states[0].shape[-1]
    width = len(_GATES[layer.cell]) * hidden
    projection, weights, *biases = flat.split([width * features, width * hidden, width, width])
    parameters = [projection.view(width, features), weights.view(width, hidden), *biases]
    initial = [state.unsqueeze(0).contiguous() for state in states]
    # With biases; one layer; no dropout; not training; one direction; time first.
    settings = (True, 1, 0.0, False, False, False)
    with recurrences(run.tf32):
        if layer.cell == "lstm":
            every, *last = torch.lstm(sequence, initial, parameters, *settings)
        else:
            every, *last = torch.gru(sequence, initial[0], parameters, *settings)
    return (*(state[0] for state in last), every)
