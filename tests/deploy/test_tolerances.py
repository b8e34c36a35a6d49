"""A coarse rounding loosens the check of a library only for the outputs that it can move."""

import numpy as np
import pytest

import argand
from argand.deploy.build.recording import Recorded
from argand.deploy.build.tolerances import tolerances
from tests.deploy.built import parsed, run_examples
from tests.fuzz.draft import bound
from tests.support import interpreted

MODEL = parsed("""g (float[n] x) => (float[n] plain, float[n] rounded, float[n] diluted)
    <float step = {0.1}> {
    plain = Exp (x)
    q = QuantizeLinear (x, step)  rounded = DequantizeLinear (q, step)
    small = Mul (rounded, step)  diluted = Add (plain, small) }""")

NEAR_A_TIE, CLEAR = np.float32([0.2500001, 5]), np.float32([0.2, 5])


@pytest.mark.parametrize(("x", "rounded"), [(NEAR_A_TIE, 3 * 0.1 / 5), (CLEAR, 1e-3)])
def test_each_output_has_its_own(x, rounded):
    found = tolerances(bound(MODEL), [Recorded({"x": x}, interpreted(MODEL, {"x": x}))])
    assert found == pytest.approx({"plain": 1e-3, "rounded": rounded, "diluted": 1e-3}, rel=1e-4)


@pytest.mark.slow
def test_the_examples_hold_each_output_to_it(tmp_path):
    folder = argand.build(MODEL, tmp_path / "net", examples={"x": NEAR_A_TIE}).folder
    assert "TOLERANCES[] = {0.001, 0.0" in (folder / "example" / "example.c").read_text()
    run_examples(folder)
