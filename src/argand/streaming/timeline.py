"""How a program's sizes go with the lengths of its signals.

Sizes are formulas with floors, minima and maxima, so they repeat with a period once signals are long.
They are therefore judged by *probes*: every length in one period, taken at two distances from the start.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from argand.program.builder import Check
from argand.program.graph import Array, Program
from argand.types import dims
from argand.types.dims import Compound, Condition, Dim, Symbol

Lengths: TypeAlias = Mapping[Symbol, Any]
"""For each signal a length, or an array of them."""

_FAR = 1 << 23
"""A length past the reach of any model's windows."""
_ENDLESS = 1 << 46
_HUGE = 1 << 61
"""The bounds of int64, which conditions mention, are brought in to this so that sums of them fit."""
_LONGEST_PERIOD = 1 << 17
_OFFSETS = np.arange(-32, 33)
"""How far framing and padding may leave a slower signal's length from its share of the fastest's."""

_FUNCTIONS = {"floordiv": np.floor_divide, "min": np.minimum, "max": np.maximum}


class Refusal(Exception):
    """Why something cannot stream, in words that follow the name of the node which is its `origin`."""

    def __init__(self, why: str, origin: str = "") -> None:
        super().__init__(why)
        self.origin = origin


class Timeline:
    """`symbols` are the lengths of the program's signals."""

    def __init__(self, program: Program, symbols: Sequence[Symbol]) -> None:
        self.symbols = symbols
        checks = (step.primitive for step in program.steps if isinstance(step.primitive, Check))
        conditions = (check.condition for check in checks if check.condition is not None)
        self.conditions = [condition for condition in conditions if self.depends(condition.dim)]
        """What the lengths must satisfy for the program to be right."""
        sizes = {dims.order(n): n for step in program.walk() for y in step.outputs for n in y.shape}
        self.rates = _rates(symbols, sizes.values(), self.conditions)
        """The elements of each signal in a period."""
        self._fastest = max(symbols, key=self.rates.__getitem__)
        self.period = self.rates[self._fastest]
        self._open = {s for x in program.inputs for s in dims.symbols(*x.shape)}
        self.probes, self._gap = self._probes()
        self._values: dict[Any, Any] = {}

    def depends(self, *sizes: Dim) -> bool:
        return not dims.symbols(*sizes).isdisjoint(self.symbols)

    def probed(self, size: Dim) -> Array:
        """A size at each probe: a row for the near ones, and a row for the far."""
        if (key := dims.order(size)) not in self._values:
            values = evaluated(size, self.probes, self._values)
            self._values[key] = np.broadcast_to(values, self.probes[self._fastest].shape)
        return self._values[key]

    def rate(self, size: Dim) -> int:
        """How much a size grows in a period."""
        if not self.depends(size):
            return 0
        near, far = self.probed(size)[:, 0]
        return int(far - near) // self._gap

    def fixed(self, size: Dim) -> Dim | None:
        """What a size comes to for all long signals, if that is one thing."""
        if not self.depends(size):
            return size
        values = self.probed(size)
        if (values != values[0, 0]).any():
            return None
        return dims.substitute(size, self.probe(1))

    def probe(self, row: int, column: int = 0) -> dict[Symbol, int]:
        return {symbol: int(lengths[row, column]) for symbol, lengths in self.probes.items()}

    def endless(self, rate: int = 1) -> dict[Symbol, int]:
        """Lengths that no stream reaches, at which a size of this rate is still in range."""
        return self._limit or self._rounded(_ENDLESS // max(rate, self.period))

    def _rounded(self, periods: int) -> dict[Symbol, int]:
        """Lengths of a power of two periods, so that floats hold their ratios exactly."""
        return {symbol: rate << periods.bit_length() - 1 for symbol, rate in self.rates.items()}

    def fitting(self, fastest: Iterable[int]) -> dict[Symbol, Array]:
        """Lengths that the program takes, of those at which the fastest signal has one of these."""
        lengths = {self._fastest: np.array(list(fastest), np.int64)}
        lengths = self._kept(lengths, self._admitted(lengths))
        for symbol in (each for each in self.symbols if each is not self._fastest):
            share = lengths[self._fastest] * self.rates[symbol] // self.period
            tried = {s: np.repeat(n[:, None], _OFFSETS.size, 1) for s, n in lengths.items()}
            tried[symbol] = share[:, None] + _OFFSETS
            fits = self._admitted(tried)
            rank = fits.cumsum(1)
            lengths = self._kept(tried, fits & ((rank == 1) | (rank == rank[:, -1:])))  # The extremes do.
        return lengths

    def around(self, length: int) -> dict[Symbol, int] | None:
        """The first lengths that the program takes, in the period from this length of the fastest signal."""
        found = self.fitting(range(length, length + self.period))
        return {s: int(n[0]) for s, n in found.items()} if found[self._fastest].size else None

    def shares(self, length: int) -> dict[Symbol, int]:
        """Lengths in proportion to this one of the fastest signal, whether the program takes them or not."""
        return {symbol: max(length * rate // self.period, 1) for symbol, rate in self.rates.items()}

    def unfit(self, fastest: Sequence[int]) -> list[int]:
        """Those of these lengths of the fastest signal that the program does not take."""
        return sorted(set(fastest).difference(self.fitting(fastest)[self._fastest].tolist()))

    def shortest(self) -> int | None:
        """The least length of the first signal that the program takes."""
        for bits in range(6, _FAR.bit_length(), 2):
            if (found := self.fitting(range(1, 1 << bits))[self.symbols[0]]).size:
                return int(found.min())
        return None

    def longest(self) -> int | None:
        """A length past which the program takes none of the first signal."""
        return self._limit[self.symbols[0]] - 1 if self._limit else None

    @functools.cached_property
    def _limit(self) -> dict[Symbol, int] | None:
        """Lengths at which a table of positions has ended, or that a narrow integer will soon not hold."""
        start = self.probe(1)

        def after(periods: int) -> dict[Symbol, int]:
            return {symbol: length + periods * self.rates[symbol] for symbol, length in start.items()}

        def takes(periods: int) -> bool:
            return bool(self._admitted({s: np.array([n]) for s, n in after(periods).items()}).all())

        low, high = 0, _ENDLESS // 64 // self.period
        if takes(high):
            return None
        while high - low > 1:
            low, high = (middle, high) if takes(middle := (low + high) // 2) else (low, middle)
        fastest = after(high)[self._fastest]
        return after(high) if fastest < 4 * _FAR else self._rounded(fastest // self.period)

    def _probes(self) -> tuple[dict[Symbol, Array], int]:
        """The probes, as far out as any table of positions allows, and the periods between their rows."""
        gap = _FAR // 2 // self.period
        while gap:
            far = self.fitting(range(2 * gap * self.period, (2 * gap + 1) * self.period))
            near = {symbol: lengths - gap * self.rates[symbol] for symbol, lengths in far.items()}
            if (fits := self._admitted(near)).any():
                return {symbol: np.stack([near[symbol][fits], far[symbol][fits]]) for symbol in far}, gap
            gap //= 2
        raise Refusal("it takes only one length along that axis. Export it again with the axis left open")

    def _admitted(self, lengths: Lengths) -> Array:
        """Conditions on a signal that is not given, or on a size that comes from data, are passed over."""
        fits = np.logical_and.reduce([np.asarray(each >= 1, bool) for each in lengths.values()])
        given, values = self._open.difference(self.symbols).union(lengths), {}  # type: ignore[var-annotated]
        for condition in self.conditions:
            if dims.symbols(condition.dim) <= given:
                fits = fits & holding(condition, evaluated(condition.dim, lengths, values))
        return np.asarray(fits, bool)

    @staticmethod
    def _kept(lengths: Lengths, fits: Array) -> dict[Symbol, Array]:
        return {symbol: each[fits] for symbol, each in lengths.items()}


def grows(values: Array) -> bool:
    """Whether something that was found for each probe has no bound."""
    return bool(values[1].max() > values[0].max())


def holding(condition: Condition, size: Any) -> Any:
    """Whether a condition holds, given its size as an array or as a value of a program."""
    return (
        size >= 0
        if condition.relation == ">="
        else abs(size) > 0
        if condition.relation == "!="
        else abs(size) < 1
    )


def evaluated(size: Dim, lengths: Lengths, values: dict[Any, Any]) -> Any:
    """A size for whole arrays of lengths. Other symbols have their hints. `values` remembers the atoms."""
    if isinstance(size, int):
        return size

    def value(atom: dims.Atom) -> Any:
        if isinstance(atom, Symbol):
            return lengths.get(atom, atom.hint)
        assert isinstance(atom, Compound)
        if atom not in values:
            left, right = evaluated(atom.left, lengths, values), evaluated(atom.right, lengths, values)
            values[atom] = _FUNCTIONS[atom.function](
                left, right + (right == 0) * (atom.function == "floordiv")
            )
        return values[atom]

    terms = size.terms.items()
    return sum(max(min(factor, _HUGE), -_HUGE) * math.prod(map(value, atoms)) for atoms, factor in terms)


def _rates(
    symbols: Sequence[Symbol], sizes: Iterable[Dim], conditions: Sequence[Condition]
) -> dict[Symbol, int]:
    """The least whole rates at which no size needs rounding."""
    compounds: dict[Compound, None] = {}
    for size in (*sizes, *(condition.dim for condition in conditions)):
        _gather(size, compounds)
    # Signals keep step where two sizes must be equal, or where the smaller of two is taken.
    balances: list[Dim] = [condition.dim for condition in conditions if condition.relation == "=="]
    balances += [atom.left - atom.right for atom in compounds if atom.function != "floordiv"]
    speeds = {symbols[0]: Fraction(1)}
    while unknown := [symbol for symbol in symbols if symbol not in speeds]:
        ratios = (
            (symbol, -known / own)
            for symbol in unknown
            for size in balances
            if dims.symbols(size).intersection(unknown) == {symbol}
            and (known := _slope(size, speeds)) * (own := _slope(size, {symbol: Fraction(1)})) < 0
        )
        speeds.update([next(ratios, (unknown[0], Fraction(1)))])
    slopes = [*speeds.values(), *(_slope(x.dim, speeds, ends) for x in compounds for ends in (False, True))]
    period = math.lcm(*(slope.denominator for slope in slopes))
    if (longest := period * max(speeds.values())) > _LONGEST_PERIOD:
        raise Refusal(f"its strides come round only once in {longest} elements, which is too long a step")
    return {symbol: int(speeds[symbol] * period) for symbol in symbols}


def _gather(size: Dim, compounds: dict[Compound, None]) -> None:
    for atom in () if isinstance(size, int) else size.atoms():
        if isinstance(atom, Compound) and atom not in compounds:
            _gather(atom.left, compounds)
            _gather(atom.right, compounds)
            compounds[atom] = None


def _slope(size: Dim, speeds: Mapping[Symbol, Fraction], is_capped: bool = False) -> Fraction:
    """How fast a size grows, where it is linear. A fixed cap may be far off, like a table's end, or near."""

    def moves(part: Dim) -> bool:
        return not dims.symbols(part).isdisjoint(speeds)

    def of(atom: dims.Atom) -> Fraction:
        if isinstance(atom, Symbol):
            return speeds[atom]
        assert isinstance(atom, Compound)
        left, right = (_slope(side, speeds, is_capped) for side in (atom.left, atom.right))
        if atom.function == "floordiv":
            return Fraction(0) if moves(atom.right) else left / (dims.hint(atom.right) or 1)
        if atom.function == "max":
            return max(left, right)
        return min(left, right) if is_capped or (left and right) else left + right

    total = Fraction(0)
    for atoms, factor in {}.items() if isinstance(size, int) else size.terms.items():
        if len(moving := [atom for atom in atoms if moves(atom.dim)]) == 1:
            total += factor * of(moving[0]) * math.prod(a.hint for a in atoms if a is not moving[0])
    return total
