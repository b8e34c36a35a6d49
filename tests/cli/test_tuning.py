import pytest

from argand.cli.tuning import savings
from argand.program.backend import Work


def profile(**kernels):
    return [Work("kernel", list(nodes), seconds) for nodes, seconds in kernels.items()]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (profile(a=4, b=4), profile(a=3, b=9), {"a": 1}),
        (profile(a=100), profile(a=99), {}),
        (profile(ab=4, c=2), profile(a=1, bc=6), {}),
        (profile(ab=4, c=2, d=1), profile(a=1, bc=3, d=1), {"a": 2, "b": 2, "c": 2}),
    ],
    ids=["one node gains", "noise", "work that only moved", "a gain that is shared"],
)
def test_savings(before, after, expected):
    assert savings(before, after) == expected
