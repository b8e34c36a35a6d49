"""The emulator catches the faults that only a card's threads and memory would otherwise show."""

import faulthandler
import itertools
import os
import signal

import numpy as np
import pytest

import argand
from argand import program as p
from argand.gpu.kernels import point, threads
from argand.llvm.language import when
from tests.gpu.support import generated

X = np.random.default_rng(0).standard_normal((3, 120), np.float32)


def spectrum():
    """Its stages hand on in every way: between passes, between phases and between lanes."""

    def function(x):
        real, imag = p.rfft(x, 1)
        return [p.reduce("maximum", real * real + imag * imag, 1)]

    (actual,), launches = generated(function, X, device="cpu")
    np.testing.assert_allclose(actual, (abs(np.fft.rfft(X)) ** 2).max(1), 1e-5)
    return launches


def test_each_missing_barrier_is_caught(monkeypatch):
    def all_but(missing, barrier=threads.barrier):
        calls = itertools.count()
        monkeypatch.setattr(threads, "barrier", lambda: next(calls) == missing or barrier())
        return calls

    calls = all_but(None)
    assert spectrum() == ["generated(transform, reduction)"]
    count = next(calls)
    assert count >= 6
    by_order = 0
    for missing in range(count):
        all_but(missing)
        # Where every order reads what no thread has written yet, all give the poison.
        with pytest.raises(
            (argand.Fail, AssertionError), match=r"depend on the order|nan location"
        ) as caught:
            spectrum()
        by_order += caught.type is argand.Fail
    assert by_order >= count - 2


def test_a_barrier_that_some_threads_miss_is_caught(monkeypatch):
    def for_some(barrier=threads.barrier):
        with when(threads.thread_number() < 32):
            barrier()

    monkeypatch.setattr(threads, "barrier", for_some)
    with pytest.raises(argand.Fail, match="miss a barrier"):
        spectrum()


def ending_of(function):
    """How a child that calls it ends: 0, or minus the signal that kills it."""
    if not (child := os.fork()):
        try:
            faulthandler.disable()
            function()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


STRAYS = {
    "nothing": lambda output, source: None,
    "write past the end": lambda output, source: output.__setitem__(3, 0),
    "write before the start": lambda output, source: output.__setitem__(-1, 0),
    "write to an input": lambda output, source: source.__setitem__(0, 0),
    "read past the end": lambda output, source: output.__setitem__(0, source[X.size]),
}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", STRAYS)
def test_a_stray_access_is_caught(name, monkeypatch):
    def store(self, stores, results=(), usual=point.Point.store):
        usual(self, stores, results)
        by_size = {buffer.size: address for buffer, address in self.block.thread.buffers.items()}
        if stores[0].buffer.size == 3:
            STRAYS[name](by_size[3], by_size[X.size])

    spectrum()
    monkeypatch.setattr(point.Point, "store", store)
    assert ending_of(spectrum) == (0 if name == "nothing" else -signal.SIGSEGV)
