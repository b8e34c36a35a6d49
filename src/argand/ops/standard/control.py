"""Operators that pass values on or run subgraphs."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from argand import native as xp
from argand.native import Value
from argand.ops.annotations import Subgraph, Tensor
from argand.ops.domains import standard
from argand.types import dims, dtypes, interrupt
from argand.types.dims import Dim
from argand.types.specs import Spec, dtype_of, shape_of


@standard.formula
def Identity(x: Any | None) -> Any | None:
    return x


@standard.op
def If(condition: Tensor[np.bool_], *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Any, ...]:
    return tuple((then_branch if _only(condition, "the condition") else else_branch)())


@If.lower
def _if(condition: Value, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Value, ...]:
    return xp.branch(condition, lambda: _tensors(then_branch()), lambda: _tensors(else_branch()))


def _tensors(values: Sequence[Any]) -> Sequence[Value]:
    if not all(isinstance(value, Value) for value in values):
        raise xp.Decline("a sequence or an empty optional passes through control flow")
    return values


def _only(x: Tensor, what: str) -> Any:
    if x.size != 1:
        raise ValueError(f"{what} has {x.size} elements, and should have one")
    return x.item()


def _stacked(turns: Sequence[Sequence[Any]], specs: Sequence[Spec | None]) -> list[Tensor]:
    """What each turn gave, joined output by output. With no turns, only declarations tell the types."""
    if not turns:
        return [_no_turns(spec) for spec in specs]
    for at, items in enumerate(zip(*turns)):
        if len({item.shape for item in items}) > 1:
            raise ValueError(f"scan output {at} changes its shape from one turn to another")
    return [np.stack(items) for items in zip(*turns)]


def _no_turns(spec: Spec | None) -> Tensor:
    dtype = dtype_of(spec)
    shape = [0, *(size if isinstance(size, int) else 0 for size in shape_of(spec) or ())]
    return np.empty(shape, dtypes.FLOAT32 if dtype is None else dtype)


def _counters(body: Subgraph, turn: Dim, carried: int) -> list[Any]:
    """A body's first two inputs. Like ORT, give a vector of one to a body that declares that."""
    xp.require(len(body.inputs) == carried + 2, f"the body should have {carried + 2} inputs")
    xp.require(len(body.outputs) > carried, f"the body should have at least {carried + 1} outputs")
    shapes = [[1] if shape_of(spec) else [] for spec in body.inputs[:2]]
    return [xp.reshape(xp.constant(turn, np.int64), shapes[0]), xp.full(shapes[1], True, np.bool_)]


@standard.op
def Loop(
    limit: Tensor[np.int64] | None = None,
    condition: Tensor[np.bool_] | None = None,
    *initial: Any | None,
    body: Subgraph,
) -> tuple[Any, ...]:
    """As in ORT, the body's condition can end the loop even if the node is given none."""
    carried, stacks = list(initial), []
    proceed = condition is None or _only(condition, "the condition")
    for turn in itertools.count() if limit is None else range(_only(limit, "the trip count")):
        if not proceed:
            break
        interrupt.check()
        verdict, *results = body(*_counters(body, turn, len(carried)), *carried)
        proceed, carried = _only(verdict, "the body's condition"), results[: len(carried)]
        if scanned := results[len(carried) :]:
            stacks.append(scanned)
    return (*carried, *_stacked(stacks, body.outputs[1 + len(carried) :]))


@Loop.lower
def _loop(limit: Value | None, condition: Value | None, *initial: Value, body: Subgraph) -> tuple[Value, ...]:
    count = xp.constant(dims.LARGEST) if limit is None else xp.reshape(limit, [])
    if condition is not None:
        count = xp.where(xp.reshape(condition, []), count, 0)

    def turn(index: Dim, *carried: Value) -> xp.Turn:
        verdict, *results = _tensors(body(*_counters(body, index, len(carried)), *carried))
        return xp.Turn(results[: len(carried)], results[len(carried) :], verdict)

    return xp.loop(dims.minimum(xp.sizes(count)[0], dims.LARGEST), _tensors(initial), turn)


def _each(values: Sequence[int] | None, count: int, name: str) -> Sequence[int]:
    if values and len(values) != count:
        raise ValueError(f"{name} lists {len(values)} values, and should list {count}")
    return values or [0] * count


def _split(inputs: Sequence[Any], scanned: int) -> tuple[Sequence[Any], Sequence[Any]]:
    """The states, and the sequences."""
    if not 1 <= scanned <= len(inputs):
        raise ValueError(f"num_scan_inputs is {scanned}, and should be from 1 to {len(inputs)}")
    return inputs[:-scanned], inputs[-scanned:]


def _walk_arrays(body: Subgraph, states: Sequence[Tensor], sequences: Sequence[Tensor]) -> Sequence[Tensor]:
    stacks = []
    for turn in range(len(sequences[0])):
        interrupt.check()
        results = body(*states, *(x[turn, ...] for x in sequences))
        states = results[: len(states)]
        stacks.append(results[len(states) :])
    return (*states, *_stacked(stacks, body.outputs[len(states) :]))


def _walk_values(body: Subgraph, states: Sequence[Value], sequences: Sequence[Value]) -> Sequence[Value]:
    def turn(index: Dim, *carried: Value) -> xp.Turn:
        results = body(*carried, *(x[index] for x in sequences))
        return xp.Turn(results[: len(carried)], results[len(carried) :])

    return xp.loop(sequences[0].shape[0], states, turn)


@standard.formula(since=9)
def Scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None = None,
    scan_input_directions: Sequence[int] | None = None,
    scan_output_axes: Sequence[int] | None = None,
    scan_output_directions: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    """Turn every sequence to run forwards along its first axis, walk them, and turn the results back."""
    states, given = _split(inputs, num_scan_inputs)
    given = [xp.moveaxis(x, axis, 0) for x, axis in zip(given, _each(scan_input_axes, len(given), "axes"))]
    sequences = []
    for x, backwards in zip(given, _each(scan_input_directions, len(given), "directions")):
        x = xp.conform(x, (given[0].shape[0], *x.shape[1:]), "the scan inputs differ in length")
        sequences.append(xp.flip(x, 0) if backwards else x)
    walk: Any = _walk_values if isinstance(sequences[0], Value) else _walk_arrays
    results = walk(body, states, sequences)
    stacks = results[len(states) :]
    axes = _each(scan_output_axes, len(stacks), "scan_output_axes")
    directions = _each(scan_output_directions, len(stacks), "scan_output_directions")
    return (
        *results[: len(states)],
        *(
            xp.moveaxis(xp.flip(y, 0) if back else y, 0, axis)
            for y, axis, back in zip(stacks, axes, directions)
        ),
    )


@standard.op(since=8)
def Scan_8(
    lengths: Tensor[np.int64] | None,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    """One scan for each item of a batch. The outputs of a short item end in zeros."""
    states, sequences = _split(inputs, num_scan_inputs)
    batch, longest = sequences[0].shape[:2]
    lengths = np.full(batch, longest) if lengths is None else lengths
    if lengths.shape != (batch,) or not ((lengths >= 1) & (lengths <= longest)).all():
        raise ValueError(f"sequence_lens needs {batch} lengths, each from 1 to {longest}")
    rows = []
    for row, length in enumerate(lengths):
        items = [*(x[row, ...] for x in states), *(x[row, :length] for x in sequences)]
        results = Scan(*items, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)
        padded = [
            np.pad(y, [(0, longest - length)] + [(0, 0)] * (y.ndim - 1)) for y in results[len(states) :]
        ]
        rows.append([*results[: len(states)], *padded])
    return tuple(_stacked(rows, body.outputs))
