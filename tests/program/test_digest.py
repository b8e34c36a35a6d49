"""Programs have one digest only if they compute the same."""

import numpy as np

from argand import program as p
from argand.program.builder import Trace, building
from argand.program.digest import digests
from argand.types.dims import Symbol

TABLE = np.arange(100, dtype=np.float32).reshape(10, 10)


def looped(x, step):
    return p.loop(3, [x], lambda _, y: p.Turn([y + step]))[0]


BODIES = [
    lambda x: x + 1,
    lambda x: x + 0.0,
    lambda x: x * 0.0,
    lambda x: x * -0.0,
    lambda x: x + 1.0000001,
    lambda x: x - p.exp(x),
    lambda x: p.exp(x) - x,
    lambda x: x @ p.constant(TABLE),
    lambda x: x @ p.constant(TABLE.T),
    lambda x: x @ p.constant(np.broadcast_to(TABLE[0], (10, 10))),
    lambda x: x @ p.constant(np.broadcast_to(TABLE[0, :, None], (10, 10))),
    lambda x: p.softmax(x, 0),
    lambda x: p.softmax(x, 1),
    lambda x: x[: x.shape[0] // 2],
    lambda x: x[: x.shape[0] // 3],
    lambda x: looped(x, 1),
    lambda x: looped(x, 2),
]


def digests_of(body, hint=7, low=2):
    with building(Trace()) as program:
        program.inputs = (p.Value(np.dtype(np.float32), (Symbol("n", hint, low).dim, 10)),)
        program.outputs = (body(*program.inputs),)
    return digests(program)


def test_each_program_has_its_own_and_always_the_same():
    first, second = ([digests_of(body) for body in BODIES] for _ in range(2))
    assert first == second and len({plain for plain, _ in first}) == len(BODIES)


def test_hints_count_only_in_the_second_and_bounds_in_both():
    usual, hinted, bounded = digests_of(p.exp), digests_of(p.exp, hint=9), digests_of(p.exp, low=0)
    assert usual[0] == hinted[0] != bounded[0] and usual[1] != hinted[1]
