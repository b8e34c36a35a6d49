"""Kernels that differ only in where they begin share their code, which still keeps inside its buffers."""

import numpy as np
import pytest

from argand import program as p
from argand.llvm.emitter import Emitter
from tests.cpu.programs import native, open_size


@pytest.fixture
def units(monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", "")
    texts, add = [], Emitter.add
    monkeypatch.setattr(Emitter, "add", lambda self, key, text: (texts.append(text), add(self, key, text)))
    return texts


def test_the_steps_of_an_unrolled_recurrence(units):
    def recurrence(x, w):
        h = x[0]
        for step in range(1, 40):
            h = h @ w + x[step]
        return h

    x, w = np.float32(np.arange(40 * 32).reshape(40, 2, 16) % 5), np.roll(np.eye(16, dtype=np.float32), 1, 0)
    np.testing.assert_array_equal(native(recurrence, [x.shape, w.shape]).run([x, w])[0], recurrence(x, w))
    assert len(units) < 10


def test_the_parts_of_a_concatenation(units):
    shapes = [(open_size(f"n{at}", 5),) for at in range(40)]
    joined = native(lambda *xs: p.concatenate(xs, 0), shapes)
    xs = [np.arange(2 + at % 7, dtype=np.float32) for at in range(40)]
    np.testing.assert_array_equal(joined.run(xs)[0], np.concatenate(xs))
    assert len(units) < 15


@pytest.mark.parametrize("side", ["start", "end"])
@pytest.mark.parametrize("first", [2, 3])
def test_pairs_from_a_base_of_either_parity(side, first, monkeypatch):
    def every_other(x, *lengths):
        start = sum(each.shape[0] for each in lengths)
        return p.narrow(x, 0, start, 32, 2) + p.narrow(x, 0, 17, 32, 2)

    monkeypatch.setenv("ARGAND_GUARD_PAGES", side)
    shapes = [(open_size(f"n{at}", 2),) for at in range(8)]
    x, lengths = np.arange(80, dtype=np.float32), [np.ones(n, np.float32) for n in (first, *[2] * 7)]
    (y,) = native(every_other, [x.shape, *shapes]).run([x, *lengths])
    np.testing.assert_array_equal(y, x[first + 14 :: 2][:32] + x[17::2])
