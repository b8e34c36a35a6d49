"""Guard pages catch each kind of stray access. The faulty programs are views that nobody has checked."""

import os

import numpy as np
import pytest

import argand
from argand import program as p
from argand.program.builder import emit
from argand.program.movement import Assemble, Region, Slice
from tests.cpu.programs import native
from tests.fuzz.capped import Crash, capped

X = np.arange(5, dtype=np.float32)


def shifted(x, by):
    return emit(Slice(Region((by,), (1,), x.shape)), [x], x.dtype, x.shape)


PROGRAMS = {
    "input": lambda x, by: shifted(x, by),
    "constant": lambda x, by: x + shifted(p.constant(X), by),
    "buffer": lambda x, by: shifted(p.scan("add", x, 0), by),
    "output": lambda x, by: emit(Assemble((Region((by,), (1,), x.shape),)), [x], x.dtype, x.shape),
}


def run(name, by, side):
    os.environ["ARGAND_GUARD_PAGES"] = side
    Slice.fold = lambda *_: None
    return native(lambda x: [PROGRAMS[name](x, by)], [X.shape], valid=not by).run([X])[0]


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(("side", "by"), [("end", 1), ("start", -1)])
def test_one_element_outside_is_fatal(name, side, by):
    assert np.isfinite(capped(run, name, 0, side)).all()
    with pytest.raises(Crash, match="SIGSEGV"):
        capped(run, name, by, side)


def test_what_was_never_written_is_nan_in_every_run(monkeypatch):
    def with_a_gap(x):
        whole = emit(Assemble((Region((0,), (1,), (5,)),)), [x], x.dtype, [6])
        return [whole + 1, emit(Assemble((Region((1,), (1,), (5,)),)), [x], x.dtype, [6])]

    monkeypatch.setenv("ARGAND_GUARD_PAGES", "end")
    executable = native(with_a_gap, [X.shape])
    for _ in range(2):
        np.testing.assert_array_equal(executable.run([X]), [[*X + 1, np.nan], [np.nan, *X]])


def test_an_unknown_side_is_refused(monkeypatch):
    monkeypatch.setenv("ARGAND_GUARD_PAGES", "1")
    with pytest.raises(argand.InvalidArgument, match="'end' or 'start'"):
        native(lambda x: [x], [(1,)])
