"""The first seeds of the campaign, and proof that it would notice what a share of the largest value hides."""

import numpy as np
import pytest

from argand.llvm import functions, maths
from tests.fuzz.draft import F16, F32, I32
from tests.fuzz.numerics import bounds, signals
from tests.fuzz.numerics.cases import campaign, compare
from tests.fuzz.numerics.draft import WideDraft
from tests.fuzz.numerics.judging import complaint
from tests.fuzz.numerics.peer import second_opinion


@pytest.mark.parametrize(
    "seeds", [range(30), pytest.param(range(30, 230), marks=pytest.mark.slow)], ids=["a few", "more"]
)
def test_random_graphs(seeds):
    _, reports, counts = zip(*campaign(seeds))
    assert not any(reports), "\n".join(filter(None, reports))
    assert sum(("ORT", "agrees") in each for each in counts) > 0.7 * len(seeds)


def drafted():
    d = WideDraft(0, dynamic=False, budget=10_000)
    d.opset = 21
    return d


def given(d, contents, dtype=F32):
    return d.fed([np.asarray(contents, dtype)] * d.runs)


def box_filter(d):
    x = given(d, [[[1e4, 1e4, 0, 0, 0, 1e-6, 0.1, 0.1]]])
    return d.add("Conv", x, d.constant([[[0.3] * 3]], F32))


def mask_count(d):
    return d.add("ReduceSum", given(d, np.ones((1, 100_000))), d.constant([1]))


def long_sum(d):
    return d.add("ReduceSum", given(d, np.full((1, 100_000), 0.1)), d.constant([1]))


def integer_product(d):
    return d.add(
        "MatMulInteger", *(given(d, np.full(shape, 255), np.uint8) for shape in ([1, 999], [999, 1]))
    )


def wide_halves(d):
    x = given(d, [300], F16)
    return d.add("Div", d.add("Mul", x, x), x)


@pytest.mark.parametrize(
    ("graph", "place", "change"),
    [
        (box_filter, 2, 1e-30),  # A zero.
        (box_filter, 3, 1e-11),  # A small element, beside one that is 1e10 times as large.
        (mask_count, 0, 0.01),
        (long_sum, 0, 0.11),
        (integer_product, 0, I32.type(1)),
        (wide_halves, 0, 0.25),
    ],
)
def test_each_element_has_its_own_bound(graph, place, change):
    y = graph(drafted())
    result = y.arrays[0].copy()
    assert not complaint(result, y.truths[0], y.dtype)
    result.flat[place] += change
    assert complaint(result, y.truths[0], y.dtype).startswith("1 of")


def test_a_fault_in_generated_code_is_noticed(monkeypatch):
    d = drafted()
    d.add("Tanh", d.signal([500], F32, [signals.every_size]))
    compare(d, "avx2")
    monkeypatch.setitem(functions.FUNCTIONS, "tanh", lambda x: maths.tanh(x) + 1e-9)
    with pytest.raises(AssertionError, match="in call 0"):
        compare(d, "avx2")


def test_ort_notices_a_wrong_definition(monkeypatch):
    def wrong(f, xs):
        return [bounds.Truth(1.001 * y.value, y.error) for y in bounds.elementary(f, xs)]

    monkeypatch.setitem(bounds.RULES, "Sigmoid", wrong)
    d = drafted()
    d.add("Sigmoid", d.signal([500], F32, [signals.noise]))
    with pytest.raises(AssertionError, match="ORT's"):
        second_opinion(d, *d.finished())
