"""Answering PyTorch's questions about a loop's index, a symbol that stands for every turn at once.

An answer must hold in all the turns. Most conditions only rise or only fall with the index, so it is enough
that they hold in the first turn or in the last, and that is an ordinary assumption about sizes.
"""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

import sympy

from argand.pytorch import places
from argand.pytorch.internals import ShapeEnv, constrain_range
from argand.pytorch.loops.markers import Unrollable
from argand.pytorch.nodes import Size
from argand.pytorch.sizes import expression

MOST_PEELED = 8
"""How many turns at either end of a loop may differ from the rest. They are written out."""


@dataclass
class Doubts:
    """What a trial has shown of the turns that differ from the rest."""

    front: int = 0
    back: int = 0
    reason: Unrollable | None = None
    """Why leaving out turns at the ends would be no cure."""


class Assumer(Protocol):
    """What settles the questions that hold no index."""

    def on_example(self, term: sympy.Basic) -> Any: ...

    def steady_answer(self, condition: sympy.Basic) -> Any: ...

    def assume(self, condition: sympy.Basic) -> None: ...

    def insist_on_one(self, count: sympy.Basic) -> None: ...


class Indices:
    """Those of one capture."""

    def __init__(self, environment: ShapeEnv, assumer: Assumer) -> None:
        self.environment, self._assumer = environment, assumer
        self.local: set[sympy.Basic] = set()
        """The symbols that have a value only within a turn."""
        self._counts: dict[sympy.Symbol, sympy.Expr] = {}
        """Outer loops come first."""
        self._doubts: dict[sympy.Symbol, Doubts] = {}

    def __contains__(self, symbol: sympy.Basic) -> bool:
        return symbol in self._counts

    def add(self, index: Size, count: Size) -> None:
        constrain_range(index, min=0)
        turns = expression(count)
        # Inside a turn the count is positive, so its floor of zero says nothing.
        if type(turns).__name__ == "Max" and len(turns.args) == 2 and turns.args[0] == 0:
            turns = turns.args[1]
        self._counts[expression(index)] = turns

    @contextmanager
    def on_trial(self, index: Size) -> Iterator[Doubts]:
        """Meanwhile, a question with no one answer is noted and given the first turn's, and is no error."""
        self._doubts[symbol := expression(index)] = Doubts()
        try:
            yield self._doubts[symbol]
        finally:
            del self._doubts[symbol]

    def answer(self, term: Any, is_needed: bool) -> Any:
        """The value of a term in every turn, or `None`. If it is not needed, the asker can do without."""
        if not self._is_ours(term):
            return None
        if (answer := self._throughout(term, is_needed)) is not None or not is_needed:
            return answer
        what = "branches on its index" if _is_condition(term) else "needs its index as a plain number"
        if not (tried := [self._doubts[symbol] for symbol in term.free_symbols if symbol in self._doubts]):
            raise Unrollable(f"it {what}", places.current())
        for doubts in tried if not any(each.front or each.back for each in tried) else ():
            doubts.reason = doubts.reason or Unrollable(f"it {what}", places.current())
        return self._in_example(term)

    def has_turns(self, count: Size, least: int) -> bool:
        """Whether there are so many. An empty input is refused, and any other shortage is a branch."""
        smallest = expression(count).xreplace(dict.fromkeys(self.environment.backed_var_to_val, sympy.S.One))
        if least == 1 and smallest == 1:
            self._assumer.insist_on_one(expression(count))
            return True
        return bool(count >= least)

    def require_outside(self, condition: sympy.Basic, place: places.Place | None) -> None:
        """A file checks its assumptions before and after its loops, and not within them."""
        if not self.local.isdisjoint(condition.free_symbols):
            raise Unrollable("it assumes something of a number that a turn reads from a tensor", place)

    def _is_ours(self, term: Any) -> bool:
        """Whether a term holds an index, and no number from data but those that count the turns."""
        if self._counts.keys().isdisjoint(term.free_symbols):
            return False
        counting = {symbol for count in self._counts.values() for symbol in count.free_symbols}
        return all(s in self.environment.backed_var_to_val or s in self for s in term.free_symbols - counting)

    def _throughout(self, term: Any, is_needed: bool) -> Any:
        if (known := self.environment._maybe_evaluate_static(term)) is not None:
            return known
        if isinstance(term, sympy.And | sympy.Or):
            answers = [self._throughout(part, is_needed) for part in term.args]
            settled = type(term)(*(answer for answer in answers if answer is not None))
            return settled if None not in answers or settled != type(term)() else None
        if isinstance(term, sympy.Not):
            return None if (answer := self._throughout(term.args[0], is_needed)) is None else ~answer
        if not term.is_Relational:
            return None
        if self._counts.keys().isdisjoint(term.free_symbols):
            answer = self._in_example(term) if is_needed else self._assumer.steady_answer(term)
            if answer is not None:
                self._assumer.assume(term if answer else ~term)
            return answer
        if isinstance(term, sympy.Eq | sympy.Ne):
            apart = any(self._throughout(side(*term.args), is_needed) for side in (sympy.Gt, sympy.Lt))
            return sympy.sympify(isinstance(term, sympy.Ne)) if apart else None
        return self._by_its_ends(term, is_needed)

    def _by_its_ends(self, inequality: Any, is_needed: bool) -> Any:
        index = next(symbol for symbol in reversed(self._counts) if symbol in inequality.free_symbols)
        last = self._counts[index] - 1
        if direction := self._direction(inequality.gts - inequality.lts, index):
            tightest, loosest = (0, last)[::direction]
            for end, answer in ((tightest, sympy.true), (loosest, sympy.false)):
                there = _at(inequality, index, end)
                if self._in_example(there) == answer and self._throughout(there, is_needed) == answer:
                    return answer
        if direction and (doubts := self._doubts.get(index)) and (is_needed or _is_indexing()):
            if front := self._differing([_at(inequality, index, turn) for turn in range(MOST_PEELED + 1)]):
                doubts.front = max(doubts.front, front)
            else:
                ends = [_at(inequality, index, last - turn) for turn in range(MOST_PEELED + 1)]
                doubts.back = max(doubts.back, self._differing(ends))
        return None

    def _differing(self, conditions: list[Any]) -> int:
        """How many of the first differ from the last, if that one is the same at other sizes."""
        answers = [self._assumer.steady_answer(condition) for condition in conditions]
        return 0 if answers[-1] is None else answers.index(answers[-1])

    def _direction(self, term: Any, index: sympy.Symbol) -> int | None:
        """1 if a term never falls as the index rises, -1 if it never rises, and 0 if it stays."""
        moving = [part for part in term.args if index in part.free_symbols]
        if not moving:
            return int(term == index)
        directions, kind = {self._direction(part, index) for part in moving}, type(term).__name__
        if len(directions) > 1 or (direction := directions.pop()) is None:
            return None
        if kind in ("Add", "Min", "Max", "ToFloat"):
            return direction
        if (
            kind in ("Mul", "FloorDiv", "CleanDiv")
            and len(moving) == 1
            and (term.is_Mul or moving[0] == term.args[0])
        ):
            factor = sympy.Mul(*(part for part in term.args if part != moving[0]))
            bounds = self.environment.bound_sympy(factor)
            return direction if bounds.lower >= 0 else -direction if bounds.upper <= 0 else None
        return None

    def _in_example(self, term: Any) -> Any:
        """A term's value in the example's first turn."""
        return self._assumer.on_example(term.xreplace(dict.fromkeys(self._counts, sympy.S.Zero)))


def _at(term: Any, index: sympy.Symbol, turn: Any) -> Any:
    return term.xreplace({index: sympy.sympify(turn)})


def _is_condition(term: Any) -> bool:
    return bool(term.is_Relational or isinstance(term, sympy.logic.boolalg.BooleanFunction))


def _is_indexing() -> bool:
    """Whether PyTorch asks in order to index, which is plainer if no turn is cut short or wraps round."""
    askers = (frame.f_code.co_name for frame, _ in islice(traceback.walk_stack(None), 16))
    return not {"slice_forward", "meta_select"}.isdisjoint(askers)
