"""Sequences whose length may be symbolic, and what stands in for the functions that make them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cached_property, partial
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import SymInt, Tensor

from argand.pytorch import places
from argand.pytorch.bytecode import instruction, loop_variables
from argand.pytorch.nodes import Size
from argand.pytorch.sizes import fixed

LONG = 32
"""A loop of a fixed number of turns is written out if it has fewer."""


class Roller(NamedTuple):
    takes: Callable[[bool], bool]
    """Whether long sequences are ours, if of a fixed length or if not."""
    turns: Callable[[Sequence], Iterator[Any]]
    """Gives a `for` statement its turns."""
    redirect: Callable[[list[FrameType]], None]
    """Captures again, if that makes a frame call our `enumerate` and its like."""


ROLL: ContextVar[Roller | None] = ContextVar("roll", default=None)
"""Set while a module is captured."""


class Sequence:
    """Python's protocols, for a length and indices that may be symbolic."""

    __slots__ = ()
    length: Size
    item: Callable[[Size], Any]

    def __len__(self) -> int:
        return int(self.length)

    def __bool__(self) -> bool:
        return bool(self.length > 0)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            start, step, count = span(key, self.length)
            return Lazy(count, lambda index: self.item(start + step * index))
        key = key.item() if isinstance(key, Tensor) else key
        if fixed(self.length) is not None and not -self.length <= key < self.length:
            raise IndexError("index out of range")
        return self.item(key + self.length if key < 0 else key)

    def __reversed__(self) -> Any:
        return self[::-1]

    def __iter__(self) -> Iterator[Any]:
        if begun := getattr(self, "__dict__", {}).get("_iterator"):
            return begun
        roll, frame = ROLL.get(), sys._getframe(1)
        if frame.f_code is Tensor.__iter__.__code__ and frame.f_back:
            frame = frame.f_back
        # Whatever else iterates, such as `list` or `map`, keeps what it is given out of sight.
        if roll and is_long(self.length) and places.is_users(frame.f_code.co_filename):
            if instruction(frame) == "GET_ITER":
                return roll.turns(self)
            roll.redirect([frame])
        return self.each()

    def each(self, first: int = 0) -> Iterator[Any]:
        return (self.item(index) for index in range(first, len(self)))


class Lazy(Sequence):
    """Makes each item when it is asked for. It is also an iterator, as `zip` and `enumerate` are."""

    def __init__(self, length: Size, item: Callable[[Size], Any]) -> None:
        self.length, self.item = length, item

    def __next__(self) -> Any:
        return next(self._iterator)

    @cached_property
    def _iterator(self) -> Iterator[Any]:
        return self.each()


def span(key: slice, length: Size) -> tuple[Size, int, Size]:
    """A slice's first index, its step and its length."""
    step = 1 if key.step is None else int(key.step)
    low, high = (0, length) if step > 0 else (-1, length - 1)
    start, stop = (
        default
        if bound is None
        else torch.sym_max(bound + length, low)
        if bound < 0
        else torch.sym_min(bound, high)
        for bound, default in zip((key.start, key.stop), (low, high) if step > 0 else (high, low))
    )
    return start, step, _steps(start, stop, step)


def _steps(start: Size, stop: Size, step: Size) -> Size:
    distance, stride = (stop - start, step) if step > 0 else (start - stop, -step)
    return torch.sym_max((distance + stride - 1) // stride, 0)


def is_long(length: Size) -> bool:
    roll, count = ROLL.get(), fixed(length)
    return roll is not None and (count is None or count >= LONG) and roll.takes(count is not None)


def lazily(items: Any) -> Lazy | None:
    """A range, a tensor or a sequence of ours as a `Lazy`."""
    if isinstance(items, range):
        return Lazy(len(items), lambda index: items.start + items.step * index)
    if isinstance(items, Tensor) and items.ndim:
        return Lazy(items.shape[0], partial(items.select, 0))
    is_begun = "_iterator" in getattr(items, "__dict__", ()) if isinstance(items, Sequence) else True
    return None if is_begun else Lazy(items.length, items.item)


def _range(*args: Any) -> Any:
    numbers: list[Any] = [x.item() if isinstance(x, Tensor) else x for x in args]
    if any(isinstance(x, SymInt) and fixed(x) is None and is_long(x) for x in numbers):
        start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
        return Lazy(_steps(start, stop, step), lambda index: start + step * index)
    plain = range(*numbers)
    return lazily(plain) if instruction(sys._getframe(1), 1) == "GET_ITER" and is_long(len(plain)) else plain


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    items = lazily(iterable)
    if items is None or not is_long(items.length):
        return enumerate(iterable, start)
    return Lazy(items.length, lambda index: (start + index, items.item(index)))


def _zip(*iterables: Any, strict: bool = False) -> Any:
    columns = [items for items in map(lazily, iterables) if items is not None]
    if not columns or len(columns) < len(iterables) or not all(is_long(items.length) for items in columns):
        return zip(*iterables, strict=strict)
    length = columns[0].length
    for items in columns[1:]:
        if strict and items.length != length:
            raise ValueError("zip() arguments differ in length")
        length = torch.sym_min(length, items.length)
    return Lazy(length, lambda index: tuple(items.item(index) for items in columns))


def _reversed(sequence: Any) -> Any:
    items = lazily(sequence) if isinstance(sequence, range) else None
    return reversed(items if items is not None and is_long(items.length) else sequence)


BUILTINS: dict[str, Callable[..., Any]] = {
    "range": _range,
    "enumerate": _enumerate,
    "zip": _zip,
    "reversed": _reversed,
}


def redirect_long_loops() -> None:
    """Only its numbers tell of a plain `range`, so look for a frame that has been given a high one."""
    for frame in places.frames():
        # Before Python 3.12, a comprehension has a frame of its own, and is given its range.
        maker = frame.f_back if frame.f_code.co_name == "<listcomp>" and frame.f_back else frame
        is_suspect = not BUILTINS.keys().isdisjoint(maker.f_code.co_names)
        if (
            is_suspect
            and (roll := ROLL.get())
            and places.is_users(frame.f_code.co_filename)
            and _counts_high(frame)
        ):
            roll.redirect([maker])


def _counts_high(frame: FrameType) -> bool:
    counts = map(frame.f_locals.get, loop_variables(frame.f_code))
    return any(type(count) is int and count >= LONG // 2 for count in counts)
