"""Which working buffers share memory."""

import pytest

from argand import program as p
from argand.schedule import printer
from tests.cpu.programs import open_size
from tests.schedule.support import scheduled


def stored(x):
    """Two kernels, with a buffer between them."""
    return p.flip(p.exp(x), 0) + p.exp(x)


def chain(x):
    return stored(stored(stored(stored(x))))


def homes(schedule):
    lines = printer.show(schedule).splitlines()
    return [line.partition(" in slot ")[2] for line in lines if " in slot " in line]


@pytest.mark.parametrize(
    ("size", "share", "expected"),
    [
        (16, True, ["0 at 0", "0 at 64", "0 at 0", "0 at 64"]),
        (17, True, ["0 at 0", "0 at 128", "0 at 0", "0 at 128"]),
        (open_size("n", 9), True, ["1 at 0", "2 at 0", "1 at 0", "2 at 0"]),
        (16, False, ["1 at 0", "2 at 0", "3 at 0", "4 at 0"]),
    ],
)
def test_a_chain_goes_back_and_forth_between_two_places(size, share, expected):
    assert homes(scheduled(chain, (size,), share_memory=share)) == expected


def test_what_is_still_to_be_read_keeps_its_place():
    schedule = scheduled(lambda x: chain(x) + p.exp(x), (16,))
    assert homes(schedule) == ["0 at 0", "0 at 64", "0 at 128", "0 at 64"]
    assert schedule.fixed_bytes == 192


def test_what_a_loop_reads_lasts_through_every_turn():
    def function(x):
        outer = p.sin(x)
        return p.loop(3, [x], lambda _, state: p.Turn([chain(state + outer)]))

    outer, state, *inner = homes(scheduled(function, (16,)))
    assert len({outer, state, *inner}) == 4 and not {outer, state} & set(inner)


def test_the_two_arms_of_a_branch_share():
    schedule = scheduled(lambda x: p.branch(x[0] < 0, lambda: [chain(x)], lambda: [chain(-x)]), (16,))
    assert len(homes(schedule)) > 10 and schedule.fixed_bytes == 192
