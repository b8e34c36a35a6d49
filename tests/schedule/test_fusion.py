"""Which values get memory, on small programs. `b0`, `b1`, ... are the inputs, the outputs, and the rest."""

import pytest

from argand import program as p
from tests.program.support import assert_text
from tests.schedule.support import scheduled, total, work

CASES = {
    "a chain is one kernel": (
        lambda x: p.exp(x + 1) * x,
        {},
        """
        t0 = b0[8*i0 + i1]
        b1[8*i0 + i1] = multiply(exp(add(t0, 1.0)), t0)
        """,
    ),
    "unless it is forbidden": (
        lambda x: p.exp(x + 1),
        {"inline": False, "share_loop": False},
        """
        b2[8*i0 + i1] = add(b0[8*i0 + i1], 1.0)
        b1[8*i0 + i1] = exp(b2[8*i0 + i1])
        """,
    ),
    "a heavy step takes the work before it and after it": (
        lambda x: p.sqrt(total(-x)),
        {},
        """
        negative(b0[8*i0 + i1])
        b1[i0] = sqrt(result)
        """,
    ),
    "or is told to leave the latter": (
        lambda x: p.sqrt(total(x)),
        {"epilogue": False},
        """
        b0[8*i0 + i1]
        b2[i0] = result
        b1[i0] = sqrt(b2[i0])
        """,
    ),
    "one that is read twice has no epilogue": (
        lambda x: (p.exp(sums := total(x)), total(sums, 0)),
        {},
        """
        b0[8*i0 + i1]
        b3[i0] = result
        b1[i0] = exp(b3[i0])
        b3[i0]
        b2[0] = result
        """,
    ),
    "work that a broadcast would repeat is stored": (
        lambda x: p.exp(x[:, :1]) * x,
        {},
        """
        b2[i0] = exp(b0[8*i0])
        b1[8*i0 + i1] = multiply(b2[i0], b0[8*i0 + i1])
        """,
    ),
    "so is work that two kernels read": (
        lambda x: (total(y := p.exp(x)), total(y, 0)),
        {},
        """
        b3[8*i0 + i1] = exp(b0[8*i0 + i1])
        b3[8*i0 + i1]
        b1[i0] = result
        b3[8*i0 + i1]
        b2[i1] = result
        """,
    ),
    "but not one instruction on what is stored anyway": (
        lambda x: (total(y := x + 1), total(y, 0), total(x)),
        {},
        """
        add(b0[8*i0 + i1], 1.0)
        b1[i0] = result
        add(b0[8*i0 + i1], 1.0)
        b2[i1] = result
        b0[8*i0 + i1]
        b3[i0] = result
        """,
    ),
    "siblings share a loop, and what they have in common": (
        lambda x: (p.sin(y := p.exp(x)), p.cos(y)),
        {},
        """
        t0 = exp(b0[8*i0 + i1])
        b1[8*i0 + i1] = sin(t0), b2[8*i0 + i1] = cos(t0)
        """,
    ),
    "an index made of positions is an offset": (
        lambda x: p.take(x, p.minimum(p.arange(9) + 1, 7), 1),
        {},
        "b1[9*i0 + i1] = b0[8*i0 + min(i1 + 1, 7)]",
    ),
    "an output is made where it belongs, through its views": (
        lambda x: p.transpose(p.exp(x), [1, 0]),
        {},
        "b1[i0 + 4*i1] = exp(b0[8*i0 + i1])",
    ),
    "or else is copied there": (
        total,
        {"in_place": False},
        """
        b0[8*i0 + i1]
        b2[i0] = result
        b1[i0] = b2[i0]
        """,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_stored(case):
    function, forced, expected = CASES[case]
    assert_text(work(scheduled(function, (4, 8), **forced)), expected)


def test_a_long_chain_is_cut_into_kernels_of_bounded_size():
    def chain(x):
        for _ in range(100):
            x = p.sin(x)
        return x

    counts = [line.count("sin") for line in work(scheduled(chain, (8,), share_loop=False)).splitlines()]
    assert sum(counts) == 100 and len(counts) == 3 and max(counts) < 50


def test_reshapes_that_do_not_cancel_are_copied_before_the_index_explodes():
    def shuffled(x):
        for _ in range(12):
            x = p.transpose(p.reshape(p.transpose(p.reshape(x, [6, 35]), [1, 0]), [10, 21]), [1, 0])
        return x

    lines = work(scheduled(shuffled, (210,))).splitlines()
    assert 1 < len(lines) < 12 and max(map(len, lines)) < 5000
