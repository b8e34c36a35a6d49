"""Runs that are made for the sake of their plans.

Only a run can tell the shapes that follow a NumPy node, and which guards on data hold.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Literal, TypeAlias

from argand.engine import signatures
from argand.engine.signatures import Signature

_Act: TypeAlias = Literal["general", "exact", "shared"]


class Rehearsal:
    def __init__(self) -> None:
        self._act: _Act = "general"
        self._reached: set[object] = set()
        self._seen: defaultdict[object, list[Signature]] = defaultdict(list)

    def begin(self, act: _Act) -> None:
        self._act, self._reached = act, set()

    def wish(self, engine: object, given: Signature, existing: Sequence[Signature]) -> Signature | None:
        """The signature of the plan that an engine should run now. With none, it does as in any request."""
        if engine in self._reached:  # A loop's body may meet a new shape in each turn.
            return None
        self._reached.add(engine)
        if self._act == "general":
            self._seen[engine].append(given)
            return None
        if self._act == "exact":
            return given
        seen = [given, *(each for each in self._seen[engine] if signatures.akin(each, given))]
        shared = signatures.narrowest(seen)
        as_narrow = (each for each in existing if signatures.breadth(each) <= signatures.breadth(shared))
        is_needless = any(all(signatures.serves(each, one) for one in seen) for each in as_narrow)
        return None if is_needless else shared


rehearsal: ContextVar[Rehearsal | None] = ContextVar("rehearsal", default=None)


def rehearse(runs: Sequence[Callable[[], object]]) -> None:
    """Give each engine that is reached its general plan, one for each run's shapes, and one for them all."""
    acts: list[_Act] = ["general", "exact", "shared"] if len(runs) > 1 else ["general", "exact"]
    token = rehearsal.set(current := Rehearsal())
    try:
        for act in acts:
            for run in runs:
                current.begin(act)
                run()
    finally:
        rehearsal.reset(token)
