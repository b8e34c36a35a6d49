"""Searching the sizes around the example's for some at which a condition turns out otherwise."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import sympy

from argand.pytorch.dynamic import Axis, families
from argand.pytorch.internals import SYMPY_INTERP, PythonPrinter

_SMALLER, _LARGER = 4, 8
"""By these factors a size may differ from the example's, and still be near it."""

_SMALL = 16
"""An axis that is no longer, as a batch or a cache often is, may well be given a size of 0 or 1."""

_EVERY_STEP = 2048
"""Up to this far from the example every size is tried, so that a multiple of any usual hop is found."""


class Nearby:
    def __init__(self, symbols: Mapping[Axis, sympy.Basic], example: Mapping[Axis, int]) -> None:
        self._symbols, self._example = symbols, example

    def holds(self, condition: sympy.Basic, sizes: Mapping[Axis, int]) -> bool | None:
        """`None` if the sizes of the input do not settle it."""
        if not self.settles(condition):
            return None
        try:
            return bool(_compiled(condition, tuple(self._symbols.values()))(*map(sizes.get, self._symbols)))
        except (ArithmeticError, ValueError):  # As the logarithm of 0 does. The module would fail too.
            return None

    def holds_when_small(self, condition: sympy.Basic) -> bool:
        """Whether it holds with any of its sizes at 0, 1 or 2."""
        axes = [axis for axis, symbol in self._symbols.items() if symbol in condition.free_symbols]
        choices = [[*filter(axis.allows, range(3)), self._example[axis]] for axis in axes]
        return all(
            self.holds(condition, {**self._example, **dict(zip(axes, sizes))}) is not False
            for sizes in itertools.product(*choices)
        )

    def settles(self, condition: sympy.Basic) -> bool:
        return condition.free_symbols <= set(self._symbols.values())

    def breaking(
        self, condition: sympy.Basic, keeping: Sequence[sympy.Basic] = (), with_edges: bool = False
    ) -> dict[Axis, int] | None:
        """Sizes at which a condition fails while the others hold, if there are any.

        Twice and half the example's come first, since a module that needs a multiple takes those.
        `with_edges` allows sizes of 0 and 1.
        """
        if not self.settles(condition):
            return None
        keeping = list(filter(self.settles, keeping))
        groups = families(list(self._symbols))
        involved = [x for x in groups if not condition.free_symbols.isdisjoint(map(self._symbols.get, x))]
        for moved in [*involved, *([list(self._symbols)] if groups[1:] else [])]:
            for sizes in self._around(moved, with_edges):
                if self.holds(condition, sizes) is False and all(
                    self.holds(other, sizes) for other in keeping
                ):
                    return sizes
        return None

    def _around(self, moved: Sequence[Axis], with_edges: bool) -> Iterator[dict[Axis, int]]:
        smallest = min(self._example[axis] // axis.scale for axis in moved)
        least = 0 if with_edges and smallest <= _SMALL else max(smallest // _SMALLER, 2)
        low, high = least - smallest, max(smallest, 1) * _LARGER - smallest
        close = (sign * step for step in range(1, min(high, _EVERY_STEP) + 1) for sign in (1, -1))
        far = (round(smallest * 2 ** (eighth / 8)) - smallest for eighth in sorted(range(-16, 25), key=abs))
        for step in itertools.chain([smallest, -smallest // 2], close, far):
            sizes = {axis: self._example[axis] + step * axis.scale for axis in moved}
            if low <= step <= high and all(axis.allows(size) for axis, size in sizes.items()):
                yield {**self._example, **sizes}


@lru_cache(1024)
def _compiled(condition: sympy.Basic, symbols: tuple[sympy.Basic, ...]) -> Callable[..., Any]:
    """SymPy's own substitution is a thousand times slower. The text holds only symbols and numbers."""
    parameters = [sympy.Symbol(f"size{at}", integer=True, nonnegative=True) for at in range(len(symbols))]
    text = PythonPrinter().doprint(condition.xreplace(dict(zip(symbols, parameters))))
    return eval(f"lambda {', '.join(map(str, parameters))}: {text}", dict(SYMPY_INTERP))
