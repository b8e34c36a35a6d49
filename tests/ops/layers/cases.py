"""Seeded random nodes, and the checks that every family of layers puts them through.

A recipe takes a `Draw` and gives a `Case`. With `growth`, it gives the same node on larger inputs.
"""

from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import pytest

import argand
from tests.support import assert_close, compiled, interpreted, on_ort, one_node


class Draw:
    def __init__(self, seed, growth=0, dtype=np.float32):
        self.seed, self.growth, self.dtype = seed, growth, dtype
        self._choices = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self._choices.integers(len(options))]

    def number(self, low, high):
        return int(self._choices.integers(low, high + 1))

    def numbers(self, count, low, high):
        return [self.number(low, high) for _ in range(count)]

    def size(self, low, high):
        """A size that varies between runs."""
        return self.number(low, high) + self.growth

    def sizes(self, count, low, high):
        return [self.size(low, high) for _ in range(count)]

    def maybe(self, value):
        return self.pick(value, None)

    def uniform(self, shape, low, high):
        # A stream of its own, so that an array's size does not change the choices after it.
        return np.random.default_rng(self.number(0, 1 << 30)).uniform(low, high, shape).astype(self.dtype)

    def noise(self, *shape):
        return self.uniform(shape, -1, 1)

    def integers(self, shape, low, high, dtype=np.int64):
        return np.random.default_rng(self.number(0, 1 << 30)).integers(low, high + 1, shape).astype(dtype)


@dataclass
class Case:
    op: str
    inputs: list
    attributes: dict = field(default_factory=dict)
    constant: tuple = ()
    outputs: int = 1
    opset: int = 22

    def model(self, dynamic=False):
        constant = [at for at in self.constant if at < len(self.inputs) and self.inputs[at] is not None]
        options = {"constant": constant, "opset": self.opset, "dynamic": dynamic}
        given = max(at for at, x in enumerate(self.inputs) if x is not None) + 1
        return one_node(self.op, self.inputs[:given], self.outputs, **options, **self.attributes)

    def __str__(self):
        shapes = [None if x is None else x.tolist() if x.size < 9 else x.shape for x in self.inputs]
        return f"{self.op}-{self.opset} {shapes} {self.attributes}"


def check(case, actual, expected, tolerance):
    try:
        assert_close(actual, expected, tolerance)
    except AssertionError as error:
        error.add_note(str(case))
        raise


def agrees_with_ort(recipe, seeds=range(25)):
    for seed in seeds:
        case = recipe(Draw(seed))
        check(case, interpreted(*case.model()), on_ort(*case.model()), 5e-5)


def lowers_faithfully(recipe, seeds=range(2)):
    """Even seeds have symbolic shapes, and run at two sizes. Odd ones have fixed shapes."""
    for seed in seeds:
        model, _ = recipe(Draw(seed)).model(dynamic=seed % 2 == 0)
        session = argand.InferenceSession(model)
        for growth in (0, 3) if seed % 2 == 0 else (0,):
            case = recipe(Draw(seed, growth))
            _, feeds = case.model()
            check(case, session.run(None, feeds), interpreted(model, feeds), 5e-5)
        assert "NumPy" not in session.explain(), f"{case}\n{session.explain()}"


def takes_every_float(recipe, engine=interpreted, seed=0):
    """A narrow float gives the float32 result, rounded once; float64 gives it more exactly."""
    for dtype, tolerance in ((np.float16, 1e-3), (ml_dtypes.bfloat16, 8e-3), (np.float64, 5e-5)):
        case, single = recipe(Draw(seed, dtype=dtype)), recipe(Draw(seed, dtype=dtype))
        single.inputs = [
            x.astype(np.float32) if x is not None and x.dtype == dtype else x for x in case.inputs
        ]
        expected = interpreted(*single.model())[0].astype(dtype)
        check(case, engine(*case.model())[0], expected, tolerance)


def refuses(case, reason):
    for engine in (interpreted, compiled):
        with pytest.raises(Exception, match=f"(?s){case.op}.*{reason}"):
            engine(*case.model())
