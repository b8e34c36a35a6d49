"""A filter that runs by FFT keeps the promises of one that is summed."""

import numpy as np
import pytest
import torch

from argand.program.steering import Steering
from tests.numerics.support import noise, session_of
from tests.support import assert_close

RESPONSE = noise(1, 1, 700)


def filtered(x, w, pads=(0, 0), groups=1):
    node = f"y = Conv <pads = {list(pads)}, group = {groups}> (x, w)"
    session = session_of(f"g (float[?, {x.shape[1]}, ?] x) => (y) {{ {node} }}", w=w)
    with Steering({"long_filter": True}, verify=True):
        return session(x), "transform" in session.explain()


@pytest.mark.parametrize(
    ("shape", "weights", "pads"),
    [
        ((1, 1, 6000), noise(1, 1, 2100), (2099, 0)),
        ((2, 3, 333), noise(6, 1, 37), (18, 18)),
        ((1, 1, 50), noise(4, 1, 50), (0, 0)),
        ((1, 2, 200), np.pad(noise(2, 1, 64), [(0, 0), (0, 0), (9, 3)]), (1, 30)),
    ],
)
def test_it_agrees_with_the_sum(shape, weights, pads):
    x = noise(*shape)
    y, is_fast = filtered(x, weights, pads, shape[1])
    wide = torch.nn.functional.pad(torch.from_numpy(x).double(), pads), torch.from_numpy(weights).double()
    assert is_fast
    assert_close(y, torch.conv1d(*wide, groups=shape[1]).float().numpy(), 1e-6)


def test_it_never_hears_later_samples_and_silence_stays_zero():
    quiet = noise(1, 1, 4000) / 1000 * (abs(np.arange(4000) - 1000) < 300)
    loud = np.where(np.arange(4000) > 1100, quiet * 1e7, quiet)
    loud[..., 1200] = np.nan
    (before, is_fast), (after, _) = (filtered(x, RESPONSE, (699, 0)) for x in (quiet, loud))
    assert is_fast
    np.testing.assert_array_equal(before[..., :1101], after[..., :1101])
    np.testing.assert_array_equal(np.flatnonzero(before), np.arange(701, 1999))


@pytest.mark.parametrize("w", [abs(RESPONSE), np.rint(RESPONSE * 99)], ids=["blur", "whole numbers"])
def test_a_filter_whose_sums_a_model_could_tell_is_summed(w):
    assert not filtered(noise(1, 1, 2000), w)[1]
