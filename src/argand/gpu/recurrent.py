"""Recurrent layers as cuDNN takes them: with their input's projection, and their weights in one buffer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from argand.gpu.kernels.table import kernel
from argand.gpu.run import Run
from argand.program.builder import constant, emit_many
from argand.program.elementwise import Map
from argand.program.graph import Primitive, Program, Step, Value
from argand.program.layers import Recurrent
from argand.program.movement import Broadcast, Slice, flip
from argand.program.products import MatMul
from argand.program.rebuild import rebuild
from argand.types import dims
from argand.types.arrays import Array

_GATES = {"lstm": [0, 2, 3, 1], "gru": [1, 0, 2]}
"""PyTorch's gates, by their places in ONNX's order."""


@dataclass(frozen=True)
class RecurrentLayer(Primitive):
    """As `Recurrent`, for the inputs `sequence, parameters, *states`."""

    cell: str


def with_whole_layers(program: Program) -> Program:
    recurs = any(isinstance(step.primitive, Recurrent) for step in program.walk())
    return rebuild(program, _whole_layer) if recurs else program


def _whole_layer(step: Step, inputs: Sequence[Value]) -> Sequence[Value] | None:
    if not isinstance(step.primitive, Recurrent) or step.primitive.cell not in _GATES:
        return None
    projected, weights, bias, *states = inputs
    forwards = _unreversed(projected)
    match (projected if forwards is None else forwards).step:
        case Step(
            primitive=Map("add"),
            inputs=(Value(step=Step(primitive=MatMul(), inputs=(sequence, projection))), offset),
        ):
            found = [_shared(projection, 2), _shared(weights, 2), _shared(offset, 1), _shared(bias, 1)]
        case _:
            return None
    parameters = [array.T for array in found if array is not None]
    if len(parameters) < len(found) or not all(array.size for array in parameters):
        return None
    order = _GATES[step.primitive.cell]
    flat = np.concatenate([array.reshape(len(order), -1)[order].ravel() for array in parameters])
    return emit_many(
        RecurrentLayer(step.primitive.cell),
        [sequence if forwards is None else flip(sequence, 0), constant(flat), *states],
        [(value.dtype, value.shape) for value in step.outputs],
    )


def _unreversed(value: Value) -> Value | None:
    """What `value` is with its time reversed, if it was made so."""
    match value.step:
        case Step(primitive=Slice(region), inputs=(source,)) if region.steps == (-1, 1, 1):
            return source if dims.same_shape(source.shape, value.shape) else None
    return None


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
    if layer.cell == "lstm":
        every, *last = torch.lstm(sequence, initial, parameters, *settings)
    else:
        every, *last = torch.gru(sequence, initial[0], parameters, *settings)
    return (*(state[0] for state in last), every)
