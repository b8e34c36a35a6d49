"""Adding steps to the block being built, with folding, sharing of repeats, and guards."""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from argand.program.graph import Array, Block, Primitive, Step, Value
from argand.types import dims, dtypes, limits
from argand.types.dims import Condition, Dim, Shape, Symbol, Symbolic
from argand.types.dtypes import DType

SMALL = 64
"""Up to this many elements, a tensor may hold symbolic values, and equal constants are shared."""

_GUESS = 64
"""The hint for a size that no run has shown yet."""


class Decline(Exception):
    """Raised by a lowering that has no native form for this use. The NumPy kernel runs instead."""


@dataclass(frozen=True, eq=False)
class Check(Primitive):
    """Stops the run unless the condition holds.

    A guard has no message: it is an assumption, and another plan may serve. A check with a message
    is a requirement, and the input is at fault.
    """

    condition: Condition | None
    """`None` never holds."""
    message: str | None

    __eq__ = object.__eq__
    __hash__ = object.__hash__


@dataclass(frozen=True)
class Sizing(Primitive):
    """A primitive that gives values to symbols, and so stays even if its outputs are unread."""

    symbols: tuple[Symbol, ...]


class Hosting(enum.Enum):
    """Where a program will run, if it may call C++ operators there."""

    SESSION = enum.auto()
    LIBRARY = enum.auto()


@dataclass
class Trace:
    """What all the blocks of one program share while it is built."""

    observed: Mapping[str, int | None] = field(default_factory=dict)
    """The values that earlier runs gave to symbols. One that had several, as a loop's may, has `None`."""
    samples: dict[Value, Array] = field(default_factory=dict)
    """What the small inputs hold in the run being planned."""
    origin: str = ""
    serials: Iterator[int] = field(default_factory=itertools.count)
    is_frugal: bool = False
    """Whether a few plans, all made beforehand, must serve every size."""
    is_streamed: bool = False
    """Whether it is for `argand.streaming`, which wants every axis whole and every size a formula."""
    hosting: Hosting | None = None
    donated: Collection[Value] = ()
    """The inputs whose memory their outputs may take over."""

    def symbol(self, guess: int = _GUESS, low: int = 0, extent: Dim | None = None) -> Symbol:
        """A new symbol whose value is set while the program runs."""
        symbol = Symbol("d", 0, low, extent, next(self.serials))
        seen = self.observed.get(symbol.key)
        symbol.hint = min(max(guess if seen is None else seen, low), dims.LARGEST)
        return symbol

    def refutes(self, condition: Condition | None) -> bool:
        """Whether a condition is false in the run being planned, and not merely by a guess."""
        return condition is not None and self.knows(condition.dim) and not condition.holds()

    def knows(self, dim: Dim) -> bool:
        """Whether its actual value is more than a guess."""
        return all(
            each.extent is None and self.observed.get(each.key) is not None for each in dims.symbols(dim)
        )

    def is_unsteady(self, dim: Dim) -> bool:
        return any(self.observed.get(symbol.key, 0) is None for symbol in dims.symbols(dim))


class Builder:
    def __init__(self, trace: Trace, parent: Builder | None) -> None:
        self.trace, self.parent = trace, parent
        self.block = Block()
        self.seen: dict[Hashable, Any] = {}

    def recall(self, key: Hashable) -> Any:
        found = self.seen.get(key)
        return self.parent.recall(key) if found is None and self.parent else found

    def check(self, condition: Condition | None, message: str | None = None) -> None:
        if (
            self.parent
            and message is None
            and condition is not None
            and self.trace.is_unsteady(condition.dim)
        ):
            raise Decline("what it must assume of a size changes from turn to turn")
        if message is None and self.trace.refutes(condition):
            message = "the shapes do not agree"  # As a guard it would fail, and so would each plan after it.
        if not self.recall(key := (Check, condition)):
            self.seen[key] = True
            self.block.steps.append(Step(Check(condition, message), (), (), self.trace.origin))

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """If the body fails, withdraw its requirements. Its guards stay, to say when it fails again.

        It also fails if the inputs at hand break a requirement, so that no plan is tuned for nonsense.
        """
        start = len(self.block.steps)
        try:
            yield
            for step in self.block.steps[start:]:
                if isinstance(check := step.primitive, Check) and self.trace.refutes(check.condition):
                    raise ValueError(check.message)
        except Exception:
            for step in self.block.steps[start:]:
                if isinstance(check := step.primitive, Check) and check.message is not None:
                    self.block.steps.remove(step)
                    del self.seen[Check, check.condition]
                    if check.condition is not None and not check.condition.holds():
                        self.check(check.condition.negated())
            raise


_current: ContextVar[Builder | None] = ContextVar("builder", default=None)


def current() -> Builder:
    builder = _current.get()
    if builder is None:
        raise RuntimeError("native functions can be called only inside an operator's lowering")
    return builder


is_building = _current.get
"""True while a program is built. Every function of a NumPy kernel asks, so it is no function of its own."""


@contextmanager
def suspended() -> Iterator[None]:
    """Let NumPy kernels run in the midst of building a program, and add nothing to it."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def building(trace: Trace | None = None) -> Iterator[Block]:
    """Collect steps into a block: a program if given a trace, and otherwise one inside the current block."""
    builder = Builder(trace, None) if trace else Builder(current().trace, current())
    token = _current.set(builder)
    try:
        with dims.recording_guards(builder.check):
            yield builder.block
    finally:
        _current.reset(token)


def require(condition: bool | Condition, message: str) -> None:
    """State what valid input must satisfy. If that depends on sizes, every run checks it."""
    if isinstance(condition, Condition):
        current().check(condition, message)
    elif not condition:
        raise ValueError(message)


def usually(condition: bool | Condition, message: str) -> bool:
    """Decide a condition that only odd input breaks. Where plans are few, it is required instead."""
    if is_frugal():
        require(condition, message)
        return True
    return bool(condition)


def is_frugal() -> bool:
    """See `Trace.is_frugal`."""
    builder = is_building()
    return builder is not None and builder.trace.is_frugal


def is_streamed() -> bool:
    """See `Trace.is_streamed`."""
    builder = is_building()
    return builder is not None and builder.trace.is_streamed


def is_donated(x: object) -> bool:
    """See `Trace.donated`."""
    return isinstance(x, Value) and x in current().trace.donated


def assume(condition: bool | Condition) -> None:
    """Guard on a condition, whatever the actual sizes say of it."""
    if isinstance(condition, Condition):
        current().check(condition)
    elif not condition:
        raise ValueError("the shapes do not agree")


def constant(contents: Any, dtype: Any = None) -> Value:
    """A value whose contents are known: an array, a number, or (nested lists of) dimensions."""
    array = np.asarray(contents)
    if array.dtype == object and any(isinstance(item, Symbolic) for item in array.flat):
        dtype = dtypes.INT64 if dtype is None else np.dtype(dtype)
        if dtype not in (dtypes.INT64, dtypes.INT32):
            from argand.program.elementwise import cast

            return cast(constant(array), dtype)
        key: Hashable = (dtype, array.shape, tuple(array.flat))
    else:
        if array.dtype == object and dtype is None:
            array = np.array(array.tolist())
        with np.errstate(all="ignore"):
            array = array if dtype is None else array.astype(dtype, copy=False)
        dtype = array.dtype
        if array.size > SMALL or array.dtype == object:
            return Value(dtype, array.shape, array)
        key = (dtype, array.shape, array.tobytes())
    builder = current()
    if (shared := builder.recall(key)) is None:
        shared = builder.seen[key] = Value(dtype, array.shape, array)
    return shared


def emit(primitive: Primitive, inputs: Sequence[Value], dtype: DType, shape: Iterable[Dim]) -> Value:
    """Add a step with one result."""
    return emit_many(primitive, inputs, [(dtype, tuple(shape))])[0]


def emit_many(
    primitive: Primitive, inputs: Sequence[Value], results: Sequence[tuple[DType, Shape]]
) -> tuple[Value, ...]:
    outputs = tuple(Value(dtype, _checked(shape, dtype)) for dtype, shape in results)
    if len(outputs) == 1 and (folded := _fold(primitive, inputs, outputs[0])) is not None:
        return (constant(folded, outputs[0].dtype),)
    for value in (*inputs, *outputs):
        if value.dtype not in dtypes.NATIVE:
            raise Decline(f"{dtypes.name(value.dtype)} has no native form")
    builder = current()
    key = (primitive, *inputs, *((value.dtype, value.shape) for value in outputs))
    if (earlier := builder.recall(key)) is not None:
        return earlier
    step = Step(primitive, tuple(inputs), outputs, builder.trace.origin)
    for value in outputs:
        value.step = step
    builder.block.steps.append(step)
    builder.seen[key] = outputs
    return outputs


def emit_for(step: Step, primitive: Primitive, inputs: Sequence[Value]) -> tuple[Value, ...]:
    """Add a step whose results are like those of one in another program."""
    return emit_many(primitive, inputs, [(value.dtype, value.shape) for value in step.outputs])


def sized_at(block: Block) -> dict[Symbol, int]:
    """The place of the step that sets each symbol."""
    primitives = enumerate(step.primitive for step in block.steps)
    return {symbol: at for at, each in primitives if isinstance(each, Sizing) for symbol in each.symbols}


def _checked(shape: Shape, dtype: DType) -> Shape:
    shape = tuple(map(dims.as_dim, shape))
    if len(shape) > limits.RANK:
        raise ValueError(f"rank {len(shape)} is past the limit of {limits.RANK}")
    for size in shape:
        if dims.interval(size)[0] < 0:  # The quick test settles nearly all.
            require(size >= 0, "a size is negative")
    if math.prod(size or 1 for size in shape if isinstance(size, int)) * dtype.itemsize > limits.TENSOR_BYTES:
        raise MemoryError(f"a tensor of shape {list(shape)} is past the limit of {limits.TENSOR_BYTES} bytes")
    return shape


def _fold(primitive: Primitive, inputs: Sequence[Value], result: Value) -> Array | None:
    known = [value.known for value in inputs if value.known is not None]
    if len(known) < len(inputs) or not dims.is_static(result.shape):
        return None
    size = dims.hint(result.size)
    if size > SMALL and any(array.dtype == object for array in known):
        return None
    growth = size - sum(footprint(array) for array in known)
    if growth * result.dtype.itemsize > limits.FOLDED_BYTES:
        return None
    with np.errstate(all="ignore"):
        return primitive.fold(result, *known)


def footprint(array: Array) -> int:
    """The number of elements that an array holds, not counting those that broadcasting repeats."""
    return compact(array).size


def compact(array: Array) -> Array:
    """`array`, with size 1 on each axis that only repeats."""
    return array[(..., *(slice(0, 1) if stride == 0 else slice(None) for stride in array.strides))]


def prune(block: Block) -> Block:
    """Drop the steps whose results nothing reads."""
    needed = set(block.outputs)
    kept = []
    for step in reversed(block.steps):
        if isinstance(step.primitive, Check | Sizing) or not needed.isdisjoint(step.outputs):
            for inner in step.primitive.blocks():
                prune(inner)
            needed.update(step.reads())
            kept.append(step)
    block.steps = kept[::-1]
    return block
