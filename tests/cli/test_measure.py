import itertools
import math

import numpy as np
import pytest

from argand.cli.measure import duration, race
from argand.types.compare import difference


@pytest.mark.parametrize(
    ("actual", "expected", "gap"),
    [
        ([np.array([1.0, 4.5]), np.array([10, 20])], [np.array([1.0, 4.0]), np.array([10, 21])], 0.125),
        (np.array([np.nan, np.inf, 1]), np.array([np.nan, np.inf, 2]), 0.5),
        (np.array([np.nan, 1]), np.array([0.0, 1]), math.inf),
        (np.array([0.0, 1]), np.array([np.nan, 1]), math.inf),
        (np.array([3j]), np.array([4j]), 0.25),
        (np.array([1e-3]), np.zeros(1), 1e-3),
        (np.zeros((1, 2)), np.zeros(2), math.inf),
        (np.zeros(0), np.zeros(0), 0),
        ([np.zeros(1)], [np.zeros(1), np.zeros(1)], math.inf),
        (np.array(["a"], object), np.array(["b"], object), math.inf),
        ([{"a": 1.0, "b": 2.0}], [{"b": 2.0, "a": 2.0}], 0.5),
    ],
)
def test_difference(actual, expected, gap):
    assert difference(actual, expected) == gap


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(4e-7, "0.400 µs"), (9.996e-4, "1.00 ms"), (0.0412, "41.2 ms"), (0.16, "160 ms"), (12, "12.00 s")],
)
def test_duration(seconds, text):
    assert duration(seconds) == text


def test_contenders_take_turns():
    calls = []
    times = race({name: lambda name=name: calls.append(name) for name in "ab"}, seconds=0)
    assert [name for name, _ in itertools.groupby(calls)] == list("ababab")
    assert list(times) == ["a", "b"]
