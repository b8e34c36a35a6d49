"""Which loops of one export are rolled, and what becomes of one that cannot be."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FrameType
from typing import Any, TypeVar

from argand.pytorch import places
from argand.pytorch.bytecode import instruction
from argand.pytorch.loops.indices import MOST_PEELED, Indices
from argand.pytorch.loops.markers import Unrollable
from argand.pytorch.loops.sequences import ROLL, Roller, Sequence
from argand.pytorch.loops.turns import Turn, Unsettled
from argand.pytorch.sizes import fixed
from argand.types.errors import ArgandError

Result = TypeVar("Result")

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Rolling:
    """It outlives a capture. A loop that spoils one is written out in the next, turn by turn."""

    def __init__(self) -> None:
        self._written_out: set[places.Place | None] = set()
        self._spoilt: list[tuple[places.Place | None, bool]] = []
        """The loops left within a turn of ours, innermost first, and whether each is of a fixed length."""
        self._taken: set[bool] = set()
        self._left: set[bool] = set()
        """By whether their length is fixed: the sequences that were made ours, and that no longer are."""
        self._obstacle: Unrollable | None = None
        """Why a loop of a dynamic length is written out."""

    def retreating(self, attempt: Callable[[], Result]) -> Result:
        """Attempt an export, with fewer loops rolled after each failure."""
        blame = None
        while True:
            try:
                result = attempt()
            except ArgandError as error:
                if self._spoilt:
                    place, is_fixed = self._spoilt[0]
                    self._written_out.add(place)
                elif self._taken - self._left:
                    self._left.add(is_fixed := max(self._taken - self._left))
                else:
                    raise (blame or error) from (blame or error).__cause__
                if not is_fixed:  # If writing it out fails too, that is for a reason that tells less.
                    blame = blame or self._obstacle or error
            else:
                if cause := blame or self._obstacle:
                    warnings.warn(f"the file refuses some lengths, as {cause}", stacklevel=3)
                return result

    @contextmanager
    def applied(self, indices: Indices, redirect: Callable[[list[FrameType]], None]) -> Iterator[None]:
        self._spoilt = []
        with ExitStack() as cleanup:
            roller = Roller(self._takes, partial(self._turns, indices, cleanup), redirect)
            cleanup.callback(ROLL.reset, ROLL.set(roller))
            yield
        if self._spoilt:
            raise Unrollable("it ends early", self._spoilt[0][0])

    def _takes(self, is_fixed: bool) -> bool:
        self._taken.add(is_fixed)
        return is_fixed not in self._left

    def _turns(self, indices: Indices, cleanup: ExitStack, items: Sequence) -> Iterator[Any]:
        frame, place, is_fixed = sys._getframe(1), places.current(), fixed(items.length) is not None
        try:
            done, obstacle = (
                (0, None)
                if place in self._written_out
                else (yield from _rolled(items, frame, indices, cleanup))
            )
        except BaseException:
            self._spoilt.append((place, is_fixed))
            raise
        if done is not None:
            self._written_out.update([place] if is_fixed else [])
            self._obstacle = self._obstacle or (None if is_fixed else obstacle)
            yield from items.each(done)


def _rolled(
    items: Sequence, frame: FrameType, indices: Indices, cleanup: ExitStack
) -> Generator[Any, None, tuple[int | None, Unrollable | None]]:
    """Yields a loop's turns. If the rest must be written out, returns how many are done, and any obstacle."""
    if frame.f_code.co_flags & _SUSPENDS or instruction(frame) != "FOR_ITER":
        return 0, Unrollable("it is in a generator, whose reader export cannot see. Make a list")
    front = back = 0
    while True:
        turn, rest = Turn(frame, items.length - front - back, indices, front), partial(_item, items, front)
        cleanup.callback(turn.release)
        try:
            doubts = yield from turn.tried(rest)
            more, obstacle = (doubts.front, doubts.back), doubts.reason
        except Unrollable as error:
            more, obstacle = (isinstance(error, Unsettled), 0), error
        if not any(more) and not obstacle:
            break
        if not any(more) or max(front + more[0], back + more[1]) > MOST_PEELED:
            obstacle = obstacle or Unrollable("too many of its turns differ from the rest")
        elif not indices.has_turns(items.length, front + back + sum(more)):
            obstacle = None  # That was a branch, and a longer input takes its other side.
        else:
            yield from map(rest, range(more[0]))
            front, back = front + more[0], back + more[1]
            continue
        if turn.has_written and obstacle and fixed(items.length) is not None:
            raise obstacle  # What was known of those tensors is lost, so it is written out from the start.
        return front, obstacle
    yield from turn.traced(rest)
    for distance in range(back, 0, -1):
        yield items.item(items.length - distance)
    return None, None


def _item(items: Sequence, first: int, index: Any) -> Any:
    return items.item(first + index)
