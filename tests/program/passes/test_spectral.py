"""The copies around a Fourier transform."""

import numpy as np
import pytest

from argand import program as p
from argand.program.passes.spectral import spare_copies
from argand.program.steering import Steering
from tests.program.support import assert_prints, built


def spared(function, length=16):
    with Steering() as seen:
        program = spare_copies(built(function, (length,)), lanes=lambda dtype: 4)
    return program, [refusal.reason for refusal in seen.refusals]


def kinds(program):
    return [step.primitive.label for step in program.steps]


@pytest.mark.parametrize(
    ("padded", "is_spared"),
    [
        (lambda x: p.pad(x, [(0, 16)]), True),
        (lambda x: p.pad(x, [(16, 0)]), False),
        (lambda x: p.pad(x, [(0, 16)], 1), False),
        (lambda x: p.concatenate([x, p.constant(np.arange(16), np.float32)], 0), False),
    ],
)
def test_zeros_at_the_end_are_left_to_the_kernel(padded, is_spared):
    program, _ = spared(lambda x: p.rfft(padded(x), 0))
    assert kinds(program) == ["Assemble"] * (not is_spared) + ["FFT"]
    assert program.steps[-1].primitive.length == 32


def shifted(first, second):
    def function(x):
        real, _ = p.fft(x, x, 0)
        return p.concatenate([real[first], real[second]], 0)

    return function


def test_fftshift_is_a_view():
    assert_prints(
        spared(shifted(np.s_[8:], np.s_[:8]))[0],
        """
        program(v0: float32[16]):
          v1: float32[16], v2: float32[16] = FFT(v0, v0, kind=forward, axis=0, length=16)
          v3: float32[2, 8] = Reshape(v1)
          v4: float32[2, 8] = Slice(v3, region=[1:-1:-1, 0:8])
          v5: float32[16] = Reshape(v4)
          return v5
        """,
    )


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        (np.s_[4:], np.s_[:4], "the slices are not halves"),
        (np.s_[12:], np.s_[:4], "they are apart"),
        (np.s_[6:12], np.s_[:6], "a half is not of whole vectors"),
    ],
)
def test_other_slices_are_copied(first, second, reason):
    program, reasons = spared(shifted(first, second))
    assert "Assemble" in kinds(program) and reasons == [reason]
