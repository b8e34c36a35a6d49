"""Norms that a model spells out."""

import pytest

from argand import program as p
from argand.program.passes.normalization import recognise
from argand.program.steering import Steering
from tests.program.support import assert_prints, built


def mean(x, axis=1):
    return p.mean(x, axis, keepdims=True)


def rms(x):
    return p.sqrt(0.25 + mean(x * x))


@pytest.mark.parametrize(
    ("function", "centered"),
    [
        (lambda x: x / rms(x), False),
        (lambda x: (1 / rms(x)) * x, False),
        (lambda x: (x - mean(x)) / rms(x - mean(x)), True),
        (lambda x: (x - mean(x)) * (1 / p.sqrt(mean((x - mean(x)) ** 2) + 0.25)), True),
    ],
)
def test_each_spelling_is_one_step(function, centered):
    assert_prints(
        recognise(built(function, (8, 8))),
        f"""
        program(v0: float32[8, 8]):
          v1: float32[8, 8] = Normalize(v0, axes=(1), epsilon=0.25, centered={centered})
          return v1
        """,
    )


def test_a_mean_over_other_axes_stays_outside():
    program = recognise(built(lambda x: (x - mean(x, 0)) / rms(x - mean(x, 0)), (8, 8)))
    assert [step.primitive.label for step in program.steps][-2:] == ["subtract", "Normalize"]
    assert not program.steps[-1].primitive.centered


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x / rms(-x), "it needs the same x twice"),
        (lambda x: x / p.sqrt(p.reduce("add", x * x, 1, True) / 7 + 1), "not divided by the number of terms"),
        (lambda x: x / p.sqrt(p.reduce("maximum", x * x, 1, True) / 8 + 1), "the squares are not summed"),
        (lambda x: x / p.sqrt(mean(x * x) + x[:, :1]), "it needs the constant epsilon"),
    ],
)
def test_what_only_looks_like_one_is_refused(function, reason):
    with Steering() as seen:
        recognise(built(function, (8, 8)))
    (refusal,) = seen.refusals
    assert reason in refusal.reason and not seen.decisions
