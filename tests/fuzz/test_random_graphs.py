"""The first seeds of the campaign, and proof that it would notice a small fault."""

import pytest

from argand.engine import CompilerWarning
from argand.llvm import functions, maths
from tests.fuzz.draft import F32, Draft
from tests.fuzz.random_graphs import campaign, compare


def assert_no_faults(seeds, **options):
    outcomes, reports, _ = zip(*campaign(seeds, **options))
    assert not any(reports), "\n".join(filter(None, reports))
    assert outcomes.count("native") > 0.9 * len(seeds)


def test_a_few_random_graphs():
    assert_no_faults(range(50))


@pytest.mark.slow
def test_larger_random_graphs():
    assert_no_faults(range(50, 300), most_steps=10)


@pytest.mark.slow
def test_random_graphs_on_the_gpus_kernels():
    assert_no_faults(range(150), gpu=True)


@pytest.mark.parametrize(
    ("name", "faulty", "error"),
    [
        ("absolute", lambda x: abs(x) * (1 + 2.0**-23), AssertionError),
        ("tanh", lambda x: maths.tanh(x) + 2e-5, AssertionError),
        ("tanh", None, CompilerWarning),
    ],
)
def test_a_small_fault_is_noticed(name, faulty, error, monkeypatch):
    d = Draft(0, dynamic=False, special=False)
    x = d.operand([50], F32, constant=False)
    d.add("Abs", x)
    d.add("Tanh", x, rounds=4)
    compare(d, "avx2")
    monkeypatch.setitem(functions.FUNCTIONS, name, faulty)
    with pytest.raises(error):
        compare(d, "avx2")
