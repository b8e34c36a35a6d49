"""Control flow: steps that hold blocks of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from argand.program.builder import Decline, Sizing, building, current, emit_many, require
from argand.program.graph import Block, Primitive, Value
from argand.program.movement import full, reshape
from argand.types import dims, dtypes, interrupt
from argand.types.dims import Dim, Symbol


@dataclass(frozen=True)
class If(Sizing):
    """Runs one of two blocks, by its only input, a bool scalar.

    Where the blocks' results differ in size, the step's result has one of `symbols` there. A block that
    can only fail ends in a `Check` that never holds, and has no outputs.
    """

    branches: tuple[Block, Block]
    """For true, then for false."""

    def blocks(self) -> tuple[Block, ...]:
        return self.branches


@dataclass(frozen=True)
class Loop(Primitive):
    """Runs `body` for each value of `index`, carrying values that start as the step's inputs.

    The body's outputs are the next carried values, then values to stack along a new first axis, and
    last, if `conditional`, a bool scalar that ends the loop when false. The step's results are the
    last carried values and the stacks. A conditional loop stacks nothing.
    """

    index: Symbol
    body: Block
    conditional: bool

    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(frozen=True)
class GrowingLoop(Loop, Sizing):
    """A loop whose carried values change in size. `symbols` are those sizes, in the body and in the results.

    `following` has a spare symbol for each, which a back end may use for the size in the next turn.
    """

    following: tuple[Symbol, ...]


class Turn(NamedTuple):
    """What one turn of a loop gives: values, or arrays for a loop over those."""

    carried: Sequence[Any]
    stacked: Sequence[Any] = ()
    proceed: Any = None


def branch(
    condition: Value, if_true: Callable[[], Sequence[Value]], if_false: Callable[[], Sequence[Value]]
) -> tuple[Value, ...]:
    """The results of one of two functions. A known condition costs nothing."""
    require(condition.dtype == dtypes.BOOL, "a condition must be bool")
    condition = reshape(condition, [])
    if condition.constant is not None:
        return tuple((if_true if condition.constant else if_false)())
    branches = _block_of(if_true), _block_of(if_false)
    working = [block.outputs for block in branches if block.outputs]
    if not working:
        raise Decline("neither branch can run on inputs of these shapes")
    if [(x.dtype, x.ndim) for x in working[0]] != [(x.dtype, x.ndim) for x in working[-1]]:
        raise Decline("the branches give different dtypes or ranks")
    inner = _symbols_set_in(branches)
    symbols: list[Symbol] = []

    def merged(left: Dim, right: Dim) -> Dim:
        if dims.same(left, right) and inner.isdisjoint(dims.symbols(left)):
            return left
        symbols.append(current().trace.symbol(dims.actual(left)))
        return symbols[-1].dim

    results = [(x.dtype, tuple(map(merged, x.shape, y.shape))) for x, y in zip(working[0], working[-1])]
    return emit_many(If(tuple(symbols), branches), [condition], results)


def _block_of(function: Callable[[], Sequence[Value]]) -> Block:
    with building() as block:
        try:
            block.outputs = tuple(function())
        except (ValueError, IndexError) as error:
            interrupt.pass_on(error)
            # A branch that is not taken often does not suit the shapes at hand.
            current().check(None, str(error))
    return block


def _symbols_set_in(blocks: Sequence[Block]) -> set[Symbol]:
    primitives = [step.primitive for block in blocks for step in block.walk()]
    return {symbol for sizing in primitives if isinstance(sizing, Sizing) for symbol in sizing.symbols}


def loop(count: Dim, initial: Sequence[Value], body: Callable[..., Turn]) -> tuple[Value, ...]:
    """Call `body(index, *carried)` up to `count` times, and give the last carried values, then the stacks.

    `index` is a dimension, so `x[index]` is a view. Carried values keep their dtypes and ranks.
    """
    if dims.same(count, 1):
        turn = body(0, *initial)
        return (*turn.carried, *(x[None] for x in turn.stacked))
    count = dims.maximum(count, 0)
    # With no turns, the body gives only its shapes, and an index with no range is never out of one.
    is_idle = dims.same(count, 0)
    index = current().trace.symbol(0, low=-dims.LARGEST * is_idle, extent=None if is_idle else count)
    shapes, growing = [list(x.shape) for x in initial], list[Symbol]()
    while True:
        with building() as block:
            block.inputs = tuple(Value(x.dtype, tuple(shape)) for x, shape in zip(initial, shapes))
            turn = body(index.dim, *block.inputs)
            proceed = turn.proceed
            if proceed is not None and proceed.constant is not None and proceed.constant.all():
                proceed = None
            block.outputs = (
                *turn.carried,
                *turn.stacked,
                *([] if proceed is None else [reshape(proceed, [])]),
            )
        changed = [
            (shape, axis)
            for shape, old, new in zip(shapes, block.inputs, turn.carried, strict=True)
            for axis in _changed_axes(old, new)
            if dims.symbols(shape[axis]).isdisjoint(growing)
        ]
        if is_idle or not changed:
            break
        for shape, axis in changed:  # The body is built again, for any size there.
            growing.append(current().trace.symbol())
            shape[axis] = growing[-1].dim
    varying = {index, *growing, *_symbols_set_in([block])}
    if turn.stacked and proceed is not None:
        raise Decline("a loop that may end early stacks a result of unknown length")
    if any(not varying.isdisjoint(dims.symbols(*x.shape)) for x in turn.stacked):
        raise Decline("a stacked result may change its shape between turns")
    results = [(x.dtype, x.shape) for x in block.inputs] + [
        (x.dtype, (count, *x.shape)) for x in turn.stacked
    ]
    if is_idle:
        return (*initial, *(full(shape, 0, dtype) for dtype, shape in results[len(initial) :]))
    is_conditional = proceed is not None
    if not growing:
        return emit_many(Loop(index, block, is_conditional), initial, results)
    following = tuple(current().trace.symbol() for _ in growing)
    return emit_many(GrowingLoop(tuple(growing), index, block, is_conditional, following), initial, results)


def _changed_axes(old: Value, new: Value) -> list[int]:
    if (new.dtype, new.ndim) != (old.dtype, old.ndim):
        raise Decline(f"a carried value changes from {old} to {new}")
    return [axis for axis in range(old.ndim) if not dims.same(old.shape[axis], new.shape[axis])]
