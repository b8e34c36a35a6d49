"""Symbolic integers against Python's: whatever is simplified, bounded or proved holds for every value."""

import operator
import random

import pytest

from argand.types import dims
from argand.types.dims import Symbol

SEEDS = range(0, 3000, 500)


def quotient(a, b):
    return a // b if b else 0


class Case:
    """Two sizes, a signed number and two loop indices, with a few values for each."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.values = [
            {"m": rng.randint(2, 9), "n": rng.randint(1, 40), "d": rng.randint(-9, 9)} for _ in range(12)
        ]
        m, n, d = (Symbol(name, self.values[0][name], low) for name, low in zip("mnd", (2, 1, -dims.LARGEST)))
        self.symbols = [m, n, d]
        for name in "ij":
            extent = rng.choice([4, 6, m.dim, n.dim, m.dim * n.dim, (n.dim + 3) // 4, 3 * m.dim])
            self.symbols.append(Symbol(name, extent=extent))
            for place, values in enumerate(self.values):
                last = dims.evaluate(extent, values) - 1
                values[name] = place and rng.choice([0, last, rng.randint(0, last)])

    def expression(self, depth):
        """A dim, and what Python's integers make of it."""
        rng = self.random
        if not depth or rng.random() < 0.1:
            if rng.random() < 0.3:
                return (number := rng.randint(-6, 8)), [number] * len(self.values)
            symbol = rng.choice(self.symbols)
            return symbol.dim, [values[symbol.key] for values in self.values]
        (a, lefts), (b, rights) = self.expression(depth - 1), self.expression(rng.randrange(depth))
        divisions = [(dims.floor_divide, quotient), (operator.mod,) * 2] * 2 if all(rights) else []
        symbolic, plain = rng.choice(
            [
                *((function,) * 2 for function in (operator.add, operator.add, operator.sub, operator.mul)),
                *[(dims.minimum, min), (dims.maximum, max), *divisions],
            ]
        )
        return symbolic(a, b), list(map(plain, lefts, rights))


def cases(first):
    for seed in range(first, first + SEEDS.step):
        case = Case(seed)
        yield case, *case.expression(1 + seed % 4)


@pytest.mark.parametrize("first", SEEDS)
def test_values_bounds_and_proofs(first):
    for case, dim, expected in cases(first):
        assert [dims.evaluate(dim, values) for values in case.values] == expected, dim
        assert dims.hint(dim) == expected[0], dim
        low, high = dims.interval(dim)
        assert low <= min(expected) <= max(expected) <= high, dim
        # Each of these is false for some of the values, and only just.
        assert not dims.nonnegative(dim - min(expected) - 1), dim
        assert not dims.nonnegative(max(expected) - 1 - dim), dim


@pytest.mark.parametrize("relation", ["lt", "le", "eq", "ne", "ge", "gt"])
def test_a_comparison_holds_wherever_its_guards_do(relation):
    compare = getattr(operator, relation)
    for case, dim, lefts in cases(0):
        (other, rights), guards = case.expression(1), []
        with dims.recording_guards(guards.append):
            verdict = bool(compare(dim, other))
        assert all(guard.holds() for guard in guards)
        for values, left, right in zip(case.values, lefts, rights):
            assert (compare(left, right) == verdict) == all(guard.holds(values) for guard in guards), (
                dim,
                other,
            )


def test_a_stride_is_the_step_between_neighbours():
    found = 0
    for case, dim, expected in cases(0):
        index = case.symbols[-1]
        if (stride := dims.stride(dim, index)) is not None:
            found += not dims.same(stride, 0)
            for values, value in zip(case.values, expected):
                start = dims.evaluate(dim, values | {"j": 0})
                assert value == start + values["j"] * dims.evaluate(stride, values), dim
    assert found > 20


def test_what_planning_relies_on_is_simplified():
    m, n = Symbol("m", 3, 2).dim, Symbol("n", 5, 2).dim
    i, j = Symbol("i", extent=m).dim, Symbol("j", extent=n).dim
    for dim, simple in [
        ((i * n + j) // n, i),
        ((i * n + j) % n, j),
        (n // 2 // 3, n // 6),
        (dims.minimum(j, n), j),
    ]:
        assert dims.same(dim, simple)
    with pytest.raises(TypeError, match="no guard"):
        bool(m < n)


def test_symbols_of_one_name_are_told_apart_and_aged_by_their_serials():
    second, tenth = (dims.Symbol("i", extent=4, serial=serial) for serial in (2, 10))
    assert second != tenth and sorted([tenth, second]) == [second, tenth]
    assert second == dims.Symbol("i", extent=4, serial=2) != dims.Symbol("i2")
    assert dims.spelt(4 * second.dim + tenth.dim, {tenth: "lane"}) == "4*i2 + lane"


def test_size_and_hash_follow_the_form_and_not_the_names():
    def formula(name):
        n = dims.Symbol(name, 9).dim
        return dims.minimum(n, 7) * (n + 1)

    assert dims.size(formula("n")) == dims.size(formula("a_much_longer_name")) > dims.size(5)
    assert hash(formula("n")) == hash(formula("n")) and dims.order(formula("n")) == dims.order(formula("n"))


def test_dims_are_keys_without_recording_guards():
    n, guards = dims.Symbol("n", 0).dim, []
    with dims.recording_guards(guards.append):
        assert len({factor * n: None for factor in (-2, -1, 1, -1)}) == 3
    assert not guards
