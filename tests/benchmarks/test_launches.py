"""The count of launches and bytes, on work that is small enough to count by hand."""

import numpy as np
import torch

from benchmarks.tables.launches import Count, counting, generated
from tests.gpu.support import parsed

SIGNAL, SPECTRUM = 4 * 8 * 16, 8 * 8 * 9


def test_pytorchs_round_trip_is_two_transforms_and_a_scaling():
    x = torch.ones(8, 16)
    with counting() as count:
        torch.fft.irfft(torch.fft.rfft(x)).T[1:]
    assert count == Count(3, 4 * SIGNAL + 2 * SPECTRUM)


def test_a_generated_round_trip_moves_only_its_signals_and_its_twiddles():
    body = "z = com.microsoft.Rfft <signal_ndim = 1> (x)  y = com.microsoft.Irfft <signal_ndim = 1> (z)"
    count = generated(parsed("(float[8, 16] x) => (y)", body), {"x": np.ones((8, 16), np.float32)})
    assert count == Count(1, 2 * SIGNAL + 8 * 9)
