"""The pattern language, on small printed programs."""

import pytest

from argand import program as p
from argand.program.patterns import Constant, Number, Op, Var, refuse_unless, rewrite, rule
from argand.program.steering import Steering
from tests.program.support import assert_prints, built

X, Y = Var("x"), Var("y")


@rule(Op("exp", X) * Op("exp", Y), exclusive=True)
def one_exponential(x, y):
    return p.exp(x + y)


@rule(Op("sqrt", X * X * Number("scale") | X * X))
def magnitude(x, scale=1.0):
    refuse_unless(scale >= 0, "the scale is negative")
    return abs(x) * scale**0.5


@rule(X / Constant("divisor"))
def reciprocal(x, divisor):
    return x * p.constant(1 / divisor)


def test_a_rule_is_given_what_earlier_ones_made():
    program = built(lambda x, y: p.exp(p.sqrt(4 * (x * x))) * p.exp(y / 8), (3,), (3,))
    assert_prints(
        rewrite(program, one_exponential, magnitude, reciprocal),
        """
        program(v0: float32[3], v1: float32[3]):
          v2: float32[3] = absolute(v0)
          v3: float32[3] = multiply(v2, 2)
          v4: float32[3] = multiply(v1, [0.125, 0.125, 0.125])
          v5: float32[3] = add(v3, v4)
          v6: float32[3] = exp(v5)
          return v6
        """,
    )


def in_a_loop(x, y):
    outside = p.exp(x)
    return p.loop(3, [y], lambda _, state: p.Turn([outside * p.exp(state)]))


@pytest.mark.parametrize(
    ("function", "outcome"),
    [
        (lambda x, y: p.sqrt(x * x), "magnitude"),
        (lambda x, y: p.sqrt(x * x * 2), "magnitude"),
        (lambda x, y: p.sqrt(2 * (x * x)), "magnitude"),
        (lambda x, y: p.loop(3, [y], lambda _, state: p.Turn([p.sqrt(state * state)])), "magnitude"),
        (lambda x, y: p.sqrt(x * x * -2), "no magnitude, as the scale is negative"),
        (lambda x, y: p.sqrt(x * y * 2), "no magnitude, as it needs the same x twice"),
        (lambda x, y: p.sqrt(x * x * y), "no magnitude, as it needs the constant scale"),
        (lambda x, y: p.exp(x) * p.exp(y), "one_exponential"),
        (lambda x, y: p.exp(x) * p.sin(y), "no one_exponential, as it needs exp where there is sin"),
        (lambda x, y: (p.exp(x) * p.exp(y), p.exp(y)), "no one_exponential, as the result of exp is needed"),
        (lambda x, y: p.exp(x[:1]) * p.exp(y), "no one_exponential, as the result of exp is needed"),
        (in_a_loop, "no one_exponential, as the result of exp is needed"),
        (lambda x, y: x / y, "no reciprocal, as divisor is not constant"),
        (lambda x, y: p.sqrt(x + y) * y, None),
    ],
)
def test_a_rule_applies_or_says_why_not(function, outcome):
    with Steering() as seen:
        rewrite(built(function, (3,), (3,)), one_exponential, magnitude, reciprocal)
    said = [each.name for each in seen.decisions] + [str(each).lstrip(": ") for each in seen.refusals]
    assert [line[: len(outcome or "")] for line in said] == [outcome] * bool(outcome)


@pytest.mark.parametrize(("optional", "kinds"), [(True, ["negative"]), (False, ["subtract"])])
def test_only_an_optional_rule_can_be_turned_off(optional, kinds):
    @rule(Op("negative", X), optional=optional)
    def from_zero(x):
        return 0 - x

    with Steering({"from_zero": False}):
        program = rewrite(built(lambda x: -x, (3,)), from_zero)
    assert [step.primitive.label for step in program.steps] == kinds
