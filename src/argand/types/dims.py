"""Symbolic integers: the sizes of tensors, and the indices of the loops over them.

A `Dim` is an `int`, or a polynomial over symbols, floor divisions, minima and maxima, kept in one
canonical form. It carries its *actual* value in the run being planned, and a *hint* to tune for, which is
most often the same. Arithmetic is Python's. While guards are being recorded, a comparison that cannot be
proved is settled by the actual values and noted, so that the plan is used again only for inputs that
settle it the same way.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias, Union, cast

Dim: TypeAlias = Union[int, "Symbolic"]
Shape: TypeAlias = tuple[Dim, ...]
Monomial: TypeAlias = tuple["Atom", ...]
Interval: TypeAlias = tuple[float, float]

LARGEST = 1 << 48
"""No symbol is further from zero, which lets a slice's "to the end" simplify away."""


class Atom:
    """A factor of a term."""

    hint: int
    interval: Interval
    symbols: frozenset[Symbol]
    size = 1
    """As for the function `size`."""
    order: tuple[Any, ...]
    """What it is made of. Atoms are the same if this is, and are sorted by it."""
    _hash: int

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self._hash == other._hash and self.order == other.order

    def __lt__(self, other: Atom) -> bool:
        return self.order < other.order

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return spelt(self.dim)

    @cached_property
    def dim(self) -> Symbolic:
        return Symbolic({(self,): 1})


class Symbol(Atom):
    """An unknown. Those that planning makes up share a name, and are told apart and aged by a `serial`.

    A loop's index has an `extent`, and runs from 0 to just below it.
    """

    actual: int | None = None
    """Its value in the run being planned, if that is not its hint."""

    def __init__(
        self, name: str, hint: int = 0, low: int = 0, extent: Dim | None = None, serial: int = -1
    ) -> None:
        self.hint, self.extent, self.serial = hint, extent, serial
        self.key = name if serial < 0 else f"{name}{serial}"
        """What it is called in messages, and in mappings that are stored."""
        self.order = name, serial, ()
        self._hash = hash(self.key)
        self.symbols = frozenset([self])
        self.interval = (low, LARGEST if extent is None else max(interval(extent)[1] - 1, 0))

    @classmethod
    def of_input(cls, name: str, size: int, low: int = 0) -> Symbol:
        """A size of 0 or 1 is no guide to others: it makes all orders of the axes look alike."""
        symbol = cls(name, max(size, 2), low)
        symbol.actual = size
        return symbol


class Compound(Atom):
    """A floor division, minimum or maximum that does not simplify."""

    def __init__(self, function: Literal["floordiv", "min", "max"], left: Dim, right: Dim) -> None:
        self.function, self.left, self.right = function, left, right
        self.order = function, -1, (order(left), order(right))
        self._hash, self.size = hash((function, left, right)), 1 + size(left) + size(right)
        self.hint, self.symbols = _ON_INTEGERS[function](hint(left), hint(right)), symbols(left, right)
        (left_low, left_high), (right_low, right_high) = interval(left), interval(right)
        if function != "floordiv":
            pick = min if function == "min" else max
            self.interval = (pick(left_low, right_low), pick(left_high, right_high))
        elif isinstance(right, int):
            self.interval = (left_low // right, left_high // right)
        else:
            reach = max(-left_low, left_high)
            self.interval = (0 if min(left_low, right_low) >= 0 else -reach, reach)


class Symbolic:
    """A polynomial that is not a constant."""

    __array_priority__ = 1  # So that a NumPy integer on the left defers to us.

    _interval: Interval | None = None
    _symbols: frozenset[Symbol] | None = None
    _hash: int | None = None
    """Each is worked out once. They are asked of so many dims that `cached_property` would show."""

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms

    @cached_property
    def order(self) -> tuple[Any, ...]:
        return tuple(sorted((tuple(atom.order for atom in atoms), n) for atoms, n in self.terms.items()))

    @property
    def symbols(self) -> frozenset[Symbol]:
        if self._symbols is None:
            self._symbols = frozenset().union(*[atom.symbols for atoms in self.terms for atom in atoms])
        return self._symbols

    def atoms(self) -> Iterator[Atom]:
        return (atom for monomial in self.terms for atom in monomial)

    def __repr__(self) -> str:
        return spelt(self)

    def __hash__(self) -> int:
        if self._hash is None:
            # Python gives -1 and -2 one hash. A collision would call `==`, which may record a guard.
            self._hash = hash(frozenset([(monomial, 2 * factor) for monomial, factor in self.terms.items()]))
        return self._hash

    def __add__(self, other: Dim) -> Dim:
        return self._plus(other, 1)

    def _plus(self, other: Dim, sign: int) -> Dim:
        if type(other) is int and not other:
            return self
        if (addend := _terms(other)) is None:
            return NotImplemented
        total = self.terms.copy()
        for monomial, factor in addend.items():
            if factor := total.get(monomial, 0) + sign * factor:
                total[monomial] = factor
            else:
                total.pop(monomial, None)
        return Symbolic(total) if any(total) else total.get((), 0)

    def __mul__(self, other: Dim) -> Dim:
        if type(other) is int:
            if other in (0, 1):
                return other and self
            return Symbolic({monomial: factor * other for monomial, factor in self.terms.items()})
        if (multiplier := _terms(other)) is None:
            return NotImplemented
        total: dict[Monomial, int] = {}
        for left, left_factor in self.terms.items():
            for right, right_factor in multiplier.items():
                monomial = tuple(sorted(left + right)) if left and right else left + right
                total[monomial] = total.get(monomial, 0) + left_factor * right_factor
        return _polynomial(total)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __abs__(self) -> Dim:
        return maximum(self, -self)

    def __sub__(self, other: Dim) -> Dim:
        return self._plus(other, -1)

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return NotImplemented if _terms(other) is None else floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * (other // self)

    def __eq__(self, other: Any) -> Any:
        if _terms(other) is None:
            return NotImplemented
        return same(self, other) or (_recorder.get() is not None and compare(self - other, "=="))

    def __ne__(self, other: Any) -> Any:
        equal = self == other
        return equal.negated() if isinstance(equal, Condition) else not equal

    def __ge__(self, other: Dim) -> Any:
        return compare(self - other, ">=")

    def __le__(self, other: Dim) -> Any:
        return compare(other - self, ">=")

    def __gt__(self, other: Dim) -> Any:
        return compare(self - other - 1, ">=")

    def __lt__(self, other: Dim) -> Any:
        return compare(other - self - 1, ">=")

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __int__(self) -> int:
        """Tie the plan to this dimension's present value."""
        bool(compare(self - actual(self), "=="))
        return actual(self)


@dataclass(frozen=True)
class Condition:
    """`dim <relation> 0`, not provable either way. Its truth value records a guard."""

    dim: Symbolic
    relation: Literal["==", "!=", ">="]

    def holds(self, values: Mapping[str, int] | None = None) -> bool:
        value = actual(self.dim) if values is None else evaluate(self.dim, values)
        return {"==": value == 0, "!=": value != 0, ">=": value >= 0}[self.relation]

    def negated(self) -> Condition:
        if self.relation == ">=":
            opposite = -self.dim - 1
            assert isinstance(opposite, Symbolic)
            return Condition(opposite, ">=")
        return Condition(self.dim, "!=" if self.relation == "==" else "==")

    def __bool__(self) -> bool:
        record = _recorder.get()
        if record is None:
            raise TypeError(f"'{self}' depends on the input, and no guard can be recorded here")
        holds = self.holds()
        record(self if holds else self.negated())
        return holds

    def __repr__(self) -> str:
        return f"{self.dim} {self.relation} 0"


_recorder: ContextVar[Callable[[Condition], None] | None] = ContextVar("guard_recorder", default=None)


@contextmanager
def recording_guards(record: Callable[[Condition], None]) -> Iterator[None]:
    token = _recorder.set(record)
    try:
        yield
    finally:
        _recorder.reset(token)


def compare(dim: Dim, relation: Literal["==", ">="]) -> bool | Condition:
    """`dim <relation> 0`: a bool if that can be proved, and otherwise the open condition."""
    if isinstance(dim, int):
        return dim == 0 if relation == "==" else dim >= 0
    if nonnegative(-dim - 1):
        return False
    if relation == ">=":
        return nonnegative(dim) or Condition(dim, relation)
    if nonnegative(dim - 1):
        return False
    return (nonnegative(dim) and nonnegative(-dim)) or Condition(dim, relation)


def same(left: Dim | None, right: Dim) -> bool:
    """Whether two dims are the same expression. Records no guard."""
    if isinstance(left, Symbolic):
        return isinstance(right, Symbolic) and left.terms == right.terms
    return not isinstance(right, Symbolic) and left == right


def same_shape(left: Shape, right: Shape) -> bool:
    return len(left) == len(right) and all(map(same, left, right))


def is_static(shape: Iterable[Dim]) -> bool:
    return Symbolic not in map(type, shape)


def hint(dim: Dim) -> int:
    """A typical value of `dim`. Fit for tuning, never for correctness."""
    if not isinstance(dim, Symbolic):
        return dim
    total = 0
    for atoms, factor in dim.terms.items():
        for atom in atoms:
            factor *= atom.hint
        total += factor
    return total


def actual(dim: Dim) -> int:
    """The value of `dim` in the run being planned. A plan that relies on it needs a guard."""
    if not isinstance(dim, Symbolic):
        return dim
    return evaluate(
        dim, {each.key: each.hint if each.actual is None else each.actual for each in dim.symbols}
    )


def size(dim: Dim) -> int:
    """How many numbers, symbols and compounds it takes to write `dim` out."""
    return len(dim.terms) + sum(atom.size for atom in dim.atoms()) if isinstance(dim, Symbolic) else 1


def order(dim: Dim) -> tuple[Any, ...]:
    """Plain data that identifies `dim`. Sorting by it compares no values, and so records no guard."""
    return dim.order if isinstance(dim, Symbolic) else (((), dim),)


def spelt(dim: Dim, names: Mapping[Any, str] = {}) -> str:
    """`dim` as a formula, with other `names` for some of its symbols."""
    if not isinstance(dim, Symbolic):
        return str(dim)

    def word(atom: Any) -> str:
        if isinstance(atom, Compound):
            return f"{atom.function}({spelt(atom.left, names)}, {spelt(atom.right, names)})"
        return names.get(atom, atom.key)

    terms = sorted(dim.terms.items(), key=lambda term: (not term[0], term[0]))
    parts = ["*".join([str(n)] * (n != 1 or not atoms) + [*map(word, atoms)]) for atoms, n in terms]
    return " + ".join(parts).replace("+ -", "- ")


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(dims)


def symbols(*dims: Dim) -> frozenset[Symbol]:
    return frozenset().union(*[dim.symbols for dim in dims if isinstance(dim, Symbolic)])


def divisions(dim: Dim) -> Iterator[Compound]:
    """The floor divisions in `dim`, the inner ones first."""
    for atom in dim.atoms() if isinstance(dim, Symbolic) else ():
        if isinstance(atom, Compound):
            yield from (*divisions(atom.left), *divisions(atom.right))
            if atom.function == "floordiv":
                yield atom


def minimum(left: Dim, right: Dim) -> Dim:
    if nonnegative(right - left):
        return left
    return right if nonnegative(left - right) else Compound("min", *sorted((left, right), key=order)).dim


def maximum(left: Dim, right: Dim) -> Dim:
    if nonnegative(left - right):
        return left
    return right if nonnegative(right - left) else Compound("max", *sorted((left, right), key=order)).dim


def ceil_divide(left: Dim, right: Dim) -> Dim:
    """The ceiling of `left / right`, for a positive `right`."""
    return (left + right - 1) // right


def floor_divide(left: Dim, right: Dim) -> Dim:
    """`left // right`. Division by zero gives zero, here and in generated code."""
    left, right = as_dim(left), as_dim(right)
    if isinstance(right, int) and (right <= 0 or isinstance(left, int)):
        return 0 if right == 0 else left // right if isinstance(left, int) else floor_divide(-left, -right)
    quotient, rest = _long_division(left, right)
    if nonnegative(rest) and (same(rest, 0) or nonnegative(right - rest - 1)):
        return quotient
    if isinstance(right, int) and isinstance(rest, Symbolic):
        return quotient + _divide_by_integer(rest, right)
    return quotient + Compound("floordiv", rest, right).dim


def _long_division(left: Dim, right: Dim) -> tuple[Dim, Dim]:
    """Split `left` into a multiple of `right` and a rest, by the terms that `right`'s leading one divides."""
    leading, leading_factor = max((_terms(right) or {}).items(), key=lambda term: (len(term[0]), term[0]))
    quotient: Dim = 0
    for _ in range(4):
        part: dict[Monomial, int] = {}
        for monomial, factor in (_terms(left) or {}).items():
            remaining = list(monomial)
            if all(monomial.count(atom) >= leading.count(atom) for atom in leading) and (
                factor % leading_factor == 0 or not monomial
            ):
                for atom in leading:
                    remaining.remove(atom)
                part[tuple(remaining)] = factor // leading_factor
        if same(step := _polynomial(part), 0):
            break
        quotient, left = quotient + step, left - step * right
    return quotient, left


def _divide_by_integer(left: Symbolic, right: int) -> Dim:
    # (g*a + b) // (g*c) is a // c when 0 <= b < g.
    for common in sorted({math.gcd(factor, right) for factor in left.terms.values()} - {1, right})[::-1]:
        quotient, rest = _long_division(left, common)
        if nonnegative(rest) and nonnegative(common - 1 - rest):
            return floor_divide(quotient, right // common)
    # (a // b + c) // d is (a + b*c) // (b*d).
    for monomial, factor in left.terms.items():
        match monomial, factor:
            case (Compound(function="floordiv", right=int(divisor)) as inner,), 1:
                return floor_divide(inner.left + (left - inner.dim) * divisor, divisor * right)
    return Compound("floordiv", left, right).dim


def interval(dim: Dim) -> Interval:
    """Bounds on the value of `dim`."""
    if not isinstance(dim, Symbolic):
        return dim, dim
    if dim._interval is None:
        low: float = 0
        high: float = 0
        for monomial, factor in dim.terms.items():
            least = most = cast(float, factor)
            for atom in monomial:
                below, above = atom.interval
                ends = least * below, least * above, most * below, most * above
                least, most = min(ends), max(ends)
            low, high = low + least, high + most
        dim._interval = low, high
    return dim._interval


def nonnegative(dim: Dim, effort: int = 5) -> bool:
    """Whether `dim >= 0` can be proved, by intervals and by putting bounds in place of atoms."""
    if not isinstance(dim, Symbolic):
        return dim >= 0
    if interval(dim)[0] >= 0:
        return True
    if effort == 0 or hint(dim) < 0:
        return False
    for atom in sorted(set(dim.atoms()), key=lambda atom: (-atom.size, atom.order)):
        if isinstance(atom, Symbol) and atom.extent is None:
            continue
        slope, rest = split(dim, atom)
        low, high = interval(slope)
        if low < 0 < high or (isinstance(slope, Symbolic) and atom in slope.atoms()):
            continue
        rising = low >= 0
        match atom:
            case Symbol(extent=extent) if extent is not None:
                return nonnegative(rest if rising else rest + slope * (extent - 1), effort)
            case Compound(function="floordiv", left=left, right=int(divisor)):
                bound = left - (divisor - 1) if rising else left
                return nonnegative(rest * divisor + slope * bound + divisor - 1, effort - 1)
            case Compound(function="min" | "max" as function, left=left, right=right):
                needed = all if rising == (function == "min") else any
                return needed(nonnegative(rest + slope * side, effort - 1) for side in (left, right))
    return False


def split(dim: Dim, atom: Atom) -> tuple[Dim, Dim]:
    """`(slope, rest)` such that `dim` is `slope * atom + rest`. Compounds in either may still use `atom`."""
    slope: dict[Monomial, int] = {}
    rest: dict[Monomial, int] = {}
    for monomial, factor in (_terms(dim) or {}).items():
        if atom in monomial:
            place = monomial.index(atom)
            slope[monomial[:place] + monomial[place + 1 :]] = factor
        else:
            rest[monomial] = factor
    return _polynomial(slope), _polynomial(rest)


def stride(dim: Dim, index: Symbol) -> Dim | None:
    """How much `dim` grows with each step of `index`, or `None` if that is not steady."""
    if not isinstance(dim, Symbolic) or index not in dim.symbols:
        return 0
    slope, rest = split(dim, index)
    return None if index in symbols(slope, rest) else slope


def substitute(dim: Dim, values: Mapping[Symbol, Dim]) -> Dim:
    if not isinstance(dim, Symbolic) or dim.symbols.isdisjoint(values):
        return dim

    def replace(atom: Atom) -> Dim:
        if isinstance(atom, Compound):
            return _FUNCTIONS[atom.function](substitute(atom.left, values), substitute(atom.right, values))
        assert isinstance(atom, Symbol)
        return values.get(atom, atom.dim)

    total: dict[Monomial, int] = {}
    for monomial, factor in dim.terms.items():
        is_touched = any(not atom.symbols.isdisjoint(values) for atom in monomial)
        terms = _terms(product(map(replace, monomial))) if is_touched else {monomial: 1}
        for atoms, times in (terms or {}).items():
            total[atoms] = total.get(atoms, 0) + factor * times
    return _polynomial(total)


def evaluate(dim: Dim, values: Mapping[str, int]) -> int:
    """The value of `dim`, given those of its symbols by name."""
    if not isinstance(dim, Symbolic):
        return dim
    total = 0
    for atoms, factor in dim.terms.items():
        for atom in atoms:
            factor *= _value_of(atom, values)
        total += factor
    return total


def _value_of(atom: Atom, values: Mapping[str, int]) -> int:
    if isinstance(atom, Symbol):
        return values[atom.key]
    assert isinstance(atom, Compound)
    return _ON_INTEGERS[atom.function](evaluate(atom.left, values), evaluate(atom.right, values))


def as_dim(value: Any) -> Dim:
    """`value` itself, with a NumPy integer made a Python one."""
    return value if isinstance(value, Symbolic) else operator.index(value)


def _terms(value: Any) -> Mapping[Monomial, int] | None:
    if isinstance(value, Symbolic):
        return value.terms
    if isinstance(value, int) or (hasattr(value, "__index__") and getattr(value, "ndim", 0) == 0):
        return {(): operator.index(value)}
    return None


def _polynomial(terms: dict[Monomial, int]) -> Dim:
    if not all(terms.values()):
        terms = {monomial: factor for monomial, factor in terms.items() if factor}
    return Symbolic(terms) if any(terms) else terms.get((), 0)


_FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {"floordiv": floor_divide, "min": minimum, "max": maximum}
_ON_INTEGERS: dict[str, Callable[[int, int], int]] = {
    "floordiv": lambda left, right: right and left // right,
    "min": min,
    "max": max,
}
