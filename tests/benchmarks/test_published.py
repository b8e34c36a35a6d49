"""The quick part of `make published`: classes that each have a habit of their own."""

import pytest

from benchmarks.published.packages import install
from benchmarks.published.trial import try_apart

pytestmark = pytest.mark.slow

QUICK = [
    "dasp_equaliser",
    "denoiser_demucs",
    "ml4gw_whiten",
    "sionna_ldpc",
    "torchcvnn_sar",
    "torchoptics_lenses",
]


@pytest.mark.parametrize("name", QUICK)
def test_a_class_is_right_at_two_sizes_on_both_runtimes(name):
    install()
    trial = try_apart(name, seconds=0)
    assert (trial.outcome, set(trial.differences), trial.native) == ("right", {"Argand", "ORT"}, True), trial
